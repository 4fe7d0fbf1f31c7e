//! The rate of a repair.

use leveret_model::Time;

/// Time that a repair has not used, as it waited for the disk, is made up for only this far.
const MAX_BURST_MS: u64 = 50;
const NANOSECONDS_IN_MS: u128 = 1_000_000;

pub(super) struct Pace {
    interval_ns: u128,
    /// When the next message is due.
    due_ns: u128,
}

fn nanoseconds(ms: u64) -> u128 {
    u128::from(ms) * NANOSECONDS_IN_MS
}

impl Pace {
    pub fn new(per_second: u64, now: Time) -> Self {
        Self { interval_ns: nanoseconds(1000).div_ceil(per_second.max(1).into()), due_ns: nanoseconds(now.0) }
    }

    /// When the next message may go, unless that is now.
    pub fn wait_until(&mut self, now: Time) -> Option<Time> {
        // The clock may have been set back.
        let (earliest, latest) =
            (nanoseconds(now.0.saturating_sub(MAX_BURST_MS)), nanoseconds(now.0) + self.interval_ns);
        self.due_ns = self.due_ns.clamp(earliest, latest);
        Some(Time(self.due_ns.div_ceil(NANOSECONDS_IN_MS) as u64)).filter(|&due| due > now)
    }

    pub fn count(&mut self) {
        self.due_ns += self.interval_ns;
    }
}

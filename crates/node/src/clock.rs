//! Two clocks: a monotonic one for the node's own timeouts, and the system's for the engine, which stores
//! times.
//!
//! The engine's time is the monotonic time plus an offset, so that the setting of the system's clock shows as a
//! change of that offset, and is not taken for time that has passed.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use leveret_model::Time;

/// Slewing moves both clocks alike, so a larger difference means that the system's was set.
const SMALLEST_STEP_MS: u64 = 50;

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    started_since_epoch: Duration,
    /// The engine's time minus the monotonic time. It changes only under the engine's lock.
    offset_ms: AtomicI64,
}

/// Both clocks, read one after the other.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub monotonic: Time,
    system: Time,
}

impl Reading {
    fn offset_ms(self) -> i64 {
        self.system.0.cast_signed() - self.monotonic.0.cast_signed()
    }
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Clock {
    pub fn new() -> Self {
        Self { started: Instant::now(), started_since_epoch: since_epoch(), offset_ms: AtomicI64::new(0) }
    }

    /// The monotonic time, which starts at the system's time.
    pub fn now(&self) -> Time {
        Time((self.started_since_epoch + self.started.elapsed()).as_millis() as u64)
    }

    pub fn read(&self) -> Reading {
        Reading { monotonic: self.now(), system: Time(since_epoch().as_millis() as u64) }
    }

    pub fn to_engine_time(&self, monotonic: Time) -> Time {
        monotonic.shifted(self.offset_ms.load(Ordering::Relaxed))
    }

    pub fn to_monotonic(&self, engine_time: Time) -> Time {
        engine_time.shifted(-self.offset_ms.load(Ordering::Relaxed))
    }

    /// Returns by how much the system's clock has been set since the last call, if at all. The caller holds the
    /// engine's lock, and must shift the engine's time by that.
    pub fn follow_system(&self, reading: Reading) -> Option<i64> {
        self.follow(reading, || [self.read(), self.read()])
    }

    fn follow(&self, reading: Reading, read_twice: impl FnOnce() -> [Reading; 2]) -> Option<i64> {
        let known_ms = self.offset_ms.load(Ordering::Relaxed);
        let differs =
            |reading: Reading, offset_ms: i64| reading.offset_ms().abs_diff(offset_ms) >= SMALLEST_STEP_MS;
        if !differs(reading, known_ms) {
            return None;
        }
        // The reading may be from before the last step, or its thread may have been paused between the clocks.
        let [first, second] = read_twice();
        if differs(first, second.offset_ms()) || !differs(second, known_ms) {
            return None;
        }
        self.offset_ms.store(second.offset_ms(), Ordering::Relaxed);
        Some(second.offset_ms() - known_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;
    const NOW: Time = Time(1 << 40);

    fn off_by(ms: i64) -> Reading {
        Reading { monotonic: NOW, system: NOW.shifted(ms) }
    }

    #[test]
    fn each_step_is_reported_once_and_moves_only_the_engines_time() {
        let clock = Clock::new();
        for (offset_ms, step_ms) in
            [(1, None), (HOUR_MS, Some(HOUR_MS)), (HOUR_MS, None), (-HOUR_MS, Some(-2 * HOUR_MS))]
        {
            assert_eq!(clock.follow(off_by(offset_ms), || [off_by(offset_ms); 2]), step_ms);
        }
        assert_eq!(clock.to_engine_time(NOW), NOW.shifted(-HOUR_MS));
        assert_eq!(clock.to_monotonic(NOW), NOW.shifted(HOUR_MS));
    }

    #[test]
    fn a_thread_that_was_paused_between_the_clocks_sees_no_step() {
        let clock = Clock::new();
        assert_eq!(clock.follow(off_by(900), || [off_by(0), off_by(0)]), None);
        assert_eq!(clock.follow(off_by(900), || [off_by(0), off_by(900)]), None);
    }
}

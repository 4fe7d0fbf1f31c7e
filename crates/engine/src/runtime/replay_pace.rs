//! Keeps a replay of a stream from delaying a publisher who waits for each message.
//!
//! A replay at full speed keeps the disk and a network thread busy for a millisecond at a time. So while such a
//! publisher is about, streams are read in small pieces, with pauses. Otherwise they are read as fast as can be.

use leveret_model::Time;

use super::timers::{Timer, Timers};

/// Delivering so much takes less time than the smallest sync.
pub(crate) const PACED_READ_BYTES: usize = 96 << 10;
/// For all streams together.
const BYTES_PER_MS: usize = 384 << 10;

#[derive(Debug, Default)]
pub(crate) struct ReplayPace {
    /// What has been read, and made into frames, in this millisecond.
    read: (Time, usize),
    is_paused: bool,
}

impl ReplayPace {
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn count(&mut self, bytes: usize, timers: &mut Timers, now: Time) {
        self.read = (now, bytes + if self.read.0 == now { self.read.1 } else { 0 });
        if self.read.1 >= BYTES_PER_MS {
            self.is_paused = true;
            timers.fire_by(Timer::ReplayPause, now.plus_ms(1));
        }
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
    }
}

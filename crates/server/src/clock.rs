//! The time of day at the start, plus the time since. Setting the system's clock thus expires nothing.

use std::time::{Duration, Instant, SystemTime};

use leveret_core::Time;

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    started_since_epoch: Duration,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            started_since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    pub fn now(&self) -> Time {
        Time((self.started_since_epoch + self.started.elapsed()).as_millis() as u64)
    }
}

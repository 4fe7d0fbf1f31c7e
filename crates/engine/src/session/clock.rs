//! The time by which ack timeouts run. It stands still while requests wait, since an ack or a renewal may be
//! among them. A connection's clock runs off the broker's time, and a session's off its connection's.

use leveret_model::Time;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    /// How far it is behind the time that it runs off.
    lag_ms: i64,
    /// What it shows while it stands still.
    stopped_on: Option<Time>,
}

impl Clock {
    #[inline]
    pub fn read(self, now: Time) -> Time {
        self.stopped_on.unwrap_or(now.shifted(-self.lag_ms))
    }

    /// The outer time at which it shows `reading`, unless it stops or has stopped in between.
    #[inline]
    pub fn when(self, reading: Time, now: Time) -> Time {
        reading.shifted(now.0.cast_signed() - self.read(now).0.cast_signed())
    }

    pub fn stop(&mut self, now: Time) {
        self.stopped_on = Some(self.read(now));
    }

    #[inline]
    pub fn run(&mut self, now: Time) {
        if let Some(reading) = self.stopped_on.take() {
            self.lag_ms = now.0.cast_signed() - reading.0.cast_signed();
        }
    }

    /// The broker's time has been set, which this clock does not follow.
    pub fn shift(&mut self, ms: i64) {
        self.lag_ms += ms;
    }
}

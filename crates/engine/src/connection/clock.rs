//! The time by which a connection's ack timeouts run. It stands still while the broker does not read the
//! connection, since an ack or a renewal may be waiting in the socket.

use crate::ids::Time;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    /// How far it is behind the broker's time.
    lag_ms: i64,
    /// What it shows while it stands still.
    stopped_on: Option<Time>,
}

impl Clock {
    #[inline]
    pub fn read(self, now: Time) -> Time {
        self.stopped_on.unwrap_or(now.shifted(-self.lag_ms))
    }

    /// The broker's time at which it shows `reading`, unless it stops or has stopped in between.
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

//! The time by which a connection's ack timeouts run. It stands still while the broker does not read the
//! connection, since an ack or a renewal may be waiting in the socket.

use crate::ids::Time;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    lag_ms: u64,
    stopped_at: Option<Time>,
}

impl Clock {
    #[inline]
    pub fn read(self, now: Time) -> Time {
        Time(self.stopped_at.unwrap_or(now).0 - self.lag_ms)
    }

    /// The broker's time at which it shows `reading`, unless it stops or has stopped in between.
    #[inline]
    pub fn when(self, reading: Time, now: Time) -> Time {
        reading.plus_ms(now.0 - self.read(now).0)
    }

    pub fn stop(&mut self, now: Time) {
        self.stopped_at.get_or_insert(now);
    }

    #[inline]
    pub fn run(&mut self, now: Time) {
        self.lag_ms += self.stopped_at.take().map_or(0, |stopped_at| now.0 - stopped_at.0);
    }
}

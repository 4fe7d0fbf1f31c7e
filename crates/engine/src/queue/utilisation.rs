//! The share of the recent past in which a queue had a consumer with room.

use leveret_model::Time;

/// What happened this long ago weighs about a third of what happens now.
const MEMORY_MS: f64 = 10_000.0;

#[derive(Debug, Default)]
pub(crate) struct Utilisation {
    has_room: bool,
    since: Time,
    share_until_then: f64,
}

impl Utilisation {
    #[inline]
    pub fn observe(&mut self, has_room: bool, now: Time) {
        if has_room != self.has_room {
            *self = Self { has_room, since: now, share_until_then: self.share(now) };
        }
    }

    /// The first consumer has come.
    pub fn restart(&mut self, now: Time) {
        *self = Self { has_room: true, since: now, share_until_then: 1.0 };
    }

    pub fn shift(&mut self, ms: i64) {
        self.since = self.since.shifted(ms);
    }

    pub fn share(&self, now: Time) -> f64 {
        if now == self.since {
            return self.share_until_then;
        }
        let weight = (-((now.0 - self.since.0) as f64) / MEMORY_MS).exp();
        self.share_until_then * weight + if self.has_room { 1.0 - weight } else { 0.0 }
    }
}

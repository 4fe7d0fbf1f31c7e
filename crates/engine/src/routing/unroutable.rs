//! The publishes to an exchange that no queue took.

use leveret_model::{Name, Time};

const KEYS_KEPT: usize = 10;

/// What an exchange does with a message that it has no route for, and that is not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnUnroutable {
    /// It is acked, and kept as undelivered if it is persistent.
    Keep,
    /// It is nacked. Without confirms, it is kept.
    Nack,
    /// It is acked and dropped, as in RabbitMQ.
    Drop,
}

impl OnUnroutable {
    pub(super) fn named(word: &[u8]) -> Self {
        match word {
            b"nack" => Self::Nack,
            b"drop" => Self::Drop,
            _ => Self::Keep,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Unroutable {
    pub count: u64,
    /// Different routing keys, latest first, each with when it was last used.
    pub latest: Vec<(Name, Time)>,
}

impl Unroutable {
    pub(crate) fn note(&mut self, routing_key: &[u8], now: Time) {
        self.count += 1;
        let known = self.latest.iter().position(|(key, _)| **key == *routing_key);
        let key = known.map_or_else(|| routing_key.into(), |index| self.latest.remove(index).0);
        self.latest.truncate(KEYS_KEPT - 1);
        self.latest.insert(0, (key, now));
    }
}

//! The publishes to an exchange that no queue took.

use crate::ids::Time;
use crate::name::Name;

const KEYS_KEPT: usize = 10;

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

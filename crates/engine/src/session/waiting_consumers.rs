//! The consumers that wait for their session's credit or their connection's output window.

use std::collections::BTreeSet;

use leveret_model::ConsumerId;

/// So many are woken at once. Waking all would make each ack cost as much as there are consumers.
const BATCH: usize = 64;

/// Ordered by their last delivery, so that each gets its share of the room.
#[derive(Debug, Default)]
pub(super) struct WaitingConsumers(BTreeSet<(u64, ConsumerId)>);

impl WaitingConsumers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, id: ConsumerId, last_served: u64) {
        self.0.insert((last_served, id));
    }

    pub fn remove(&mut self, id: ConsumerId, last_served: u64) {
        self.0.remove(&(last_served, id));
    }

    /// Takes those that were served longest ago.
    pub fn take_batch(&mut self) -> Vec<ConsumerId> {
        std::iter::from_fn(|| self.0.pop_first()).take(BATCH).map(|(_, id)| id).collect()
    }
}

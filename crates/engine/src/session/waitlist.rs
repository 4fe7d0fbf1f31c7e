//! The connections that have requests waiting, in the order in which they began to.

use std::collections::BTreeMap;

use leveret_model::{ConnectionId, Map};

#[derive(Debug, Default)]
pub(super) struct Waitlist {
    waiting: BTreeMap<u64, ConnectionId>,
    /// Those of which some wait has ended.
    resumable: BTreeMap<u64, ConnectionId>,
    /// Each one's key in those maps.
    keys: Map<ConnectionId, u64>,
    last_key: u64,
    /// Whether some connection has used up its turn.
    pub awaits_turn: bool,
}

impl Waitlist {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// It keeps its position if it has one.
    pub fn add(&mut self, id: ConnectionId) {
        self.keys.entry(id).or_insert_with(|| {
            self.last_key += 1;
            self.waiting.insert(self.last_key, id);
            self.last_key
        });
    }

    pub fn remove(&mut self, id: ConnectionId) {
        if let Some(key) = self.keys.remove(&id) {
            self.waiting.remove(&key);
            self.resumable.remove(&key);
        }
    }

    /// Marks the connections as resumable for which `has_ended` says that some wait has.
    pub fn resume_where(&mut self, mut has_ended: impl FnMut(ConnectionId) -> bool) {
        self.resumable.extend(self.waiting.iter().filter(|(_, id)| has_ended(**id)));
    }

    pub fn resume(&mut self, id: ConnectionId) {
        self.resumable.extend(self.keys.get(&id).map(|&key| (key, id)));
    }

    pub fn has_resumable(&self) -> bool {
        !self.resumable.is_empty()
    }

    /// If it must wait again, it goes behind all others.
    pub fn take_resumable(&mut self) -> Option<ConnectionId> {
        let &id = self.resumable.values().next()?;
        self.remove(id);
        Some(id)
    }
}

//! What the clients have been told, and what that commits the cluster to. A broken promise panics.

use std::collections::{BTreeMap, BTreeSet};

use crate::streams::StreamPromises;

/// One connection of one client, numbered over the whole history.
pub type ConnectionNumber = u64;
/// A message's publisher, and its number there, from 1. Nothing is ever published twice.
pub type Key = (ConnectionNumber, u64);

#[derive(Default)]
pub struct Promises {
    /// The connections that their clients have every reason to rely on.
    alive: BTreeSet<ConnectionNumber>,
    /// Those that their nodes have closed, with the node and the reason.
    pub closures: Vec<(usize, String)>,
    confirmed: BTreeSet<Key>,
    /// Each transaction whose commit was sent, and the messages of those that were not.
    transactions: Vec<Vec<Key>>,
    uncommitted: BTreeSet<Key>,
    /// In the queue of work: who holds each message or has acked it, and all that have been acked.
    holders: BTreeMap<Key, ConnectionNumber>,
    acked: BTreeSet<Key>,
    /// Those that have come without `redelivered`. A slow node can pass that on after another has the redelivery.
    came_as_new: BTreeSet<Key>,
    /// In the queue without acks: what has come, and whether a consumer was lost, which may cost messages.
    pushed: BTreeSet<Key>,
    pub may_lack_pushed: bool,
    /// Whether a request may have been answered twice, since its server was lost.
    pub has_lost_server: bool,
    pub streams: StreamPromises,
}

impl Promises {
    pub fn connected(&mut self, connection: ConnectionNumber) {
        self.alive.insert(connection);
    }

    /// It is closed, or its node is frozen or going away.
    pub fn doubt(&mut self, connection: ConnectionNumber) {
        self.alive.remove(&connection);
    }

    pub fn confirmed(&mut self, key: Key) {
        assert!(self.confirmed.insert(key), "{key:?} is confirmed twice");
    }

    pub fn confirm_count(&self) -> usize {
        self.confirmed.len()
    }

    pub fn staged(&mut self, key: Key) {
        self.uncommitted.insert(key);
    }

    pub fn committing(&mut self, keys: &[Key]) {
        keys.iter().for_each(|key| _ = self.uncommitted.remove(key));
        self.transactions.push(keys.to_vec());
    }

    pub fn took_work(&mut self, key: Key, by: ConnectionNumber, is_redelivered: bool) {
        assert!(!self.uncommitted.contains(&key), "{key:?} was never committed");
        assert!(is_redelivered || self.came_as_new.insert(key), "{key:?} is doubled");
        if let Some(holder) = self.holders.insert(key, by).filter(|holder| self.alive.contains(holder)) {
            // Its node may be passing on what it had got before a freeze.
            assert!(!self.alive.contains(&by), "{key:?} is held by two consumers: {holder} and {by}");
            self.holders.insert(key, holder);
        }
    }

    pub fn gave_back(&mut self, key: Key, by: ConnectionNumber) {
        if self.holders.get(&key) == Some(&by) {
            self.holders.remove(&key);
        }
    }

    pub fn acked(&mut self, key: Key) {
        self.acked.insert(key);
    }

    pub fn took_pushed(&mut self, key: Key) {
        assert!(self.pushed.insert(key), "{key:?} is doubled without acks");
    }

    /// `kept` is the queue that gets every message, and is read only at the end. All other queues are empty by then.
    pub fn check_end(&self, kept: &[Key]) {
        let mut last = BTreeMap::new();
        for &(publisher, number) in kept {
            let before = last.insert(publisher, number).unwrap_or(0);
            assert!(before < number, "{:?} is doubled or reordered", (publisher, number));
            let is_skipped = |skipped| self.uncommitted.contains(&(publisher, skipped));
            assert!(
                (before + 1..number).all(is_skipped),
                "a message before {:?} is lost",
                (publisher, number)
            );
        }
        let kept: BTreeSet<_> = kept.iter().copied().collect();
        assert_eq!(self.confirmed.difference(&kept).next(), None, "a confirmed message is lost");
        assert_eq!(self.uncommitted.intersection(&kept).next(), None, "a message was never committed");
        assert_eq!(
            kept.symmetric_difference(&self.acked).next(),
            None,
            "a message is lost, or is not in all its queues"
        );
        assert_eq!(self.pushed.difference(&kept).next(), None, "a message was delivered, and is lost");
        assert!(self.may_lack_pushed || self.pushed.len() == kept.len(), "a message without acks is lost");
        for keys in &self.transactions {
            let count = keys.iter().filter(|key| kept.contains(key)).count();
            assert!(count == 0 || count == keys.len(), "the transaction {keys:?} is half done");
        }
    }
}

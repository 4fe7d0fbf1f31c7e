//! How often something has happened to each message. One outage can touch millions, so these are sets.

use std::collections::BTreeMap;

use leveret_model::MessageId;
use minicbor::{Decode, Encode};

use crate::journal::id_set::IdSet;

#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(transparent)]
pub(super) struct Occurrences(#[n(0)] BTreeMap<u32, IdSet>);

impl Occurrences {
    #[inline]
    pub fn of(&self, id: MessageId) -> u32 {
        self.0.iter().find(|(_, ids)| ids.contains(id)).map_or(0, |(&count, _)| count)
    }

    #[inline(always)]
    pub fn forget(&mut self, id: MessageId) {
        if !self.0.is_empty() {
            self.set(id, 0);
        }
    }

    #[inline(never)]
    pub fn set(&mut self, id: MessageId, count: u32) {
        self.0.retain(|_, ids| !(ids.remove(id) && ids.is_empty()));
        if count > 0 {
            self.0.entry(count).or_default().insert(id);
        }
    }

    /// Takes time in proportion to what is kept.
    pub fn keep_only(&mut self, kept: impl Iterator<Item = MessageId>) {
        let before = std::mem::take(self);
        if !before.0.is_empty() {
            for (id, count) in kept.map(|id| (id, before.of(id))).filter(|&(_, count)| count > 0) {
                self.0.entry(count).or_default().insert(id);
            }
        }
    }

    /// The highest count, and the oldest message that has it.
    pub fn highest(&self) -> Option<(u32, MessageId)> {
        self.0.last_key_value().and_then(|(&count, ids)| Some((count, ids.first()?)))
    }

    /// Of the messages to which it has happened at all.
    pub fn message_count(&self) -> u64 {
        self.0.values().map(|ids| ids.len() as u64).sum()
    }

    pub fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.0.values().flat_map(IdSet::iter)
    }

    /// A checkpoint leaves the transient messages out, which can empty a set.
    pub fn restore(&mut self) {
        self.0.retain(|_, ids| !ids.is_empty());
    }
}

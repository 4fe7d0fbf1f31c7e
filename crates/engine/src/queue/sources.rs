//! How much of `amq.leveret.undelivered` each exchange or queue fills, so that a flood from one cannot push
//! out the messages of the others. The audit trail does the same for each user and action.

use leveret_model::MessageId;
use minicbor::{Decode, Encode};

use super::occurrences::Occurrences;
use crate::journal::id_set::IdSet;

/// Further sources of a class share one entry, so that finding a message's source stays quick.
const MAX_SOURCES: usize = 256;

/// The lowest bit of a source's key sets routing keys apart, as a client can make up any number of them. It
/// is also the key of the shared entry.
fn class(key: u64) -> u64 {
    key & 1
}

#[derive(Clone, Debug, Default, Encode, Decode)]
struct Source {
    #[n(0)]
    key: u64,
    #[n(1)]
    ids: IdSet,
    #[n(2)]
    bytes: u64,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Sources {
    /// None is empty.
    #[n(0)]
    sources: Vec<Source>,
    /// What each message takes beside its body, as a power of two. The record of its removal only tells the body's size.
    #[n(1)]
    overheads: Occurrences,
}

fn cost(size: u32, overhead_log2: u32) -> u64 {
    u64::from(size) + (1 << overhead_log2.min(u32::BITS))
}

impl Sources {
    pub fn bytes(&self) -> u64 {
        self.sources.iter().fold(0, |sum, source| sum.saturating_add(source.bytes))
    }

    /// The messages of the source that holds the most.
    pub fn largest(&self) -> Option<&IdSet> {
        self.sources.iter().max_by_key(|source| source.bytes).map(|source| &source.ids)
    }

    /// Whether a message of this source would be the first in an entry of its own.
    pub fn is_new(&self, key: u64) -> bool {
        self.position(key).is_none()
            && self.sources.iter().filter(|it| class(it.key) == class(key)).count() < MAX_SOURCES
    }

    fn position(&self, key: u64) -> Option<usize> {
        self.sources.iter().position(|source| source.key == key)
    }

    pub(super) fn add(&mut self, id: MessageId, key: u64, size: u32, overhead_log2: u8) {
        let key = if self.is_new(key) || self.position(key).is_some() { key } else { class(key) };
        let source = match self.position(key) {
            Some(index) => &mut self.sources[index],
            None => self.sources.push_mut(Source { key, ..Source::default() }),
        };
        source.ids.insert(id);
        source.bytes = source.bytes.saturating_add(cost(size, overhead_log2.into()));
        self.overheads.set(id, overhead_log2.into());
    }

    pub(super) fn remove(&mut self, id: MessageId, size: u32) {
        // Nearly every message leaves as the oldest of its source.
        let oldest = self.sources.iter().position(|source| source.ids.first() == Some(id));
        let Some(index) = oldest.or_else(|| self.sources.iter().position(|it| it.ids.contains(id))) else {
            return;
        };
        let source = &mut self.sources[index];
        source.ids.remove(id);
        source.bytes = source.bytes.saturating_sub(cost(size, self.overheads.of(id)));
        self.overheads.forget(id);
        if source.ids.is_empty() {
            self.sources.remove(index);
        }
    }
}

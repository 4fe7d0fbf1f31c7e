//! All of a stream that survives a restart. The running engine and replay change it through the same code.

use std::collections::BTreeSet;

use leveret_model::{Envelope, MessageId, Name, QueueId};
use minicbor::{Decode, Encode};

use super::block::Chunk;
use super::index::Index;
use super::references::References;
use super::retention::Retention;
use crate::journal::batches::PendingBatches;
use crate::journal::record::{Append, Change, StreamChange};
use crate::runtime::Context;
use crate::runtime::timers::Timer;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Log {
    #[n(0)]
    id: QueueId,
    #[n(1)]
    index: Index,
    #[n(2)]
    references: References,
    /// The chunks that the disk could not give back. Readers pass over them, and the next start tries again.
    #[cbor(skip)]
    unreadable: BTreeSet<MessageId>,
}

impl Log {
    pub fn new(id: QueueId) -> Self {
        Self { id, index: Index::default(), references: References::default(), unreadable: BTreeSet::new() }
    }

    pub fn id(&self) -> QueueId {
        self.id
    }

    #[inline]
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// For replay and repair, which journal nothing.
    pub fn index_mut(&mut self) -> &mut Index {
        &mut self.index
    }

    pub fn references(&self) -> &References {
        &self.references
    }

    /// Gives the chunk's messages their offsets. The caller journals its body.
    #[inline]
    pub fn append(&mut self, cx: &mut Context, retention: &Retention, id: MessageId, chunk: &Envelope<'_>) {
        let append = Append {
            id,
            first_offset: self.index.end_offset(),
            count: chunk.message_count(),
            bytes: (chunk.bytes_beside_body() + chunk.body.len()) as u64,
            time: cx.now,
            starts_block: self.index.last_block().is_some_and(|last| retention.ends(last, cx.now)),
            is_pipelined: !cx.storage.journal.has_synced(MessageId::new(self.index.last_sequence(), true)),
        };
        cx.storage.journal.write_append(self.id, append);
        assert!(self.index.append(append), "{append:?} cannot follow the stream's last chunk");
    }

    /// Drops what retention no longer keeps, and sets the timer for more.
    pub fn retain(&mut self, cx: &mut Context, retention: &Retention) {
        let (first_kept, bytes_before) =
            (retention.first_kept(&self.index, cx.now), self.index.extent().bytes);
        if first_kept > self.index.first_offset() {
            self.record(&mut cx.storage.journal, StreamChange::Truncated(first_kept));
            cx.storage.cache.release_all(&[], bytes_before - self.index.extent().bytes);
        }
        cx.scheduler.timers.fire_by(Timer::Messages(self.id), retention.next_deadline(&self.index));
    }

    /// Without an offset, the name is forgotten.
    pub fn set_next_offset(&mut self, journal: &mut PendingBatches, name: &Name, offset: Option<u64>) {
        if self.references.next_offset(name) != offset {
            self.record(journal, StreamChange::OffsetSet(name.clone(), offset));
        }
    }

    /// It follows the `append` of the entry with that sequence, in the same batch.
    pub fn set_sequence(&mut self, journal: &mut PendingBatches, name: &Name, sequence: u64) {
        self.record(journal, StreamChange::SequenceSet(name.clone(), sequence));
    }

    fn record(&mut self, journal: &mut PendingBatches, change: StreamChange) {
        journal.write_change(&Change::Stream(self.id, change.clone()));
        self.apply(change);
    }

    pub fn apply(&mut self, change: StreamChange) {
        match change {
            StreamChange::Truncated(offset) => _ = self.index.truncate(offset),
            StreamChange::OffsetSet(name, offset) => self.references.set_next_offset(name, offset),
            StreamChange::SequenceSet(name, sequence) => {
                self.references.set_sequence(name, sequence, self.index.end_offset());
            }
        }
    }

    #[inline]
    pub fn is_readable(&self, id: MessageId) -> bool {
        !self.unreadable.contains(&id)
    }

    /// Returns the chunk, if it is one of this stream's and that is news.
    pub fn mark_unreadable(&mut self, id: MessageId) -> Option<Chunk> {
        self.index.chunk_with_id(id).filter(|_| self.unreadable.insert(id))
    }
}

//! The records on their way to the journal, in batches. A batch becomes one entry, and so is atomic.
//!
//! Only `seal` and `seal_if_full` end a batch. They are called between commands, never within one.

use std::collections::VecDeque;

use leveret_model::{BatchNumber, Message, MessageId, QueueId, Time};
use minicbor::Encode;

use super::record::{self, Append, Change, QueueEvent, ROW};

const FULL_BATCH_BYTES: usize = 1 << 20;
/// Publishers wait while this much is not yet durable.
const SOFT_LIMIT_BYTES: usize = 4 << 20;
/// From this much on, declarations wait too. Publishers alone seldom get here.
const HARD_LIMIT_BYTES: usize = 16 << 20;
const SPARE_BATCHES: usize = 4;

#[derive(Debug, Default)]
pub struct Batch {
    pub number: BatchNumber,
    pub messages: Vec<(MessageId, Message)>,
    pub records: Vec<u8>,
    message_bytes: usize,
}

impl Batch {
    fn bytes(&self) -> usize {
        self.message_bytes + self.records.len()
    }
}

/// How soon the journal should take the pending batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Nothing,
    /// There are records that nobody waits for, such as acks. They can join the next sync.
    Soon,
    Now,
}

#[derive(Debug)]
struct Unsynced {
    number: BatchNumber,
    newest_message: MessageId,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct PendingBatches {
    open: Batch,
    sealed: Vec<Batch>,
    spares: Vec<Batch>,
    /// The sealed batches that are not yet durable, whether or not the journal has taken them.
    unsynced: VecDeque<Unsynced>,
    unsynced_bytes: usize,
    total_message_bytes: u64,
    awaited: bool,
    newest_message: MessageId,
    durable: BatchNumber,
    durable_message: MessageId,
    committed: BatchNumber,
    /// A client of a cluster outlives the leader, and could not know that a transient message was lost with it.
    takes_transient: bool,
    /// The sample of arrivals that is to be written with the next message.
    unwritten_sample: Option<Time>,
}

impl PendingBatches {
    pub fn new(newest_recovered: MessageId, takes_transient: bool) -> Self {
        Self {
            open: Batch { number: BatchNumber(1), ..Batch::default() },
            sealed: Vec::new(),
            spares: Vec::new(),
            unsynced: VecDeque::new(),
            unsynced_bytes: 0,
            total_message_bytes: 0,
            awaited: false,
            newest_message: newest_recovered,
            durable: BatchNumber(0),
            durable_message: newest_recovered,
            committed: BatchNumber(0),
            takes_transient,
            unwritten_sample: None,
        }
    }

    /// Whether every message, queue and exchange is journalled, as in a cluster.
    #[inline]
    pub fn takes_transient(&self) -> bool {
        self.takes_transient
    }

    pub fn write_connection_change(&mut self, change: &impl Encode<()>) {
        record::write_connection_change(change, &mut self.open.records);
    }

    pub fn write_change(&mut self, change: &Change) {
        change.write(&mut self.open.records);
    }

    #[inline(always)]
    pub fn write_event(&mut self, queue: QueueId, id: MessageId, event: QueueEvent) {
        event.write(&mut self.open.records, queue, id);
    }

    #[inline]
    pub fn write_append(&mut self, stream: QueueId, append: Append) {
        append.write(&mut self.open.records, stream);
    }

    #[inline]
    pub fn write_row(&mut self, encoded: &[u8]) {
        self.open.records.push(ROW);
        self.open.records.extend_from_slice(encoded);
    }

    #[inline]
    pub fn write_message(&mut self, id: MessageId, message: Message) {
        self.total_message_bytes += message.encoded_len() as u64;
        self.write_own_message(id, message);
    }

    /// For one of the broker's own, which must not make the client whose request caused it count as a publisher.
    #[inline]
    pub fn write_own_message(&mut self, id: MessageId, message: Message) {
        self.open.message_bytes += message.encoded_len();
        self.open.messages.push((id, message));
        self.newest_message = id;
        if let Some(time) = self.unwritten_sample {
            self.write_sample(id, time);
        }
    }

    pub fn date_next_message(&mut self, now: Time) {
        self.unwritten_sample = Some(now);
    }

    #[cold]
    fn write_sample(&mut self, id: MessageId, time: Time) {
        self.unwritten_sample = None;
        self.write_change(&Change::ArrivalSampled(id.sequence(), time));
    }

    /// The batch that an output must wait for, if it reports on all that has happened so far.
    #[inline]
    pub fn await_all(&mut self) -> BatchNumber {
        if self.open.records.is_empty() {
            return BatchNumber(self.open.number.0 - 1);
        }
        self.awaited = true;
        self.open.number
    }

    /// As `await_all`, for an output that can wait until something else needs a sync.
    pub fn newest(&self) -> BatchNumber {
        BatchNumber(self.open.number.0 - u64::from(self.open.records.is_empty()))
    }

    /// The batch that a delivery of this message must wait for.
    #[inline]
    pub fn await_message(&mut self, id: MessageId) -> BatchNumber {
        if self.has_synced(id) {
            return BatchNumber(0);
        }
        match self.unsynced.iter().find(|batch| batch.newest_message >= id) {
            Some(batch) => batch.number,
            None => self.await_all(),
        }
    }

    /// The newest message for which `await_message` gives the same batch as for this stored one.
    pub fn last_synced_with(&self, id: MessageId) -> MessageId {
        let ends = self.unsynced.iter().map(|batch| batch.newest_message);
        std::iter::once(self.durable_message)
            .chain(ends)
            .find(|&end| end >= id)
            .unwrap_or(self.newest_message)
    }

    /// Whether nothing about this message is still on its way to the journal.
    #[inline]
    pub fn has_synced(&self, id: MessageId) -> bool {
        !id.is_stored() || id <= self.durable_message
    }

    /// The last batch that this node's own disk has.
    pub fn durable(&self) -> BatchNumber {
        self.durable
    }

    /// The last batch that nothing can undo, which is what opens the gate. In a cluster, other nodes may have
    /// committed more than is [`Self::durable`] here.
    pub fn committed(&self) -> BatchNumber {
        self.committed.max(self.durable)
    }

    pub fn commit(&mut self, batch: BatchNumber) {
        self.committed = batch;
    }

    /// A running total of what `write_message` has been given.
    pub fn total_message_bytes(&self) -> u64 {
        self.total_message_bytes
    }

    /// All that is not yet durable.
    pub fn pending_bytes(&self) -> usize {
        self.unsynced_bytes + self.open.bytes()
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.unsynced_bytes >= SOFT_LIMIT_BYTES
    }

    /// Work in the background waits from here on, so that publishers need not.
    pub fn is_half_behind(&self) -> bool {
        self.unsynced_bytes >= SOFT_LIMIT_BYTES / 2
    }

    pub fn is_far_behind(&self) -> bool {
        self.unsynced_bytes >= HARD_LIMIT_BYTES
    }

    pub fn urgency(&self) -> Urgency {
        if self.awaited || !self.sealed.is_empty() {
            Urgency::Now
        } else if self.open.records.is_empty() {
            Urgency::Nothing
        } else {
            Urgency::Soon
        }
    }

    #[inline]
    pub fn is_batch_full(&self) -> bool {
        self.open.bytes() >= FULL_BATCH_BYTES
    }

    #[inline]
    pub fn seal_if_full(&mut self) {
        if self.is_batch_full() {
            self.seal();
        }
    }

    /// Ends the open batch, if it holds anything. Returns the newest batch that does.
    pub fn seal(&mut self) -> BatchNumber {
        let number = self.await_all();
        if self.open.number == number {
            let next = Batch { number: BatchNumber(number.0 + 1), ..self.spares.pop().unwrap_or_default() };
            let batch = std::mem::replace(&mut self.open, next);
            self.unsynced.push_back(Unsynced {
                number,
                newest_message: self.newest_message,
                bytes: batch.bytes(),
            });
            self.unsynced_bytes += batch.bytes();
            self.sealed.push(batch);
        }
        self.awaited = false;
        number
    }

    pub fn take(&mut self, batches: &mut Vec<Batch>) {
        self.seal();
        batches.append(&mut self.sealed);
    }

    /// Takes back the oldest batches, now durable, to use their buffers again.
    pub fn synced(&mut self, batches: &mut Vec<Batch>) {
        for mut batch in batches.drain(..) {
            let synced = self.unsynced.pop_front().filter(|oldest| oldest.number == batch.number);
            let synced = synced.expect("batches are synced in order");
            (self.durable, self.durable_message) = (synced.number, synced.newest_message);
            self.unsynced_bytes -= synced.bytes;
            if self.spares.len() < SPARE_BATCHES && batch.records.capacity() <= FULL_BATCH_BYTES {
                batch.messages.clear();
                batch.records.clear();
                self.spares.push(Batch { message_bytes: 0, ..batch });
            }
        }
    }
}

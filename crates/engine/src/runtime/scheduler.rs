//! Which queues have work to do, and what the others wait for.
//!
//! Queues are served after a run of requests, not after each, and in slices, so that a long backlog in one
//! holds up no other. A queue that has been deleted meanwhile is passed over by whoever takes its id.

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;

use leveret_model::{MessageId, QueueId, Set, Time};

use super::replay_pace::ReplayPace;
use super::timers::Timers;

/// How many messages of one queue are dealt with before the next queue has its turn.
pub(crate) const SLICE: usize = 1024;
const IDLE_CAPACITY: usize = 4096;

/// Items in the order in which they were added, each at most once.
#[derive(Debug, Default)]
pub(crate) struct UniqueList<T> {
    order: VecDeque<T>,
    members: Set<T>,
}

type QueueList = UniqueList<QueueId>;

impl<T: Copy + Default + Eq + Hash> UniqueList<T> {
    #[inline]
    pub fn add(&mut self, item: T) {
        // A run of publishes mostly goes to one queue, which then costs no lookup.
        if self.order.back() != Some(&item) && self.members.insert(item) {
            self.order.push_back(item);
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        let item = self.order.pop_front()?;
        self.members.remove(&item);
        if self.order.is_empty() && self.order.capacity() > IDLE_CAPACITY {
            *self = Self::default();
        }
        Some(item)
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    pub timers: Timers,
    /// The queues in which something may be due.
    ready: QueueList,
    /// The queues that need messages from disk.
    awaiting_read: QueueList,
    pub unqueued: UnqueuedReads,
    /// The streams that need chunks from disk, each with the offset from which on.
    pub stream_reads: UniqueList<(QueueId, u64)>,
    pub replay_pace: ReplayPace,
    /// Whether the last read was for streams.
    has_read_streams: bool,
    /// The queues whose deliveries, dead letters, receipts or delayed messages wait for the disk or an alarm.
    awaiting_capacity: BTreeSet<QueueId>,
    /// The queues whose next delivery waits for sockets to take their output.
    awaiting_output: QueueList,
    /// When a delivery first had to wait for that, unless there has been room since.
    output_short_since: Option<Time>,
    retries_gets: bool,
    is_urgent: bool,
}

/// Messages that have left their queue, and whose delivery a gateway still lacks.
#[derive(Debug, Default)]
pub(crate) struct UnqueuedReads {
    pub wanted: BTreeSet<MessageId>,
    pub unreadable: BTreeSet<MessageId>,
}

impl Scheduler {
    #[inline]
    pub fn schedule(&mut self, id: QueueId) {
        self.ready.add(id);
    }

    pub fn next_ready(&mut self) -> Option<QueueId> {
        self.ready.pop()
    }

    pub fn ready_count(&self) -> usize {
        self.ready.order.len()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.order.is_empty()
    }

    /// Whether the queue is sure to be served again without any further input from a client.
    pub fn will_serve(&self, id: QueueId) -> bool {
        self.ready.members.contains(&id) || self.awaiting_output.members.contains(&id)
    }

    /// A message has come that may expire with the clock's next tick, so its queue cannot wait for `work`.
    #[inline]
    pub fn hurry(&mut self) {
        self.is_urgent = true;
    }

    pub fn take_urgency(&mut self) -> bool {
        std::mem::take(&mut self.is_urgent)
    }

    /// Something has changed for which a `Get` may be waiting.
    pub fn retry_gets(&mut self) {
        self.retries_gets = true;
    }

    pub fn take_get_retry(&mut self) -> bool {
        std::mem::take(&mut self.retries_gets)
    }

    pub fn await_read(&mut self, id: QueueId) {
        self.awaiting_read.add(id);
    }

    pub fn next_reader(&mut self) -> Option<QueueId> {
        self.awaiting_read.pop()
    }

    pub fn reader_count(&self) -> usize {
        self.awaiting_read.order.len() + usize::from(!self.unqueued.wanted.is_empty())
    }

    pub fn wants_read(&self) -> bool {
        self.reader_count() > 0 || self.wants_stream_read()
    }

    fn wants_stream_read(&self) -> bool {
        self.stream_reads.len() > 0 && !self.replay_pace.is_paused()
    }

    /// Whether the next read is for streams. They take turns with the queues.
    pub fn reads_streams_next(&mut self) -> bool {
        self.has_read_streams =
            self.wants_stream_read() && !(self.has_read_streams && self.reader_count() > 0);
        self.has_read_streams
    }

    pub fn await_capacity(&mut self, id: QueueId) {
        self.awaiting_capacity.insert(id);
    }

    pub fn capacity_returned(&mut self) {
        while let Some(id) = self.awaiting_capacity.pop_first() {
            self.schedule(id);
        }
    }

    pub fn await_output(&mut self, id: QueueId, now: Time) {
        self.output_short_since.get_or_insert(now);
        self.awaiting_output.add(id);
    }

    pub fn awaits_output(&self) -> bool {
        !self.awaiting_output.order.is_empty()
    }

    /// Sockets have taken output. `is_still_short` says that only small deliveries fit.
    pub fn output_released(&mut self, is_still_short: bool) {
        self.output_short_since = self.output_short_since.filter(|_| is_still_short);
        while let Some(id) = self.awaiting_output.pop() {
            self.schedule(id);
        }
    }

    pub fn output_wait_ms(&self, now: Time) -> u64 {
        self.output_short_since.map_or(0, |since| now.0.saturating_sub(since.0))
    }

    pub fn shift(&mut self, ms: i64) {
        self.timers.shift(ms);
        self.output_short_since = self.output_short_since.map(|since| since.shifted(ms));
    }
}

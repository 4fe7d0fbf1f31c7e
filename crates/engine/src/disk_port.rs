//! The engine's side of all disk work: the journal, checkpoints, the pager and the index.

use leveret_model::{BatchNumber, Message, MessageId};

use crate::admin::jobs::Jobs;
use crate::journal::batches::Batch;
use crate::queue::paging::ReadRequest;
use crate::queue::{paging, stream_paging};
use crate::runtime::Context;
use crate::session::backlog::Wait;
use crate::session::clients::Clients;
use crate::session::image;
use crate::state::State;
use crate::state::snapshot::{PendingSnapshot, Snapshot};
use crate::storage::index::lookups::KeyLookup;

/// Each kind of work is taken from here, done outside the engine's lock, and reported back: `take_batches` by
/// `synced`, `take_read` by `loaded`, `to_spill` by `spilled`, `take_lookup` by `looked_up`, and `snapshot` by
/// `indexed`. `Engine::work` follows a report.
pub struct DiskPort<'a> {
    clients: &'a mut Clients,
    state: &'a mut State,
    cx: &'a mut Context,
    jobs: &'a mut Jobs,
}

impl<'a> DiskPort<'a> {
    pub(crate) fn new(
        clients: &'a mut Clients,
        state: &'a mut State,
        cx: &'a mut Context,
        jobs: &'a mut Jobs,
    ) -> Self {
        Self { clients, state, cx, jobs }
    }

    /// Moves what is to be journalled to `batches`. Each must become one entry.
    pub fn take_batches(self, batches: &mut Vec<Batch>) {
        self.cx.storage.journal.take(batches);
    }

    /// The batches that were taken first are durable. This is what opens the gate.
    pub fn synced(self, batches: &mut Vec<Batch>) {
        let Context { counts, storage, now, .. } = self.cx;
        counts.disk.writes += batches.iter().map(|batch| batch.messages.len() as u64).sum::<u64>();
        storage.journal.synced(batches);
        storage.trim();
        counts.synced(storage.journal.committed(), *now);
        self.capacity_returned();
    }

    /// Other nodes have committed all up to this batch, so the gate opens for it. Its bodies stay in memory until
    /// it is `synced` here too.
    pub fn committed(self, batch: BatchNumber) {
        self.cx.storage.journal.commit(batch);
        self.cx.counts.synced(batch, self.cx.now);
    }

    /// The batch that must be durable before anyone is told of the present state.
    pub fn await_all(self) -> BatchNumber {
        self.cx.storage.journal.await_all()
    }

    /// [`PendingSnapshot`] says how to go on.
    pub fn begin_snapshot(self) -> PendingSnapshot {
        let connections = image::of_all(self.clients, &self.state.queues);
        PendingSnapshot::begin(
            self.state,
            connections,
            self.cx.storage.journal.seal(),
            self.cx.storage.memtable.freeze(),
        )
    }

    /// Copies one slice. Returns whether the snapshot is complete.
    pub fn continue_snapshot(self, pending: &mut PendingSnapshot) -> bool {
        pending.advance(self.state)
    }

    /// A whole snapshot in one call, which takes time in proportion to the queues.
    pub fn snapshot(self) -> Snapshot {
        let connections = image::of_all(self.clients, &self.state.queues);
        Snapshot::new(
            self.state,
            connections,
            self.cx.storage.journal.seal(),
            self.cx.storage.memtable.freeze(),
        )
    }

    /// The index has the rows of the latest snapshot. The result is slow to free, so it is best dropped
    /// outside the engine's lock.
    pub fn indexed(self) -> impl Sized + use<> {
        let released = self.cx.storage.memtable.release();
        released.iter().for_each(|generation| self.cx.storage.lookups.absorb(generation));
        self.capacity_returned();
        released
    }

    /// The store has this much room left. As that runs out, whatever makes index rows slows down, and then
    /// waits. Returns false if it must wait.
    pub fn set_room(self, bytes: u64) -> bool {
        let memtable = &mut self.cx.storage.memtable;
        let was_behind = memtable.is_behind();
        memtable.fit_into(bytes);
        let has_room = memtable.has_disk_room();
        if was_behind && !memtable.is_behind() {
            self.capacity_returned();
        }
        has_room
    }

    /// The transient messages to write to the spill. They stay in memory until `spilled` is called.
    pub fn to_spill(self) -> Vec<(MessageId, Message)> {
        let cache = &self.cx.storage.cache;
        if cache.wants_spill() { cache.to_spill() } else { Vec::new() }
    }

    pub fn spilled(self, count: usize) {
        self.cx.counts.disk.writes += count as u64;
        self.cx.storage.cache.spilled(count);
        self.capacity_returned();
    }

    pub fn take_read(self) -> Option<ReadRequest> {
        if !self.cx.scheduler.wants_read() {
            return None;
        }
        // A `Get` may be waiting for a message that has gone meanwhile.
        self.cx.scheduler.retry_gets();
        if self.cx.scheduler.reads_streams_next() {
            let is_paced = self.clients.has_light_publisher(self.cx.now);
            stream_paging::plan_read(&mut self.state.queues, self.cx, is_paced)
        } else {
            paging::plan_read(&mut self.state.queues, self.cx)
        }
    }

    /// Whether `loaded` would give the message up, were it unreadable.
    pub fn still_needs(self, request: &ReadRequest, id: MessageId) -> bool {
        let is_needed = if request.is_for_streams() { stream_paging::is_needed } else { paging::is_needed };
        is_needed(&self.state.queues, request, id)
    }

    /// Takes each message that was read, or why it cannot be.
    pub fn loaded(self, request: ReadRequest, answers: Vec<(MessageId, Result<Message, String>)>) {
        self.cx.scheduler.retry_gets();
        let finish = if request.is_for_streams() { stream_paging::finish_read } else { paging::finish_read };
        finish(&mut self.state.queues, &self.state.catalog, self.cx, request, answers);
    }

    pub fn take_lookup(self) -> Option<KeyLookup> {
        self.cx.storage.lookups.take()
    }

    pub fn looked_up(self, lookup: KeyLookup) {
        self.cx.storage.lookups.answer(lookup, self.cx.now);
        self.clients.end_wait(Wait::Key);
        self.cx.scheduler.capacity_returned();
        self.jobs.wake();
    }

    fn capacity_returned(self) {
        self.clients.end_wait(Wait::Capacity);
        self.cx.scheduler.capacity_returned();
        self.jobs.wake();
    }
}

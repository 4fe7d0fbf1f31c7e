//! Writes checkpoints, and frees the space of the messages that they show to be dead.

use std::sync::Arc;
use std::time::Instant;

use leveret_engine::Snapshot;
use leveret_model::{BatchNumber, QueueId};
use leveret_store::{EntryIndex, Error, Maintenance, SegmentSet, Stream, Streams};
use roaring::{MultiOps, RoaringTreemap};

use crate::{CheckpointScheduler, EngineAccess, Indexer};

/// Maps the engine's batch numbers to the journal entries that hold them.
pub trait BatchToLogIndex: Send {
    /// Returns the entry of `batch`, which is durable. `state` is the checkpoint at that batch, to which a
    /// cluster appends its Raft metadata.
    fn index_of(&mut self, batch: BatchNumber, state: &mut Vec<u8>) -> EntryIndex;

    /// Called once the checkpoint of the last `index_of` is on disk.
    fn stored(&mut self) {}
}

/// On a single node each batch is one entry, counted from the journal's last entry at the start.
impl BatchToLogIndex for EntryIndex {
    fn index_of(&mut self, batch: BatchNumber, _: &mut Vec<u8>) -> EntryIndex {
        Self(self.0 + batch.0)
    }
}

/// Writes checkpoints and reclaims space, on one thread, when the [`CheckpointScheduler`] says so. A round is:
///
/// 1. [`Self::take_snapshot`] of the engine, and encode it.
/// 2. [`Self::checkpoint`] it; or [`Self::store`] it, if all that it covers is already durable.
/// 3. Compute its [`Self::live_set`], and [`Self::reclaim`] the rest. [`Self::finish_round`] does both.
///
/// If step 2 finds the disk full, reclaim with [`Self::live_set_without_checkpoint`], and try again later.
pub struct Checkpointer {
    maintenance: Maintenance,
    pub batch_to_index: Box<dyn BatchToLogIndex>,
    indexer: Arc<Indexer>,
}

/// The messages that were live at a checkpoint.
pub struct LiveSet {
    sets: Vec<(SegmentSet, RoaringTreemap)>,
    streams: Streams,
    last_sequence: u64,
}

fn streams_of(snapshot: &Snapshot) -> Streams {
    let stream = |(QueueId(id), keys, is_truncated)| Stream { id, keys, is_truncated };
    snapshot.live_in_streams().into_iter().map(stream).collect()
}

impl Checkpointer {
    pub(crate) fn new(maintenance: Maintenance, base: EntryIndex, indexer: Arc<Indexer>) -> Self {
        Self { maintenance, batch_to_index: Box::new(base), indexer }
    }

    /// Holds the engine's lock for one slice of the queues at a time.
    pub fn take_snapshot(engine: &impl EngineAccess) -> Snapshot {
        let mut pending = engine.with_engine(|engine| engine.disk().begin_snapshot());
        while !engine.with_engine(|engine| engine.disk().continue_snapshot(&mut pending)) {}
        pending.finish()
    }

    /// Stores `state`, the encoded snapshot. Returns false if the journal failed first.
    pub fn checkpoint(
        &mut self,
        engine: &impl EngineAccess,
        snapshot: &Snapshot,
        state: Vec<u8>,
    ) -> Result<bool, Error> {
        // A checkpoint waits for the journal like any output: it must not hold state that a crash could undo.
        if !engine.await_durable(snapshot.batch) {
            return Ok(false);
        }
        // The rows are freed outside the engine's lock.
        self.store(snapshot, state, || drop(engine.with_engine(|engine| engine.disk().indexed())))?;
        Ok(true)
    }

    /// As `checkpoint`, for a snapshot that is already durable. `indexed` is called once its rows are in the
    /// index, and may be freed from memory.
    pub fn store(
        &mut self,
        snapshot: &Snapshot,
        mut state: Vec<u8>,
        indexed: impl FnOnce(),
    ) -> Result<(), Error> {
        // No start will replay the rows that the checkpoint covers, so the index must have them first.
        self.indexer.add(snapshot)?;
        indexed();
        let at = self.batch_to_index.index_of(snapshot.batch, &mut state);
        self.maintenance.checkpoint(at, &state)?;
        self.batch_to_index.stored();
        Ok(())
    }

    /// Finds the live messages, which takes time in proportion to the backlog. The snapshot must be that of
    /// the newest checkpoint.
    pub fn live_set(&self, snapshot: &Snapshot, has_spilled: bool) -> LiveSet {
        let has_rows = self.indexer.bytes() > 0;
        // The index's rows can belong to transient messages too, wherever those are.
        let in_spill = (has_spilled || has_rows).then(|| (SegmentSet::Spill, snapshot.live_in_spill()));
        let sets: Vec<_> =
            in_spill.into_iter().chain([(SegmentSet::Journal, snapshot.live_in_journal())]).collect();
        if has_rows {
            self.indexer.set_live_messages(sets.iter().map(|(_, live)| live).union(), snapshot.last_sequence);
        }
        LiveSet { sets, streams: streams_of(snapshot), last_sequence: snapshot.last_sequence }
    }

    /// As `live_set`, for a snapshot whose checkpoint found the disk full. Its batch is durable, so every
    /// start will find the same messages dead, and their space can go to the next attempt. The index is not
    /// told which messages are dead, since it may lack their final rows.
    pub fn live_set_without_checkpoint(&self, snapshot: &Snapshot) -> LiveSet {
        let sets = vec![
            (SegmentSet::Spill, snapshot.live_in_spill()),
            (SegmentSet::Journal, snapshot.live_in_journal()),
        ];
        LiveSet { sets, streams: streams_of(snapshot), last_sequence: snapshot.last_sequence }
    }

    /// Deletes and compacts segments while `should_continue` returns true. Returns whether it finished.
    pub fn reclaim(
        &mut self,
        live_set: &LiveSet,
        mut should_continue: impl FnMut() -> bool,
    ) -> Result<bool, Error> {
        let mut finished = true;
        for (set, live) in &live_set.sets {
            while self.maintenance.reclaim(*set, live, &live_set.streams, live_set.last_sequence)?.more {
                if !should_continue() {
                    finished = false;
                    break;
                }
            }
        }
        Ok(finished)
    }

    /// Reclaims space after the checkpoint of `snapshot`, unless the scheduler puts that off, and tells it
    /// whether all was freed.
    pub fn finish_round(
        &mut self,
        scheduler: &mut CheckpointScheduler,
        snapshot: &Snapshot,
        clock: impl Fn() -> Instant,
        should_continue: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        let began = clock();
        if scheduler.may_find_live_set(began) {
            let live_set = self.live_set(snapshot, scheduler.has_spilled());
            scheduler.found_live_set(began, clock());
            if self.reclaim(&live_set, should_continue)? {
                scheduler.reclaimed_all();
            }
        }
        Ok(())
    }

    /// For scrubbing and healing.
    pub fn maintenance(&mut self) -> &mut Maintenance {
        &mut self.maintenance
    }

    /// Whether a cluster has shortened its log since the last `reclaim`, so that another may free more.
    pub fn has_released_segments(&self) -> bool {
        self.maintenance.has_released_segments()
    }

    /// Tells the engine how much room is left, so that rows for the index do not take the last of it.
    /// Returns whether there is room for any.
    pub fn report_room(&self, engine: &impl EngineAccess) -> bool {
        let bytes = self.maintenance.room_bytes().unwrap_or(u64::MAX);
        engine.with_engine(|engine| engine.disk().set_room(bytes))
    }

    /// Gets spare segments ready, so that the journal need not make its own.
    pub fn prepare_spares(&mut self) -> Result<(), Error> {
        self.maintenance.prepare()
    }
}

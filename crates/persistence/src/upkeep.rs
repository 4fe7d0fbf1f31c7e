//! Checkpoints, and freeing what they show to be dead.

use std::sync::Arc;

use leveret_engine::{BatchNumber, Broker, Snapshot};
use leveret_store::{EntryIndex, Error, Keeper, Shelf};
use roaring::{MultiOps, RoaringTreemap};

use crate::{Host, Indexer};

/// A checkpoint is due after this much journal, or after a few times its own size if that is more.
const CHECKPOINT_INTERVAL_BYTES: u64 = 48 << 20;
const JOURNAL_PER_CHECKPOINT_BYTE: u64 = 4;
/// Finding the live messages of a huge backlog takes at most one part in this many of the time.
pub const SURVEY_TIME_SHARE: u32 = 10;

/// How much journal may follow a checkpoint of this size.
pub fn checkpoint_interval_bytes(state_bytes: usize) -> u64 {
    CHECKPOINT_INTERVAL_BYTES.max(JOURNAL_PER_CHECKPOINT_BYTE * state_bytes as u64)
}

/// Knows which entry each batch has become.
pub trait Anchors: Send {
    /// The batch is durable. `state` is its checkpoint, to which a postscript may be added.
    fn anchor(&mut self, batch: BatchNumber, state: &mut Vec<u8>) -> EntryIndex;

    /// The checkpoint that was anchored last is on disk.
    fn stored(&mut self) {}
}

/// On a single node each batch is one entry, from the one after this.
impl Anchors for EntryIndex {
    fn anchor(&mut self, batch: BatchNumber, _: &mut Vec<u8>) -> EntryIndex {
        Self(self.0 + batch.0)
    }
}

pub struct Upkeep {
    keeper: Keeper,
    pub anchors: Box<dyn Anchors>,
    indexer: Arc<Indexer>,
}

/// The messages that were live at a checkpoint.
pub struct Survey {
    shelves: Vec<(Shelf, RoaringTreemap)>,
    last_sequence: u64,
}

impl Upkeep {
    pub(crate) fn new(keeper: Keeper, base: EntryIndex, indexer: Arc<Indexer>) -> Self {
        Self { keeper, anchors: Box::new(base), indexer }
    }

    /// Stores `state`, the encoded snapshot. Returns false if the journal failed first.
    pub fn checkpoint(
        &mut self,
        host: &impl Host,
        snapshot: &Snapshot,
        state: Vec<u8>,
    ) -> Result<bool, Error> {
        // A checkpoint passes the gate too: it may not know more than the journal does.
        if !host.await_durable(snapshot.batch) {
            return Ok(false);
        }
        // The rows are freed outside the core's lock.
        self.store(snapshot, state, || drop(host.with_core(Broker::indexed)))?;
        Ok(true)
    }

    /// As `checkpoint`, for a snapshot of what is durable. `indexed` is told when its rows may be freed.
    pub fn store(
        &mut self,
        snapshot: &Snapshot,
        mut state: Vec<u8>,
        indexed: impl FnOnce(),
    ) -> Result<(), Error> {
        // No start will replay the rows that the checkpoint covers, so the index must have them first.
        self.indexer.add(snapshot)?;
        indexed();
        let at = self.anchors.anchor(snapshot.batch, &mut state);
        self.keeper.checkpoint(at, &state)?;
        self.anchors.stored();
        Ok(())
    }

    /// The snapshot must be that of the newest checkpoint. This takes time in proportion to the backlog.
    pub fn survey(&self, snapshot: &Snapshot, has_spilled: bool) -> Survey {
        let has_rows = self.indexer.bytes() > 0;
        // The index's rows can belong to transient messages too, wherever those are.
        let in_spill = (has_spilled || has_rows).then(|| (Shelf::Spill, snapshot.live_in_spill()));
        let shelves: Vec<_> =
            in_spill.into_iter().chain([(Shelf::Journal, snapshot.live_in_journal())]).collect();
        if has_rows {
            self.indexer.set_owners(shelves.iter().map(|(_, live)| live).union(), snapshot.last_sequence);
        }
        Survey { shelves, last_sequence: snapshot.last_sequence }
    }

    /// For a snapshot whose checkpoint found the disk full. Its batch is durable, so every start will find the
    /// same messages dead, and their room can go to the next attempt. The index learns of no death, since
    /// it may lack the rows that tell of them.
    pub fn survey_without_checkpoint(&self, snapshot: &Snapshot) -> Survey {
        let shelves =
            vec![(Shelf::Spill, snapshot.live_in_spill()), (Shelf::Journal, snapshot.live_in_journal())];
        Survey { shelves, last_sequence: snapshot.last_sequence }
    }

    /// Deletes and compacts segments for as long as `goes_on`. Returns whether it got to the end.
    pub fn reclaim(&mut self, survey: &Survey, mut goes_on: impl FnMut() -> bool) -> Result<bool, Error> {
        let mut finished = true;
        for (shelf, live) in &survey.shelves {
            while self.keeper.reclaim(*shelf, live, survey.last_sequence)?.more {
                if !goes_on() {
                    finished = false;
                    break;
                }
            }
        }
        Ok(finished)
    }

    /// Whether a cluster has shortened its log since the last `reclaim`, so that another may free more.
    pub fn has_released_segments(&self) -> bool {
        self.keeper.has_released_segments()
    }

    /// Tells the core how much room is left, so that rows for the index do not take the last of it.
    /// Returns whether there is room for any.
    pub fn report_room(&self, host: &impl Host) -> bool {
        let bytes = self.keeper.room_bytes().unwrap_or(u64::MAX);
        host.with_core(|broker| broker.set_disk_room(bytes))
    }

    /// Gets spare segments ready, so that the journal need not make its own.
    pub fn prepare_spares(&mut self) -> Result<(), Error> {
        self.keeper.prepare()
    }
}

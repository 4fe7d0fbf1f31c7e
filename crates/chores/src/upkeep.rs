//! Checkpoints, and freeing what they show to be dead.

use std::sync::Arc;

use leveret_core::{Broker, Snapshot};
use leveret_store::{EntryIndex, Error, Keeper, Shelf};
use roaring::{MultiOps, RoaringTreemap};

use crate::{Host, Indexer};

pub struct Upkeep {
    keeper: Keeper,
    /// The entry before this run's first. Each batch is one entry.
    base: EntryIndex,
    indexer: Arc<Indexer>,
}

/// The messages that were live at a checkpoint.
pub struct Survey {
    shelves: Vec<(Shelf, RoaringTreemap)>,
    last_sequence: u64,
}

impl Upkeep {
    pub(crate) fn new(keeper: Keeper, base: EntryIndex, indexer: Arc<Indexer>) -> Self {
        Self { keeper, base, indexer }
    }

    /// Stores `state`, the encoded snapshot. Returns false if the journal failed first.
    pub fn checkpoint(&mut self, host: &impl Host, snapshot: &Snapshot, state: &[u8]) -> Result<bool, Error> {
        // A checkpoint passes the gate too: it may not know more than the journal does.
        if !host.await_durable(snapshot.batch) {
            return Ok(false);
        }
        // No start will replay the rows that the checkpoint covers, so the index must have them first.
        self.indexer.add(snapshot)?;
        // They are freed outside the core's lock.
        drop(host.with_core(Broker::indexed));
        self.keeper.checkpoint(EntryIndex(self.base.0 + snapshot.batch.0), state)?;
        Ok(true)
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

//! From a data directory to a state for the core, and a handle for each chore.

use std::path::Path;
use std::sync::Arc;

use leveret_engine::Recovery;
use leveret_store::{Disk, Entries, Error, Journal, Options, Recovered, Store, clear_restored};

use crate::{Indexer, Pager, Upkeep};

/// Each may be driven by a thread of its own.
pub struct Chores {
    pub journal: Journal,
    pub upkeep: Upkeep,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
    pub entries: Entries,
    /// What the store met on the way.
    pub found: leveret_store::Recovery,
}

pub fn recover(disk: Arc<dyn Disk>, path: &Path, options: Options) -> Result<(Recovery, Chores), Error> {
    let (mut state, mut chores) = open(Arc::clone(&disk), path, options, Recovery::replay)?;
    if chores.found.is_restored {
        // The original may have delivered any of the messages since the copy was made.
        state.mark_all_delivered();
        // A start can fall back on the older of two checkpoints, so both must know.
        for _ in 0..2 {
            let snapshot = state.snapshot();
            chores.upkeep.store(&snapshot, snapshot.encode(), || drop(state.indexed()))?;
        }
        clear_restored(disk, path)?;
    }
    Ok((state, chores))
}

/// Leaves the state at the checkpoint, for a cluster to say which of the later entries count.
pub fn recover_checkpoint(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: Options,
) -> Result<(Recovery, Chores), Error> {
    open(disk, path, options, |_, _| Ok(()))
}

fn open(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: Options,
    replay: fn(&mut Recovery, &[u8]) -> Result<(), String>,
) -> Result<(Recovery, Chores), Error> {
    let mut state = Recovery::default();
    let Store { journal, keeper, reader, spill, index, entries, recovery: found } =
        Store::open(disk, path, options, &mut |found| match found {
            Recovered::Checkpoint(checkpoint) => state.restore(checkpoint),
            Recovered::Records(records) => replay(&mut state, records),
        })?;
    let indexer = Arc::new(Indexer::new(index));
    let upkeep = Upkeep::new(keeper, journal.last_index(), Arc::clone(&indexer));
    let pager = Pager::new(reader, spill, Arc::clone(&indexer));
    Ok((state, Chores { journal, upkeep, pager, indexer, entries, found }))
}

//! Opens a data directory, which gives the engine's durable state and the handles for disk work.

use std::path::Path;
use std::sync::Arc;

use leveret_engine::DurableState;
use leveret_store::{Disk, Entries, Error, Journal, Options, Recovered, Store, clear_restored};

use crate::{Checkpointer, Indexer, Pager};

/// The handles of an open store. Each may be driven by a thread of its own.
pub struct StoreHandles {
    pub journal: Journal,
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
    pub entries: Entries,
    /// What recovery found, such as damage or a torn write.
    pub found: leveret_store::Recovery,
}

/// Loads the newest checkpoint, and replays all journal entries after it.
pub fn recover(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: Options,
) -> Result<(DurableState, StoreHandles), Error> {
    let (mut state, mut handles) = open(Arc::clone(&disk), path, options, DurableState::replay)?;
    if handles.found.is_restored {
        // This directory is a backup, and the original broker may have delivered any of its messages since.
        state.mark_all_delivered();
        // A start can fall back on the older of two checkpoints, so both must have the change.
        for _ in 0..2 {
            let snapshot = state.snapshot();
            handles.checkpointer.store(&snapshot, snapshot.encode(), || drop(state.indexed()))?;
        }
        clear_restored(disk, path)?;
    }
    Ok((state, handles))
}

/// As [`recover`], but replays nothing: in a cluster, Raft decides which of the later entries are committed.
pub fn recover_checkpoint(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: Options,
) -> Result<(DurableState, StoreHandles), Error> {
    open(disk, path, options, |_, _| Ok(()))
}

fn open(
    disk: Arc<dyn Disk>,
    path: &Path,
    options: Options,
    replay: fn(&mut DurableState, &[u8]) -> Result<(), String>,
) -> Result<(DurableState, StoreHandles), Error> {
    let mut state = DurableState::default();
    let Store { journal, maintenance, reader, spill, index, entries, recovery: found } =
        Store::open(disk, path, options, &mut |found| match found {
            Recovered::Checkpoint(checkpoint) => state.restore(checkpoint),
            Recovered::Records(records) => replay(&mut state, records),
        })?;
    let indexer = Arc::new(Indexer::new(index));
    let checkpointer = Checkpointer::new(maintenance, journal.last_index(), Arc::clone(&indexer));
    let pager = Pager::new(reader, spill, Arc::clone(&indexer));
    Ok((state, StoreHandles { journal, checkpointer, pager, indexer, entries, found }))
}

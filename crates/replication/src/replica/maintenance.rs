//! A follower's maintenance. It writes its own checkpoints and frees its own space, as a leader does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_lite::FutureExt;
use leveret_engine::Snapshot;
use leveret_model::BatchNumber;
use leveret_persistence::{Activity, BatchToLogIndex, CheckpointScheduler, Checkpointer, Indexer, Pager};
use leveret_store::EntryIndex;
use openraft::LogIdOptionExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{Replica, formats};
use crate::Error;
use crate::types::{Applied, LogId};

const TICK: Duration = Duration::from_millis(100);
const MERGE_TICK: Duration = Duration::from_secs(1);

const HAS_STATE: &str = "a follower has its state";

/// The store's handles, other than the journal.
pub struct MaintenanceHandles {
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
}

/// Places a checkpoint at the entry that `entry_of` gives for its batch, and appends Raft's metadata to it.
pub struct RaftBatchToLogIndex<F> {
    replica: Arc<Replica>,
    entry_of: F,
    pending: Applied,
}

impl<F: FnMut(BatchNumber) -> Option<LogId> + Send + 'static> RaftBatchToLogIndex<F> {
    pub fn boxed(replica: &Arc<Replica>, entry_of: F) -> Box<dyn BatchToLogIndex> {
        Box::new(Self { replica: Arc::clone(replica), entry_of, pending: Applied::default() })
    }
}

impl<F: FnMut(BatchNumber) -> Option<LogId> + Send> BatchToLogIndex for RaftBatchToLogIndex<F> {
    fn index_of(&mut self, batch: BatchNumber, state: &mut Vec<u8>) -> EntryIndex {
        self.pending = self.replica.lock_state().as_of((self.entry_of)(batch));
        formats::write_metadata(&self.pending, state);
        EntryIndex(self.pending.last_log_id.next_index())
    }

    fn stored(&mut self) {
        *self.replica.checkpointed.lock() = self.pending.clone();
    }
}

/// A follower's handles, and its schedule. Each is locked for a whole turn of work.
#[derive(Default)]
pub struct FollowerMaintenance {
    /// Long work gives way once this is false.
    is_on: AtomicBool,
    checkpoints: Mutex<Option<(MaintenanceHandles, CheckpointScheduler)>>,
    indexer: Mutex<Option<Arc<Indexer>>>,
    pub wakeup: Notify,
}

impl FollowerMaintenance {
    pub fn start(&self, replica: &Replica, handles: MaintenanceHandles) {
        let (journal_bytes, checkpointed) =
            (replica.written_bytes.load(Ordering::Relaxed), replica.checkpointed().next_index());
        let scheduler = CheckpointScheduler::for_follower(now(), journal_bytes, checkpointed);
        self.is_on.store(true, Ordering::Relaxed);
        *self.indexer.lock() = Some(Arc::clone(&handles.indexer));
        *self.checkpoints.lock() = Some((handles, scheduler));
    }

    /// It blocks until the work under way has given way.
    pub fn stop(&self) -> Option<MaintenanceHandles> {
        self.is_on.store(false, Ordering::Relaxed);
        *self.indexer.lock() = None;
        self.checkpoints.lock().take().map(|(handles, _)| handles)
    }

    /// `None` unless the node is a follower. It blocks.
    pub fn with_checkpointer<T>(&self, work: impl FnOnce(&mut Checkpointer) -> T) -> Option<T> {
        self.checkpoints.lock().as_mut().map(|(handles, _)| work(&mut handles.checkpointer))
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }
}

fn now() -> std::time::Instant {
    Instant::now().into_std()
}

/// Does a follower's maintenance whenever the node is one, until that fails.
pub async fn run(replica: &Arc<Replica>) -> Error {
    let checkpoints = |replica: &Arc<Replica>| {
        let Some((handles, scheduler)) = &mut *replica.maintenance.checkpoints.lock() else { return Ok(()) };
        let result = turn(replica, &mut handles.checkpointer, scheduler);
        if matches!(&result, Err(Error::Store(error)) if error.is_disk_full()) {
            scheduler.disk_was_full();
        }
        result
    };
    let merges = |replica: &Arc<Replica>| {
        let Some(indexer) = &*replica.maintenance.indexer.lock() else { return Ok(()) };
        let (now, should_continue) = (replica.machine.system_time(), || replica.maintenance.is_on());
        while should_continue() && indexer.merge(now, should_continue)? {}
        Ok(())
    };
    let never_woken = Notify::new();
    repeat(replica, TICK, &replica.maintenance.wakeup, checkpoints)
        .or(repeat(replica, MERGE_TICK, &never_woken, merges))
        .await
}

async fn repeat(
    replica: &Arc<Replica>,
    pause: Duration,
    wakeup: &Notify,
    step: fn(&Arc<Replica>) -> Result<(), Error>,
) -> Error {
    let mut disk_is_full = false;
    loop {
        if disk_is_full {
            sleep(MERGE_TICK).await
        } else {
            _ = timeout(pause, wakeup.notified()).await
        }
        if !replica.maintenance.is_on() {
            continue;
        }
        match replica.block(step).await {
            Ok(()) => disk_is_full = false,
            Err(Error::Store(error)) if error.is_disk_full() => {
                if !std::mem::replace(&mut disk_is_full, true) {
                    warn!(%error, "no room for a checkpoint, a compaction or a merge; trying again");
                }
            }
            Err(error) => return error,
        }
    }
}

/// Writes a checkpoint of all that is applied, and returns it with its size.
pub fn checkpoint(
    replica: &Arc<Replica>,
    checkpointer: &mut Checkpointer,
) -> Result<(Snapshot, usize), Error> {
    let mut state = replica.lock_state();
    let (last, snapshot) = (state.last, state.engine.as_mut().expect(HAS_STATE).snapshot());
    drop(state);
    checkpointer.batch_to_index = RaftBatchToLogIndex::boxed(replica, move |_| last);
    let encoded = snapshot.encode();
    let size = encoded.len();
    let indexed = || {
        let rows = replica.lock_state().engine.as_mut().expect(HAS_STATE).indexed();
        drop(rows);
    };
    let stored = checkpointer.store(&snapshot, encoded, indexed);
    if stored.as_ref().is_err_and(leveret_store::Error::is_disk_full) {
        // Dead segments may hold the room that the next attempt needs.
        let live_set = checkpointer.live_set_without_checkpoint(&snapshot);
        checkpointer.reclaim(&live_set, || replica.maintenance.is_on())?;
    }
    stored?;
    Ok((snapshot, size))
}

fn activity(replica: &Replica) -> Activity {
    let state = replica.lock_state();
    Activity {
        journal_bytes: replica.written_bytes.load(Ordering::Relaxed),
        applied_entries: state.last.next_index(),
        wants_checkpoint: state.engine.as_ref().is_some_and(|engine| engine.wants_checkpoint()),
        has_disk_alarm: replica.has_disk_alarm.load(Ordering::Relaxed),
        ..Activity::default()
    }
}

fn turn(
    replica: &Arc<Replica>,
    checkpointer: &mut Checkpointer,
    scheduler: &mut CheckpointScheduler,
) -> Result<(), Error> {
    let before =
        Activity { has_released_segments: checkpointer.has_released_segments(), ..activity(replica) };
    if scheduler.is_due(now(), &before) {
        let (snapshot, state_bytes) = checkpoint(replica, checkpointer)?;
        scheduler.checkpoint_stored(now(), &before, state_bytes);
        let checkpoint_at_bytes = scheduler.checkpoint_at_bytes();
        let should_continue = || {
            let current = activity(replica);
            replica.maintenance.is_on()
                && current.journal_bytes < checkpoint_at_bytes
                && !current.wants_checkpoint
        };
        checkpointer.finish_round(scheduler, &snapshot, now, should_continue)?;
    }
    if replica.wants_spare.swap(false, Ordering::Relaxed) {
        checkpointer.prepare_spares()?;
    }
    Ok(())
}

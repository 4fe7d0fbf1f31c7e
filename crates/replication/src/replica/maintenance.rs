//! A follower's maintenance. It writes its own checkpoints and frees its own space, as a leader does.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use leveret_engine::Snapshot;
use leveret_model::{BatchNumber, Time};
use leveret_persistence::{Activity, BatchToLogIndex, CheckpointScheduler, Checkpointer, Indexer, Pager};
use leveret_store::EntryIndex;
use openraft::LogIdOptionExt;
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
        self.pending = self.replica.state.blocking_lock().as_of((self.entry_of)(batch));
        formats::write_metadata(&self.pending, state);
        EntryIndex(self.pending.last_log_id.next_index())
    }

    fn stored(&mut self) {
        *self.replica.checkpointed.lock() = self.pending.clone();
    }
}

pub struct FollowerMaintenance {
    checkpoints: JoinHandle<MaintenanceHandles>,
    merger: JoinHandle<()>,
}

impl FollowerMaintenance {
    pub fn start(replica: &Arc<Replica>, mut handles: MaintenanceHandles) -> Result<Self, Error> {
        *replica.is_following.lock() = true;
        let indexer = Arc::clone(&handles.indexer);
        let merger = replica.spawn("merger", move |replica| {
            repeat(replica, MERGE_TICK, || merge(replica, &indexer));
        })?;
        let checkpoints = replica.spawn("maintenance", move |replica| {
            let journal_bytes = replica.written_bytes.load(Ordering::Relaxed);
            let checkpointed = replica.checkpointed().next_index();
            let mut scheduler =
                CheckpointScheduler::for_follower(Instant::now(), journal_bytes, checkpointed);
            repeat(replica, TICK, || {
                let result = turn(replica, &mut handles.checkpointer, &mut scheduler);
                if matches!(&result, Err(Error::Store(error)) if error.is_disk_full()) {
                    scheduler.disk_was_full();
                }
                result
            });
            handles
        })?;
        Ok(Self { checkpoints, merger })
    }

    pub fn stop(self, replica: &Replica) -> MaintenanceHandles {
        *replica.is_following.lock() = false;
        replica.maintenance_wakeup.notify_all();
        self.merger.join().and(self.checkpoints.join()).expect("a panic ends the process")
    }
}

fn repeat(replica: &Replica, pause: Duration, mut step: impl FnMut() -> Result<(), Error>) {
    let mut disk_is_full = false;
    loop {
        let mut is_following = replica.is_following.lock();
        if *is_following {
            replica
                .maintenance_wakeup
                .wait_for(&mut is_following, if disk_is_full { MERGE_TICK } else { pause });
        }
        if !*is_following {
            return;
        }
        drop(is_following);
        match step() {
            Ok(()) => disk_is_full = false,
            Err(Error::Store(error)) if error.is_disk_full() => {
                if !std::mem::replace(&mut disk_is_full, true) {
                    warn!(%error, "no room for a checkpoint, a compaction or a merge; trying again");
                }
            }
            Err(error) => return replica.fail(error),
        }
    }
}

fn merge(replica: &Replica, indexer: &Indexer) -> Result<(), Error> {
    let now = Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
    let should_continue = || *replica.is_following.lock();
    while should_continue() && indexer.merge(now, should_continue)? {}
    Ok(())
}

/// Writes a checkpoint of all that is applied, and returns it with its size.
pub fn checkpoint(
    replica: &Arc<Replica>,
    checkpointer: &mut Checkpointer,
) -> Result<(Snapshot, usize), Error> {
    let mut state = replica.state.blocking_lock();
    let (last, snapshot) = (state.last, state.engine.as_mut().expect(HAS_STATE).snapshot());
    drop(state);
    checkpointer.batch_to_index = RaftBatchToLogIndex::boxed(replica, move |_| last);
    let encoded = snapshot.encode();
    let size = encoded.len();
    let indexed = || {
        let rows = replica.state.blocking_lock().engine.as_mut().expect(HAS_STATE).indexed();
        drop(rows);
    };
    let stored = checkpointer.store(&snapshot, encoded, indexed);
    if stored.as_ref().is_err_and(leveret_store::Error::is_disk_full) {
        // Dead segments may hold the room that the next attempt needs.
        let live_set = checkpointer.live_set_without_checkpoint(&snapshot);
        checkpointer.reclaim(&live_set, || *replica.is_following.lock())?;
    }
    stored?;
    Ok((snapshot, size))
}

fn activity(replica: &Replica) -> Activity {
    let state = replica.state.blocking_lock();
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
    if scheduler.is_due(Instant::now(), &before) {
        let (snapshot, state_bytes) = checkpoint(replica, checkpointer)?;
        scheduler.checkpoint_stored(Instant::now(), &before, state_bytes);
        let checkpoint_at_bytes = scheduler.checkpoint_at_bytes();
        let should_continue = || {
            let current = activity(replica);
            *replica.is_following.lock()
                && current.journal_bytes < checkpoint_at_bytes
                && !current.wants_checkpoint
        };
        checkpointer.finish_round(scheduler, &snapshot, Instant::now, should_continue)?;
    }
    if replica.wants_spare.swap(false, Ordering::Relaxed) {
        checkpointer.prepare_spares()?;
    }
    Ok(())
}

//! A follower's maintenance. It writes its own checkpoints and frees its own space, as a leader does.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use leveret_engine::{BatchNumber, Snapshot, Time};
use leveret_persistence::{
    BatchToLogIndex, Checkpointer, Indexer, LIVE_SET_TIME_SHARE, Pager, checkpoint_interval_bytes,
};
use leveret_store::EntryIndex;
use openraft::LogIdOptionExt;
use tracing::warn;

use super::{Replica, formats};
use crate::Error;
use crate::types::{Applied, LogId};

const TICK: Duration = Duration::from_millis(100);
const MERGE_TICK: Duration = Duration::from_secs(1);
/// A follower cannot tell how much has died, so it looks this long after any change.
const ROUND_INTERVAL: Duration = Duration::from_secs(10);
const ROUND_INTERVAL_UNDER_ALARM: Duration = Duration::from_secs(1);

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
        let checkpoints = replica.spawn("keeper", move |replica| {
            let mut checkpoints = Keeper::new(replica);
            repeat(replica, TICK, || checkpoints.turn(replica, &mut handles.checkpointer));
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

struct Keeper {
    checkpoint_at_bytes: u64,
    /// What was applied at the last round.
    last: Option<LogId>,
    last_round: Instant,
    next_live_set: Instant,
    /// Space is left that another round would free.
    owes_round: bool,
}

impl Keeper {
    fn new(replica: &Replica) -> Self {
        let (now, last) = (Instant::now(), replica.checkpointed.lock().last_log_id);
        let checkpoint_at_bytes =
            replica.written_bytes.load(Ordering::Relaxed) + checkpoint_interval_bytes(0);
        Self { checkpoint_at_bytes, last, last_round: now, next_live_set: now, owes_round: false }
    }

    fn has_grown(&self, replica: &Replica) -> bool {
        replica.written_bytes.load(Ordering::Relaxed) >= self.checkpoint_at_bytes
            || replica.state.blocking_lock().engine.as_ref().is_some_and(|engine| engine.wants_checkpoint())
    }

    fn turn(&mut self, replica: &Arc<Replica>, checkpointer: &mut Checkpointer) -> Result<(), Error> {
        let last = replica.state.blocking_lock().last;
        let has_changed = last != self.last;
        let has_alarm = replica.has_disk_alarm.load(Ordering::Relaxed);
        let interval = if has_alarm { ROUND_INTERVAL_UNDER_ALARM } else { ROUND_INTERVAL };
        let is_time = self.last_round.elapsed() >= interval;
        self.owes_round |= has_alarm && checkpointer.has_released_segments();
        if (has_changed && self.has_grown(replica)) || (is_time && (has_changed || self.owes_round)) {
            let written_bytes = replica.written_bytes.load(Ordering::Relaxed);
            let (snapshot, size) = checkpoint(replica, checkpointer)?;
            self.checkpoint_at_bytes = written_bytes + checkpoint_interval_bytes(size);
            (self.last, self.last_round, self.owes_round) = (last, Instant::now(), true);
            // The journal is kept back to the checkpoint before this one, so one more round frees more.
            self.owes_round = !self.reclaim(replica, checkpointer, &snapshot)? || has_changed;
        }
        if replica.wants_spare.swap(false, Ordering::Relaxed) {
            checkpointer.prepare_spares()?;
        }
        Ok(())
    }

    /// Returns whether it got to the end.
    fn reclaim(
        &mut self,
        replica: &Replica,
        checkpointer: &mut Checkpointer,
        snapshot: &Snapshot,
    ) -> Result<bool, Error> {
        let began = Instant::now();
        if began < self.next_live_set {
            return Ok(false);
        }
        let live_set = checkpointer.live_set(snapshot, false);
        self.next_live_set = began + began.elapsed() * LIVE_SET_TIME_SHARE;
        let should_continue = || {
            let is_following = *replica.is_following.lock();
            is_following && !self.has_grown(replica)
        };
        Ok(checkpointer.reclaim(&live_set, should_continue)?)
    }
}

//! This node's copy of the data: the store, as Raft's log and state machine.
//!
//! The replica has one *role* at a time, whose holder owns the maintenance handles: on a follower the
//! maintenance tasks, and on a leader the engine. Whatever must roll the state or the files back stops that
//! holder, and opens the store again.

mod abstention;
mod files;
mod formats;
mod identity;
mod log;
mod log_index;
mod maintenance;
mod opening;
mod progress;
mod scrub;
mod state_machine;
#[cfg(test)]
mod tests;
mod transfer;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use leveret_engine::DurableState;
use leveret_model::FeatureLevel;
use leveret_persistence::StoreHandles;
use leveret_store::{Entries, Journal, Options};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tracing::{debug, error};

use self::abstention::Abstention;
use self::files::Directory;
pub(crate) use self::files::make_private;
pub use self::identity::is_member;
pub(crate) use self::identity::{ClusterMembership, Identity};
pub(crate) use self::log::Log;
use self::log_index::LogIndex;
use self::maintenance::FollowerMaintenance;
pub(crate) use self::maintenance::{MaintenanceHandles, RaftBatchToLogIndex};
pub(crate) use self::opening::Reopening;
pub use self::opening::{check_membership, detach, schedule_resync};
use self::progress::KnownProgress;
pub(crate) use self::progress::{Position, Progress, Runs, position};
pub(crate) use self::scrub::LostBodies;
use self::state_machine::State;
pub(crate) use self::state_machine::StateMachine;
pub(crate) use self::transfer::{IncomingSnapshot, SnapshotFiles};
use crate::types::{Applied, Entry, LogId, Member, Membership, log_id};
use crate::{Error, LeaderEngine, Machine, feature_level};

const STATE_LOCK_TIMEOUT: Duration = Duration::from_millis(20);

enum ReplicaRole {
    Follower,
    Leader(Arc<dyn LeaderEngine>),
    Idle,
    Closed,
}

impl ReplicaRole {
    fn stop(self, replica: &Replica) {
        match self {
            Self::Follower => drop(replica.maintenance.stop()),
            Self::Leader(engine) => engine.stop(),
            Self::Idle | Self::Closed => {}
        }
    }
}

/// This node's store, shared by Raft and the leader's engine.
///
/// [`Self::open`] starts it as a follower. While [`Self::run`] is polled, Raft drives it through [`Log`] and [`StateMachine`]. On an
/// election, [`Self::promote`] moves the state into an engine. After stepping down, call
/// [`Self::stop_engine`], and then [`Self::reopen`], which rebuilds the committed state from disk.
/// [`Self::close`] ends it.
///
/// Whoever takes several locks takes them in the order of these fields.
pub(crate) struct Replica {
    pub machine: Arc<dyn Machine>,
    directory: Directory,
    options: Options,
    on_failure: Box<dyn Fn(Error) + Send + Sync>,
    role: Mutex<ReplicaRole>,
    maintenance: FollowerMaintenance,
    /// These two are `None` while the store is closed.
    journal: Mutex<Option<Journal>>,
    entries: RwLock<Option<Entries>>,
    state: tokio::sync::Mutex<State>,
    log_index: Mutex<LogIndex>,
    checkpointed: Mutex<Applied>,
    /// Locked while the file is written, so that `identity` need not be.
    identity_file: Mutex<()>,
    identity: Mutex<Identity>,
    writer_wakeup: Notify,
    /// The last entry with an engine's batch that Raft has appended.
    pub last_batch: watch::Sender<Option<LogId>>,
    synced: Notify,
    pub written_bytes: AtomicU64,
    pub wants_spare: AtomicBool,
    pub has_disk_alarm: AtomicBool,
    /// A damaged segment cannot be rewritten until it has left Raft's log.
    pub has_damage_in_log: AtomicBool,
    /// Ends the journal's wait for room.
    pub is_stopping: AtomicBool,
    pub progress: Mutex<KnownProgress>,
    pub abstention: Abstention,
    /// This node's progress when the process started.
    pub start: Progress,
    /// The highest level whose records this node can read.
    pub max_feature_level: FeatureLevel,
}

impl Replica {
    /// Opens the data directory. It blocks.
    pub fn open(
        machine: Arc<dyn Machine>,
        path: &Path,
        options: Options,
        name: &str,
        max_feature_level: FeatureLevel,
        on_failure: impl Fn(Error) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        let directory = Directory { disk: machine.disk(), path: path.into() };
        let abstention = Abstention::load(&directory)?;
        let (identity, opened) = opening::start(&directory, name, max_feature_level, &options, &abstention)?;
        let (term, entries_held) =
            (identity.vote.map_or(0, |vote| vote.term), opened.log_index.last.next_index());
        let start = Progress { run: directory.random_id()?, term, entries: entries_held };
        let mut progress = KnownProgress::load(&directory, identity.id);
        if progress.committed_entries() > entries_held {
            let had = progress.committed_entries();
            error!(
                entries = entries_held,
                had, "this node's journal has lost committed entries; it fetches them again"
            );
            progress.forget_own();
            abstention.begin();
        }
        abstention.save()?;
        let StoreHandles { journal, checkpointer, pager, indexer, entries, .. } = opened.handles;
        entries.keep_from(entries.tail);
        let replica = Arc::new(Self {
            machine,
            directory,
            maintenance: FollowerMaintenance::default(),
            options,
            on_failure: Box::new(on_failure),
            role: ReplicaRole::Idle.into(),
            journal: Some(journal).into(),
            entries: Some(entries).into(),
            state: opened.state.into(),
            log_index: opened.log_index.into(),
            checkpointed: opened.checkpoint.into(),
            identity_file: Mutex::default(),
            identity: identity.into(),
            writer_wakeup: Notify::new(),
            last_batch: watch::Sender::default(),
            synced: Notify::new(),
            written_bytes: 0.into(),
            wants_spare: false.into(),
            has_disk_alarm: false.into(),
            has_damage_in_log: false.into(),
            is_stopping: false.into(),
            progress: progress.into(),
            abstention,
            start,
            max_feature_level,
        });
        *replica.role.lock() = replica.follow(MaintenanceHandles { checkpointer, pager, indexer });
        Ok(replica)
    }

    /// Writes the journal, and does a follower's maintenance. Returns only when one of those has failed.
    pub async fn run(self: &Arc<Self>) -> Error {
        // The writer wakes for each sync. As a task of its own, it does not have the caller's futures polled too.
        let (mut tasks, replica) = (JoinSet::new(), Arc::clone(self));
        tasks.spawn(async move { writer::run(&replica).await });
        let writing = async { tasks.join_next().await.expect("it has a task").unwrap_or_else(Error::raft) };
        writing.or(maintenance::run(self)).await
    }

    /// Releases the data directory, once `run` has been dropped. It blocks.
    pub fn close(self: &Arc<Self>) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let mut role = self.role.lock();
        std::mem::replace(&mut *role, ReplicaRole::Closed).stop(self);
        // Without it, damage to the last entry would look like a torn write. A failed journal takes none.
        drop(writer::write_sync_marker(self));
        self.save_progress();
        (*self.journal.lock(), *self.entries.write()) = (None, None);
    }

    /// Runs work that uses the disk, or takes a lock that such work holds.
    pub async fn block<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let replica = Arc::clone(self);
        self.machine.block(move || work(&replica)).await
    }

    /// A task that has used up its budget would yield with the lock held, and so hold up the maintenance.
    async fn state(&self) -> tokio::sync::MutexGuard<'_, State> {
        tokio::task::coop::unconstrained(self.state.lock()).await
    }

    /// For work that is given to `block`, which a simulation runs within a task.
    fn lock_state(&self) -> tokio::sync::MutexGuard<'_, State> {
        futures_lite::future::block_on(self.state())
    }

    fn follow(&self, handles: MaintenanceHandles) -> ReplicaRole {
        self.maintenance.start(self, handles);
        ReplicaRole::Follower
    }

    pub fn fail(&self, error: Error) {
        (self.on_failure)(error);
    }

    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    pub fn cluster_membership(&self) -> ClusterMembership {
        self.identity.lock().cluster_membership
    }

    pub fn needs_resync(&self) -> bool {
        self.identity.lock().needs_resync
    }

    /// Returns once the change is on disk.
    pub async fn update_identity(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Identity) + Send + 'static,
    ) -> Result<(), Error> {
        self.block(|replica| replica.change_identity(change)).await
    }

    fn change_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<(), Error> {
        let (_writing, mut identity) = (self.identity_file.lock(), self.identity());
        change(&mut identity);
        identity.save(&self.directory)?;
        *self.identity.lock() = identity;
        Ok(())
    }

    /// Call it before storing an entry or a snapshot with these members. It notes their level on disk, or else
    /// stops the node, if that cannot read the level's records.
    pub async fn require_feature_level(self: &Arc<Self>, members: &Membership) -> Result<(), Error> {
        let level = feature_level::of(members);
        // It is reported from here, since Raft would pass the error on only as text.
        feature_level::check(level, self.max_feature_level).inspect_err(|&error| self.fail(error.into()))?;
        if level <= self.identity.lock().feature_level {
            return Ok(());
        }
        self.update_identity(move |it| it.feature_level = it.feature_level.max(level)).await
    }

    pub fn has_data(&self) -> bool {
        self.log_index.lock().last.is_some()
    }

    pub fn last_entry(&self) -> Option<LogId> {
        self.log_index.lock().last
    }

    /// The number of entries that are on this node's disk.
    pub fn synced_entries(&self) -> u64 {
        self.log_index.lock().unsynced
    }

    /// About how many bytes wait for the disk.
    pub fn unsynced_bytes(&self) -> u64 {
        let log_index = self.log_index.lock();
        log_index.bytes_from(log_index.unsynced).unwrap_or(0)
    }

    pub fn own_progress(&self) -> Progress {
        let term = self.identity.lock().vote.map_or(0, |vote| vote.term);
        Progress { run: self.start.run, term, entries: self.progress.lock().committed_entries() }
    }

    /// Writes the file `progress`. It blocks.
    pub fn save_progress(&self) {
        let progress = self.progress.lock().clone();
        if matches!(self.cluster_membership(), ClusterMembership::Cluster(_))
            && let Err(error) = progress.save(&self.directory)
        {
            debug!(%error, "cannot write the file `progress`; an older one is still true");
        }
    }

    pub fn checkpointed(&self) -> Option<LogId> {
        self.checkpointed.lock().last_log_id
    }

    /// The first index of about the last `bytes` of the log.
    pub fn start_of_last(&self, bytes: u64) -> u64 {
        self.log_index.lock().start_of_last(bytes)
    }

    /// About how many bytes the entries from `index` on take. `None` if the log does not go back so far.
    pub fn bytes_from(&self, index: u64) -> Option<u64> {
        self.log_index.lock().bytes_from(index)
    }

    /// Runs `inspect` on the state. `None` while a leader's engine has it, or if it stays locked for more
    /// than a moment.
    pub fn with_state<T>(&self, inspect: impl FnOnce(&DurableState) -> T) -> Option<T> {
        let began = Instant::now();
        while began.elapsed() < STATE_LOCK_TIMEOUT {
            match self.state.try_lock() {
                Ok(state) => return state.engine.as_ref().map(inspect),
                Err(_) => thread::yield_now(),
            }
        }
        None
    }

    /// Begins a cluster of this node alone, with all its data as the first snapshot.
    pub async fn found_cluster(self: &Arc<Self>, member: Member) -> Result<(), Error> {
        let (id, first) = (self.identity().id, log_id(1, self.log_index.lock().last.next_index()));
        // It is saved last, with the rest: the file would make a member of this directory too soon.
        self.identity.lock().feature_level = member.feature_level;
        let members = Membership::new(vec![[id].into()], BTreeMap::from([(id, member)]));
        let entry = Entry { log_id: first, payload: EntryPayload::Membership(members.map_err(Error::raft)?) };
        let mut log = Log(Arc::clone(self));
        log.append([entry.clone()], IOFlushed::noop()).await.map_err(Error::raft)?;
        self.await_synced(u64::MAX).await;
        self.state().await.apply(entry)?;
        log.purge(first).await.map_err(Error::raft)?;
        let cluster_membership = ClusterMembership::Cluster(self.directory.random_id()?);
        let vote = Some(identity::StoredVote { term: 1, node: id, is_committed: false });
        self.block(move |replica| {
            replica.checkpoint_now()?;
            replica.change_identity(|identity| {
                (identity.cluster_membership, identity.vote) = (cluster_membership, vote)
            })
        })
        .await
    }

    /// Writes a checkpoint of all that is applied, whatever the schedule says. It blocks.
    fn checkpoint_now(self: &Arc<Self>) -> Result<(), Error> {
        self.reopen(Reopening::AfterLeading)?;
        self.without_maintenance(|mut handles| {
            let applied = self.lock_state().last.next_index();
            if let Some(journal) = self.journal.lock().as_mut() {
                writer::pad(journal, applied)?;
                journal.sync()?;
            }
            maintenance::checkpoint(self, &mut handles.checkpointer)?;
            Ok(self.follow(handles))
        })
    }

    /// Stops the follower's maintenance, and has `start` make an engine from the state and its last applied
    /// entry. It blocks.
    pub fn promote(
        self: &Arc<Self>,
        start: impl FnOnce(DurableState, Option<LogId>, MaintenanceHandles) -> Option<Arc<dyn LeaderEngine>>,
    ) -> Result<(), Error> {
        self.without_maintenance(|handles| {
            let mut state = self.lock_state();
            let (last, engine) = (state.last, state.engine.take().expect("a follower has its state"));
            drop(state);
            Ok(start(engine, last, handles).map_or(ReplicaRole::Idle, ReplicaRole::Leader))
        })
    }

    /// Stops the leader's engine, if there is one. It blocks.
    pub fn stop_engine(&self) {
        let mut role = self.role.lock();
        if matches!(*role, ReplicaRole::Leader(_)) {
            std::mem::replace(&mut *role, ReplicaRole::Idle).stop(self);
        }
    }

    fn without_maintenance(
        &self,
        next: impl FnOnce(MaintenanceHandles) -> Result<ReplicaRole, Error>,
    ) -> Result<(), Error> {
        let mut role = self.role.lock();
        if let Some(handles) = self.maintenance.stop() {
            *role = ReplicaRole::Idle;
            *role = next(handles)?;
        }
        Ok(())
    }
}

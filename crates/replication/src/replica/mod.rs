//! This node's copy of the data: the store, as Raft's log and state machine.
//!
//! The store has one *tenant*. On a follower that is the standby, which keeps it tidy; on a leader it is the
//! core. Whatever must take the state or the files back evicts the tenant, and opens the store again.

mod abstention;
mod files;
mod formats;
mod identity;
mod log;
mod logbook;
mod machine;
mod opening;
mod progress;
mod standby;
#[cfg(test)]
mod tests;
mod transfer;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use leveret_engine::Recovery;
use leveret_persistence::StoreHandles;
use leveret_store::{Entries, Journal, Options};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt};
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tracing::{debug, error};

use self::abstention::Abstention;
pub use self::identity::is_member;
pub(crate) use self::identity::{Affiliation, Identity};
pub(crate) use self::log::Log;
use self::logbook::Logbook;
pub(crate) use self::machine::Machine;
use self::machine::State;
pub(crate) use self::opening::Reopening;
pub use self::opening::{check_membership, detach, schedule_resync};
use self::progress::KnownProgress;
pub(crate) use self::progress::{Position, Progress, Runs, position};
use self::standby::Standby;
pub(crate) use self::standby::{Anchoring, Tools};
pub(crate) use self::transfer::{Arriving, Files};
use crate::Error;
use crate::error::aside;
use crate::types::{Applied, Entry, LogId, Member, Membership, log_id};

const STATE_PATIENCE: Duration = Duration::from_millis(20);

/// A leader's running core.
pub(crate) struct Core {
    /// Dropping it stops it.
    pub running: Box<dyn Send>,
    /// Makes it give up on what is not yet committed.
    pub dismissal: watch::Sender<bool>,
}

enum Tenant {
    Follower(Standby),
    Leader(Core),
    Nobody,
    Closed,
}

impl Tenant {
    fn evict(self, replica: &Replica) {
        match self {
            Self::Follower(standby) => drop(standby.stop(replica)),
            Self::Leader(core) => _ = core.dismissal.send_replace(true),
            Self::Nobody | Self::Closed => {}
        }
    }
}

/// Whoever takes several locks takes them in the order of these fields.
pub(crate) struct Replica {
    path: PathBuf,
    options: Options,
    on_failure: Box<dyn Fn(Error) + Send + Sync>,
    tenant: Mutex<Tenant>,
    /// These two are `None` while the store is closed.
    journal: Mutex<Option<Journal>>,
    entries: RwLock<Option<Entries>>,
    state: tokio::sync::Mutex<State>,
    book: Mutex<Logbook>,
    checkpointed: Mutex<Applied>,
    /// Locked while the file is written, which `identity` never is.
    identity_file: Mutex<()>,
    identity: Mutex<Identity>,
    is_on_standby: Mutex<bool>,
    writer: Mutex<Option<JoinHandle<()>>>,
    writer_bell: Condvar,
    standby_bell: Condvar,
    synced: Notify,
    pub written_bytes: AtomicU64,
    pub wants_spare: AtomicBool,
    pub has_disk_alarm: AtomicBool,
    /// Ends the journal's wait for room.
    pub is_stopping: AtomicBool,
    pub progress: Mutex<KnownProgress>,
    pub abstention: Abstention,
    /// What this run began with.
    pub start: Progress,
}

impl Replica {
    /// It blocks. Its threads run until `close`.
    pub fn open(
        path: &Path,
        options: Options,
        name: &str,
        on_failure: impl Fn(Error) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        let abstention = Abstention::load(path);
        let (identity, opened) = opening::start(path, name, &options, &abstention)?;
        let (term, held) = (identity.vote.map_or(0, |vote| vote.term), opened.book.last.next_index());
        let start = Progress { run: identity::random_id()?, term, entries: held };
        let mut progress = KnownProgress::load(path, identity.id);
        if progress.committed_entries() > held {
            let had = progress.committed_entries();
            error!(
                entries = held,
                had, "this node's journal has lost committed entries; it fetches them again"
            );
            progress.forget_own();
            abstention.begin();
        }
        abstention.save()?;
        let StoreHandles { journal, checkpointer, pager, indexer, entries, .. } = opened.handles;
        entries.keep_from(entries.tail);
        let replica = Arc::new(Self {
            path: path.into(),
            options,
            on_failure: Box::new(on_failure),
            tenant: Tenant::Nobody.into(),
            journal: Some(journal).into(),
            entries: Some(entries).into(),
            state: opened.state.into(),
            book: opened.book.into(),
            checkpointed: opened.checkpoint.into(),
            identity_file: Mutex::default(),
            identity: identity.into(),
            is_on_standby: false.into(),
            writer: Mutex::default(),
            writer_bell: Condvar::new(),
            standby_bell: Condvar::new(),
            synced: Notify::new(),
            written_bytes: 0.into(),
            wants_spare: false.into(),
            has_disk_alarm: false.into(),
            is_stopping: false.into(),
            progress: progress.into(),
            abstention,
            start,
        });
        let write = |replica: &Arc<Self>| writer::run(replica).unwrap_or_else(|error| replica.fail(error));
        *replica.writer.lock() = Some(replica.spawn("writer", write)?);
        *replica.tenant.lock() =
            Tenant::Follower(Standby::start(&replica, Tools { checkpointer, pager, indexer })?);
        Ok(replica)
    }

    /// It blocks.
    pub fn close(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let mut tenant = self.tenant.lock();
        std::mem::replace(&mut *tenant, Tenant::Closed).evict(self);
        self.book.lock().is_closed = true;
        self.writer_bell.notify_one();
        self.writer
            .lock()
            .take()
            .into_iter()
            .for_each(|writer| writer.join().expect("a panic ends the process"));
        self.save_progress();
        (*self.journal.lock(), *self.entries.write()) = (None, None);
    }

    fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        name: &str,
        run: impl FnOnce(&Arc<Self>) -> T + Send + 'static,
    ) -> Result<JoinHandle<T>, Error> {
        let replica = Arc::clone(self);
        thread::Builder::new()
            .name(name.into())
            .spawn(move || run(&replica))
            .map_err(Error::system("start a thread"))
    }

    pub fn fail(&self, error: Error) {
        (self.on_failure)(error);
    }

    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    pub fn affiliation(&self) -> Affiliation {
        self.identity.lock().affiliation
    }

    pub fn is_starting_over(&self) -> bool {
        self.identity.lock().is_starting_over
    }

    /// It blocks until the change is on disk.
    pub fn change_identity(&self, change: impl FnOnce(&mut Identity)) -> Result<(), Error> {
        let (_writing, mut identity) = (self.identity_file.lock(), self.identity());
        change(&mut identity);
        identity.save(&self.path)?;
        *self.identity.lock() = identity;
        Ok(())
    }

    pub fn has_data(&self) -> bool {
        self.book.lock().last.is_some()
    }

    pub fn last_entry(&self) -> Option<LogId> {
        self.book.lock().last
    }

    /// The number of entries that are on this node's disk.
    pub fn synced_entries(&self) -> u64 {
        self.book.lock().unsynced
    }

    /// About what the entries take that wait for the disk.
    pub fn unsynced_bytes(&self) -> u64 {
        let book = self.book.lock();
        book.bytes_from(book.unsynced).unwrap_or(0)
    }

    pub fn own_progress(&self) -> Progress {
        let term = self.identity.lock().vote.map_or(0, |vote| vote.term);
        Progress { run: self.start.run, term, entries: self.progress.lock().committed_entries() }
    }

    /// It blocks.
    pub fn save_progress(&self) {
        let progress = self.progress.lock().clone();
        if matches!(self.affiliation(), Affiliation::Cluster(_))
            && let Err(error) = progress.save(&self.path)
        {
            debug!(%error, "cannot write the file `progress`; an older one is still true");
        }
    }

    pub fn checkpointed(&self) -> Option<LogId> {
        self.checkpointed.lock().last_log_id
    }

    /// The first index of about the last `bytes` of the log.
    pub fn start_of_last(&self, bytes: u64) -> u64 {
        self.book.lock().start_of_last(bytes)
    }

    /// About what the entries from `index` on take. `None` if the log does not go back so far.
    pub fn bytes_from(&self, index: u64) -> Option<u64> {
        self.book.lock().bytes_from(index)
    }

    /// `None` while the state is lent, or busy for more than a moment.
    pub fn with_state<T>(&self, look: impl FnOnce(&Recovery) -> T) -> Option<T> {
        let began = Instant::now();
        while began.elapsed() < STATE_PATIENCE {
            match self.state.try_lock() {
                Ok(state) => return state.core.as_ref().map(look),
                Err(_) => thread::yield_now(),
            }
        }
        None
    }

    /// Begins a cluster of this node alone, with all its data as the first snapshot.
    pub async fn found_cluster(self: &Arc<Self>, member: Member) -> Result<(), Error> {
        let (id, first) = (self.identity().id, log_id(1, self.book.lock().last.next_index()));
        let members = Membership::new(vec![[id].into()], BTreeMap::from([(id, member)]));
        let entry = Entry { log_id: first, payload: EntryPayload::Membership(members.map_err(Error::raft)?) };
        let mut log = Log(Arc::clone(self));
        log.append([entry.clone()], IOFlushed::noop()).await.map_err(Error::raft)?;
        self.await_synced(u64::MAX).await;
        self.state.lock().await.apply(entry)?;
        log.purge(first).await.map_err(Error::raft)?;
        let (replica, affiliation) = (Arc::clone(self), Affiliation::Cluster(identity::random_id()?));
        let vote = Some(identity::Ballot { term: 1, node: id, is_committed: false });
        aside(move || {
            replica.checkpoint_now()?;
            replica.change_identity(|identity| (identity.affiliation, identity.vote) = (affiliation, vote))
        })
        .await
    }

    /// It blocks.
    fn checkpoint_now(self: &Arc<Self>) -> Result<(), Error> {
        self.reopen(Reopening::IfLent)?;
        self.without_standby(|mut tools| {
            let applied = self.state.blocking_lock().last.next_index();
            if let Some(journal) = self.journal.lock().as_mut() {
                writer::pad(journal, applied)?;
                journal.sync()?;
            }
            standby::checkpoint(self, &mut tools.checkpointer)?;
            Standby::start(self, tools).map(Tenant::Follower)
        })
    }

    /// Gives the state, as of the entry that is passed with it, to a leader's core. It blocks.
    pub fn lend(
        self: &Arc<Self>,
        start: impl FnOnce(Recovery, Option<LogId>, Tools) -> Option<Core>,
    ) -> Result<(), Error> {
        self.without_standby(|tools| {
            let mut state = self.state.blocking_lock();
            let (last, core) = (state.last, state.core.take().expect("a follower has its state"));
            drop(state);
            Ok(start(core, last, tools).map_or(Tenant::Nobody, Tenant::Leader))
        })
    }

    /// Stops the leader's core, which commits what it has unless it is dismissed. It blocks.
    pub fn stop_core(&self) {
        let mut tenant = self.tenant.lock();
        if matches!(*tenant, Tenant::Leader(_))
            && let Tenant::Leader(core) = std::mem::replace(&mut *tenant, Tenant::Nobody)
        {
            drop(core.running);
        }
    }

    /// As `stop_core`, but commits nothing more.
    pub fn dismiss_core(&self) {
        if let Tenant::Leader(core) = &*self.tenant.lock() {
            core.dismissal.send_replace(true);
        }
        self.stop_core();
    }

    fn without_standby(&self, next: impl FnOnce(Tools) -> Result<Tenant, Error>) -> Result<(), Error> {
        let mut tenant = self.tenant.lock();
        *tenant = match std::mem::replace(&mut *tenant, Tenant::Nobody) {
            Tenant::Follower(standby) => next(standby.stop(self))?,
            other => other,
        };
        Ok(())
    }
}

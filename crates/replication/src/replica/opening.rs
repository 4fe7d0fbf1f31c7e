//! Opening the store: at a start, and again whenever the state or the files must go back.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leveret_model::FeatureLevel;
use leveret_persistence::{StoreHandles, recover, recover_checkpoint};
use leveret_store::{EntryIndex, Options, cut_after, mark_restored, set_all_aside, set_aside_after};
use openraft::LogIdOptionExt;
use tracing::{error, warn};

use super::abstention::Abstention;
use super::files::Directory;
use super::formats::{self, Parts};
use super::identity::{ClusterMembership, Identity};
use super::log_index::LogIndex;
use super::maintenance::MaintenanceHandles;
use super::state_machine::State;
use super::transfer::{ReceivedSnapshot, finish_installing};
use super::{Replica, ReplicaRole};
use crate::types::{Applied, log_id};
use crate::{Error, feature_level};

/// A request that reads the ledger holds the store for a moment after its engine has stopped.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Reopening {
    /// Only if the node has led, since an engine's state runs ahead of what is committed.
    AfterLeading,
    CutAfter(EntryIndex),
    Replace(ReceivedSnapshot),
}

pub struct Opened {
    pub handles: StoreHandles,
    pub state: State,
    pub log_index: LogIndex,
    pub checkpoint: Applied,
}

/// Opens the directory at a start. A node whose copy is damaged may have lost what it acknowledged, so it
/// resyncs under a new id.
pub fn start(
    directory: &Directory,
    name: &str,
    max_feature_level: FeatureLevel,
    options: &Options,
    abstention: &Abstention,
) -> Result<(Identity, Opened), Error> {
    if !Identity::exists(directory)? {
        abstention.end();
        return Ok((Identity::new(directory, name, ClusterMembership::None)?, alone(directory, options)?));
    }
    directory.locked(|| finish_installing(directory))?;
    let (cluster_membership, damage) = match Identity::load(directory) {
        Ok(Some(Identity { name: found, .. })) if found != name => {
            return Err(Error::WrongNode { path: directory.path.clone(), found, wanted: name.into() });
        }
        Ok(Some(identity))
            if let Err(error) = feature_level::check(identity.feature_level, max_feature_level) =>
        {
            return Err(error.into());
        }
        Ok(Some(identity)) if identity.needs_resync => (identity.cluster_membership, None),
        Ok(Some(identity)) => match resume(directory, options, abstention) {
            Err(damage) if damage.is_damage() => (identity.cluster_membership, Some(damage)),
            opened => return Ok((identity, opened?)),
        },
        Ok(None) => (ClusterMembership::Lost, None),
        Err(damage) if damage.is_damage() => (ClusterMembership::Lost, Some(damage)),
        Err(error) => return Err(error),
    };
    if let Some(damage) = damage {
        error!(%damage, "the files are kept as damaged-…, and this node fetches the data from the others");
    }
    let identity = Identity::new(directory, name, cluster_membership)?;
    directory.locked(|| Identity { needs_resync: true, ..identity.clone() }.save(directory))?;
    set_all_aside(Arc::clone(&directory.disk), &directory.path)?;
    let opened = as_member(directory, options, 0)?;
    identity.save(directory)?;
    abstention.end();
    Ok((identity, opened))
}

/// A flipped bit in the last write looks like a torn write, and that write may have been acknowledged. The
/// abstention is stored before the cut removes the evidence.
fn resume(directory: &Directory, options: &Options, abstention: &Abstention) -> Result<Opened, Error> {
    match as_member(directory, &Options { cuts_torn_tail: false, ..options.clone() }, 0) {
        Err(Error::Store(leveret_store::Error::TornTail { .. })) => {
            abstention.begin();
            abstention.save()?;
            as_member(directory, options, 0)
        }
        opened => opened,
    }
}

/// Has the next start of a stopped member set its files aside, and fetch the data from the others.
pub fn schedule_resync(path: &Path) -> Result<(), Error> {
    mark_for_resync(&Directory::real(path))
}

fn mark_for_resync(directory: &Directory) -> Result<(), Error> {
    directory.locked(|| match Identity::load(directory)? {
        Some(identity) => Identity { needs_resync: true, ..identity }.save(directory),
        None => Err(Error::Damaged("it has the only copy, since no cluster has formed yet".into())),
    })
}

/// Whether the file that makes the directory a member's is whole, if there is one.
pub fn check_membership(path: &Path) -> Result<(), Error> {
    let directory = &Directory::real(path);
    Identity::load(directory).map(drop)
}

/// Makes a single node of a stopped member. All that its journal holds then counts as committed.
pub fn detach(path: &Path) -> Result<(), Error> {
    let directory = &Directory::real(path);
    directory.locked(|| {
        finish_installing(directory)?;
        // The others may have delivered messages without this node's knowledge.
        mark_restored(Arc::clone(&directory.disk), &directory.path)?;
        Identity::remove(directory)
    })
}

/// Opens a single node's directory, or an empty one. No other copy exists, so all its entries count as
/// committed.
fn alone(directory: &Directory, options: &Options) -> Result<Opened, Error> {
    let (engine, handles) = recover(Arc::clone(&directory.disk), &directory.path, options.clone())?;
    handles.found.damage.iter().for_each(|damage| error!(damage, "the data directory is damaged"));
    let last_log_id = handles.journal.last_index().0.checked_sub(1).map(|index| log_id(0, index));
    let (log_index, checkpoint) = (LogIndex::after(last_log_id, handles.entries.tail), Applied::default());
    let state = State::new(engine, Applied { last_log_id, ..Applied::default() });
    Ok(Opened { handles, state, log_index, checkpoint })
}

/// Opens a member's directory at its checkpoint, and applies the entries before `unapplied`.
fn as_member(directory: &Directory, options: &Options, unapplied: u64) -> Result<Opened, Error> {
    let (engine, handles) =
        recover_checkpoint(Arc::clone(&directory.disk), &directory.path, options.clone())?;
    let found = &handles.found;
    // A torn tail was never synced, so it is no loss if a full disk had no room for its copy.
    let harmless = usize::from(found.torn_bytes > 0 && found.torn_files.is_empty());
    if found.damage.len() > harmless {
        return Err(Error::Damaged(found.damage.join("; ")));
    }
    if found.torn_bytes > 0 {
        warn!(
            bytes = found.torn_bytes,
            "the journal ended in a write that is not whole; it is kept as torn-…"
        );
    }
    let checkpoint = found.checkpoint.map(|_| formats::read_metadata(&engine.raft_metadata)).transpose()?;
    let checkpoint = checkpoint.unwrap_or_default();
    let (tail, last) = (handles.entries.tail, handles.journal.last_index());
    let (mut log_index, mut state) =
        (LogIndex::after(checkpoint.last_log_id, tail), State::new(engine, checkpoint.clone()));

    let mut result = Ok(());
    let mut take = |stored: leveret_store::Entry<'_>| {
        let entry = formats::decode(&stored, Parts::WithoutBodies)?;
        let index = entry.log_id.index;
        (log_index.last, log_index.range.end) = (Some(entry.log_id), index + 1);
        log_index.note_synced(index..index + 1, stored.position, stored.bytes);
        if index < unapplied { state.apply(entry) } else { Ok(()) }
    };
    handles.entries.read(tail, (EntryIndex(checkpoint.last_log_id.next_index() + 1), last), |stored| {
        result = take(stored);
        result.is_ok()
    })?;
    result.map(|()| Opened { handles, state, log_index, checkpoint })
}

impl Replica {
    pub fn schedule_resync(&self) -> Result<(), Error> {
        mark_for_resync(&self.directory)
    }

    /// Closes the store and opens it again, as a follower. It blocks. Meanwhile Raft may append, but nothing
    /// is synced or applied.
    pub fn reopen(self: &Arc<Self>, reason: Reopening) -> Result<(), Error> {
        let mut role = self.role.lock();
        if matches!(
            (&reason, &*role),
            (Reopening::AfterLeading, ReplicaRole::Follower) | (_, ReplicaRole::Closed)
        ) {
            return Ok(());
        }
        std::mem::replace(&mut *role, ReplicaRole::Idle).stop(self);
        let (mut journal, mut entries) = (self.journal.lock(), self.entries.write());
        let mut state = self.lock_state();
        (*journal, *entries, state.engine) = (None, None, None);
        self.await_lock()?;

        let is_replaced = matches!(reason, Reopening::Replace(_));
        match reason {
            Reopening::AfterLeading => {}
            Reopening::CutAfter(last) => {
                self.set_aside_after(last)?;
                cut_after(self.machine.disk(), &self.directory.path, last)?;
            }
            Reopening::Replace(snapshot) => {
                let committed = self.progress.lock().committed_entries().max(state.last.next_index());
                self.set_aside_after(EntryIndex(committed))?;
                self.directory.locked(|| snapshot.install(&self.directory))?;
            }
        }
        let opened =
            as_member(&self.directory, &self.options, if is_replaced { 0 } else { state.last.next_index() })?;
        let StoreHandles { checkpointer, pager, indexer, .. } = opened.handles;
        let mut log_index = self.log_index.lock();
        if is_replaced {
            log_index.waiting = std::mem::replace(&mut *log_index, opened.log_index).waiting;
        }
        opened.handles.entries.keep_from(log_index.position_before(0));
        drop(log_index);
        (*journal, *entries, *state) =
            (Some(opened.handles.journal), Some(opened.handles.entries), opened.state);
        *self.checkpointed.lock() = opened.checkpoint;
        drop(state);
        *role = self.follow(MaintenanceHandles { checkpointer, pager, indexer });
        Ok(())
    }

    /// Keeps a copy of the entries that the leader's are about to replace.
    fn set_aside_after(&self, last: EntryIndex) -> Result<(), Error> {
        match set_aside_after(self.machine.disk(), &self.directory.path, last) {
            Ok(files) if files.is_empty() => {}
            Ok(files) => {
                warn!(?files, "the leader replaces entries that are not known to be committed; they are kept")
            }
            // Replacing them may be what frees the disk.
            Err(error) if error.is_disk_full() => {
                error!(%error, "no room to keep the entries that the leader replaces")
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn await_lock(&self) -> Result<(), Error> {
        let (disk, began) = (&self.directory.disk, self.directory.disk.now());
        loop {
            match self.directory.locked(|| Ok(())) {
                Err(Error::Store(leveret_store::Error::Locked { .. }))
                    if disk.now() - began < LOCK_TIMEOUT =>
                {
                    disk.sleep(Duration::from_millis(2))
                }
                result => return result,
            }
        }
    }
}

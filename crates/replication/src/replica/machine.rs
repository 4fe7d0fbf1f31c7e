//! Raft's state machine: the core's durable state, which a follower keeps up to date and a leader lends out.

use std::io;
use std::sync::Arc;

use futures_lite::{Stream, StreamExt};
use leveret_engine::Recovery;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};

use super::formats::Parts;
use super::{Files, Log, Reopening, Replica};
use crate::Error;
use crate::error::aside;
use crate::types::{Applied, Entry, LogId, Roster, Types};

#[derive(Default)]
pub struct State {
    pub last: Option<LogId>,
    /// Each change of members since the checkpoint that the store was opened with, after those that it had.
    rosters: Vec<Roster>,
    /// `None` while a leader's core has it, and runs ahead of what is applied.
    pub core: Option<Recovery>,
}

impl State {
    pub fn new(core: Recovery, checkpoint: Applied) -> Self {
        Self { last: checkpoint.last_log_id, rosters: vec![checkpoint.last_membership], core: Some(core) }
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), Error> {
        match (entry.payload, &mut self.core) {
            (EntryPayload::Normal(batch), Some(core)) => core.replay(batch.records()).map_err(|problem| {
                Error::Raft(format!("cannot apply entry {}: {problem}", entry.log_id.index))
            })?,
            (EntryPayload::Membership(members), _) => {
                self.rosters.push(Roster::new(Some(entry.log_id), members))
            }
            _ => {}
        }
        self.last = Some(entry.log_id);
        Ok(())
    }

    pub fn as_of(&self, entry: Option<LogId>) -> Applied {
        let roster = self.rosters.iter().rfind(|roster| roster.log_id().next_index() <= entry.next_index());
        Applied { last_log_id: entry, last_membership: roster.cloned().unwrap_or_default() }
    }
}

pub struct Machine(pub Arc<Replica>);

pub struct Builder {
    replica: Arc<Replica>,
    /// Otherwise the newest checkpoint will do: the keeper knows best when to write one.
    must_be_fresh: bool,
}

type Snapshot = SnapshotOf<Types, Files>;

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Files;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Roster)> {
        let state = self.0.state.lock().await;
        Ok((state.last, state.as_of(state.last).last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            // Others may commit an entry before this node has it on disk, where its bodies are looked for.
            self.0.await_synced(entry.log_id.index + 1).await;
            self.0.progress.lock().note_applied(entry.log_id);
            self.0.state.lock().await.apply(entry)?;
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Builder> {
        Some(Builder { replica: Arc::clone(&self.0), must_be_fresh: force })
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        Builder { replica: Arc::clone(&self.0), must_be_fresh: true }
    }

    async fn install_snapshot(&mut self, meta: &Applied, files: Files) -> io::Result<()> {
        let (replica, log) = (Arc::clone(&self.0), Log(Arc::clone(&self.0)));
        let next = meta.last_log_id.next_index();
        replica.await_synced(u64::MAX).await;
        let own = log.read(next.saturating_sub(1)..next, usize::MAX, Parts::WithoutBodies).await?;
        if own.first().map(|entry| entry.log_id) != meta.last_log_id {
            let meta = meta.clone();
            return Ok(aside(move || replica.reopen(Reopening::Replace(files.here(&replica, &meta)?))).await?);
        }
        // The log has that entry, and Raft counts on those after it to stay.
        let mut state = self.0.state.lock().await;
        let missed = state.last.next_index()..next;
        drop(state);
        let missed = log.read(missed, usize::MAX, Parts::WithoutBodies).await?;
        state = self.0.state.lock().await;
        missed.into_iter().try_for_each(|entry| state.apply(entry))?;
        drop(state);
        Ok(aside(move || replica.checkpoint_now()).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = current(&self.0);
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

fn current(replica: &Arc<Replica>) -> Snapshot {
    Snapshot { meta: replica.checkpointed.lock().clone(), snapshot: Files::Of(Arc::clone(replica)) }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Files;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        if self.must_be_fresh {
            let replica = Arc::clone(&self.replica);
            aside(move || replica.checkpoint_now()).await?;
        }
        Ok(current(&self.replica))
    }
}

//! Raft's state machine: the engine's durable state, which a follower keeps up to date, and a leader moves
//! into its engine.

use std::io;
use std::sync::Arc;

use futures_lite::{Stream, StreamExt};
use leveret_engine::DurableState;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};

use super::formats::Parts;
use super::{Log, Reopening, Replica, SnapshotFiles};
use crate::Error;
use crate::types::{Applied, Entry, LogId, StoredMembership, Types};

#[derive(Default)]
pub struct State {
    pub last: Option<LogId>,
    /// The members at the checkpoint that the store was opened with, and then each change since.
    memberships: Vec<StoredMembership>,
    /// `None` while a leader's engine has it, and runs ahead of what is applied.
    pub engine: Option<DurableState>,
}

impl State {
    pub fn new(engine: DurableState, checkpoint: Applied) -> Self {
        Self {
            last: checkpoint.last_log_id,
            memberships: vec![checkpoint.last_membership],
            engine: Some(engine),
        }
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), Error> {
        match (entry.payload, &mut self.engine) {
            (EntryPayload::Normal(batch), Some(engine)) => {
                engine.replay(batch.records()).map_err(|problem| {
                    Error::Raft(format!("cannot apply entry {}: {problem}", entry.log_id.index))
                })?
            }
            (EntryPayload::Membership(members), _) => {
                self.memberships.push(StoredMembership::new(Some(entry.log_id), members))
            }
            _ => {}
        }
        self.last = Some(entry.log_id);
        Ok(())
    }

    pub fn as_of(&self, entry: Option<LogId>) -> Applied {
        let membership = self
            .memberships
            .iter()
            .rfind(|membership| membership.log_id().next_index() <= entry.next_index());
        Applied { last_log_id: entry, last_membership: membership.cloned().unwrap_or_default() }
    }
}

pub struct StateMachine(pub Arc<Replica>);

pub struct Builder {
    replica: Arc<Replica>,
    /// Whether to write a checkpoint now. Otherwise the newest one will do, and the scheduler decides when to
    /// write the next.
    must_be_fresh: bool,
}

type Snapshot = SnapshotOf<Types, SnapshotFiles>;

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotFiles;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let state = self.0.state().await;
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
            self.0.state().await.apply(entry)?;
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

    async fn install_snapshot(&mut self, meta: &Applied, files: SnapshotFiles) -> io::Result<()> {
        let (replica, log) = (Arc::clone(&self.0), Log(Arc::clone(&self.0)));
        let next = meta.last_log_id.next_index();
        replica.await_synced(u64::MAX).await;
        let own = log.read(next.saturating_sub(1)..next, usize::MAX, Parts::WithoutBodies).await?;
        if own.first().map(|entry| entry.log_id) != meta.last_log_id {
            let meta = meta.clone();
            return Ok(replica
                .block(move |replica| replica.reopen(Reopening::Replace(files.here(replica, &meta)?)))
                .await?);
        }
        // The log has that entry, and Raft counts on those after it to stay.
        let mut state = self.0.state().await;
        let missed = state.last.next_index()..next;
        drop(state);
        let missed = log.read(missed, usize::MAX, Parts::WithoutBodies).await?;
        state = self.0.state().await;
        missed.into_iter().try_for_each(|entry| state.apply(entry))?;
        drop(state);
        Ok(replica.block(Replica::checkpoint_now).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshot = current(&self.0);
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

fn current(replica: &Arc<Replica>) -> Snapshot {
    Snapshot {
        meta: replica.checkpointed.lock().clone(),
        snapshot: SnapshotFiles::Local(Arc::clone(replica)),
    }
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SnapshotFiles;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        if self.must_be_fresh {
            self.replica.block(Replica::checkpoint_now).await?;
        }
        Ok(current(&self.replica))
    }
}

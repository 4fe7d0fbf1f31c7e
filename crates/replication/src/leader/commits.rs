//! Takes the journal's place under a leader's engine: a batch is committed once a majority has synced it.
//!
//! Proposals do not wait for those before them to be committed, only to be in the log. Raft takes one call's
//! entries together or not at all, so no batch can enter the log without those before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::StreamExt;
use leveret_model::BatchNumber;
use openraft::errors::ClientWriteError;
use openraft::raft::WriteOption;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::replica::Replica;
use crate::types::{LogId, Proposal, Raft, log_id, term_of};

const RETRY_DELAY: Duration = Duration::from_millis(10);

/// The first batch and the first entry of each range in which the two advance together. A new range starts
/// where Raft has put an entry of its own between two batches.
#[derive(Clone)]
pub struct BatchEntries(Arc<Mutex<Vec<(BatchNumber, LogId)>>>);

impl BatchEntries {
    /// `applied` is the entry whose state the engine starts from.
    pub fn after(applied: LogId) -> Self {
        Self(Arc::new(vec![(BatchNumber(0), applied)].into()))
    }

    pub fn entry_of(&self, batch: BatchNumber) -> Option<LogId> {
        let (first, entry) = *self.0.lock().iter().rfind(|(first, _)| *first <= batch)?;
        Some(log_id(term_of(&entry), entry.index + (batch.0 - first.0)))
    }

    fn note(&self, batch: BatchNumber, entry: LogId) {
        if self.entry_of(batch) != Some(entry) {
            self.0.lock().push((batch, entry));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommitProgress {
    pub committed: BatchNumber,
    /// It is committed, and this node's own journal has it.
    pub synced: BatchNumber,
}

/// Commits the batches of one engine, which come in order from number 1, in the term of `barrier`. Returns when
/// the node leads no more. What it was committing then may or may not count.
pub async fn run(
    (raft, replica): (&Raft, &Replica),
    barrier: LogId,
    entries: BatchEntries,
    mut proposals: mpsc::UnboundedReceiver<Vec<Proposal>>,
    progress: watch::Sender<CommitProgress>,
) -> Option<()> {
    let (mut committed, mut applied) = (raft.watch_commit_progress(), raft.watch_apply_progress());
    let (mut last_batch, mut newest) = (replica.last_batch.subscribe(), BatchNumber(0));
    // The last batch and entry of each call that is not applied yet. Raft complains if nobody keeps its answers.
    let mut pending = VecDeque::new();
    loop {
        tokio::select! {
            biased;
            changed = committed.changed() => changed.ok()?,
            changed = applied.changed() => changed.ok()?,
            next = proposals.recv() => {
                let next = next?;
                let (last, answers) = propose(raft, barrier, &next, &mut last_batch).await?;
                entries.note(BatchNumber(newest.0 + 1), log_id(term_of(&last), last.index + 1 - next.len() as u64));
                newest.0 += next.len() as u64;
                pending.push_back((newest, last, answers));
            }
        }
        let (committed, applied) = (committed.get()?, applied.get()?);
        // An entry of a later term at the same index is not ours.
        if term_of(&committed) != term_of(&barrier) || term_of(&applied) != term_of(&barrier) {
            return None;
        }
        let mut now = *progress.borrow();
        if let Some((batch, ..)) =
            pending.partition_point(|(_, entry, _)| *entry <= committed).checked_sub(1).map(|at| &pending[at])
        {
            now.committed = *batch;
        }
        while let Some((batch, ..)) = pending.pop_front_if(|(_, entry, _)| *entry <= applied.min(committed)) {
            now.synced = batch;
        }
        progress.send_if_modified(|known| std::mem::replace(known, now) != now);
    }
}

/// Returns the entry of the last proposal, once they are in the log.
async fn propose(
    raft: &Raft,
    barrier: LogId,
    proposals: &[Proposal],
    last_batch: &mut watch::Receiver<Option<LogId>>,
) -> Option<(LogId, impl Send + use<>)> {
    loop {
        last_batch.mark_unchanged();
        let this_term = WriteOption::expect_leader(barrier.leader_id);
        let mut answers = raft.client_write_many(proposals.to_vec(), this_term).await.ok()?;
        tokio::select! {
            biased;
            _ = last_batch.changed() => {
                let last = (*last_batch.borrow()).filter(|entry| entry.leader_id == barrier.leader_id)?;
                return Some((last, answers));
            }
            answer = answers.next() => match answer?.ok()? {
                // None was appended. The majority may only be slow; if it is gone, the leader steps down.
                Err(ClientWriteError::ForwardToLeader(_)) => tokio::time::sleep(RETRY_DELAY).await,
                _ => return None,
            }
        }
    }
}

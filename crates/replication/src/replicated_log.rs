//! Takes the journal's place under a leader's engine: a batch is durable once a majority has synced it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_lite::StreamExt;
use leveret_engine::Batch;
use leveret_model::BatchNumber;
use leveret_persistence::{BatchToLogIndex, Synced, bodies};
use openraft::errors::ClientWriteError;
use openraft::raft::WriteOption;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::warn;

use crate::replica::{RaftBatchToLogIndex, Replica};
use crate::types::{LogId, Proposal, Raft, log_id, term_of};

const RETRY_DELAY: Duration = Duration::from_millis(10);

/// The node no longer leads. What it was committing may or may not survive, and nothing later will be
/// committed.
#[derive(Clone, Copy, Debug)]
pub struct NotLeader;

/// The first batch and the first entry of each range in which the two advance together. A new range starts
/// where Raft has put an entry of its own between two batches.
type IndexRanges = Arc<Mutex<Vec<(BatchNumber, LogId)>>>;

fn entry_of(ranges: &[(BatchNumber, LogId)], batch: BatchNumber) -> Option<LogId> {
    let (first, entry) = ranges.iter().rfind(|(first, _)| *first <= batch)?;
    Some(log_id(term_of(entry), entry.index + (batch.0 - first.0)))
}

/// Commits the batches of one engine, in one term. The journal thread calls [`Self::commit`] in a loop, and
/// stops the engine at the first [`NotLeader`].
pub struct ReplicatedLog {
    raft: Raft,
    replica: Arc<Replica>,
    runtime: Handle,
    /// An entry of the term in which this engine leads.
    barrier: LogId,
    ranges: IndexRanges,
    step_down: watch::Sender<bool>,
    bytes_before: u64,
}

impl ReplicatedLog {
    /// `applied` is the entry whose state the engine starts from.
    pub(crate) fn new(
        raft: Raft,
        replica: Arc<Replica>,
        (barrier, applied): (LogId, LogId),
        step_down: watch::Sender<bool>,
    ) -> (Self, Box<dyn BatchToLogIndex>) {
        let ranges = IndexRanges::new(vec![(BatchNumber(0), applied)].into());
        let shared = Arc::clone(&ranges);
        let batch_to_index =
            RaftBatchToLogIndex::boxed(&replica, move |batch| entry_of(&shared.lock(), batch));
        let (runtime, bytes_before) = (Handle::current(), replica.written_bytes.load(Ordering::Relaxed));
        (Self { raft, replica, runtime, barrier, ranges, step_down, bytes_before }, batch_to_index)
    }

    /// Blocks until the batches are synced here and on a majority.
    ///
    /// Raft takes one call's batches together or not at all, and the next call waits for this one. So no
    /// batch can enter the log without those before it.
    pub fn commit<'a>(&mut self, batches: &'a mut Vec<Batch>) -> Result<Synced<'a>, NotLeader> {
        let propose = |batch: &Batch| Proposal::new(bodies(&batch.messages), &batch.records);
        let Some(proposals) = batches.iter().map(propose).collect::<Option<Vec<_>>>() else {
            warn!("a batch has 4 GiB, which no entry can hold; the engine starts again");
            return Err(self.step_down());
        };
        let mut step_down = self.step_down.subscribe();
        let last = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = step_down.wait_for(|&has_stepped_down| has_stepped_down) => None,
                last = self.propose(&proposals) => last,
            }
        });
        let (Some(last), [first, ..]) = (last, &batches[..]) else { return Err(self.step_down()) };
        let entry = log_id(term_of(&last), last.index + 1 - batches.len() as u64);
        let mut ranges = self.ranges.lock();
        if entry_of(&ranges, first.number) != Some(entry) {
            ranges.push((first.number, entry));
        }
        Ok(Synced::by_a_majority(batches))
    }

    /// Commits the proposals, and returns the entry of the last one.
    async fn propose(&self, proposals: &[Proposal]) -> Option<LogId> {
        loop {
            let this_term = WriteOption::expect_leader(self.barrier.leader_id);
            let results = self.raft.client_write_many(proposals.iter().cloned(), this_term).await.ok()?;
            match results.last().await?.ok()? {
                Ok(response) => return Some(response.log_id),
                // None was appended. The majority may only be slow; if it is gone, the leader steps down,
                // which ends this loop.
                Err(ClientWriteError::ForwardToLeader(_)) => tokio::time::sleep(RETRY_DELAY).await,
                Err(_) => return None,
            }
        }
    }

    fn step_down(&self) -> NotLeader {
        self.step_down.send_replace(true);
        NotLeader
    }

    /// The bytes written to this node's journal since the engine started.
    pub fn bytes_written(&self) -> u64 {
        self.replica.written_bytes.load(Ordering::Relaxed) - self.bytes_before
    }

    pub fn wants_spare(&self) -> bool {
        self.replica.wants_spare.load(Ordering::Relaxed)
    }
}

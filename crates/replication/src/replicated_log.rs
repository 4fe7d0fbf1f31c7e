//! What stands in for the journal under a leader's core: a batch is durable once a majority has synced it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_lite::StreamExt;
use leveret_engine::{Batch, BatchNumber};
use leveret_persistence::{BatchToLogIndex, Synced, bodies};
use openraft::errors::ClientWriteError;
use openraft::raft::WriteOption;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tracing::warn;

use crate::replica::{Anchoring, Replica};
use crate::types::{LogId, Proposal, Raft, log_id, term_of};

const RETRY_DELAY: Duration = Duration::from_millis(10);

/// The node leads no more. What it was committing may or may not count, and nothing later ever will.
#[derive(Clone, Copy, Debug)]
pub struct NotLeader;

/// Batches and entries go in step, except where Raft has put an entry of its own between two.
type Stretches = Arc<Mutex<Vec<(BatchNumber, LogId)>>>;

fn entry_of(stretches: &[(BatchNumber, LogId)], batch: BatchNumber) -> Option<LogId> {
    let (first, entry) = stretches.iter().rfind(|(first, _)| *first <= batch)?;
    Some(log_id(term_of(entry), entry.index + (batch.0 - first.0)))
}

pub struct ReplicatedLog {
    raft: Raft,
    replica: Arc<Replica>,
    runtime: Handle,
    /// Any entry of the term of office.
    barrier: LogId,
    stretches: Stretches,
    dismissal: watch::Sender<bool>,
    bytes_before: u64,
}

impl ReplicatedLog {
    /// `applied` is the entry whose state the core starts from.
    pub(crate) fn new(
        raft: Raft,
        replica: Arc<Replica>,
        (barrier, applied): (LogId, LogId),
        dismissal: watch::Sender<bool>,
    ) -> (Self, Box<dyn BatchToLogIndex>) {
        let stretches = Stretches::new(vec![(BatchNumber(0), applied)].into());
        let shared = Arc::clone(&stretches);
        let batch_to_index = Anchoring::boxed(&replica, move |batch| entry_of(&shared.lock(), batch));
        let (runtime, bytes_before) = (Handle::current(), replica.written_bytes.load(Ordering::Relaxed));
        (Self { raft, replica, runtime, barrier, stretches, dismissal, bytes_before }, batch_to_index)
    }

    /// Blocks until the batches are synced here and on a majority.
    ///
    /// Raft takes one call's batches together or not at all, and the next call waits for this one. So no
    /// batch can enter the log without those before it.
    pub fn commit<'a>(&mut self, batches: &'a mut Vec<Batch>) -> Result<Synced<'a>, NotLeader> {
        let propose = |batch: &Batch| Proposal::new(bodies(&batch.messages), &batch.records);
        let Some(proposals) = batches.iter().map(propose).collect::<Option<Vec<_>>>() else {
            warn!("a batch has 4 GiB, which no entry can hold; the core starts again");
            return Err(self.resign());
        };
        let mut dismissal = self.dismissal.subscribe();
        let last = self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = dismissal.wait_for(|&is_dismissed| is_dismissed) => None,
                last = self.propose(&proposals) => last,
            }
        });
        let (Some(last), [first, ..]) = (last, &batches[..]) else { return Err(self.resign()) };
        let entry = log_id(term_of(&last), last.index + 1 - batches.len() as u64);
        let mut stretches = self.stretches.lock();
        if entry_of(&stretches, first.number) != Some(entry) {
            stretches.push((first.number, entry));
        }
        Ok(Synced::by_a_majority(batches))
    }

    /// Returns the entry of the last one.
    async fn propose(&self, proposals: &[Proposal]) -> Option<LogId> {
        loop {
            let this_term = WriteOption::expect_leader(self.barrier.leader_id);
            let results = self.raft.client_write_many(proposals.iter().cloned(), this_term).await.ok()?;
            match results.last().await?.ok()? {
                Ok(response) => return Some(response.log_id),
                // None was appended. A majority may only be slow, and if it is gone, a dismissal follows.
                Err(ClientWriteError::ForwardToLeader(_)) => tokio::time::sleep(RETRY_DELAY).await,
                Err(_) => return None,
            }
        }
    }

    fn resign(&self) -> NotLeader {
        self.dismissal.send_replace(true);
        NotLeader
    }

    /// To this node's journal, since the core started.
    pub fn bytes_written(&self) -> u64 {
        self.replica.written_bytes.load(Ordering::Relaxed) - self.bytes_before
    }

    pub fn wants_spare(&self) -> bool {
        self.replica.wants_spare.load(Ordering::Relaxed)
    }
}

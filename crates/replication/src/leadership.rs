//! Runs the engine for as long as this node leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_config::FEWEST_NODES;
use leveret_model::FeatureLevel;
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use crate::error::run_blocking;
use crate::node::RaftNode;
use crate::replica::{MaintenanceHandles, Reopening, RunningEngine};
use crate::types::{LogId, Metrics, NodeId, Raft, term_of};
use crate::{Error, LeaderResources, Lease, ReplicatedLog, feature_level, members, stall_limit};

/// Raft's metrics are polled this often, since a majority that falls silent changes none of them.
const TICK: Duration = Duration::from_millis(50);
/// A write gets more time for its size, as if the disk were this slow.
const SLOWEST_DISK_BYTES_PER_MS: u64 = 16 << 10;

impl RaftNode {
    /// Whether this node may run an engine. A cluster that is still forming may not, as it would confirm what
    /// only one disk has.
    fn may_serve(&self, metrics: &Metrics) -> bool {
        self.has_majority(metrics) && metrics.membership_config.voter_ids().count() >= FEWEST_NODES
    }

    /// Waits until the condition holds. It is checked when a role or a vote changes, and at each tick.
    async fn until(&self, raft: &Raft, tick: Duration, condition: impl Fn(&Metrics) -> bool) {
        let mut changes = raft.server_metrics();
        while !self.metrics().is_some_and(|metrics| condition(&metrics)) {
            if let Ok(Err(_)) = timeout(tick, changes.changed()).await {
                sleep(tick).await;
            }
        }
    }
}

/// Starts an engine each time that this node is elected, and stops it when the node steps down. Returns when
/// the node is stopping, and has handed over.
pub async fn run_leadership(node: &Arc<RaftNode>, raft: &Raft) -> Result<(), Error> {
    let mut is_stopping = node.is_stopping.subscribe();
    loop {
        // Once this entry is applied, so is all that earlier leaders have left in the log.
        let barrier = async {
            node.until(raft, TICK, |metrics| metrics.state.is_leader()).await;
            node.until(raft, TICK / 25, |metrics| !metrics.state.is_leader() || node.has_majority(metrics))
                .await;
            let may_serve = node.metrics().is_some_and(|metrics| node.may_serve(&metrics));
            if may_serve { raft.write_blank().await.ok() } else { None }
        };
        let barrier = tokio::select! {
            biased;
            _ = is_stopping.wait_for(|&is_stopping| is_stopping) => return Ok(()),
            barrier = barrier => barrier,
        };
        let Some(barrier) = barrier else {
            sleep(TICK / 5).await;
            continue;
        };
        let step_down = watch::Sender::new(false);
        let lease = Lease::new(step_down.subscribe());
        let served = tokio::select! {
            biased;
            never = renew(node, &lease, term_of(&barrier.log_id)) => match never {},
            served = serve(node, raft, barrier.log_id, &step_down, &lease) => served,
        };
        lease.set_end(None);
        step_down.send_replace(true);
        if let Some(successor) = served? {
            hand_over(node, raft, successor).await?;
        }
        if !*is_stopping.borrow() {
            let replica = Arc::clone(&node.replica);
            run_blocking(move || replica.reopen(Reopening::AfterLeading)).await?;
        }
    }
}

/// Keeps extending the lease to one election timeout after a majority last answered. A node that has
/// acknowledged a request votes for no other until then.
async fn renew(node: &RaftNode, lease: &Lease, term: u64) -> Infallible {
    let (length, mut was_valid) = (node.config.election_timeout, true);
    loop {
        let metrics = node.metrics().filter(|it| it.state.is_leader() && it.current_term == term);
        let (now, acked) = (Instant::now(), metrics.as_ref().and_then(|metrics| metrics.last_quorum_acked));
        lease.set_end(acked.map(|at| now + length.saturating_sub(at.elapsed())));
        match (std::mem::replace(&mut was_valid, lease.is_valid()), was_valid) {
            (true, false) if metrics.is_some() && !lease.is_final() => {
                warn!(term, "the leader's lease has run out; all output is held")
            }
            (false, true) => info!(term, "a majority answers again; output is released"),
            _ => {}
        }
        sleep(TICK.min(length / 16)).await;
    }
}

/// Returns once this node's journal has long synced nothing, with a voter whose journal has got further.
async fn await_stalled_disk(node: &RaftNode) -> NodeId {
    let (mut last_synced, mut stalled_for) = (0, Duration::ZERO);
    loop {
        sleep(TICK).await;
        let (synced, waiting_bytes) = (node.replica.synced_entries(), node.replica.unsynced_bytes());
        let has_moved = std::mem::replace(&mut last_synced, synced) != synced || waiting_bytes == 0;
        // Ticks are counted, so that a pause of the whole process is no stall.
        stalled_for = if has_moved { Duration::ZERO } else { stalled_for + TICK };
        let for_size = Duration::from_millis(waiting_bytes / SLOWEST_DISK_BYTES_PER_MS);
        if stalled_for > stall_limit(&node.config) + for_size
            && let Some(successor) = members::successor_beyond(node, synced)
        {
            return successor;
        }
    }
}

/// Runs an engine, and stops it. Returns the node to hand over to, if that is still to be done.
async fn serve(
    node: &Arc<RaftNode>,
    raft: &Raft,
    barrier: LogId,
    step_down: &watch::Sender<bool>,
    lease: &Lease,
) -> Result<Option<NodeId>, Error> {
    let term = term_of(&barrier);
    let (starting, starting_raft) = (Arc::clone(node), raft.clone());
    let (engine_step_down, engine_lease) = (step_down.clone(), lease.clone());
    // The barrier is committed, and with it any raise by an earlier leader.
    let level = node.feature_level().unwrap_or(FeatureLevel::FIRST);
    run_blocking(move || {
        start_engine(&starting, starting_raft, barrier, level, engine_step_down, engine_lease)
    })
    .await?;
    node.successor.send_replace(None);
    set_lease(node, Some(lease.clone()));
    info!(term, "this node leads the cluster");

    let (mut stepped_down, mut is_stopping) = (step_down.subscribe(), node.is_stopping.subscribe());
    let mut asked = node.successor.subscribe();
    let mut stalled = None;
    let successor = tokio::select! {
        never = feature_level::keep_raising(node, raft, level) => match never {},
        successor = await_stalled_disk(node) => {
            stalled = Some(successor);
            None
        }
        () = node.until(raft, TICK, |metrics| metrics.current_term != term || !node.may_serve(metrics)) => None,
        _ = stepped_down.wait_for(|&has_stepped_down| has_stepped_down) => None,
        Ok(successor) = asked.wait_for(Option::is_some) => *successor,
        _ = is_stopping.wait_for(|&is_stopping| is_stopping) => members::successor(node, None).ok(),
    };
    set_lease(node, None);
    if let Some(successor) = stalled {
        error!(term, "this node's journal makes no progress, so another node must lead");
        // The hand-over comes first, since the engine may be unable to stop.
        step_down.send_replace(true);
        lease.set_end(None);
        hand_over(node, raft, successor).await?;
    }

    // In an orderly hand-over the engine first tells its clients, and commits what it has. Without a majority
    // it must abort.
    if successor.is_none() && stalled.is_none() {
        warn!(term, "this node no longer leads a majority, and closes its connections");
        step_down.send_replace(true);
    }
    let replica = Arc::clone(&node.replica);
    let mut stopping = tokio::task::spawn_blocking(move || replica.stop_engine());
    if timeout(node.leader_timeout(), &mut stopping).await.is_err() {
        step_down.send_replace(true);
        stopping.await.map_err(Error::raft)?;
    }
    Ok(successor)
}

fn set_lease(node: &RaftNode, lease: Option<Lease>) {
    *node.lease.lock() = lease;
    node.update_route();
}

fn start_engine(
    node: &RaftNode,
    raft: Raft,
    barrier: LogId,
    feature_level: FeatureLevel,
    step_down: watch::Sender<bool>,
    lease: Lease,
) -> Result<(), Error> {
    node.replica.promote(|state, applied, MaintenanceHandles { mut checkpointer, pager, indexer }| {
        let entries = (barrier, applied.unwrap_or(barrier));
        let replicated_log;
        (replicated_log, checkpointer.batch_to_index) =
            ReplicatedLog::new(raft, Arc::clone(&node.replica), entries, step_down.clone());
        let running = node.host.lead(LeaderResources {
            state,
            feature_level,
            replicated_log,
            lease,
            checkpointer,
            pager,
            indexer,
        })?;
        Some(RunningEngine { running, step_down })
    })
}

async fn hand_over(node: &RaftNode, raft: &Raft, successor: NodeId) -> Result<(), Error> {
    raft.trigger().transfer_leader(successor).await.map_err(Error::raft)?;
    let has_taken_over = |metrics: &Metrics| metrics.current_leader.is_some_and(|id| id != node.id);
    let is_over =
        |metrics: &Metrics| has_taken_over(metrics) || !members::is_reachable(node, metrics, successor);
    _ = timeout(node.leader_timeout(), node.until(raft, TICK, is_over)).await;
    if node.metrics().as_ref().is_some_and(has_taken_over) {
        info!("another node has taken over");
    } else {
        warn!("no other node has taken over yet");
    }
    Ok(())
}

//! Runs the engine for as long as this node leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_config::FEWEST_NODES;
use leveret_model::FeatureLevel;
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, info, warn};

use crate::leader::OwnEngine;
use crate::node::RaftNode;
use crate::replica::Reopening;
use crate::types::{LogId, Metrics, NodeId, Raft, term_of};
use crate::{Error, Lease, feature_level, members};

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
            node.until(raft, TICK / 50, |metrics| !metrics.state.is_leader() || node.has_majority(metrics))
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
            served = serve(node, raft, barrier.log_id, &lease) => served,
        };
        lease.set_end(None);
        step_down.send_replace(true);
        // The hand-over comes first, since the engine may be slow to stop, or unable to.
        if let Some(successor) = served? {
            hand_over(node, raft, successor).await?;
        }
        if !*is_stopping.borrow() {
            node.replica.block(|replica| replica.reopen(Reopening::AfterLeading)).await?;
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
                warn!(term, "the leader's lease has run out; its answers are held")
            }
            (false, true) => info!(term, "a majority answers again; answers are released"),
            _ => {}
        }
        sleep(TICK.min(length / 16)).await;
    }
}

/// Returns once this node's journal has long synced nothing that others have, with one of those.
async fn await_stalled_disk(node: &RaftNode) -> NodeId {
    let (mut last_synced, mut stalled_for) = (0, Duration::ZERO);
    loop {
        sleep(TICK).await;
        let (synced, waiting_bytes) = (node.replica.synced_entries(), node.replica.unsynced_bytes());
        let has_moved = std::mem::replace(&mut last_synced, synced) != synced || waiting_bytes == 0;
        let successor = if has_moved { None } else { members::successor_beyond(node, synced) };
        // Ticks are counted, so that a pause of the whole process is no stall.
        stalled_for = if successor.is_some() { stalled_for + TICK } else { Duration::ZERO };
        let for_size = Duration::from_millis(waiting_bytes / SLOWEST_DISK_BYTES_PER_MS);
        if let Some(successor) = successor.filter(|_| stalled_for > node.leader_timeout() + for_size) {
            error!("this node's journal makes no progress, so another node must lead");
            return successor;
        }
    }
}

/// Returns a successor once the engine has long taken no step, in time for the gateways to keep their clients.
async fn await_stalled_engine(node: &RaftNode, own: &OwnEngine) -> NodeId {
    let (mut last_steps, mut stalled_for) = (0, Duration::ZERO);
    loop {
        sleep(TICK).await;
        let steps = own.steps.load(Ordering::Relaxed);
        stalled_for = if std::mem::replace(&mut last_steps, steps) == steps {
            stalled_for + TICK
        } else {
            Duration::ZERO
        };
        if stalled_for > node.config.failover_timeout / 2
            && let Ok(successor) = members::successor(node, None)
        {
            error!("this node's engine makes no progress, so another node must lead");
            return successor;
        }
    }
}

/// A drained node can be elected, as it may have the newest journal. It then hands over as soon as it can.
async fn await_drain(node: &RaftNode) -> NodeId {
    loop {
        if node.is_drained()
            && let Ok(successor) = members::successor(node, None)
            && !members::is_drained(node, successor)
        {
            return successor;
        }
        sleep(TICK).await;
    }
}

/// Runs an engine until it is to commit no more. Returns the node to hand over to, if there is one.
///
/// Nothing is finished first: the gateways send the next leader whatever this one has not committed.
async fn serve(
    node: &Arc<RaftNode>,
    raft: &Raft,
    barrier: LogId,
    lease: &Lease,
) -> Result<Option<NodeId>, Error> {
    // The barrier is committed, and with it any raise by an earlier leader.
    let (term, level) = (term_of(&barrier), node.feature_level().unwrap_or(FeatureLevel::FIRST));
    let Some((own, commits)) = OwnEngine::start(node, raft, (barrier, level), lease.clone()).await? else {
        return Ok(None);
    };
    node.successor.send_replace(None);
    set_engine(node, Some(own.clone()));
    info!(term, "this node leads the cluster");

    let (mut asked, mut is_stopping) = (node.successor.subscribe(), node.is_stopping.subscribe());
    let successor = tokio::select! {
        biased;
        () = commits => members::successor(node, None).ok(),
        never = feature_level::keep_raising(node, raft, &*own.engine, level) => match never {},
        successor = await_stalled_disk(node) => Some(successor),
        successor = await_stalled_engine(node, &own) => Some(successor),
        successor = await_drain(node) => Some(successor),
        () = node.until(raft, TICK, |metrics| metrics.current_term != term || !node.may_serve(metrics)) => None,
        Ok(successor) = asked.wait_for(Option::is_some) => *successor,
        _ = is_stopping.wait_for(|&is_stopping| is_stopping) => members::successor(node, None).ok(),
    };
    set_engine(node, None);
    if successor.is_none() {
        warn!(term, "this node no longer leads a majority");
    }
    Ok(successor)
}

fn set_engine(node: &RaftNode, engine: Option<OwnEngine>) {
    node.engine.send_replace(engine);
    node.update_route();
}

async fn hand_over(node: &RaftNode, raft: &Raft, successor: NodeId) -> Result<(), Error> {
    let has_taken_over = |metrics: &Metrics| metrics.current_leader.is_some_and(|id| id != node.id);
    let is_over =
        |metrics: &Metrics| has_taken_over(metrics) || !members::is_reachable(node, metrics, successor);
    // A successor that lacks the last entries lets the request lapse, so it is asked again.
    let deadline = Instant::now() + node.leader_timeout();
    while Instant::now() < deadline {
        raft.trigger().transfer_leader(successor).await.map_err(Error::raft)?;
        if timeout(node.heartbeat_interval(), node.until(raft, TICK, is_over)).await.is_ok() {
            break;
        }
    }
    if node.metrics().as_ref().is_some_and(has_taken_over) {
        info!("another node has taken over");
    } else {
        warn!("no other node has taken over yet");
    }
    Ok(())
}

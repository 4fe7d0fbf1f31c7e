//! Runs the core for as long as this node leads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_config::FEWEST_NODES;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::error::aside;
use crate::node::Node;
use crate::replica::{Core, Reopening, Tools};
use crate::types::{LogId, Metrics, NodeId, Raft, term_of};
use crate::{Error, Office, Quorum, members};

/// A majority that has fallen silent changes no metric.
const TICK: Duration = Duration::from_millis(50);

impl Node {
    /// A cluster that is still forming would confirm what only one disk has.
    fn may_serve(&self, metrics: &Metrics) -> bool {
        self.has_majority(metrics) && metrics.membership_config.voter_ids().count() >= FEWEST_NODES
    }

    /// Waits until the condition holds. It is looked at when a role or a vote changes, and at each tick.
    async fn until(&self, raft: &Raft, tick: Duration, condition: impl Fn(&Metrics) -> bool) {
        let mut changes = raft.server_metrics();
        while !self.metrics().is_some_and(|metrics| condition(&metrics)) {
            if let Ok(Err(_)) = timeout(tick, changes.changed()).await {
                sleep(tick).await;
            }
        }
    }
}

/// Returns when the node is leaving, and has handed over.
pub async fn hold(node: &Arc<Node>, raft: &Raft) -> Result<(), Error> {
    let mut is_leaving = node.is_leaving.subscribe();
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
            _ = is_leaving.wait_for(|&is_leaving| is_leaving) => return Ok(()),
            barrier = barrier => barrier,
        };
        let Some(barrier) = barrier else {
            sleep(TICK / 5).await;
            continue;
        };
        serve(node, raft, barrier.log_id).await?;
        if !*is_leaving.borrow() {
            let replica = Arc::clone(&node.replica);
            aside(move || replica.reopen(Reopening::IfLent)).await?;
        }
    }
}

async fn serve(node: &Arc<Node>, raft: &Raft, barrier: LogId) -> Result<(), Error> {
    let (term, dismissal) = (term_of(&barrier), watch::Sender::new(false));
    let (starting, starting_raft, core_dismissal) = (Arc::clone(node), raft.clone(), dismissal.clone());
    aside(move || start_core(&starting, starting_raft, barrier, core_dismissal)).await?;
    node.successor.send_replace(None);
    set_has_core(node, true);
    info!(term, "this node leads the cluster");

    let (mut dismissed, mut is_leaving) = (dismissal.subscribe(), node.is_leaving.subscribe());
    let mut asked = node.successor.subscribe();
    let successor = tokio::select! {
        () = node.until(raft, TICK, |metrics| metrics.current_term != term || !node.may_serve(metrics)) => None,
        _ = dismissed.wait_for(|&is_dismissed| is_dismissed) => None,
        Ok(successor) = asked.wait_for(Option::is_some) => *successor,
        _ = is_leaving.wait_for(|&is_leaving| is_leaving) => members::successor(node, None).ok(),
    };
    set_has_core(node, false);

    // A core that is not dismissed first tells its clients, and commits what it has.
    if successor.is_none() {
        warn!(term, "this node no longer leads a majority, and closes its connections");
        dismissal.send_replace(true);
    }
    let replica = Arc::clone(&node.replica);
    let mut stopping = tokio::task::spawn_blocking(move || replica.stop_core());
    if timeout(node.patience(), &mut stopping).await.is_err() {
        dismissal.send_replace(true);
        stopping.await.map_err(Error::raft)?;
    }
    if let Some(successor) = successor {
        hand_over(node, raft, successor).await?;
    }
    Ok(())
}

fn set_has_core(node: &Node, has_core: bool) {
    node.has_core.store(has_core, Ordering::Relaxed);
    node.update_way();
}

fn start_core(node: &Node, raft: Raft, barrier: LogId, dismissal: watch::Sender<bool>) -> Result<(), Error> {
    node.replica.lend(|state, applied, Tools { mut upkeep, pager, indexer }| {
        let entries = (barrier, applied.unwrap_or(barrier));
        let quorum;
        (quorum, upkeep.anchors) = Quorum::new(raft, Arc::clone(&node.replica), entries, dismissal.clone());
        let running = node.host.lead(Office { state, quorum, upkeep, pager, indexer })?;
        Some(Core { running, dismissal })
    })
}

async fn hand_over(node: &Node, raft: &Raft, successor: NodeId) -> Result<(), Error> {
    raft.trigger().transfer_leader(successor).await.map_err(Error::raft)?;
    let has_taken_over = |metrics: &Metrics| metrics.current_leader.is_some_and(|id| id != node.id);
    let is_over =
        |metrics: &Metrics| has_taken_over(metrics) || !members::is_reachable(node, metrics, successor);
    _ = timeout(node.patience(), node.until(raft, TICK, is_over)).await;
    if node.metrics().as_ref().is_some_and(has_taken_over) {
        info!("another node has taken over");
    } else {
        warn!("no other node has taken over yet");
    }
    Ok(())
}

//! Decides how much of Raft's log is kept for nodes that are behind.

use std::sync::atomic::Ordering;

use openraft::LogIdOptionExt;

use crate::Error;
use crate::node::RaftNode;
use crate::types::{Metrics, Raft};

/// For a node that is reachable and catching up, the log is kept this many times as long.
const CATCH_UP_FACTOR: u64 = 16;

/// Tells Raft of the newest checkpoint, and purges the entries before it that no node is likely to need.
pub async fn purge_log(node: &RaftNode, raft: &Raft, metrics: &Metrics) -> Result<(), Error> {
    if node.replica.checkpointed() > metrics.snapshot {
        raft.trigger().snapshot().await.map_err(Error::raft)?;
    }
    let retention_bytes = node.config.log_retention_bytes;
    let is_there = |id| {
        let member = metrics.membership_config.membership().get_node(id);
        member.is_some_and(|member| node.last_report(Some(*id), &member.name).1 < 4 * node.leader_timeout())
    };
    let followers = metrics.replication.iter().flatten().filter(|(id, _)| **id != node.id && is_there(*id));
    let needed = followers.map(|(_, matched)| matched.next_index()).min().unwrap_or(u64::MAX);
    // A node that is away can take a whole copy, but an alarm and a repair wait for the log to be cut.
    let is_urgent =
        [&node.replica.has_disk_alarm, &node.replica.has_damage_in_log].map(|it| it.load(Ordering::Relaxed));
    let for_absent_bytes = if is_urgent.contains(&true) { 0 } else { retention_bytes };
    let kept = needed
        .max(node.replica.start_of_last(retention_bytes.saturating_mul(CATCH_UP_FACTOR)))
        .min(node.replica.start_of_last(for_absent_bytes));
    let kept = kept.min(metrics.snapshot.next_index());
    if kept > metrics.purged.next_index() {
        raft.trigger().purge_log(kept - 1).await.map_err(Error::raft)?;
    }
    Ok(())
}

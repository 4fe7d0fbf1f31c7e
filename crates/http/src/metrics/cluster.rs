//! The metrics of a cluster, as this node sees it.

use std::fmt;
use std::time::Duration;

use leveret_node::full_node_name;
use leveret_replication::{NodeStatus, Role, Status};

use super::page::Kind::{Gauge, Seconds};
use super::page::Page;

pub(super) fn view(page: &mut Page, status: &Status) -> fmt::Result {
    page.begin(&["cluster_metrics"]);
    let is_leader = status.leader.as_ref() == Some(&status.seen_by);
    let unreachable = status.nodes.iter().filter(|node| node.role != Role::Outsider && node.health.is_err());
    [
        ("leveret_cluster_is_leader", "1 on the leader", is_leader.into()),
        ("leveret_cluster_has_leader", "1 while this node can serve clients", status.leader.is_some().into()),
        ("leveret_cluster_term", "Rises with each election", status.term),
        ("leveret_cluster_committed_entries", "Journal entries that a majority has", status.committed),
        ("leveret_cluster_spare_voters", "Nodes that may still be lost", status.spare_voters().max(0) as u64),
        ("rabbitmq_unreachable_cluster_peers_count", "Nodes out of reach", unreachable.count() as u64),
    ]
    .into_iter()
    .try_for_each(|(name, help, value)| page.single(Gauge, name, help, value))?;

    let names: Vec<_> = status.nodes.iter().map(|node| full_node_name(&node.name)).collect();
    let mut each = |name, help, read: fn(&NodeStatus) -> Option<u64>| {
        let series = status.nodes.iter().zip(&names).filter_map(|(node, name)| {
            Some(([("node", name.as_str()), ("role", node.role.name())], read(node)?))
        });
        page.series(Gauge, name, help, series)
    };
    each("leveret_cluster_node_up", "1 if the node is within reach", |node| {
        Some(node.health.is_ok().into())
    })?;
    each("leveret_cluster_node_lag_entries", "Entries that the node lacks", |node| node.lag_entries)?;
    each("leveret_cluster_node_lag_bytes", "About what those entries take", |node| node.lag_bytes)
}

/// What RabbitMQ's Raft dashboard shows. Only the leader measures the time that a commit takes.
pub(super) fn raft(page: &mut Page, status: &Status, latest_commit: Duration) -> fmt::Result {
    page.begin(&["ra_metrics"]);
    [
        ("rabbitmq_raft_term", "Rises with each election", status.term),
        ("rabbitmq_raft_commit_index", "Journal entries that a majority has", status.committed),
        ("rabbitmq_raft_last_written_index", "Journal entries that this node has synced", status.synced),
        (
            "rabbitmq_raft_snapshot_index",
            "Journal entries that this node's checkpoint covers",
            status.checkpointed,
        ),
    ]
    .into_iter()
    .try_for_each(|(name, help, value)| page.single(Gauge, name, help, value))?;
    if status.leader.as_ref() != Some(&status.seen_by) {
        return Ok(());
    }
    let micros = latest_commit.as_micros() as u64;
    page.single(Seconds, "rabbitmq_raft_commit_latency_seconds", "Time that the latest commit took", micros)
}

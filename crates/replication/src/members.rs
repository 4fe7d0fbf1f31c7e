//! The leader's changes to the list of members.

use std::collections::BTreeSet;

use leveret_config::FEWEST_NODES;
use leveret_model::FeatureLevel;
use openraft::{ChangeMembers, LogIdOptionExt};
use tracing::info;

use crate::node::RaftNode;
use crate::types::{Member, Metrics, NodeId, Raft};
use crate::{Refusal, feature_level};

/// A learner becomes a voter once it lacks no more than this. A voter that is further behind could hold up
/// confirms.
pub const CAUGHT_UP_BYTES: u64 = 16 << 20;

type Change = ChangeMembers<NodeId, Member>;

fn leading(node: &RaftNode) -> Result<Metrics, Refusal> {
    node.metrics().filter(|metrics| node.has_majority(metrics)).ok_or(Refusal::NotLeader)
}

fn named(metrics: &Metrics, name: &str) -> BTreeSet<NodeId> {
    metrics.membership_config.nodes().filter(|(_, member)| member.name == name).map(|(id, _)| *id).collect()
}

async fn change(raft: &Raft, changes: Vec<Change>) -> Result<(), Refusal> {
    let changed = raft.change_membership(Change::Batch(changes), false).await;
    changed.map(drop).map_err(|error| Refusal::Unfinished(error.to_string()))
}

/// Takes the next step for a node that asks to join: first it becomes a learner, and once it has caught up a
/// voter, in the place of any other with its name.
pub async fn admit(
    node: &RaftNode,
    raft: &Raft,
    id: NodeId,
    member: Member,
    max_feature_level: FeatureLevel,
) -> Result<(), Refusal> {
    let Ok(_changing) = node.membership_lock.try_lock() else { return Ok(()) };
    let metrics = leading(node)?;
    let (membership, name) = (&metrics.membership_config, member.name.clone());
    // Even a raise that is not committed yet counts, since it may be.
    let member = Member { feature_level: feature_level::of(membership.membership()), ..member };
    feature_level::check(member.feature_level, max_feature_level)?;
    let (mut namesakes, voters) = (named(&metrics, &name), membership.voter_ids().collect::<BTreeSet<_>>());
    if !namesakes.remove(&id) {
        change(
            raft,
            vec![Change::RemoveNodes(&namesakes - &voters), Change::AddNodes([(id, member)].into())],
        )
        .await?;
        info!(node = name, "a node is catching up");
    } else if !voters.contains(&id) && has_caught_up(node, &metrics, id) {
        change(raft, vec![Change::AddVoterIds([id].into()), Change::RemoveVoters(namesakes)]).await?;
        info!(node = name, "a node has caught up, and is a voter");
    }
    Ok(())
}

fn matched(metrics: &Metrics, id: NodeId) -> u64 {
    metrics.replication.as_ref().and_then(|progress| progress.get(&id)).map_or(0, LogIdOptionExt::next_index)
}

fn has_caught_up(node: &RaftNode, metrics: &Metrics, id: NodeId) -> bool {
    node.replica.bytes_from(matched(metrics, id)).is_some_and(|bytes| bytes <= CAUGHT_UP_BYTES)
}

pub fn is_reachable(node: &RaftNode, metrics: &Metrics, id: NodeId) -> bool {
    let member = metrics.membership_config.membership().get_node(&id);
    id == node.id || member.is_some_and(|member| node.last_report(Some(id), &member.name).0.is_ok())
}

pub fn is_drained(node: &RaftNode, id: NodeId) -> bool {
    let report = node.member(id).and_then(|member| node.last_report(Some(id), &member.name).0.ok());
    report.is_some_and(|report| report.health.is_drained)
}

pub async fn forget(node: &RaftNode, raft: &Raft, name: &str) -> Result<(), Refusal> {
    let _changing = node.membership_lock.lock().await;
    let metrics = leading(node)?;
    let (removed, voters) =
        (named(&metrics, name), metrics.membership_config.voter_ids().collect::<BTreeSet<_>>());
    let staying = &voters - &removed;
    if removed.is_empty() {
        return Err(Refusal::NoSuchNode(name.into()));
    } else if staying.len() < FEWEST_NODES && staying != voters {
        return Err(Refusal::TooFew);
    } else if staying.iter().filter(|&&id| is_reachable(node, &metrics, id)).count() <= staying.len() / 2 {
        return Err(Refusal::NoMajorityLeft);
    }
    change(raft, vec![Change::RemoveNodes(&removed - &voters), Change::RemoveVoters(&removed & &voters)])
        .await?;
    info!(node = name, "a node is removed from the cluster");
    Ok(())
}

/// Completes a joint configuration. A change of voters takes two entries, and the last leader may have failed
/// between them.
pub async fn finish_change(node: &RaftNode, raft: &Raft) -> Result<(), Refusal> {
    let Ok(_changing) = node.membership_lock.try_lock() else { return Ok(()) };
    match &leading(node)?.committed_membership_config.membership().get_joint_config()[..] {
        [_, goal] => change(raft, vec![Change::ReplaceAllVoters(goal.clone())]).await,
        _ => Ok(()),
    }
}

/// The voter to hand over to: the one of that name, or else the one that lacks least, if possible one that is
/// not drained.
pub fn successor(node: &RaftNode, name: Option<&str>) -> Result<NodeId, Refusal> {
    let metrics = leading(node)?;
    let wanted = name.map(|name| named(&metrics, name));
    if let Some(name) = name.filter(|_| wanted.as_ref().is_some_and(BTreeSet::is_empty)) {
        return Err(Refusal::NoSuchNode(name.into()));
    }
    let is_wanted = |id: &NodeId| wanted.as_ref().map_or(*id != node.id, |wanted| wanted.contains(id));
    let is_fit = |&id: &NodeId| {
        id == node.id || (is_reachable(node, &metrics, id) && has_caught_up(node, &metrics, id))
    };
    let candidates = metrics.membership_config.voter_ids().filter(is_wanted).filter(is_fit);
    candidates.max_by_key(|&id| (!is_drained(node, id), matched(&metrics, id))).ok_or(Refusal::NoSuccessor)
}

/// As `successor`, but only one that has synced more than `entries`.
pub fn successor_beyond(node: &RaftNode, entries: u64) -> Option<NodeId> {
    successor(node, None)
        .ok()
        .filter(|&id| node.metrics().is_some_and(|metrics| matched(&metrics, id) > entries))
}

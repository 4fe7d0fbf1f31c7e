//! The cluster's feature level: the kinds of record that every member can read.
//!
//! The level is stored with each member in Raft's membership. So it is committed like any change of members,
//! and is in every checkpoint and snapshot. Raft makes such changes one at a time, so no node can join between
//! the leader's check and its raise.
//!
//! A node may be downgraded just after it has announced its level. It must then neither acknowledge entries
//! that it cannot read nor vote on their strength, so it stops at the first entry or snapshot with a higher
//! level. See [`Replica::require_feature_level`](crate::replica::Replica::require_feature_level).

use std::convert::Infallible;
use std::time::Duration;

use leveret_model::FeatureLevel;
use openraft::{ChangeMembers, LogIdOptionExt, Precondition};
use tokio::time::sleep;
use tracing::{debug, info};

use crate::LeaderEngine;
use crate::node::RaftNode;
use crate::status::Report;
use crate::types::{Member, Membership, Metrics, Raft};

const TICK: Duration = Duration::from_millis(100);

/// A node is too old for its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the cluster is at feature level {cluster}, and this node's version of Leveret supports only levels up to \
     {supported}. A cluster's level never falls: upgrade this node to the version that the others run"
)]
pub struct UnsupportedLevel {
    pub cluster: FeatureLevel,
    pub supported: FeatureLevel,
}

pub(crate) fn check(cluster: FeatureLevel, supported: FeatureLevel) -> Result<(), UnsupportedLevel> {
    if cluster <= supported { Ok(()) } else { Err(UnsupportedLevel { cluster, supported }) }
}

pub(crate) fn of(membership: &Membership) -> FeatureLevel {
    membership.nodes().map(|(_, member)| member.feature_level).max().unwrap_or(FeatureLevel::FIRST)
}

/// The level of a new cluster. A founder with data has run alone, and so may have records of its highest level.
pub(crate) fn at_founding<'a>(founder: &Report, others: impl Iterator<Item = &'a Report>) -> FeatureLevel {
    let others = others.filter(|_| !founder.has_data).map(|report| report.max_feature_level);
    others.fold(founder.max_feature_level, Ord::min)
}

impl RaftNode {
    /// The highest level that this node knows to be committed. `None` until it has its cluster's members.
    pub fn feature_level(&self) -> Option<FeatureLevel> {
        let Metrics { membership_config: newest, committed_membership_config: committed, .. } =
            self.metrics()?;
        // After a start, Raft takes the newest membership for uncommitted until it hears from a leader.
        let is_committed = newest.log_id().next_index() <= self.replica.progress.lock().committed_entries();
        let known = if is_committed { newest } else { committed };
        known.log_id().is_some().then(|| of(known.membership()))
    }

    /// The highest level that all members support. `None` unless all answer: one that is down may be in the
    /// middle of a downgrade, so what it announced before does not count.
    fn level_of_all_members(&self, metrics: &Metrics) -> Option<FeatureLevel> {
        let mut others = metrics.membership_config.nodes().filter(|(id, _)| **id != self.id);
        others.try_fold(self.replica.max_feature_level, |level, (id, member)| {
            Some(level.min(self.last_report(Some(*id), &member.name).0.ok()?.max_feature_level))
        })
    }
}

/// Runs beside a leader's engine, which has started at `level`. It raises the cluster's level when it can, and
/// tells the engine once that is committed.
pub(crate) async fn keep_raising(
    node: &RaftNode,
    raft: &Raft,
    engine: &dyn LeaderEngine,
    mut level: FeatureLevel,
) -> Infallible {
    while level < node.replica.max_feature_level {
        try_to_raise(node, raft).await;
        if let Some(committed) = node.feature_level().filter(|&committed| committed > level) {
            level = committed;
            engine.raise_feature_level(level);
            info!(%level, "the cluster's feature level is raised; versions that lack it can no longer run in it");
        }
        sleep(TICK).await;
    }
    std::future::pending().await
}

async fn try_to_raise(node: &RaftNode, raft: &Raft) {
    let Ok(_changing) = node.membership_lock.try_lock() else { return };
    let Some(metrics) = node.metrics() else { return };
    let current = &metrics.membership_config;
    let Some(feature_level) = node.level_of_all_members(&metrics) else { return };
    if feature_level <= of(current.membership()) || current.membership().get_joint_config().len() > 1 {
        return;
    }
    let raised = current.nodes().map(|(id, member)| (*id, Member { feature_level, ..member.clone() }));
    let same_members = Precondition::LastMembershipLogId { last_membership_log_id: *current.log_id() };
    let change = ChangeMembers::SetNodes(raised.collect());
    if let Err(error) = raft.change_membership_if(change, false, [same_members]).await {
        debug!(%error, "the feature level is not raised yet");
    }
}

/// A level in JSON, as a number. Versions from before feature levels leave it out, and are at the first.
pub(crate) mod json {
    use leveret_model::FeatureLevel;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn first() -> FeatureLevel {
        FeatureLevel::FIRST
    }

    pub fn is_first(level: &FeatureLevel) -> bool {
        *level == FeatureLevel::FIRST
    }

    pub fn serialize<S: Serializer>(level: &FeatureLevel, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(level.0)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<FeatureLevel, D::Error> {
        u32::deserialize(deserializer).map(FeatureLevel)
    }
}

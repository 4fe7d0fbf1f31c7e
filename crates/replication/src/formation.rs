//! How a node comes to be in a cluster.
//!
//! A cluster is founded only when every listed node answers, and none has ever been in one. So a node with a
//! new disk never starts a second cluster. All others join, whether at the beginning or years later.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{debug, info};

use crate::net::{PeerClient, Request};
use crate::node::RaftNode;
use crate::replica::ClusterMembership;
use crate::status::Report;
use crate::types::Member;
use crate::{Error, Role, feature_level};

const RETRY_DELAY: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
enum Step {
    Found,
    Join(u64),
    Wait(String),
}

/// `others` has the report of each other listed node, or why there is none. `incomplete` says why there may be
/// more nodes than are listed.
fn next_step(own: &Report, others: &[(String, Result<Report, String>)], incomplete: Option<String>) -> Step {
    let reports = || others.iter().filter_map(|(_, report)| report.as_ref().ok());
    let led = reports().find_map(|report| match report.cluster_membership {
        ClusterMembership::Cluster(id) if report.role == Role::Leader => Some(id),
        _ => None,
    });
    let is_new = |report: &Report| report.cluster_membership == ClusterMembership::None;
    if own.has_data && !reports().all(is_new) {
        return Step::Wait(
            "the others have a cluster, and this node has data of its own; empty its data directory".into(),
        );
    } else if let Some(id) = led {
        return Step::Join(id);
    } else if !is_new(own) || !reports().all(is_new) {
        return Step::Wait(
            "this node has no data yet, and its cluster has no leader to get them from".into(),
        );
    } else if let Some(reason) = incomplete {
        return Step::Wait(reason);
    } else if let Some((name, Err(cause))) = others.iter().find(|(_, report)| report.is_err()) {
        return Step::Wait(format!(
            "the cluster forms once all listed nodes answer, and {name} does not: {cause}"
        ));
    }
    let mut all: Vec<_> = reports().chain([own]).collect();
    all.sort_by_key(|report| (!report.has_data, &report.name));
    match all[..] {
        [first, second, ..] if second.has_data => Step::Wait(format!(
            "{} and {} both have data, and only one node may; empty the data directories of the others",
            first.name, second.name
        )),
        [first, ..] if first.id == own.id => Step::Found,
        _ => Step::Wait("the cluster is forming".into()),
    }
}

/// Waits until the node knows its cluster. Returns whether it has founded it.
pub async fn find_cluster(node: &Arc<RaftNode>) -> Result<bool, Error> {
    while node.cluster_id().is_none() {
        let others = node.listed_members().map(|member| member.name).filter(|name| *name != node.config.node);
        let others: Vec<_> = others.map(|name| (name.clone(), node.last_report(None, &name).0)).collect();
        let (own, reports) = (node.report(), others.iter().filter_map(|(_, report)| report.as_ref().ok()));
        match next_step(&own, &others, node.incomplete_listing()) {
            Step::Found => {
                let feature_level = feature_level::at_founding(&own, reports);
                node.replica.found_cluster(Member { feature_level, ..node.own_member() }).await?;
                info!(%feature_level, "this node has founded the cluster");
                return Ok(true);
            }
            Step::Join(id) => {
                // Before anything is stored, so that a node which is refused stays empty.
                for report in reports.filter(|it| it.cluster_membership == ClusterMembership::Cluster(id)) {
                    feature_level::check(report.feature_level, own.max_feature_level)?;
                }
                node.replica
                    .update_identity(move |it| it.cluster_membership = ClusterMembership::Cluster(id))
                    .await?;
            }
            Step::Wait(reason) => {
                *node.unavailable_reason.lock() = reason;
                sleep(RETRY_DELAY).await;
            }
        }
    }
    Ok(false)
}

impl RaftNode {
    /// The peer that reports itself as the leader of this node's cluster, with the highest term.
    pub fn reported_leader(&self) -> Option<(Member, Report)> {
        let (peer_statuses, own) = (self.peer_statuses.lock(), self.replica.cluster_membership());
        let reports = peer_statuses.values().filter_map(|it| Some((&it.member, it.report.as_ref().ok()?)));
        let leaders =
            reports.filter(|(_, report)| report.role == Role::Leader && report.cluster_membership == own);
        leaders.max_by_key(|(_, report)| report.term).map(|(member, report)| (member.clone(), report.clone()))
    }

    fn is_voter(&self) -> bool {
        self.metrics().is_some_and(|metrics| {
            let voters = metrics.committed_membership_config.membership().get_joint_config();
            matches!(&voters[..], [voters] if voters.contains(&self.id))
        })
    }
}

/// Asks the leader to admit this node, until it is a voter.
pub async fn join(node: &Arc<RaftNode>) -> Result<(), Error> {
    if node.replica.identity().was_admitted {
        return Ok(());
    }
    while !node.is_voter() {
        if let Some((leader, report)) = node.reported_leader() {
            let max_feature_level = node.replica.max_feature_level;
            let request = Request::Join { id: node.id, member: node.own_member(), max_feature_level };
            if let Err(error) = PeerClient::new(node, &leader, Some(report.id)).ask::<()>(request).await {
                debug!(%error, "not admitted yet");
            }
        }
        sleep(RETRY_DELAY).await;
    }
    info!("this node is a voter in the cluster");
    node.replica.update_identity(|identity| identity.was_admitted = true).await
}

#[cfg(test)]
mod tests {
    use leveret_model::FeatureLevel;

    use super::*;

    fn fresh(name: &str) -> Report {
        let start = crate::replica::Progress { run: 1, term: 0, entries: 0 };
        Report {
            name: name.into(),
            id: name.as_bytes()[0].into(),
            cluster_membership: ClusterMembership::None,
            has_data: false,
            role: Role::Outsider,
            term: 0,
            members: Vec::new(),
            last_entry: None,
            start,
            progress: start,
            peers: Default::default(),
            abstains: false,
            feature_level: FeatureLevel::FIRST,
            max_feature_level: FeatureLevel::FIRST,
            health: crate::Health::default(),
        }
    }

    fn with_data(name: &str) -> Report {
        Report { has_data: true, ..fresh(name) }
    }

    fn member(name: &str, role: Role) -> Report {
        Report { cluster_membership: ClusterMembership::Cluster(7), role, ..with_data(name) }
    }

    fn step(own: Report, others: [Option<Report>; 2]) -> Step {
        next_step(&own, &others.map(|report| ("x".into(), report.ok_or_else(|| "refused".into()))), None)
    }

    fn waits(step: Step, words: &str) -> bool {
        matches!(step, Step::Wait(reason) if reason.contains(words))
    }

    #[test]
    fn the_node_with_data_founds_or_else_the_first() {
        assert_eq!(step(fresh("a"), [Some(fresh("b")), Some(fresh("c"))]), Step::Found);
        assert_eq!(step(with_data("c"), [Some(fresh("a")), Some(fresh("b"))]), Step::Found);
        assert!(waits(step(fresh("a"), [Some(fresh("b")), Some(with_data("c"))]), "forming"));
        assert!(waits(
            step(with_data("a"), [Some(fresh("b")), Some(with_data("c"))]),
            "a and c both have data"
        ));
    }

    #[test]
    fn nobody_founds_while_a_cluster_could_exist() {
        assert!(waits(step(fresh("a"), [Some(fresh("b")), None]), "x does not: refused"));
        assert!(waits(step(fresh("a"), [Some(fresh("b")), Some(member("c", Role::Candidate))]), "no leader"));
        assert!(waits(next_step(&fresh("a"), &[], Some("DNS names too few".into())), "too few"));
        let damaged = Report { cluster_membership: ClusterMembership::Lost, ..fresh("a") };
        assert!(waits(step(damaged, [Some(fresh("b")), Some(fresh("c"))]), "no leader"));
    }

    #[test]
    fn a_cluster_is_founded_at_the_lowest_level_unless_the_founder_has_data() {
        let at = |level, report| Report { max_feature_level: FeatureLevel(level), ..report };
        let others = [at(2, fresh("b")), at(4, fresh("c"))];
        assert_eq!(feature_level::at_founding(&at(3, fresh("a")), others.iter()), FeatureLevel(2));
        assert_eq!(feature_level::at_founding(&at(3, with_data("a")), others.iter()), FeatureLevel(3));
    }

    #[test]
    fn a_node_that_announces_no_level_is_at_the_first() {
        let mut sent =
            serde_json::to_value(Report { max_feature_level: FeatureLevel(7), ..fresh("a") }).unwrap();
        assert_eq!(sent.as_object_mut().unwrap().remove("max_feature_level"), Some(7.into()));
        assert_eq!(serde_json::from_value::<Report>(sent).unwrap().max_feature_level, FeatureLevel::FIRST);
    }

    #[test]
    fn only_an_empty_node_joins() {
        assert_eq!(step(fresh("a"), [None, Some(member("c", Role::Leader))]), Step::Join(7));
        assert!(waits(step(with_data("a"), [None, Some(member("c", Role::Leader))]), "data of its own"));
    }
}

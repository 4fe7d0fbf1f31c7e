//! Decides where this node sends its clients, and if nowhere, says why.

use leveret_config::FEWEST_NODES;
use openraft::Instant as _;
use tracing::info;

use crate::node::RaftNode;
use crate::status::KnownLeader;
use crate::types::{Metrics, NodeId};
use crate::{LeaderRoute, rollback};

impl RaftNode {
    pub fn update_route(&self) {
        let route = self.find_route();
        match route {
            LeaderRoute::Local => self.note_leader(self.id),
            LeaderRoute::Remote { leader, .. } => self.note_leader(leader),
            LeaderRoute::Unavailable(_) => {}
        }
        self.route.send_if_modified(|known| {
            if !matches!(known, LeaderRoute::Unavailable(_)) {
                *self.last_available.lock() = tokio::time::Instant::now();
            }
            match (&*known, &route) {
                (LeaderRoute::Unavailable(before), LeaderRoute::Unavailable(reason)) if before == reason => {}
                (_, LeaderRoute::Unavailable(reason)) => info!(reason, "clients must wait"),
                _ => {}
            }
            std::mem::replace(known, route.clone()) != route
        });
    }

    fn note_leader(&self, id: NodeId) {
        let mut known = self.known_leader.lock();
        if known.as_ref().is_none_or(|known| known.id != id) {
            let predecessor = known.take().and_then(|it| self.member(it.id)).map(|member| member.name);
            *known = Some(KnownLeader { id, predecessor, since: tokio::time::Instant::now() });
        }
    }

    fn find_route(&self) -> LeaderRoute {
        let Some(metrics) = self.metrics() else {
            return LeaderRoute::Unavailable(self.unavailable_reason.lock().clone());
        };
        let is_heard = metrics.last_leader_contact.is_some_and(|at| at.elapsed() < self.leader_timeout());
        let has_engine = self.engine.borrow().is_some();
        match metrics.current_leader {
            _ if has_engine && self.host.unreadiness().is_none() => LeaderRoute::Local,
            Some(leader) if leader != self.id && is_heard => {
                LeaderRoute::Remote { leader, term: metrics.current_term }
            }
            // Raft learns of no new leader while this node's disk hangs, and the clients need not wait for that.
            _ if let Some((_, leader)) = self.reported_leader()
                && leader.term >= metrics.current_term
                && leader.members.contains(&self.id) =>
            {
                LeaderRoute::Remote { leader: leader.id, term: leader.term }
            }
            _ => LeaderRoute::Unavailable(self.explain(&metrics)),
        }
    }

    /// The leader need not send a node the entry that removes it, so that node's own log may still call it a voter.
    pub fn was_removed(&self) -> bool {
        self.replica.identity().was_admitted
            && self.reported_leader().is_some_and(|(_, leader)| !leader.members.contains(&self.id))
    }

    fn explain(&self, metrics: &Metrics) -> String {
        let membership = metrics.membership_config.membership();
        let voters = membership.voter_ids().filter_map(|id| Some((id, &membership.get_node(&id)?.name)));
        let is_missing =
            |&(id, name): &(_, &String)| id != self.id && self.last_report(Some(id), name).0.is_err();
        let mut missing: Vec<_> = voters.filter(is_missing).map(|(_, name)| name.as_str()).collect();
        missing.sort_unstable();
        let count = membership.voter_ids().count();
        if self.was_removed() {
            "this node was removed from the cluster; empty its data directory to have it join again".into()
        } else if count == 0 {
            "this node has no data yet, and waits for a leader to send them".into()
        } else if count - missing.len() <= count / 2 {
            format!(
                "no majority: this node reaches {} of the cluster's {count} nodes, and needs {}; it does not reach {}",
                count - missing.len(),
                count / 2 + 1,
                missing.join(", ")
            )
        } else if count < FEWEST_NODES {
            format!("the cluster is forming: {count} of at least {FEWEST_NODES} nodes have its data")
        } else if let Some(name) = self.abstaining_node() {
            format!("the cluster has no leader: {name} {}", rollback::ABSTAINS)
        } else {
            "the cluster is electing a leader".into()
        }
    }

    fn abstaining_node(&self) -> Option<String> {
        if self.replica.abstention.is_active() {
            return Some(self.config.node.clone());
        }
        let peer_statuses = self.peer_statuses.lock();
        let mut reports = peer_statuses.values().filter_map(|status| status.report.as_ref().ok());
        reports.find(|report| report.abstains).map(|report| report.name.clone())
    }
}

//! What a node tells the others of itself, and what it makes of their reports.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use leveret_model::{FeatureLevel, GatewayId};
use openraft::{LogIdOptionExt, LogIndexOptionExt, ServerState};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::feature_level::json;
use crate::members::CAUGHT_UP_BYTES;
use crate::node::RaftNode;
use crate::replica::{ClusterMembership, Progress, Runs};
use crate::types::{LogId, Member, NodeId};

/// Where this node sends a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaderRoute {
    Local,
    Remote {
        leader: NodeId,
        term: u64,
    },
    /// There is no leader to serve it. The reason is in words for the client.
    Unavailable(String),
}

impl LeaderRoute {
    pub fn refusal(&self) -> Option<String> {
        if let Self::Unavailable(reason) = self { Some(reason.clone()) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Leader,
    Follower,
    Candidate,
    /// It is catching up, and has no vote yet.
    Learner,
    /// It is in the configuration, and not in the cluster.
    Outsider,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["leader", "follower", "candidate", "learner", "outsider"][self as usize]
    }

    pub fn votes(self) -> bool {
        matches!(self, Self::Leader | Self::Follower | Self::Candidate)
    }
}

/// A node's process and machine. A field that another version does not send is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub version: String,
    pub pid: u32,
    pub processors: usize,
    pub descriptor_limit: u64,
    pub uptime_ms: u64,
    pub resident_bytes: u64,
    pub memory_limit_bytes: u64,
    pub disk_free_bytes: Option<u64>,
    pub disk_free_limit_bytes: u64,
    pub has_memory_alarm: bool,
    pub has_disk_alarm: bool,
    /// It has definition files that are not imported yet.
    pub awaits_definitions: bool,
    /// An operator has sent its clients away.
    pub is_drained: bool,
    pub listeners: Vec<Endpoint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    /// As RabbitMQ's API calls it.
    pub protocol: String,
    pub address: SocketAddr,
    pub has_tls: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub name: String,
    pub id: NodeId,
    #[serde(rename = "affiliation")]
    pub cluster_membership: ClusterMembership,
    pub has_data: bool,
    pub role: Role,
    pub term: u64,
    pub members: Vec<NodeId>,
    pub last_entry: Option<LogId>,
    /// Its progress when it started, and its progress now.
    pub start: Progress,
    pub progress: Progress,
    /// What it has seen of the others.
    pub peers: BTreeMap<NodeId, Runs>,
    pub abstains: bool,
    /// The level that it knows its cluster to have committed.
    #[serde(default = "json::first", with = "json")]
    pub feature_level: FeatureLevel,
    /// The highest level that it supports.
    #[serde(default = "json::first", with = "json")]
    pub max_feature_level: FeatureLevel,
    pub health: Health,
}

/// The latest result of asking a node for its report.
pub(crate) struct PeerStatus {
    pub member: Member,
    /// When the last report came from it, or else when it was first asked.
    pub heard_at: Instant,
    pub report: Result<Report, String>,
    /// When the last report was asked for, and whether its machine said that nothing listens.
    pub asked_at: Instant,
    pub is_refused: bool,
}

pub(crate) struct KnownLeader {
    pub id: NodeId,
    pub predecessor: Option<String>,
    pub since: Instant,
}

/// The last change of leader that a node has seen since it started.
#[derive(Clone, Debug)]
pub struct LeaderChange {
    pub previous: String,
    pub age: Duration,
}

#[derive(Clone, Debug)]
pub struct NodeStatus {
    pub name: String,
    pub address: String,
    pub role: Role,
    /// The entries that it lacks. Only the leader knows, and only once the node has answered it.
    pub lag_entries: Option<u64>,
    /// About how many bytes those entries take.
    pub lag_bytes: Option<u64>,
    pub silent_for: Duration,
    /// The highest level that it supports. `None` if it cannot be reached.
    pub max_feature_level: Option<FeatureLevel>,
    /// Its health, or why it cannot be reached.
    pub health: Result<Health, String>,
}

impl NodeStatus {
    /// Whether the cluster could count on it at once. Only the leader knows.
    pub fn has_caught_up(&self) -> bool {
        let is_close =
            self.role == Role::Leader || self.lag_bytes.is_some_and(|bytes| bytes <= CAUGHT_UP_BYTES);
        self.role.votes() && self.health.as_ref().is_ok_and(|it| !it.awaits_definitions) && is_close
    }
}

/// The cluster as one node sees it.
#[derive(Clone, Debug)]
pub struct Status {
    /// The name of that node.
    pub seen_by: String,
    pub leader: Option<String>,
    pub leader_change: Option<LeaderChange>,
    pub term: u64,
    /// The number of entries that a majority has.
    pub committed: u64,
    /// The number of entries that are on that node's disk, and of those that its checkpoint covers.
    pub synced: u64,
    pub checkpointed: u64,
    /// `None` on a node that has no data yet.
    pub feature_level: Option<FeatureLevel>,
    /// Why that node takes no clients.
    pub refusal: Option<String>,
    /// Sorted by name. While a node is replaced, two have the same name.
    pub nodes: Vec<NodeStatus>,
}

impl Status {
    /// A single node, as a cluster of one.
    pub fn alone(name: String, feature_level: FeatureLevel, health: Health) -> Self {
        let node = NodeStatus {
            name: name.clone(),
            address: String::new(),
            role: Role::Leader,
            lag_entries: None,
            lag_bytes: None,
            silent_for: Duration::ZERO,
            max_feature_level: Some(feature_level),
            health: Ok(health),
        };
        Self {
            seen_by: name.clone(),
            leader: Some(name),
            leader_change: None,
            term: 0,
            committed: 0,
            synced: 0,
            checkpointed: 0,
            feature_level: Some(feature_level),
            refusal: None,
            nodes: vec![node],
        }
    }

    /// The members other than the node whose view this is.
    pub fn others(&self) -> impl Iterator<Item = &NodeStatus> {
        self.nodes.iter().filter(|node| node.name != self.seen_by && node.role != Role::Outsider)
    }

    /// How many more voters may be lost before there is no majority. Negative if there is none.
    pub fn spare_voters(&self) -> i64 {
        let voters = self.nodes.iter().filter(|node| node.role.votes());
        voters.clone().filter(|node| node.health.is_ok()).count() as i64 - (voters.count() / 2 + 1) as i64
    }
}

impl RaftNode {
    pub fn report(&self) -> Report {
        let (metrics, identity) = (self.metrics(), self.replica.identity());
        let members =
            metrics.as_ref().map(|it| it.membership_config.nodes().map(|(id, _)| *id).collect::<Vec<_>>());
        let members = members.unwrap_or_default();
        let peers = self.replica.progress.lock().peers.clone();
        Report {
            name: identity.name,
            id: self.id,
            cluster_membership: identity.cluster_membership,
            has_data: self.replica.has_data(),
            role: match metrics.as_ref().map(|metrics| metrics.state) {
                Some(ServerState::Leader) => Role::Leader,
                Some(ServerState::Follower) => Role::Follower,
                Some(ServerState::Candidate) => Role::Candidate,
                _ if members.contains(&self.id) => Role::Learner,
                _ => Role::Outsider,
            },
            term: metrics.as_ref().map_or(0, |metrics| metrics.current_term),
            members,
            last_entry: self.replica.last_entry(),
            start: self.replica.start,
            progress: self.replica.own_progress(),
            peers,
            abstains: self.replica.abstention.is_active(),
            feature_level: self.feature_level().unwrap_or(FeatureLevel::FIRST),
            max_feature_level: self.replica.max_feature_level,
            health: self.host.health(),
        }
    }

    /// The last report of the node called `name`, and how long it has been silent. With `id`, a report from
    /// another id is an error.
    pub fn last_report(&self, id: Option<NodeId>, name: &str) -> (Result<Report, String>, Duration) {
        let peer_statuses = self.peer_statuses.lock();
        let Some(PeerStatus { heard_at, report, .. }) = peer_statuses.get(name) else {
            return (Err("it has not been asked yet".into()), Duration::ZERO);
        };
        match report {
            Ok(report) if id.is_some_and(|id| id != report.id) => {
                (Err("a node with another data directory has taken its place".into()), Duration::MAX)
            }
            report => (report.clone(), heard_at.elapsed()),
        }
    }

    /// Whether the gateway's process is known to have ended, by what has been asked of its node after `since`.
    pub fn has_ended(&self, gateway: GatewayId, since: Instant) -> bool {
        if gateway.node == self.id {
            return gateway != self.gateway_id();
        }
        let (member, peer_statuses) = (self.member(gateway.node), self.peer_statuses.lock());
        let status =
            member.and_then(|member| peer_statuses.get(&member.name)).filter(|it| it.asked_at >= since);
        let is_another = |report: &Report| (report.id, report.start.run) != (gateway.node, gateway.run);
        status.is_some_and(|status| status.is_refused || status.report.as_ref().is_ok_and(is_another))
    }

    pub fn status(&self) -> Status {
        let metrics = self.metrics();
        let membership = metrics.as_ref().map(|metrics| &metrics.membership_config);
        let leader = match *self.route.borrow() {
            LeaderRoute::Local => Some(self.id),
            LeaderRoute::Remote { leader, .. } => Some(leader),
            LeaderRoute::Unavailable(_) => None,
        };
        let members = membership
            .iter()
            .flat_map(|membership| membership.nodes())
            .map(|(id, member)| (Some(*id), member.clone()));
        let mut listed: Vec<_> = members.collect();
        for member in self.listed_members() {
            if listed.iter().all(|(_, known)| known.name != member.name) {
                listed.push((None, member));
            }
        }
        listed.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));

        let describe = |(id, member): (Option<NodeId>, Member)| {
            let (address, name) = (self.address_of(&member), member.name);
            let is_own = id.map_or(name == self.config.node, |id| id == self.id);
            let (report, silent_for) =
                if is_own { (Ok(self.report()), Duration::ZERO) } else { self.last_report(id, &name) };
            let role = match id {
                None => Role::Outsider,
                Some(_) if id == leader => Role::Leader,
                Some(_) if is_own && self.was_removed() => Role::Outsider,
                Some(id)
                    if membership
                        .is_none_or(|membership| membership.voter_ids().all(|voter| voter != id)) =>
                {
                    Role::Learner
                }
                Some(_) if report.as_ref().is_ok_and(|report| report.role == Role::Candidate) => {
                    Role::Candidate
                }
                Some(_) => Role::Follower,
            };
            let matched = metrics.as_ref().and_then(|it| match it.replication.as_ref()?.get(&id?)? {
                // A new leader has matched nothing yet. Only a node's report can tell that it needs a whole copy.
                None => Some(report.as_ref().ok()?.last_entry.next_index())
                    .filter(|&has| self.replica.bytes_from(has).is_none()),
                matched => Some(matched.next_index()),
            });
            let lag_entries = metrics
                .as_ref()
                .zip(matched)
                .map(|(it, has)| it.last_log_index.next_index().saturating_sub(has));
            let lag_bytes = matched.and_then(|matched| self.replica.bytes_from(matched));
            NodeStatus {
                name,
                address,
                role,
                lag_entries,
                lag_bytes,
                silent_for,
                max_feature_level: report.as_ref().ok().map(|it| it.max_feature_level),
                health: report.map(|it| it.health),
            }
        };
        let nodes: Vec<_> = listed.into_iter().map(describe).collect();
        let leader_change =
            self.known_leader.lock().as_ref().filter(|it| Some(it.id) == leader).and_then(|it| {
                Some(LeaderChange { previous: it.predecessor.clone()?, age: it.since.elapsed() })
            });
        Status {
            leader_change,
            seen_by: self.config.node.clone(),
            leader: nodes.iter().find(|node| node.role == Role::Leader).map(|node| node.name.clone()),
            term: metrics.as_ref().map_or(0, |metrics| metrics.current_term),
            committed: metrics.as_ref().map_or(0, |metrics| metrics.local_committed.next_index()),
            synced: self.replica.synced_entries(),
            checkpointed: self.replica.checkpointed().next_index(),
            feature_level: self.feature_level(),
            refusal: self.route.borrow().refusal(),
            nodes,
        }
    }
}

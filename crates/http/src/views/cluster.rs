//! The nodes of a cluster. A single node is shown as a cluster of one.

use std::time::{SystemTime, UNIX_EPOCH};

use leveret_model::Time;
use leveret_node::{Alarms, full_node_name};
use leveret_replication::{Health, LeaderChange, NodeStatus, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::Moment;
use super::node::Runtime;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Cluster {
    /// Empty on a node that has no data yet.
    name: String,
    /// The node whose view this is: the leader, if there is one.
    seen_by: String,
    leader: Option<String>,
    /// Null if that node has seen none since it started.
    leader_change: Option<Succession>,
    /// Why there is no leader.
    refusal: Option<String>,
    /// It rises with each election.
    term: u64,
    /// The number of journal entries that a majority has.
    committed: u64,
    /// Which kinds of record the cluster writes. It rises once all nodes support a higher one, and never falls.
    /// Null on a node that has no data yet.
    feature_level: Option<u32>,
    /// How many more nodes may be lost. Negative without a majority.
    spare_voters: i64,
    nodes: Vec<Member>,
}

/// The last change of leader.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "LeaderChange")]
pub(crate) struct Succession {
    /// The node that led before.
    previous: String,
    at: Moment,
}

impl From<&LeaderChange> for Succession {
    fn from(change: &LeaderChange) -> Self {
        let at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(change.age);
        Self { previous: full_node_name(&change.previous), at: Moment(Time(at.as_millis() as u64)) }
    }
}

#[derive(Serialize, JsonSchema)]
struct Member {
    name: String,
    /// Where the other nodes reach it. Empty for a single node.
    address: String,
    /// `leader`, `follower`, `candidate`, `learner` (catching up) or `outsider` (only in the configuration).
    role: &'static str,
    running: bool,
    /// It runs, votes, and lacks 16 MiB or less. False if there is no leader to tell.
    caught_up: bool,
    /// An operator has sent its clients away.
    drained: bool,
    /// Why it cannot be reached.
    fault: Option<String>,
    silent_ms: Option<u64>,
    /// The entries that it lacks. Only the leader knows, and only once the node has answered it.
    lag_entries: Option<u64>,
    /// About what those take. Null also if it needs a whole copy.
    lag_bytes: Option<u64>,
    product_version: Option<String>,
    /// The highest feature level that it supports. Null if it cannot be reached.
    max_feature_level: Option<u32>,
    /// `memory` and `disk`.
    alarms: Vec<&'static str>,
}

impl Cluster {
    pub fn new(name: String, status: Status) -> Self {
        let spare_voters = status.spare_voters();
        let Status { seen_by, leader, leader_change, term, committed, feature_level, refusal, nodes, .. } =
            status;
        let feature_level = feature_level.map(|level| level.0);
        let (seen_by, leader) = (full_node_name(&seen_by), leader.as_deref().map(full_node_name));
        let nodes = nodes.into_iter().map(Member::new).collect();
        let leader_change = leader_change.as_ref().map(Succession::from);
        Self {
            name,
            seen_by,
            leader,
            leader_change,
            refusal,
            term,
            committed,
            feature_level,
            spare_voters,
            nodes,
        }
    }
}

impl Member {
    fn new(node: NodeStatus) -> Self {
        let caught_up = node.has_caught_up();
        let NodeStatus { name, address, role, lag_entries, lag_bytes, silent_for, max_feature_level, health } =
            node;
        Self {
            drained: health.as_ref().is_ok_and(|health| health.is_drained),
            name: full_node_name(&name),
            address,
            role: role.name(),
            running: health.is_ok(),
            caught_up,
            silent_ms: u64::try_from(silent_for.as_millis()).ok().filter(|_| health.is_err()),
            lag_entries,
            lag_bytes,
            product_version: health.as_ref().ok().map(|health| health.version.clone()),
            max_feature_level: max_feature_level.map(|level| level.0),
            alarms: health.iter().flat_map(|health| Alarms::from(health).resources()).collect(),
            fault: health.err(),
        }
    }
}

/// A node other than the leader, among `/nodes`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OtherNode {
    pub name: String,
    r#type: &'static str,
    running: bool,
    being_drained: bool,
    partitions: Vec<String>,
    #[serde(flatten)]
    figures: Option<NodeFigures>,
}

#[derive(Serialize, JsonSchema)]
struct NodeFigures {
    product_version: String,
    rates_mode: &'static str,
    #[serde(flatten)]
    runtime: Runtime,
    os_pid: String,
    processors: usize,
    fd_total: u64,
    /// In milliseconds.
    uptime: u64,
    mem_used: u64,
    mem_limit: u64,
    mem_alarm: bool,
    disk_free: u64,
    disk_free_limit: u64,
    disk_free_alarm: bool,
}

impl OtherNode {
    pub fn new(node: NodeStatus) -> Self {
        let being_drained = node.health.as_ref().is_ok_and(|health| health.is_drained);
        let figures = node.health.ok().map(|health: Health| NodeFigures {
            product_version: health.version,
            rates_mode: "basic",
            runtime: Runtime::new(&[]),
            os_pid: health.pid.to_string(),
            processors: health.processors,
            fd_total: health.descriptor_limit,
            uptime: health.uptime_ms,
            mem_used: health.resident_bytes,
            mem_limit: health.memory_limit_bytes,
            mem_alarm: health.has_memory_alarm,
            disk_free: health.disk_free_bytes.unwrap_or_default(),
            disk_free_limit: health.disk_free_limit_bytes,
            disk_free_alarm: health.has_disk_alarm,
        });
        Self {
            name: full_node_name(&node.name),
            r#type: "disc",
            running: figures.is_some(),
            being_drained,
            partitions: Vec::new(),
            figures,
        }
    }
}

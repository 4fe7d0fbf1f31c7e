//! What the cluster's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::net::{Network, Pass};
use crate::replica::{Affiliation, Log, Machine, Replica};
use crate::status::Sighting;
use crate::types::{Member, Metrics, NodeId, Raft};
use crate::{ClusterHost, Error, LeaderRoute, Lease};

pub(crate) struct Node {
    pub id: NodeId,
    pub config: leveret_config::Cluster,
    pub host: Arc<dyn ClusterHost>,
    pub replica: Arc<Replica>,
    pub pass: Pass,
    /// Set once the node knows its cluster.
    pub raft: OnceLock<Raft>,
    pub way: watch::Sender<LeaderRoute>,
    /// When the way was last open, or the node started.
    pub last_open: Mutex<tokio::time::Instant>,
    /// Has the way looked at again without delay.
    pub way_bell: Notify,
    /// By name.
    pub sightings: Mutex<BTreeMap<String, Sighting>>,
    /// Why the node is not in a cluster yet.
    pub obstacle: Mutex<String>,
    /// The nodes whose report this run has compared with its own progress.
    pub compared_with: Mutex<BTreeSet<NodeId>>,
    /// There while the node has a core.
    pub lease: Mutex<Option<Lease>>,
    /// Set while the leader is to give way to this node.
    pub successor: watch::Sender<Option<NodeId>>,
    pub is_leaving: watch::Sender<bool>,
    /// Held while a snapshot arrives.
    pub transfer: tokio::sync::Mutex<()>,
    /// Held while the members change.
    pub reshuffle: tokio::sync::Mutex<()>,
}

impl Node {
    pub fn new(
        config: leveret_config::Cluster,
        host: Arc<dyn ClusterHost>,
        replica: Arc<Replica>,
        pass: Pass,
    ) -> Self {
        let obstacle = String::from("this node is starting");
        Self {
            id: replica.identity().id,
            config,
            host,
            replica,
            pass,
            raft: OnceLock::new(),
            way: watch::Sender::new(LeaderRoute::Unavailable(obstacle.clone())),
            last_open: tokio::time::Instant::now().into(),
            way_bell: Notify::new(),
            sightings: Mutex::default(),
            obstacle: obstacle.into(),
            compared_with: Mutex::default(),
            lease: Mutex::default(),
            successor: watch::Sender::new(None),
            is_leaving: watch::Sender::new(false),
            transfer: Default::default(),
            reshuffle: Default::default(),
        }
    }

    pub fn cluster_id(&self) -> Option<u64> {
        if let Affiliation::Cluster(id) = self.replica.affiliation() { Some(id) } else { None }
    }

    pub fn metrics(&self) -> Option<Metrics> {
        self.raft.get().map(|raft| raft.metrics().borrow_watched().clone())
    }

    pub fn member(&self, id: NodeId) -> Option<Member> {
        self.metrics()?.membership_config.membership().get_node(&id).cloned()
    }

    /// The configuration may know of a move.
    pub fn address_of(&self, member: &Member) -> String {
        self.config.peers.get(&member.name).unwrap_or(&member.address).clone()
    }

    /// Those of the configuration, this node included.
    pub fn listed_members(&self) -> impl Iterator<Item = Member> {
        self.config
            .peers
            .iter()
            .map(|(name, address)| Member { name: name.clone(), address: address.clone() })
    }

    pub fn own_member(&self) -> Member {
        self.listed_members()
            .find(|member| member.name == self.config.node)
            .expect("the configuration lists it")
    }

    /// After this much silence, the others have begun to elect another leader.
    pub fn patience(&self) -> Duration {
        2 * self.config.election_timeout
    }

    /// Whether this node leads, and a majority has heard from it lately.
    pub fn has_majority(&self, metrics: &Metrics) -> bool {
        // The founder is a majority by itself, and gets no answers until it has admitted a node.
        let is_sole_voter = metrics.membership_config.voter_ids().eq([self.id]);
        let was_heard = metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < self.patience());
        metrics.state.is_leader() && (is_sole_voter || was_heard)
    }

    pub async fn start_raft(self: &Arc<Self>) -> Result<&Raft, Error> {
        let timeout_ms = self.config.election_timeout.as_millis() as u64;
        let settings = openraft::Config {
            cluster_name: "leveret".into(),
            // A follower waits out the leader's lease, which is the maximum, and then a time between the two.
            election_timeout_min: timeout_ms / 4,
            election_timeout_max: timeout_ms,
            heartbeat_interval: timeout_ms / 8,
            enable_pre_vote: Some(true),
            // A leader that comes back must not unseat its successor.
            enable_leader_restore: Some(false),
            // Transfers and requests have deadlines of their own, which follow their progress and size.
            install_snapshot_timeout: u32::MAX.into(),
            max_payload_entries: 4096,
            backoff: Some("10ms 20ms 40ms ...200ms".into()),
            // The overseer does both, by bytes.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX / 2,
            // The leader sends again what a follower has lost. Until then, `rollback` keeps that node from voting.
            allow_log_reversion: Some(true),
            broadcast_submitted_on_append: Some(true),
            ..openraft::Config::default()
        };
        let settings = Arc::new(settings.validate().map_err(Error::raft)?);
        let (log, machine) = (Log(Arc::clone(&self.replica)), Machine(Arc::clone(&self.replica)));
        let raft = Raft::new(self.id, settings, Network(Arc::clone(self)), log, machine)
            .await
            .map_err(Error::raft)?;
        Ok(self.raft.get_or_init(|| raft))
    }
}

//! What the cluster's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leveret_model::GatewayId;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

use crate::discovery::Discovered;
use crate::leader::OwnEngine;
use crate::net::{Network, PeerClient};
use crate::replica::{ClusterMembership, Log, Replica, StateMachine};
use crate::status::{KnownLeader, PeerStatus};
use crate::types::{Member, Metrics, NodeId, Raft};
use crate::{ClusterHost, Error, LeaderRoute, Task, Transport};

pub(crate) struct RaftNode {
    pub id: NodeId,
    pub config: leveret_config::Cluster,
    pub host: Arc<dyn ClusterHost>,
    pub replica: Arc<Replica>,
    pub transport: Arc<dyn Transport>,
    /// Set once the node knows its cluster.
    pub raft: OnceLock<Raft>,
    pub route: watch::Sender<LeaderRoute>,
    /// When there last was a route to a leader, or else when the node started.
    pub last_available: Mutex<tokio::time::Instant>,
    /// The leader that the last route led to.
    pub known_leader: Mutex<Option<KnownLeader>>,
    /// Wakes the task that looks for the leader.
    pub route_wakeup: Notify,
    /// The latest report of each other node, by name.
    pub peer_statuses: Mutex<BTreeMap<String, PeerStatus>>,
    pub discovered: Mutex<Discovered>,
    /// Why the node is not in a cluster yet.
    pub unavailable_reason: Mutex<String>,
    /// The nodes whose report this run has compared with its own progress.
    pub compared_with: Mutex<BTreeSet<NodeId>>,
    pub engine: watch::Sender<Option<OwnEngine>>,
    gateway_tasks: mpsc::UnboundedSender<Task<'static>>,
    pub is_drained: AtomicBool,
    /// The node that an operator has asked the leader to hand over to.
    pub successor: watch::Sender<Option<NodeId>>,
    pub is_stopping: watch::Sender<bool>,
    /// Held while a snapshot arrives.
    pub snapshot_lock: tokio::sync::Mutex<()>,
    /// Held while the members change.
    pub membership_lock: tokio::sync::Mutex<()>,
}

impl RaftNode {
    pub fn new(
        config: leveret_config::Cluster,
        host: Arc<dyn ClusterHost>,
        replica: Arc<Replica>,
        transport: Arc<dyn Transport>,
        gateway_tasks: mpsc::UnboundedSender<Task<'static>>,
    ) -> Self {
        let unavailable_reason = String::from("this node is starting");
        Self {
            id: replica.identity().id,
            config,
            host,
            replica,
            transport,
            raft: OnceLock::new(),
            route: watch::Sender::new(LeaderRoute::Unavailable(unavailable_reason.clone())),
            last_available: tokio::time::Instant::now().into(),
            known_leader: Mutex::default(),
            route_wakeup: Notify::new(),
            peer_statuses: Mutex::default(),
            discovered: Mutex::default(),
            unavailable_reason: unavailable_reason.into(),
            compared_with: Mutex::default(),
            engine: watch::Sender::new(None),
            gateway_tasks,
            is_drained: false.into(),
            successor: watch::Sender::new(None),
            is_stopping: watch::Sender::new(false),
            snapshot_lock: Default::default(),
            membership_lock: Default::default(),
        }
    }

    pub fn cluster_id(&self) -> Option<u64> {
        if let ClusterMembership::Cluster(id) = self.replica.cluster_membership() { Some(id) } else { None }
    }

    pub fn gateway_id(&self) -> GatewayId {
        GatewayId { node: self.id, run: self.replica.start.run }
    }

    pub fn is_drained(&self) -> bool {
        self.is_drained.load(Ordering::Relaxed)
    }

    /// Runs the task on the gateway's thread, so that no load of clients can hold up Raft's heartbeats.
    pub fn spawn_beside_gateway(&self, task: Task<'static>) {
        drop(self.gateway_tasks.send(task));
    }

    /// This node's engine, if it takes clients. Others can know of its election a moment before it does.
    pub async fn await_own_engine(&self) -> Option<OwnEngine> {
        let mut route = self.route.subscribe();
        if self.metrics()?.state.is_leader() {
            _ = timeout(self.config.election_timeout, route.wait_for(|route| *route == LeaderRoute::Local))
                .await;
        }
        let is_local = *route.borrow() == LeaderRoute::Local;
        self.engine.borrow().clone().filter(|_| is_local)
    }

    pub fn peer_client(self: &Arc<Self>, leader: NodeId) -> io::Result<PeerClient> {
        // A node that is still catching up knows the leader's name only from its report.
        let member = self.member(leader).or_else(|| self.reported_leader().map(|(member, _)| member));
        let member = member.ok_or_else(|| io::Error::other("its address is not known yet"))?;
        Ok(PeerClient::new(self, &member, Some(leader)))
    }

    pub fn metrics(&self) -> Option<Metrics> {
        self.raft.get().map(|raft| raft.metrics().borrow_watched().clone())
    }

    pub fn member(&self, id: NodeId) -> Option<Member> {
        self.metrics()?.membership_config.membership().get_node(&id).cloned()
    }

    /// A member's address. The configuration wins over the log, since the node may have moved.
    pub fn address_of(&self, member: &Member) -> String {
        self.config.peers.get(&member.name).unwrap_or(&member.address).clone()
    }

    /// The nodes that the configuration lists or DNS names, this one included.
    pub fn listed_members(&self) -> impl Iterator<Item = Member> {
        let discovered = self.discovered.lock().others.clone();
        self.config.peers.iter().map(|(name, address)| Member::new(name, address)).chain(discovered)
    }

    pub fn own_member(&self) -> Member {
        self.listed_members()
            .find(|member| member.name == self.config.node)
            .expect("the configuration lists it")
    }

    /// After this much silence, the others have begun to elect another leader.
    pub fn leader_timeout(&self) -> Duration {
        2 * self.config.election_timeout
    }

    /// For Raft, and for the links between gateways and the leader.
    pub fn heartbeat_interval(&self) -> Duration {
        self.config.election_timeout / 8
    }

    /// Whether this node leads, and a majority has heard from it lately.
    pub fn has_majority(&self, metrics: &Metrics) -> bool {
        // The founder is a majority by itself, and gets no answers until it has admitted a node.
        let is_sole_voter = metrics.membership_config.voter_ids().eq([self.id]);
        let was_heard = metrics.last_quorum_acked.is_some_and(|at| at.elapsed() < self.leader_timeout());
        metrics.state.is_leader() && (is_sole_voter || was_heard)
    }

    pub async fn start_raft(self: &Arc<Self>) -> Result<&Raft, Error> {
        let timeout_ms = self.config.election_timeout.as_millis() as u64;
        let settings = openraft::Config {
            cluster_name: "leveret".into(),
            // A follower waits out the leader's lease, which is the maximum, and then a time between the two.
            election_timeout_min: timeout_ms / 6,
            election_timeout_max: timeout_ms,
            heartbeat_interval: self.heartbeat_interval().as_millis() as u64,
            enable_pre_vote: Some(true),
            // A leader that comes back must not unseat its successor.
            enable_leader_restore: Some(false),
            // Transfers and requests have deadlines of their own, which follow their progress and size.
            install_snapshot_timeout: u32::MAX.into(),
            max_payload_entries: 4096,
            backoff: Some("10ms 20ms 40ms ...200ms".into()),
            // `log_retention` triggers snapshots and purges, by bytes.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX / 2,
            // The leader sends again what a follower has lost. Until then, `rollback` keeps that node from voting.
            allow_log_reversion: Some(true),
            broadcast_submitted_on_append: Some(true),
            // Applying waits for this node's disk, and Raft must not. The engine's back-pressure is the bound.
            enable_unbounded_state_machine_buffer: Some(true),
            ..openraft::Config::default()
        };
        let settings = Arc::new(settings.validate().map_err(Error::raft)?);
        let (log, machine) = (Log(Arc::clone(&self.replica)), StateMachine(Arc::clone(&self.replica)));
        let raft = Raft::new(self.id, settings, Network(Arc::clone(self)), log, machine)
            .await
            .map_err(Error::raft)?;
        Ok(self.raft.get_or_init(|| raft))
    }
}

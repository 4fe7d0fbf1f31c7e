//! What replication needs from the process that it runs in.

use std::sync::Arc;

use leveret_engine::DurableState;
use leveret_model::FeatureLevel;
use leveret_persistence::{Checkpointer, Indexer, Pager};

use crate::{Error, Health, Lease, NodeId, PeerSocket, ProxiedClient, ReplicatedLog};

/// All that a leader's engine starts from.
pub struct LeaderResources {
    pub state: DurableState,
    /// The cluster's committed level.
    pub feature_level: FeatureLevel,
    pub replicated_log: ReplicatedLog,
    pub lease: Lease,
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
}

/// Callbacks from the cluster's thread. Only `lead` may block.
pub trait ClusterHost: Send + Sync + 'static {
    /// Starts the engine, and returns a guard that stops it when dropped. `None` is a failure that the host
    /// has reported.
    fn lead(&self, resources: LeaderResources) -> Option<Box<dyn Send>>;

    /// Tells the running engine that a higher level is committed.
    fn raise_feature_level(&self, level: FeatureLevel);

    /// Whether a running engine would accept clients.
    fn accepts_clients(&self) -> bool;

    /// Accepts a client that the node `via` proxies.
    fn accept_proxied(&self, client: ProxiedClient, via: NodeId, socket: PeerSocket);

    /// Closes the connections that the node `via` proxies.
    fn close_proxied(&self, via: NodeId, reason: &str);

    fn health(&self) -> Health;

    /// Blocks publishers while any of these nodes has an alarm.
    fn apply_peer_alarms(&self, peers: &[Health]);

    /// Reports a fault after which this node must stop.
    fn fail(&self, error: Error);
}

//! What the cluster needs of the process that it runs in.

use std::sync::Arc;

use leveret_engine::Recovery;
use leveret_persistence::{Checkpointer, Indexer, Pager};

use crate::{Error, Health, Lease, NodeId, PeerSocket, ProxiedClient, ReplicatedLog};

/// All that a leader's core starts from.
pub struct LeaderResources {
    pub state: Recovery,
    pub replicated_log: ReplicatedLog,
    pub lease: Lease,
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
}

/// Only `lead` may block.
pub trait ClusterHost: Send + Sync + 'static {
    /// Starts the core, which dropping the result stops. `None` is a failure that the host has dealt with.
    fn lead(&self, office: LeaderResources) -> Option<Box<dyn Send>>;

    /// Whether a running core would take clients.
    fn accepts_clients(&self) -> bool;

    /// Takes a client that has come through the node `via`.
    fn accept_proxied(&self, client: ProxiedClient, via: NodeId, stream: PeerSocket);

    /// Closes the connections that have come through the node `via`.
    fn close_proxied(&self, via: NodeId, reason: &str);

    fn health(&self) -> Health;

    /// Publishers must wait while another node has an alarm.
    fn apply_peer_alarms(&self, peers: &[Health]);

    /// The process is to stop.
    fn fail(&self, error: Error);
}

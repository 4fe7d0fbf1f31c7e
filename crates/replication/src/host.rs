//! What the cluster needs of the process that it runs in.

use std::sync::Arc;

use leveret_engine::Recovery;
use leveret_persistence::{Checkpointer, Indexer, Pager};

use crate::{Error, Guest, Health, Lease, NodeId, Quorum, Stream};

/// All that a leader's core starts from.
pub struct Office {
    pub state: Recovery,
    pub quorum: Quorum,
    pub lease: Lease,
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
}

/// Only `lead` may block.
pub trait Host: Send + Sync + 'static {
    /// Starts the core, which dropping the result stops. `None` is a failure that the host has dealt with.
    fn lead(&self, office: Office) -> Option<Box<dyn Send>>;

    /// Whether a running core would take clients.
    fn takes_clients(&self) -> bool;

    /// Takes a client that has come through the node `via`.
    fn welcome(&self, guest: Guest, via: NodeId, stream: Stream);

    /// Closes the connections that have come through the node `via`.
    fn evict_guests(&self, via: NodeId, reason: &str);

    fn health(&self) -> Health;

    /// Publishers must wait while another node has an alarm.
    fn heed_peers(&self, peers: &[Health]);

    /// The process is to stop.
    fn fail(&self, error: Error);
}

//! What replication needs from the process that it runs in.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leveret_engine::{DurableState, Engine};
use leveret_gateway::Gateway;
use leveret_model::{ConnectionId, FeatureLevel, Output};
use leveret_persistence::{Checkpointer, Indexer, Pager};
use tokio::sync::Notify;

use crate::{Error, Health, Lease, PeerSocket};

/// All that a leader's engine starts from.
pub struct LeaderResources {
    pub state: DurableState,
    /// The cluster's committed level.
    pub feature_level: FeatureLevel,
    pub lease: Lease,
    /// To be notified whenever anything but [`LeaderEngine::step`] has changed the engine.
    pub wakeup: Arc<Notify>,
    pub checkpointer: Checkpointer,
    pub pager: Pager,
    pub indexer: Arc<Indexer>,
}

/// The outputs for connections that come through gateways.
pub type Outputs = Vec<(ConnectionId, Output)>;

/// What a leader's own journal has done since its engine started.
#[derive(Clone, Copy, Debug)]
pub struct JournalReport {
    pub bytes: u64,
    pub wants_spare: bool,
    /// How long the latest batches took to be committed.
    pub commit_time: Duration,
}

/// A leader's engine, with the host's threads for its pager and its maintenance. Replication gives it its
/// clients' requests, commits its batches, and lets it work.
pub trait LeaderEngine: Send + Sync {
    /// Runs `act` under the engine's lock. All outputs are added to `outputs`: those from before, and then those
    /// that `act` has caused. Returns false, and does nothing, once the engine has failed or been abandoned.
    fn step(&self, outputs: &mut Outputs, act: &mut dyn FnMut(&mut Engine, &mut Outputs)) -> bool;

    /// The last step has told the engine of batches that this node's journal has.
    fn journal_synced(&self, report: JournalReport);

    /// A higher level is committed.
    fn raise_feature_level(&self, level: FeatureLevel);

    /// Nothing more will be committed, so whoever waits for that must give up. It does not block.
    fn abandon(&self);

    /// As `abandon`, and waits until the store's handles are dropped.
    fn stop(&self);
}

/// Only `lead` may block.
pub trait ClusterHost: Send + Sync + 'static {
    /// `None` is a failure that the host has reported.
    fn lead(&self, resources: LeaderResources) -> Option<Arc<dyn LeaderEngine>>;

    /// Runs `act` on this node's gateway, with its time set, and passes its outputs on to the sockets.
    fn with_gateway(&self, act: &mut dyn FnMut(&mut Gateway));

    /// The host notifies this when it has itself given the gateway something for the leader.
    fn gateway_wakeup(&self) -> &Notify;

    /// Why this node's clients must wait although there may be a leader. If it leads, all clients must.
    fn unreadiness(&self) -> Option<&'static str>;

    /// Takes an HTTP request that another node passes on for the client at `peer`.
    fn accept_http(&self, peer: Option<SocketAddr>, socket: PeerSocket);

    fn health(&self) -> Health;

    /// Blocks publishers while any of these nodes has an alarm.
    fn apply_peer_alarms(&self, peers: &[Health]);

    /// Reports a fault after which this node must stop.
    fn fail(&self, error: Error);
}

//! This node's implementation of the callbacks that replication needs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leveret_engine::Engine;
use leveret_gateway::Gateway;
use leveret_model::FeatureLevel;
use leveret_persistence::EngineAccess;
use leveret_replication::{
    ClusterHost, Health, JournalReport, LeaderEngine, LeaderResources, Outputs, PeerSocket,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::gateway::SharedGateway;
use crate::server::Server;
use crate::shard::{Shard, Shared, Stage};
use crate::{Alarms, Handle};

pub(super) struct NodeHost {
    handle: Handle,
    gateway: Arc<SharedGateway>,
}

/// The leader's engine. It can be reached through the handle until it is abandoned.
struct Leader {
    handle: Handle,
    shard: Arc<Shard>,
    server: Mutex<Option<Server>>,
    metered_bytes: AtomicU64,
}

impl NodeHost {
    pub fn new(handle: Handle, gateway: Arc<SharedGateway>) -> Self {
        handle.definitions_pending().send_replace(handle.config().definitions_path.is_some());
        Self { handle, gateway }
    }
}

impl LeaderEngine for Leader {
    fn step(&self, outputs: &mut Outputs, act: &mut dyn FnMut(&mut Engine, &mut Outputs)) -> bool {
        let Ok(mut shared) = self.shard.lock_if_running() else { return false };
        outputs.append(&mut shared.forwarded);
        act(&mut shared.engine, outputs);
        let committed = self.shard.flush_outputs_and(shared, |Shared { engine, forwarded, .. }| {
            outputs.append(forwarded);
            engine.status().committed()
        });
        self.shard.durable.send_if_modified(|known| std::mem::replace(known, committed) != committed);
        true
    }

    fn journal_synced(&self, JournalReport { bytes, wants_spare, commit_time }: JournalReport) {
        self.shard.meters.synced(commit_time, bytes - self.metered_bytes.swap(bytes, Ordering::Relaxed));
        let wakes_maintenance = self.shard.lock().note_written(bytes, wants_spare);
        self.shard.announce_sync(wakes_maintenance);
    }

    fn raise_feature_level(&self, level: FeatureLevel) {
        self.shard.with_engine(|engine| engine.raise_feature_level(level));
    }

    fn abandon(&self) {
        self.handle.detach_shard(&self.shard);
        self.shard.enter(Stage::Failed);
    }

    fn stop(&self) {
        self.abandon();
        *self.server.lock() = None;
    }
}

impl ClusterHost for NodeHost {
    fn lead(&self, resources: LeaderResources) -> Option<Arc<dyn LeaderEngine>> {
        let server =
            Server::lead(self.handle.context(), resources).map_err(|error| self.handle.fail(error)).ok()?;
        let (handle, shard) = (self.handle.clone(), server.shard());
        handle.attach_shard(Arc::clone(&shard));
        Some(Arc::new(Leader { handle, shard, server: Some(server).into(), metered_bytes: 0.into() }))
    }

    fn with_gateway(&self, act: &mut dyn FnMut(&mut Gateway)) {
        self.gateway.for_link(act);
    }

    fn gateway_wakeup(&self) -> &Notify {
        &self.gateway.link_wakeup
    }

    fn unreadiness(&self) -> Option<&'static str> {
        self.handle.unreadiness()
    }

    fn accept_http(&self, peer: Option<SocketAddr>, socket: PeerSocket) {
        self.handle.proxied_requests().push((socket, peer));
    }

    fn health(&self) -> Health {
        self.handle.health()
    }

    fn apply_peer_alarms(&self, peers: &[Health]) {
        let alarms = peers.iter().map(Alarms::from).fold(Alarms::default(), Alarms::or);
        if std::mem::replace(&mut *self.handle.context().alarm_monitor.peer_alarms.lock(), alarms) != alarms {
            match alarms.reason() {
                Some(reason) => warn!("another node is {reason}: publishers are blocked"),
                None => info!("no other node has an alarm any more"),
            }
            self.handle.wake_alarm_monitor();
        }
    }

    fn fail(&self, error: leveret_replication::Error) {
        self.handle.fail(error.into());
    }
}

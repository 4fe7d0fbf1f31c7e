//! This node's implementation of the callbacks that replication needs.

use std::io;

use leveret_model::{Actor, Command, FeatureLevel, TlsDetails};
use leveret_persistence::EngineAccess;
use leveret_replication::{ClientTls, Health, LeaderResources, NodeId, PeerSocket, ProxiedClient};
use tokio_rustls::TlsStream;
use tracing::{debug, info, warn};

use crate::network::{Arrival, Transport, admit};
use crate::server::Server;
use crate::{Alarms, DescriptorBudget, Handle};

pub(super) struct NodeHost {
    handle: Handle,
}

/// Keeps the leader's engine running, and reachable through the handle, until it is dropped.
struct LeaderGuard {
    handle: Handle,
    _server: Server,
}

impl Drop for LeaderGuard {
    fn drop(&mut self) {
        self.handle.detach_shard();
    }
}

impl NodeHost {
    pub fn new(handle: Handle) -> Self {
        handle.definitions_pending().send_replace(handle.config().definitions_path.is_some());
        Self { handle }
    }
}

impl Handle {
    /// Gives a connection to the engine, if there is one.
    pub(super) fn admit(&self, arrival: Arrival) {
        if let Ok(shard) = self.shard() {
            let mut shared = shard.lock();
            admit(&mut shared, [arrival]);
            shard.flush_outputs(shared);
        }
    }
}

fn transport(socket: PeerSocket, client: Option<ClientTls>) -> io::Result<Transport> {
    let TlsStream::Server(tls) = socket else {
        return Err(io::Error::other("a proxied connection must be an incoming one"));
    };
    let (socket, session) = tls.into_inner();
    let client = client.map(|ClientTls { protocol, cipher, peer_subject, peer_issuer, login_name }| {
        TlsDetails { protocol, cipher, peer_subject, peer_issuer, login_name }
    });
    Ok(Transport::relayed(mio::net::TcpStream::from_std(socket.into_std()?), session, client))
}

impl leveret_replication::ClusterHost for NodeHost {
    fn lead(&self, resources: LeaderResources) -> Option<Box<dyn Send>> {
        let context = self.handle.context();
        let server = Server::lead(context, resources).map_err(|error| self.handle.fail(error)).ok()?;
        self.handle.attach_shard(server.shard());
        Some(Box::new(LeaderGuard { handle: self.handle.clone(), _server: server }))
    }

    fn raise_feature_level(&self, level: FeatureLevel) {
        if let Ok(shard) = self.handle.shard() {
            shard.with_engine(|engine| engine.raise_feature_level(level));
        }
    }

    fn accepts_clients(&self) -> bool {
        !self.handle.awaits_definitions()
    }

    fn accept_proxied(&self, proxied_client: ProxiedClient, via: NodeId, socket: PeerSocket) {
        match proxied_client {
            ProxiedClient::Http { peer } => self.handle.proxied_requests().push((socket, peer)),
            ProxiedClient::Amqp { peer, local, tls } => match transport(socket, tls) {
                Ok(transport) => {
                    let budget = DescriptorBudget::of(&transport.socket);
                    if budget >= DescriptorBudget::AmqpRefusal {
                        self.handle.admit(Arrival { transport, peer, local, budget, via: Some(via) });
                    }
                }
                Err(error) => debug!(%peer, %error, "cannot take a connection from another node"),
            },
        }
    }

    fn close_proxied(&self, via: NodeId, reason: &str) {
        let Ok(shard) = self.handle.shard() else { return };
        let mut shared = shard.lock();
        let proxied: Vec<_> =
            shared.proxied_via.extract_if(|_, node| *node == via).map(|(id, _)| id).collect();
        _ = shared.engine.execute(
            Actor::Operator,
            Command::CloseConnections { connections: proxied, reason: reason.into() },
        );
        shard.flush_outputs(shared);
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

//! What the server does when the cluster asks.

use std::io;

use leveret_engine::TlsDetails;
use leveret_replication::{ClientTls, Health, LeaderResources, NodeId, PeerSocket, ProxiedClient};
use tokio_rustls::TlsStream;
use tracing::{debug, info, warn};

use crate::network::{Arrival, Ports, Transport, admit};
use crate::server::Server;
use crate::{Alarms, Allowance, Handle};

pub(super) struct Host {
    handle: Handle,
}

/// A core that the handle leads to for as long as it runs.
struct Reign {
    handle: Handle,
    _server: Server,
}

impl Drop for Reign {
    fn drop(&mut self) {
        self.handle.abandon_core();
    }
}

impl Host {
    pub fn new(handle: Handle) -> Self {
        handle.definitions_pending().send_replace(handle.config().definitions_path.is_some());
        Self { handle }
    }
}

impl Handle {
    /// Gives a connection to the core, if there is one.
    pub(super) fn admit(&self, arrival: Arrival) {
        if let Ok(node) = self.node() {
            let mut shared = node.lock();
            admit(&mut shared, [arrival]);
            node.announce(shared);
        }
    }
}

fn transport(stream: PeerSocket, client: Option<ClientTls>) -> io::Result<Transport> {
    let TlsStream::Server(tls) = stream else {
        return Err(io::Error::other("a relay is never the called side"));
    };
    let (socket, session) = tls.into_inner();
    let client = client.map(|ClientTls { protocol, cipher, peer_subject, peer_issuer, login_name }| {
        TlsDetails { protocol, cipher, peer_subject, peer_issuer, login_name }
    });
    Ok(Transport::relayed(mio::net::TcpStream::from_std(socket.into_std()?), session, client))
}

impl leveret_replication::ClusterHost for Host {
    fn lead(&self, resources: LeaderResources) -> Option<Box<dyn Send>> {
        let setting = self.handle.setting();
        let started = Server::lead(setting, resources)
            .and_then(|mut server| server.open(Ports::default()).map(|()| server));
        let server = started.map_err(|error| self.handle.fail(error)).ok()?;
        self.handle.adopt_core(server.node());
        Some(Box::new(Reign { handle: self.handle.clone(), _server: server }))
    }

    fn accepts_clients(&self) -> bool {
        !self.handle.awaits_definitions()
    }

    fn accept_proxied(&self, proxied_client: ProxiedClient, via: NodeId, stream: PeerSocket) {
        match proxied_client {
            ProxiedClient::Http { peer } => self.handle.relayed_requests().push((stream, peer)),
            ProxiedClient::Amqp { peer, local, tls } => match transport(stream, tls) {
                Ok(transport) => {
                    let allowance = Allowance::of(&transport.socket);
                    if allowance >= Allowance::AmqpRefusal {
                        self.handle.admit(Arrival { transport, peer, local, allowance, via: Some(via) });
                    }
                }
                Err(error) => debug!(%peer, %error, "cannot take a connection from another node"),
            },
        }
    }

    fn close_proxied(&self, via: NodeId, reason: &str) {
        let Ok(node) = self.handle.node() else { return };
        let mut shared = node.lock();
        let proxied: Vec<_> = shared.relays.extract_if(|_, relay| *relay == via).map(|(id, _)| id).collect();
        proxied.into_iter().for_each(|id| _ = shared.broker.close_connection(id, reason));
        node.announce(shared);
    }

    fn health(&self) -> Health {
        self.handle.health()
    }

    fn apply_peer_alarms(&self, peers: &[Health]) {
        let alarms = peers.iter().map(Alarms::from).fold(Alarms::default(), Alarms::or);
        if std::mem::replace(&mut *self.handle.setting().watch.of_peers.lock(), alarms) != alarms {
            match alarms.reason() {
                Some(reason) => warn!("another node is {reason}: publishers are blocked"),
                None => info!("no other node has an alarm any more"),
            }
            self.handle.replan_watch();
        }
    }

    fn fail(&self, error: leveret_replication::Error) {
        self.handle.fail(error.into());
    }
}

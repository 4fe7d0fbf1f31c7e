//! Accepting connections, and dealing them out to the network threads.

use std::io;
use std::net::SocketAddr;

use leveret_model::Time;
use leveret_replication::NodeId;
use mio::net::TcpListener;
use mio::{Interest, Registry, Token};
use tracing::warn;

use super::transport::{Security, Transport};
use crate::shard::{Mail, Shard, Shared, Stage};
use crate::{Certificates, DescriptorBudget, Error, Handle, Protocol, machine};

pub(super) const TOKEN: Token = Token(usize::MAX - 1);
/// So many are taken in one turn, so that a burst of new connections does not hold up the open ones.
const ACCEPTS_PER_TURN: usize = 64;
const RETRY_MS: u64 = 100;
const COMPLAINT_INTERVAL_MS: u64 = 10_000;

pub(crate) struct Arrival {
    pub transport: Transport,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub budget: DescriptorBudget,
    /// The node that passes it on.
    pub via: Option<NodeId>,
}

/// Tells the engine of the connections, and gives each to a network thread. The caller must `flush_outputs`.
pub(crate) fn admit(shared: &mut Shared, arrivals: impl IntoIterator<Item = Arrival>) {
    let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    if shared.stage != Stage::Running {
        return;
    }
    for Arrival { transport, peer, local, budget, via } in arrivals {
        let refusal = (budget < DescriptorBudget::Anything).then(lack_of_descriptors);
        let id = shared.engine.accept(canonical(peer), canonical(local), refusal.as_deref());
        let owner = shared.accepted % shared.mailboxes.len();
        shared.accepted += 1;
        shared.owners.insert(id, owner);
        shared.proxied_via.extend(via.map(|via| (id, via)));
        shared.mailboxes[owner].mail.push(Mail::Adopt(id, transport));
    }
}

pub(crate) fn lack_of_descriptors() -> String {
    format!("the node is out of file descriptors; raise its limit of {}", machine::descriptor_limit())
}

/// The AMQP listeners.
#[derive(Debug, Default)]
pub(crate) struct Ports {
    pub listeners: Vec<(TcpListener, Option<Security>)>,
}

impl Ports {
    pub fn open(handle: &Handle) -> Result<Self, Error> {
        let (config, mut listeners) = (handle.config(), Vec::new());
        let listen = |protocol, address| handle.listen(protocol, address).map(TcpListener::from_std);
        if let Some(secure) = &config.amqp_tls {
            let security = Security {
                certificates: Certificates::load(&secure.tls)?,
                login: config.certificate_login,
                handshake_timeout_ms: config.tls_handshake_timeout_ms,
            };
            for &address in &secure.addresses {
                listeners.push((listen(Protocol::AmqpTls, address)?, Some(security.clone())));
            }
        }
        for &address in &config.amqp_listeners {
            listeners.push((listen(Protocol::Amqp, address)?, None));
        }
        Ok(Self { listeners })
    }
}

#[derive(Debug, Default)]
pub(super) struct Acceptor {
    ports: Ports,
    /// When to accept again without waiting to be told.
    pub due: Option<Time>,
    is_failing: bool,
    next_complaint: Time,
}

impl Acceptor {
    pub fn new(mut ports: Ports, registry: &Registry) -> io::Result<Self> {
        for (listener, _) in &mut ports.listeners {
            registry.register(listener, TOKEN, Interest::READABLE)?;
        }
        Ok(Self { ports, ..Self::default() })
    }

    pub fn accept(&mut self, shard: &Shard, now: Time) {
        self.due = None;
        let mut arrivals = Vec::new();
        (0..self.ports.listeners.len()).for_each(|index| self.accept_from(index, now, &mut arrivals));
        let closed = arrivals.extract_if(.., |it| it.budget < DescriptorBudget::AmqpRefusal).count();
        if closed > 0 && self.next_complaint <= now {
            self.next_complaint = now.plus_ms(COMPLAINT_INTERVAL_MS);
            warn!(reason = lack_of_descriptors(), "new AMQP connections are closed");
        }
        admit(&mut shard.lock(), arrivals);
    }

    fn accept_from(&mut self, index: usize, now: Time, arrivals: &mut Vec<Arrival>) {
        let (listener, security) = &self.ports.listeners[index];
        let arrive = |(socket, peer): (mio::net::TcpStream, _)| {
            let (local, budget) = (socket.local_addr()?, DescriptorBudget::of(&socket));
            Ok(Arrival {
                transport: Transport::new(socket, security.as_ref())?,
                peer,
                local,
                budget,
                via: None,
            })
        };
        for _ in 0..ACCEPTS_PER_TURN {
            match listener.accept().and_then(arrive) {
                Ok(accepted) => arrivals.push(accepted),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return self.is_failing = false,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut self.is_failing, true) {
                        warn!(%error, "cannot accept connections; if descriptors ran out, raise `ulimit -n`");
                    }
                    self.due.get_or_insert(now.plus_ms(RETRY_MS));
                    return;
                }
            }
        }
        self.due = Some(now);
    }
}

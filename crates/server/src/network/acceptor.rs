//! Accepting connections, and dealing them out to the network threads.

use std::io;
use std::net::SocketAddr;

use leveret_core::Time;
use mio::net::TcpListener;
use mio::{Interest, Registry, Token};
use tracing::warn;

use super::transport::{Security, Transport};
use crate::node::{Mail, Node, Stage};
use crate::{Certificates, Error, Handle, Protocol};

pub(super) const TOKEN: Token = Token(usize::MAX - 1);
/// So many are taken in one turn, so that a crowd at the door does not hold up those inside.
const ACCEPTS_PER_TURN: usize = 64;
const RETRY_MS: u64 = 100;

/// The AMQP listeners.
#[derive(Debug, Default)]
pub(crate) struct Ports {
    listeners: Vec<(TcpListener, Option<Security>)>,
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
    accepted: usize,
    is_failing: bool,
}

impl Acceptor {
    pub fn new(mut ports: Ports, registry: &Registry) -> io::Result<Self> {
        for (listener, _) in &mut ports.listeners {
            registry.register(listener, TOKEN, Interest::READABLE)?;
        }
        Ok(Self { ports, ..Self::default() })
    }

    pub fn accept(&mut self, node: &Node, now: Time) {
        self.due = None;
        let mut sockets = Vec::new();
        (0..self.ports.listeners.len()).for_each(|index| self.accept_from(index, now, &mut sockets));
        let mut shared = node.lock();
        if shared.stage != Stage::Running {
            return;
        }
        let canonical = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        for (socket, peer, local) in sockets {
            let id = shared.broker.connect(canonical(peer), canonical(local));
            let owner = self.accepted % shared.mailboxes.len();
            self.accepted += 1;
            shared.owners.insert(id, owner);
            shared.mailboxes[owner].mail.push((id, Mail::Adopt(socket)));
        }
    }

    fn accept_from(
        &mut self,
        index: usize,
        now: Time,
        sockets: &mut Vec<(Transport, SocketAddr, SocketAddr)>,
    ) {
        let (listener, security) = &self.ports.listeners[index];
        let admit = |(socket, peer): (mio::net::TcpStream, _)| {
            let local = socket.local_addr()?;
            Ok((Transport::new(socket, security.as_ref())?, peer, local))
        };
        for _ in 0..ACCEPTS_PER_TURN {
            match listener.accept().and_then(admit) {
                Ok(accepted) => sockets.push(accepted),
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

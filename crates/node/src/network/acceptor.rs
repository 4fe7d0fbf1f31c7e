//! Accepting connections.

use std::io;
use std::net::SocketAddr;
use std::sync::mpsc;

use leveret_config::{Config, Tls};
use leveret_model::Time;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use tracing::warn;

use super::protocol::{ClientProtocol, Service};
use super::proxy::{Accepted, Proxies, ProxyHeaders};
use super::transport::{Security, Transport};
use crate::services::{Offer, offers};
use crate::tls::Naming;
use crate::{DescriptorBudget, Error, Handle, Protocol, machine};

const TOKEN: Token = Token(usize::MAX - 1);
/// So many are taken in one turn, so that a burst of new connections does not hold up the open ones.
/// With too few, the kernel's backlog overflows, and it resets some clients.
const ACCEPTS_PER_TURN: usize = 1024;
/// A TLS handshake takes a millisecond, and its timeout starts when it is accepted.
const TLS_ACCEPTS_PER_TURN: usize = 64;
const RETRY_MS: u64 = 100;
const COMPLAINT_INTERVAL_MS: u64 = 10_000;

pub(crate) struct Arrival {
    pub transport: Transport,
    pub protocol: Box<dyn ClientProtocol>,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub budget: DescriptorBudget,
}

pub(super) fn lack_of_descriptors() -> String {
    format!("the node is out of file descriptors; raise its limit of {}", machine::descriptor_limit())
}

#[derive(Debug)]
struct Port {
    protocol: Protocol,
    listener: TcpListener,
    security: Option<Security>,
    service: Service,
    proxy_protocol: bool,
}

impl Port {
    fn arrive(&self, socket: TcpStream, peer: SocketAddr, local: SocketAddr) -> io::Result<Arrival> {
        let budget = DescriptorBudget::of(&socket);
        let transport = Transport::new(socket, self.security.as_ref())?;
        Ok(Arrival { transport, protocol: self.service.accept(local), peer, local, budget })
    }
}

/// The listeners for messaging clients.
#[derive(Debug, Default)]
pub(crate) struct Ports {
    listeners: Vec<Port>,
    proxies: Proxies,
    /// The protocols whose listeners are open already, and are taken over from the ports that these replace.
    kept: Vec<Protocol>,
    /// Dropped after them, which tells its receiver that the ports are free.
    _closed: Option<mpsc::Sender<()>>,
}

impl Ports {
    /// Opens those of `config` that the node does not have yet.
    pub fn open(handle: &Handle, config: &Config) -> Result<(Self, mpsc::Receiver<()>), Error> {
        let (open, mut listeners, mut kept) = (handle.listeners(), Vec::new(), Vec::new());
        // Listeners with the same TLS options share their certificates, and the thread that watches those.
        let mut loaded: Vec<(&Tls, Security)> = Vec::new();
        for Offer { protocol, addresses, tls, socket_options, service } in
            offers(config, handle.loopback_users())
        {
            if !addresses.is_empty() && open.iter().any(|listener| listener.protocol == protocol) {
                kept.push(protocol);
                continue;
            }
            if let Some(tls) = tls.filter(|tls| loaded.iter().all(|(known, _)| known != tls)) {
                let naming =
                    Naming { login: config.certificate_login, client_id: config.mqtt.certificate_client_id };
                let handshake_timeout_ms = config.tls_handshake_timeout_ms;
                loaded.push((
                    tls,
                    Security { certificates: handle.load_certificates(tls)?, naming, handshake_timeout_ms },
                ));
            }
            let security = loaded.iter().find(|(known, _)| Some(*known) == tls).map(|(_, security)| security);
            for &address in addresses {
                let listener =
                    TcpListener::from_std(handle.listen_with(protocol, address, &socket_options)?);
                let proxy_protocol = socket_options.proxy_protocol;
                listeners.push(Port {
                    protocol,
                    listener,
                    security: security.cloned(),
                    service: service.clone(),
                    proxy_protocol,
                });
            }
        }
        let (closed, on_close) = mpsc::channel();
        let proxies = Proxies {
            trusted: config.trusted_proxies.clone(),
            loopback_users: handle.loopback_users().clone(),
        };
        Ok((Self { listeners, kept, proxies, _closed: Some(closed) }, on_close))
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.kept.contains(&protocol) || self.listeners.iter().any(|port| port.protocol == protocol)
    }
}

#[derive(Debug, Default)]
pub(super) struct Acceptor {
    ports: Ports,
    /// When to accept again without waiting to be told.
    due: Option<Time>,
    headers: ProxyHeaders,
    is_failing: bool,
    next_complaint: Time,
}

impl Acceptor {
    pub fn replace(&mut self, mut ports: Ports, registry: &Registry) -> io::Result<()> {
        for Port { listener, .. } in &mut ports.listeners {
            registry.register(listener, TOKEN, Interest::READABLE)?;
        }
        ports
            .listeners
            .extend(self.ports.listeners.extract_if(.., |port| ports.kept.contains(&port.protocol)));
        if ports.kept.is_empty() {
            *self = Self::default();
        }
        self.ports = ports;
        Ok(())
    }

    pub fn note(&mut self, token: Token, now: Time) {
        if token == TOKEN {
            self.due = Some(now);
        } else {
            self.headers.note(token);
        }
    }

    /// When `accept` is next to be called, if no socket has news.
    pub fn wake_at(&self) -> Option<Time> {
        self.due.into_iter().chain(self.headers.wake_at()).min()
    }

    pub fn accept(&mut self, registry: &Registry, now: Time) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        if self.due.take_if(|due| *due <= now).is_some() {
            for index in 0..self.ports.listeners.len() {
                self.accept_from(index, registry, now, &mut arrivals);
            }
        }
        for Accepted { socket, protocol, peer, local } in
            self.headers.read(&self.ports.proxies, registry, now)
        {
            // A protocol's ports differ only in their addresses. Its plugin may have been disabled meanwhile.
            let Some(port) = self.ports.listeners.iter().find(|port| port.protocol == protocol) else {
                continue;
            };
            match port.arrive(socket, peer, local) {
                Ok(arrival) => arrivals.push(arrival),
                Err(error) => warn!(%error, %peer, "cannot accept a connection"),
            }
        }
        let closed = arrivals.extract_if(.., |it| it.budget < DescriptorBudget::AmqpRefusal).count();
        if closed > 0 && self.next_complaint <= now {
            self.next_complaint = now.plus_ms(COMPLAINT_INTERVAL_MS);
            warn!(reason = lack_of_descriptors(), "new connections are closed");
        }
        arrivals
    }

    fn accept_from(&mut self, index: usize, registry: &Registry, now: Time, arrivals: &mut Vec<Arrival>) {
        let port = &self.ports.listeners[index];
        let mut take = |(socket, peer): (TcpStream, _)| {
            let local = socket.local_addr()?;
            // A socket that there is no descriptor for must not keep one while it waits. `accept` closes it.
            if port.proxy_protocol && DescriptorBudget::of(&socket) >= DescriptorBudget::AmqpRefusal {
                let accepted = Accepted { socket, protocol: port.protocol, peer, local };
                return self.headers.expect(accepted, &self.ports.proxies, registry, now);
            }
            port.arrive(socket, peer, local).map(|arrival| arrivals.push(arrival))
        };
        for _ in 0..if port.security.is_some() { TLS_ACCEPTS_PER_TURN } else { ACCEPTS_PER_TURN } {
            match port.listener.accept().and_then(&mut take) {
                Ok(()) => {}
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

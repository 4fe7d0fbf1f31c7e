//! Accepting connections, and dealing them out to the network threads.

use std::io;
use std::net::SocketAddr;

use leveret_core::Time;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry, Token};
use tracing::warn;

use crate::node::{Mail, Node, Stage};

pub(super) const TOKEN: Token = Token(usize::MAX - 1);
/// So many are taken in one turn, so that a crowd at the door does not hold up those inside.
const ACCEPTS_PER_TURN: usize = 64;
const RETRY_MS: u64 = 100;

#[derive(Debug, Default)]
pub(super) struct Acceptor {
    listeners: Vec<TcpListener>,
    /// When to accept again without waiting to be told.
    pub due: Option<Time>,
    accepted: usize,
    is_failing: bool,
}

impl Acceptor {
    pub fn new(listeners: Vec<std::net::TcpListener>, registry: &Registry) -> io::Result<Self> {
        let mut listeners: Vec<_> = listeners.into_iter().map(TcpListener::from_std).collect();
        listeners
            .iter_mut()
            .try_for_each(|listener| registry.register(listener, TOKEN, Interest::READABLE))?;
        Ok(Self { listeners, ..Self::default() })
    }

    pub fn accept(&mut self, node: &Node, now: Time) {
        self.due = None;
        let mut sockets = Vec::new();
        (0..self.listeners.len()).for_each(|index| self.accept_from(index, now, &mut sockets));
        let mut shared = node.lock();
        if shared.stage != Stage::Running {
            return;
        }
        for (socket, peer) in sockets {
            let id = shared.broker.connect(SocketAddr::new(peer.ip().to_canonical(), peer.port()));
            let owner = self.accepted % shared.mailboxes.len();
            self.accepted += 1;
            shared.owners.insert(id, owner);
            shared.mailboxes[owner].mail.push((id, Mail::Adopt(socket)));
        }
    }

    fn accept_from(&mut self, index: usize, now: Time, sockets: &mut Vec<(TcpStream, SocketAddr)>) {
        for _ in 0..ACCEPTS_PER_TURN {
            match self.listeners[index].accept() {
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

//! What a node's gateway and the leader's engine say to each other of a connection, so that it can be resumed.

use std::net::SocketAddr;

use minicbor::{Decode, Encode};

use crate::ids::ConnectionId;

/// One run of one node, which holds its clients' sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct GatewayId {
    #[n(0)]
    pub node: u64,
    #[n(1)]
    pub run: u64,
}

/// A gateway's first word on a connection, each time that it has reached a leader.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Attachment {
    /// The gateway's own number for it.
    #[n(0)]
    pub connection: ConnectionId,
    #[n(1)]
    pub peer: SocketAddr,
    #[n(2)]
    pub local: SocketAddr,
    /// Why it may not open a virtual host.
    #[n(3)]
    pub refusal: Option<String>,
    /// The [weight](crate::Event::weight) of all events that the gateway has received.
    #[n(4)]
    pub received: u64,
    /// What those count for that the socket has not taken yet.
    #[n(5)]
    pub unsent_bytes: usize,
    /// It has got no further than its handshake, so a leader that does not know it may begin it again.
    #[n(6)]
    pub is_restartable: bool,
}

/// Counts the requests with one session number, over all sessions that have had it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct RequestProgress {
    /// Those that have been carried out.
    #[n(0)]
    pub done: u64,
    /// Those that no leader will need again. It lags while a transaction is open, as only the gateway has a copy
    /// of its publishes.
    #[n(1)]
    pub released: u64,
}

//! AMQP 1.0, as a state machine without I/O: frames to requests, and events to frames.
//!
//! `connection` has the handshake and the close, `sessions` finds the session for a frame or an event, and `session`
//! has what a session does with its links. `wire` is the format, and `client` is the other end, for shovels.

mod address;
mod client;
mod connection;
mod context;
mod fault;
mod filter;
mod handshake;
mod link;
mod management;
mod requests;
mod session;
mod sessions;
mod settings;
mod transactions;
mod wire;

pub use client::{Client, ClientEvent, ClientOptions, SendOutcome};
pub use connection::Connection;
pub use filter::Filter;
pub use settings::{AnonymousLogin, Mechanism, Settings};

/// Whether a connection that begins with these bytes is for this protocol. It then gets all of them.
pub fn is_header(header: &[u8; 8]) -> bool {
    matches!(header, [b'A', b'M', b'Q', b'P', _, 1, 0, 0])
}

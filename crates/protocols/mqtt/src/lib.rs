//! MQTT 3.1, 3.1.1 and 5, as a state machine without I/O: packets to requests, and events to packets.
//!
//! The engine keeps sessions, queues, wills and retained messages. A [`Connection`] keeps what belongs to the
//! protocol: packet ids, topic aliases, and the options of subscriptions.

mod aliases;
mod connection;
mod deliveries;
mod handshake;
mod in_flight;
mod packet;
mod publishes;
mod requests;
mod session;
mod settings;
mod subscribing;
mod subscriptions;
mod unsettled;

pub use connection::Connection;
pub use settings::{AnonymousLogin, MAX_PACKET_BYTES, Settings};

//! MQTT 3.1, 3.1.1 and 5, as a state machine without I/O: packets to requests, and events to packets.

mod connection;
mod settings;

pub use connection::Connection;
pub use settings::{AnonymousLogin, MAX_PACKET_BYTES, Settings};

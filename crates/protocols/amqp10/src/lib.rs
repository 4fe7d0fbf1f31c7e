//! AMQP 1.0, as a state machine without I/O: frames to requests, and events to frames.

mod connection;
mod filter;
mod settings;

pub use connection::Connection;
pub use filter::Filter;
pub use settings::{AnonymousLogin, Mechanism, Settings};

/// Whether a connection that begins with these bytes is for this protocol. It then gets all of them.
pub fn is_header(header: &[u8; 8]) -> bool {
    matches!(header, [b'A', b'M', b'Q', b'P', _, 1, 0, 0])
}

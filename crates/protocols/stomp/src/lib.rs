//! STOMP 1.0 to 1.2, as a state machine without I/O: frames to requests, and events to frames.

mod connection;
mod settings;

pub use connection::Connection;
pub use settings::{DefaultLogin, Settings};

//! STOMP 1.0 to 1.2, as a state machine without I/O: frames to requests, and events to frames.
//!
//! A connection has one session of the engine, with confirms. Its messages are those of AMQP 0-9-1, with the properties
//! as headers. `docs/stomp.md` says what a client sees.

mod answers;
mod connection;
mod destination;
mod error;
mod frame;
mod handshake;
mod known_queues;
mod message;
mod names;
mod properties;
mod queue_headers;
mod requests;
mod session;
mod settings;
mod splitter;
mod subscriptions;
mod transactions;
mod unacked;
mod version;
mod writer;

pub use connection::Connection;
pub use settings::{DefaultLogin, Settings};

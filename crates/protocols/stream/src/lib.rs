//! RabbitMQ's stream protocol: the wire format, and a [`Connection`] that turns frames into the engine's requests,
//! and its events into frames. There is no I/O here, and no rule of streams.

mod arguments;
mod command;
mod confirms;
mod connection;
mod deliver;
pub mod frame;
mod handshake;
mod publish;
mod requests;
mod responses;
mod settings;

pub use connection::Connection;
pub use deliver::FrameSink;
pub use settings::{Endpoint, Mechanism, Settings};

//! AMQP 0-9-1, as RabbitMQ speaks it: the wire format, and a [`Connection`] that turns frames into the engine's
//! requests, and its events into frames. There is no I/O here, and no queue.
//!
//! Decoding borrows from the read buffer. Properties and tables stay bytes, so that a message leaves exactly as
//! it came.

mod channel_methods;
mod channels;
mod connection;
mod events;
mod exception;
pub mod frame;
mod handshake;
mod inbound;
mod links;
pub mod method;
mod settings;
mod stream_deliveries;

pub use connection::Connection;
pub use exception::{Exception, ReplyCode};
pub use inbound::{Command, Commands, Content, Limits, Splitter};
pub use leveret_model::codec::LongString;
pub use links::{LINKS_CAPABILITY, encode_source_ids};
pub use method::{Method, MethodId, WriteMethod};
pub use settings::{Mechanism, Settings};
pub use stream_deliveries::set_offset;

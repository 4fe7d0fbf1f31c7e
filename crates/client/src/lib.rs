//! Clients of AMQP 0-9-1 and 1.0 for Tokio, through which Leveret talks to other brokers.
//!
//! They speak in the model's requests and replies, so that a link treats another broker as it does its own. Properties
//! stay bytes, so a message is passed on exactly as it came. No error quotes a password.

mod amqp10;
mod confirms;
mod connection;
mod decoder;
mod error;
mod handshake;
mod requests;
mod socket;
mod uri;

pub use amqp10::Amqp10Connection;
pub use connection::{Connection, Purpose};
pub use decoder::{Delivery, Event};
pub use error::Error;
pub use handshake::Server;
pub use socket::{Socket, connect};
pub use uri::{InvalidUri, Uri};

//! Leveret's HTTP interface: RabbitMQ's management API. It holds no broker rule.

mod api;
mod caller;
mod error;
mod listeners;

pub use api::Api;
pub use caller::{Caller, Peer};
pub use error::Error;
pub use listeners::Listeners;

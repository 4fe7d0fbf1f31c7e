//! Leveret's HTTP interface: RabbitMQ's management API, and the console's files. It holds no broker rule.
//!
//! `routes` is the table of what is served. A `route` logs its `caller` in, reads the `body` and runs one
//! of the `handlers`, whose `reply` is made of `views` and `definitions`.

mod api;
mod attention;
mod body;
mod caller;
mod console;
mod cors;
mod definitions;
mod error;
mod handlers;
mod json;
mod leader;
mod lenient;
mod lifecycle;
mod listeners;
mod listing;
mod message_file;
mod metrics;
mod openapi;
mod origin;
mod path_prefix;
mod preconditions;
mod proxy;
mod query;
mod rates;
mod rebinding;
mod reply;
mod request;
mod route;
mod routes;
mod sessions;
mod sign_on;
mod sign_on_pages;
mod streamed;
mod table;
mod versioned;
mod views;

pub use api::Api;
pub use caller::{Caller, Peer, Role};
pub use error::Error;
pub use lifecycle::start_broker;
pub use listeners::Listeners;

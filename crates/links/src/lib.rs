//! Shovels and federation. Each *link* consumes a queue at its source, and publishes at its destination.
//!
//! Either end is a `Peer`: a session of this broker's engine, or a connection to another broker. A `Route` says what is
//! particular to a link. `link` keeps it connected, and its `forwarder` acks only what the destination has taken.
//! A URI is shown and logged only without its login and its query.

mod definition;
mod destination;
pub mod federation;
mod forwarder;
mod link;
mod local;
mod peer;
mod reading;
mod registry;
mod retries;
mod route;
pub mod shovel;
mod source;
mod status;
mod stored_offset;
mod window;
mod workers;

pub use definition::{Invalid, without_login};
pub use registry::Links;
pub use status::{LinkKind, LinkName, State, Status};

//! A node's gateway: it stands between the node's clients and whichever engine leads the cluster.
//!
//! It keeps each request until no leader will need it, and counts the events that it passes on. With those it
//! resumes its connections on the next leader, so that their clients notice only a pause. There is no I/O and no
//! clock here, and no protocol. `docs/internals/failover.md` explains both ends.

mod connection;
mod gateway;
mod messages;
mod requests;

pub use gateway::{Gateway, Settings};
pub use messages::{FromLeader, Message, Requests, ToLeader, decode, encode};

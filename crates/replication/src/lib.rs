//! Replication. The journal is the log of `openraft`, and only the leader runs a core.
//!
//! `replica` is this node's copy of the data, and `net` the way to the others. `formation` gets a node into
//! a cluster, `members` lets it in, `office` starts and stops the core, and `overseer` keeps the rest in order.
//! The server is their [`Host`]. `docs/cluster.md` is the manual.

mod cluster;
mod error;
mod formation;
mod host;
mod lease;
mod link;
mod members;
mod net;
mod node;
mod office;
mod overseer;
mod quorum;
mod replica;
mod rollback;
mod status;
mod types;

pub use cluster::{Cluster, stall_limit};
pub use error::Error;
pub use host::{Host, Office};
pub use lease::Lease;
pub use link::{Link, Passage, Refusal};
pub use net::{ClientTls, Guest, PeerTls, Stream};
pub use quorum::{Dismissed, Quorum};
pub use replica::{check_membership, detach, is_member, start_over};
pub use status::{Endpoint, Health, NodeStatus, Role, Status, Way};
pub use types::NodeId;

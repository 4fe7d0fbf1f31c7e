//! Replication. The journal is the log of `openraft`, and only the leader runs an engine.
//!
//! `replica` is this node's copy of the data, and `net` the connections to the others. `formation` gets a
//! node into a cluster, `discovery` finds its peers by DNS,
//! `members` admits it on the leader, `leadership` starts and stops the engine, `leader`
//! drives it, `forwarding` links this node's gateway to it, `peer_monitor` polls the other nodes, and `scrubbing`
//! heals damaged segments.
//!
//! The process implements [`ClusterHost`]. Disk, threads and network come from a [`Machine`] and a [`Transport`],
//! so that a seed can replay a whole cluster. `docs/internals/replication.md` is the manual.

mod cluster;
mod discovery;
mod error;
mod feature_level;
mod formation;
mod forwarding;
mod handle;
mod host;
mod leader;
mod leader_route;
mod leadership;
mod lease;
mod link;
mod log_retention;
mod machine;
mod members;
mod net;
mod node;
mod peer_monitor;
mod replica;
mod rollback;
mod runtime;
mod scrubbing;
mod status;
mod types;

pub use cluster::{Cluster, Participant, Storage, stall_limit};
pub use error::Error;
pub use feature_level::UnsupportedLevel;
pub use handle::{ClusterHandle, ProxyStream, Refusal};
pub use host::{ClusterHost, JournalReport, LeaderEngine, LeaderResources, Outputs};
pub use lease::Lease;
pub use machine::{Machine, Task};
pub use net::{OnAccept, PeerSocket, PeerTls, Transport, reencode_request};
pub use replica::{check_membership, detach, is_member, schedule_resync};
pub use status::{Endpoint, Health, LeaderChange, LeaderRoute, NodeStatus, Role, Status};
pub use types::NodeId;

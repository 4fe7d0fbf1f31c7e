//! Replication. The journal is the log of `openraft`, and only the leader runs an engine.
//!
//! `replica` is this node's copy of the data, and `net` the connections to the others. `formation` gets a
//! node into a cluster, `members` admits it on the leader, `leadership` starts and stops the engine, and
//! `peer_monitor` polls the other nodes. The process implements [`ClusterHost`]. `docs/internals/replication.md` is the
//! manual.

mod cluster;
mod error;
mod feature_level;
mod formation;
mod handle;
mod host;
mod leader_route;
mod leadership;
mod lease;
mod log_retention;
mod members;
mod net;
mod node;
mod peer_monitor;
mod replica;
mod replicated_log;
mod rollback;
mod status;
mod types;

pub use cluster::{Cluster, stall_limit};
pub use error::Error;
pub use feature_level::UnsupportedLevel;
pub use handle::{ClusterHandle, ProxyStream, Refusal};
pub use host::{ClusterHost, LeaderResources};
pub use lease::Lease;
pub use net::{ClientTls, PeerSocket, PeerTls, ProxiedClient};
pub use replica::{check_membership, detach, is_member, schedule_resync};
pub use replicated_log::{NotLeader, ReplicatedLog};
pub use status::{Endpoint, Health, LeaderRoute, NodeStatus, Role, Status};
pub use types::NodeId;

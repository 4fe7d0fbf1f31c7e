//! The threads and sockets that join Leveret's engine and store.
//!
//! The engine is one state machine behind one lock, which a thread takes once for a whole batch of work.
//! Network threads read, parse, encode and write outside it, and the journal, pager and maintenance threads use the
//! disk outside it. No thread holds the lock across a system call. In a cluster, the network threads serve the node's
//! gateway instead.

mod alarms;
mod clock;
mod cluster;
mod commands;
mod descriptors;
mod error;
mod event_log;
mod federation;
mod handle;
mod journal;
mod listener;
mod local;
mod logins;
mod lone_pod;
mod machine;
mod maintenance;
mod merger;
mod meters;
mod network;
mod origins;
mod pager;
mod server;
mod services;
mod settings;
mod shard;
mod spin;
mod stats;
mod timed_mutex;
mod tls;
mod vhost_defaults;
mod watchdog;

pub use alarms::{Alarms, Resources};
pub use cluster::{ClusterIdentity, ProxiedRequests, RecoveryAction};
pub use descriptors::DescriptorBudget;
pub use error::Error;
pub use federation::FederationWatch;
pub use handle::{Handle, Stopped};
pub use leveret_auth::CallCounts;
pub use leveret_model::FeatureLevel;
pub use local::{DISK_TIMEOUT, LocalConnection, SessionError};
pub use machine::{full_node_name, short_node_name};
pub use meters::{JournalTotals, Latencies};
pub use origins::is_public_host;
pub use stats::{Listener, NodeStats, Protocol};
pub use tls::{Certificates, Served, ServedCertificate, explain_tls_failure, reload_certificates};

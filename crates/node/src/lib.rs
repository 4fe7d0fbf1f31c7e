//! The threads and sockets that join Leveret's core and store.
//!
//! The core is one state machine behind one lock, which a thread takes once for a whole batch of work.
//! Network threads read, split and write outside it; so do the journal, the pager and the keeper with
//! the disk. No thread holds the lock across a system call.

mod alarms;
mod clock;
mod cluster;
mod descriptors;
mod error;
mod handle;
mod journal;
mod keeper;
mod listener;
mod machine;
mod merger;
mod meters;
mod network;
mod node;
mod notices;
mod pager;
mod server;
mod settings;
mod tls;
mod vhost_defaults;
mod vigil;
mod vitals;
mod watchdog;

pub use alarms::{Alarms, Resources};
pub use cluster::{ClusterIdentity, RelayedRequests, Remedy};
pub use descriptors::Allowance;
pub use error::Error;
pub use handle::{Handle, Stopped};
pub use machine::{full_node_name, short_node_name};
pub use meters::{JournalTotals, Latencies};
pub use tls::{Certificates, TlsFileError, explain_tls_failure, reload_certificates};
pub use vitals::{Listener, Protocol, Vitals};

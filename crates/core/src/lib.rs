//! Leveret's broker rules, as a state machine without I/O.
//!
//! Commands and the time go in; batches of records, read requests and outputs come out. There is no
//! socket, file, clock or lock here, so a seed replays any test. `Broker` says how to drive it.

mod arguments;
mod bodies;
mod broker;
mod checkpoint;
mod connection;
mod definitions;
mod gate;
mod id_set;
mod ids;
mod log;
mod message;
mod name;
mod notice;
mod password;
mod queue;
mod random;
mod record;
mod routing;
mod settings;
mod state;
mod timers;
mod varint;

pub use broker::{Broker, ReadRequest};
pub use checkpoint::{Recovery, Snapshot};
pub use definitions::QueueType;
pub use gate::Output;
pub use ids::{BatchNumber, ConnectionId, MessageId, Time};
pub use log::{Batch, Urgency};
pub use message::Message;
pub use name::Name;
pub use notice::{Ending, Notice};
pub use random::Seed;
pub use record::DeathReason;
pub use settings::Settings;

//! Leveret's broker rules, as a state machine without I/O.
//!
//! Commands and the time go in; batches of records, read requests and outputs come out. There is no
//! socket, file, clock or lock here, so a seed replays any test. `Broker` says how to drive it.

mod accounts;
mod arguments;
mod arrivals;
mod bodies;
mod broker;
mod checkpoint;
mod connection;
mod counts;
mod definitions;
mod gate;
mod id_set;
mod ids;
mod log;
mod logins;
mod message;
mod name;
mod notice;
mod password;
mod pattern;
mod policy;
mod queue;
mod random;
mod record;
mod routing;
mod settings;
mod specs;
mod state;
mod timers;
mod varint;
mod views;

pub use accounts::{Limits, Permission, TopicPermission, User};
pub use broker::{Broker, Fetch, FetchMode, FetchedMessage, Progress, Publication, Published, ReadRequest};
pub use checkpoint::{Recovery, Snapshot};
pub use counts::{
    Churn, DeadLetterStrategy, Deliveries, ExchangeCounts, Histogram, LoginCounts, Publishes, QueueCounts,
    Traffic,
};
pub use definitions::{
    ExchangeDefinition, ExchangeKind, Parameter, QueueDefinition, QueueType, VhostDefinition,
};
pub use gate::Output;
pub use ids::{
    BatchNumber, ChannelId, ConnectionId, ConsumerId, ExchangeId, MessageId, QueueId, Time, VhostId,
};
pub use log::{Batch, Urgency};
pub use logins::{Administrators, LoginRefusal};
pub use message::{Envelope, Message};
pub use name::{Arguments, Name};
pub use notice::{Ending, Notice};
pub use password::{HashAlgorithm, PasswordHash};
pub use pattern::Pattern;
pub use policy::{ApplyTo, PoliciesInForce, Policy, PolicyKind};
pub use queue::contents::Tally;
pub use random::Seed;
pub use record::DeathReason;
pub use settings::{Furnishing, Mechanism, Settings};
pub use specs::{
    Actor, BindingSpec, Conditions, Definitions, DestinationKind, ExchangeSpec, Password, Put, QueueSpec,
    UserSpec, VhostSpec,
};
pub use views::{
    BindingView, ChannelView, ConnectionIdentity, ConnectionView, ConsumerView, ExchangeView, Overview,
    QueueView, TlsDetails, Totals,
};

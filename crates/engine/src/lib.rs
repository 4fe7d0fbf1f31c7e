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
mod checksums;
mod connection;
mod contradictions;
mod counts;
mod definitions;
mod duration;
mod failures;
mod fate;
mod feature_level;
mod footprint;
mod gate;
mod id_set;
mod ids;
mod imported_files;
mod interceptors;
mod ledger;
mod log;
mod logins;
mod lookups;
mod loopback;
mod message;
mod meter;
mod misspelling;
mod name;
mod notice;
mod password;
mod password_rules;
mod pattern;
mod policy;
mod queue;
mod quotas;
mod random;
mod receipt;
mod record;
mod routing;
mod rows;
mod salvage;
mod settings;
mod specs;
mod stamp;
mod state;
mod storage;
mod timers;
mod undelivered;
mod varint;
mod vhost_defaults;
mod views;

pub use accounts::{GUEST, Limits, Permission, TopicPermission, User};
pub use broker::{
    Broker, Cancellation, Effect, Fetch, FetchMode, FetchedMessage, Forecast, GroupHead, Holder, Holding,
    Hop, Loan, Peek, PeekedMessage, Progress, Proposal, Publication, Published, QueueSettings, ReadRequest,
    Replay, SettingSource, Source, Struggler, Symptoms, Trial,
};
pub use checkpoint::{Recovery, Snapshot};
pub use counts::{
    Churn, DeadLetterStrategy, Deliveries, DiskCounts, ExchangeCounts, GuaranteeCounts, Histogram,
    LoginCounts, Publishes, QueueCounts, Traffic,
};
pub use definitions::{
    ExchangeDefinition, ExchangeKind, Parameter, QueueDefinition, QueueType, Role, VhostDefinition,
};
pub use fate::{DeathReason, Outcome};
pub use feature_level::FeatureLevel;
pub use gate::Output;
pub use ids::{
    BatchNumber, ChannelId, ConnectionId, ConsumerId, ExchangeId, MessageId, QueueId, Time, VhostId,
};
pub use imported_files::ImportedFiles;
pub use interceptors::Interceptors;
pub use ledger::{Census, Recipient, Standing, StandingKind, Trace, TraceEvent};
pub use log::{Batch, Urgency};
pub use logins::{ApiUsers, LoginRefusal};
pub use lookups::KeyLookup;
pub use loopback::LoopbackUsers;
pub use message::{Envelope, Message};
pub use meter::TURN_STEPS;
pub use misspelling::Misspelling;
pub use name::{Arguments, Name};
pub use notice::{Dropped, Ending, Notice, StrayFate};
pub use password::{HashAlgorithm, PasswordHash};
pub use password_rules::PasswordRules;
pub use pattern::Pattern;
pub use policy::{ApplyTo, PoliciesInForce, Policy, PolicyKind};
pub use queue::deduplication::FirstCopy;
pub use queue::level::MessageState;
pub use queue::retry::Setback;
pub use queue::tally::Tally;
pub use quotas::Quotas;
pub use random::Seed;
pub use record::CLUSTER_RECORD;
pub use routing::unroutable::{OnUnroutable, Unroutable};
pub use rows::Row;
pub use salvage::{Account, SHELTER, Salvage, Salvaged, SalvagedQueue};
pub use settings::{Furnishing, Mechanism, Settings};
pub use specs::{
    Actor, BindingSpec, Conditions, Definitions, DestinationKind, ExchangeSpec, ImportOutcome, Password, Put,
    QueueSpec, UserSpec, VhostSpec,
};
pub use undelivered::{Origin as UndeliveredOrigin, Reason as UndeliveredReason, UNDELIVERED, Undelivered};
pub use vhost_defaults::VhostDefaults;
pub use views::{
    BindingView, ChannelView, ConnectionIdentity, ConnectionView, ConsumerView, ExchangeView, GroupsView,
    LevelView, Overview, QueueView, TlsDetails, Totals, UndeliveredTotals,
};

//! Leveret's broker rules, as a state machine without I/O that knows no protocol.
//!
//! Requests, commands and the time go in; batches of records, read requests and events come out. There is no
//! socket, file, clock or lock here, so a seed replays any test. [`Engine`] says how to drive it.
//!
//! A module imports only from those below it in this list:
//!
//! | Module | Owns |
//! |---|---|
//! | `engine`, `disk_port`, `backend_port` | The parts below, and the order of a step |
//! | `inspect` | Nothing: it reads for operators |
//! | `admin` | Operators' commands, and the jobs that do long ones in slices |
//! | `session` | Connections, sessions, consumers, credit and the gate; resuming them in a cluster |
//! | `enqueue` | The way of a message into its queues: routes, duplicates, dead letters, receipts |
//! | `topology` | Declaring, binding and deleting, with their permission checks |
//! | `state` | All that survives a restart, with checkpoints and replay |
//! | `audit` | Nothing: it describes changes, and adds them to the audit trail |
//! | `queue` | One queue's messages, rules and consumers |
//! | `stream` | One stream's offsets, retention and cursors |
//! | `runtime` | The context that all of the above act in: time, scheduler, counts, log |
//! | `routing` | Exchanges and their bindings |
//! | `catalog` | Users, virtual hosts, policies, and the arguments that are known |
//! | `storage` | The body cache and the index rows in memory |
//! | `journal` | Records, and the batches on their way to disk |

mod admin;
mod audit;
mod backend_port;
mod catalog;
mod cpu_cache;
mod disk_port;
mod engine;
mod enqueue;
mod inspect;
mod journal;
mod meter;
mod queue;
mod routing;
mod runtime;
mod session;
mod settings;
mod state;
mod storage;
mod stream;
mod topology;

pub use admin::jobs::{Execution, FinishedJob};
pub use admin::proposal::Proposal;
pub use admin::risk::{ProposedRules, Risk};
pub use backend_port::BackendPort;
pub use catalog::arguments::misspelling::Misspelling;
pub use catalog::interceptors::Interceptors;
pub use catalog::logins::{ApiLogins, ApiUsers, Identity, LoginCounts, LoginRefusal};
pub use catalog::loopback::LoopbackUsers;
pub use catalog::password_rules::PasswordRules;
pub use catalog::policy::{IGNORED_POLICY_KEYS, PoliciesInForce};
pub use catalog::quotas::Quotas;
pub use catalog::spelling::is_named;
pub use catalog::vhost_defaults::VhostDefaults;
pub use cpu_cache::prefetch;
pub use disk_port::DiskPort;
pub use engine::Engine;
pub use inspect::audit::AuditStatus;
pub use inspect::catalog::CatalogReader;
pub use inspect::diagnostics::{MostRedelivered, QueueDiagnostics};
pub use inspect::federation::{FederatedDefinition, FederatedView, FederationReader};
pub use inspect::ledger::LedgerReader;
pub use inspect::migrations::{MigrationReader, MigrationView};
pub use inspect::overview::OverviewScan;
pub use inspect::policy_preview::{Effect, OverridesPreview, SettingsChange};
pub use inspect::previews::PreviewReader;
pub use inspect::queue_settings::{QueueSettings, SettingSource};
pub use inspect::route_preview::{Hop, RoutePreview};
pub use inspect::status::StatusReader;
pub use inspect::topology::{BindingCursor, TopologyReader};
pub use inspect::views::{
    BindingView, ExchangeView, GroupsView, LevelView, Overview, QueueView, Totals, UndeliveredTotals,
};
pub use journal::batches::{Batch, Urgency};
pub use journal::record::CLUSTER_RECORD;
pub use journal::row::Row;
pub use meter::TURN_STEPS;
pub use queue::groups::head::GroupHead;
pub use queue::ledger::line::{Recipient, Transfer};
pub use queue::ledger::scan::{LedgerScan, MessageStatus, StatusKind};
pub use queue::ledger::trace::{Trace, TraceEvent, Traced};
pub use queue::paging::ReadRequest;
pub use queue::retry::RedeliveryCause;
pub use queue::tally::Tally;
pub use routing::exchange::ExchangeCounts;
pub use routing::unroutable::{OnUnroutable, Unroutable};
pub use runtime::backend_calls::{BackendCall, PendingLogin, PendingQuestions};
pub use runtime::counts::{
    Churn, DeadLetterStrategy, DeliveriesByProtocol, DeliveryCounts, DiskCounts, GuaranteeCounts, Histogram,
    PublishCounts, QueueCounts, Traffic,
};
pub use runtime::log_event::{CloseCause, DeadLetterFallback, Dropped, LogEvent};
pub use runtime::random::Seed;
pub use session::gateway_port::{GatewayPort, NotResumable};
pub use session::listing::ClientsReader;
pub use session::mqtt::views::{MqttReader, MqttSessionId};
pub use session::views::{ConnectionView, ConsumerView, MqttSessionView, SessionView, UnackedSummary};
pub use settings::{AuditSettings, DefaultAccount, EventExchange, LoginOrder, MqttSettings, Settings};
pub use state::checkpoint::DurableState;
pub use state::salvage::accounts::Account;
pub use state::salvage::lost_and_found::LOST_AND_FOUND;
pub use state::salvage::{Salvage, Salvaged, SalvagedQueue};
pub use state::snapshot::{PendingSnapshot, Snapshot};
pub use storage::cache::read_back::{BUCKET_SEQUENCES, MAX_SHARING_BYTES};
pub use storage::index::lookups::KeyLookup;
pub use stream::misses::Misses;
pub use stream::views::{CursorView, Lag, PublisherView, StoredOffsetView, StreamView};

//! Copies of what the broker holds, as plain data, to be shown once its lock is released.

use leveret_model::{
    Arguments, ConnectionIdentity, DestinationKind, ExchangeDefinition, Name, Protocol, QueueDefinition,
    Time, VhostId,
};

use crate::catalog::logins::LoginCounts;
use crate::catalog::policy::PoliciesInForce;
use crate::queue::tally::Tally;
use crate::routing::exchange::ExchangeCounts;
use crate::routing::unroutable::Unroutable;
use crate::runtime::counts::{Churn, DeliveriesByProtocol, DiskCounts, Histogram, QueueCounts, Traffic};
use crate::stream::views::StreamView;

/// What there is in one virtual host, or in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub connections: u64,
    pub channels: u64,
    /// The sessions that have published, by `Protocol as usize`.
    pub publishers: [u64; Protocol::ALL.len()],
    pub consumers: u64,
    /// Those of connections from the network, by `Protocol as usize`.
    pub consumers_by_protocol: [u64; Protocol::ALL.len()],
    pub connections_by_protocol: [u64; Protocol::ALL.len()],
    pub exchanges: u64,
    pub queues: u64,
    pub ready: Tally,
    /// The part of `ready` that streams keep.
    pub in_streams: Tally,
    pub unacked: Tally,
    /// For a retry, in a queue.
    pub waiting: Tally,
    /// In an exchange.
    pub delayed: Tally,
    pub undelivered: UndeliveredTotals,
    pub traffic: Traffic,
}

/// Of `amq.leveret.undelivered`, which no other total includes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UndeliveredTotals {
    pub messages: u64,
    /// What counts towards the limit, which is more than the bodies.
    pub bytes: u64,
    /// How many have come since the start, and how many have been dropped for their age or for room.
    pub kept: u64,
    pub dropped: u64,
}

#[derive(Clone, Debug)]
pub struct Overview {
    pub now: Time,
    pub started_at: Time,
    pub alarm: Option<String>,
    /// Its traffic includes that of virtual hosts that have been deleted.
    pub totals: Totals,
    pub by_vhost: Vec<(VhostId, Name, Totals)>,
    pub churn: Churn,
    pub disk: DiskCounts,
    pub deliveries: DeliveriesByProtocol,
    pub amqp_logins: LoginCounts,
    pub http_logins: LoginCounts,
    pub message_size_bytes: Histogram,
    /// From a publish to the sync that lets its confirm out, for messages that are journalled.
    pub confirm_latency_ms: Histogram,
}

#[derive(Clone, Debug)]
pub struct ExchangeView {
    pub vhost: Name,
    pub definition: ExchangeDefinition,
    pub policy: Option<Name>,
    pub alternate: Option<Name>,
    pub counts: ExchangeCounts,
    pub unroutable: Unroutable,
    pub delayed: Tally,
    pub delays_dropped: u64,
}

#[derive(Clone, Debug)]
pub struct QueueView {
    pub vhost: Name,
    pub definition: QueueDefinition,
    pub policies: Option<PoliciesInForce>,
    pub owner: Option<ConnectionIdentity>,
    pub delivery_limit: Option<u64>,
    pub ready: Tally,
    pub unacked: Tally,
    pub waiting: Tally,
    /// The messages that a migration holds back from it, which are in no other count.
    pub held: u64,
    pub oldest_held_age_ms: Option<u64>,
    /// No waiting message is due before this.
    pub next_retry_at: Option<Time>,
    pub groups: Option<GroupsView>,
    /// Its ledger knows of every message that has come since.
    pub ledger_kept_since: Option<Time>,
    pub consumers: usize,
    pub exclusive_consumer_tag: Option<Name>,
    pub single_active_consumer_tag: Option<Name>,
    /// From 0 to 1: how much of about the last ten seconds a consumer had room.
    pub consumer_utilisation: f64,
    /// The time since its arrival. For a message that is only on disk it may be too low: such a message
    /// from before a restart counts from the restart.
    pub oldest_ready_age_ms: Option<u64>,
    pub oldest_unacked_age_ms: Option<u64>,
    /// The `timestamp` property of the next message, if that is in memory.
    pub head_timestamp: Option<u64>,
    pub counts: QueueCounts,
    /// For a stream, `ready` has all that it keeps.
    pub stream: Option<StreamView>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindingView {
    pub vhost: Name,
    pub source: Name,
    pub destination: Name,
    pub destination_kind: DestinationKind,
    pub routing_key: Name,
    pub arguments: Arguments,
}

/// Both figures are inexact for a moment after a start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupsView {
    /// The keys that have a message in the queue.
    pub count: u64,
    /// The ready messages that wait for an earlier one with their key.
    pub blocked_messages: u64,
}

/// The messages of one priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LevelView {
    pub priority: u8,
    pub ready: u64,
    pub waiting: u64,
    pub unacked: u64,
}

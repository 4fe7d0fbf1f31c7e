//! What needs an operator's attention. A finding has facts and no sentence, which the console words.

mod gather;
mod links;
mod queues;
mod streams;
#[cfg(test)]
mod tests;
mod trend;

use std::cmp::{Ordering, Reverse};

use leveret_engine::{ExchangeView, Misspelling, UndeliveredTotals, Unroutable};
use leveret_model::{Name, Time, UNDELIVERED};
use leveret_node::{Alarms, NodeStats, full_node_name};
use leveret_replication::Status;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::gather::{in_queues, in_vhosts};
use crate::listing::Listed;
use crate::views::Moment;
use crate::views::cluster::Succession;

/// What happened longer ago than this is no longer news.
const RECENT_SECONDS: u64 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Messages are being lost or refused.
    Critical,
    Warning,
    Notice,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// Empty for the node.
    pub vhost: String,
    /// Of the queue; for `unroutable` of the exchange; for a link, as its `link` says; where `vhost` is empty, of the node.
    pub name: String,
    /// Present for a queue that is exclusive to a connection, whose messages no other can look at.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,
    #[serde(flatten)]
    pub trouble: Trouble,
}

impl Finding {
    /// By severity, and then by the number of messages that it concerns.
    pub fn worst_first(&self, other: &Self) -> Ordering {
        let rank = |it: &Self| (it.severity, Reverse(it.trouble.messages()));
        (rank(self), &self.vhost, &self.name).cmp(&(rank(other), &other.vhost, &other.name))
    }
}

impl Listed for Finding {
    fn name(&self) -> &str {
        &self.name
    }
}

/// A consumer, or a channel that gets messages.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Client {
    connection: String,
    channel: String,
    user_provided_name: Option<String>,
    consumer_tag: Option<String>,
}

/// A consumer of a stream, or a stored offset whose consumer is away.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "StreamReader")]
pub(crate) struct Reader {
    /// The name under which it stores its offset.
    name: Option<String>,
    /// Null for a stored offset.
    connection: Option<String>,
    user_provided_name: Option<String>,
}

/// A shovel, or a link of federation. Only users with the tag `monitoring` see its findings.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Link {
    /// What the finding's `name` is that of: `shovel`, `exchange` or `queue`.
    link: &'static str,
    id: String,
    /// Null for a shovel.
    upstream: Option<String>,
    reason: String,
}

/// "Recent" is the last ten minutes. Ids and keys are null if the message is only on disk, or if the
/// user may not read the queue.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Trouble {
    /// Publishers are blocked. `resource` is `memory` or `disk`.
    Alarm { resource: &'static str },
    /// Nine tenths of the file descriptors are in use.
    Descriptors { used: u64, limit: u64 },
    /// The clients of a revocation list are refused, since it has expired. `list` is its file or address.
    RevocationListExpired { list: String },
    /// A node of the cluster is out of reach. `spare_voters` is how many more may be lost.
    NodeDown { cause: String, spare_voters: i64 },
    /// This node has recently taken over as the leader.
    LeaderChanged(Succession),
    /// No queue took recent publishes. `count` is since the broker started. The keys take the read permission.
    Unroutable { count: u64, routing_keys: Vec<String>, latest_at: Moment },
    /// It is at its length limit, and refuses publishes.
    Full { messages: u64 },
    /// Recent dead letters found no queue, and are gone.
    DeadLettersDropped { count: u64 },
    /// One of its ends is not connected.
    LinkDown {
        #[serde(flatten)]
        link: Link,
        down_ms: u64,
    },
    /// Its destination does not take `messages`.
    LinkBlocked {
        #[serde(flatten)]
        link: Link,
        messages: u64,
    },
    /// Federation keeps messages in it for a downstream that is not connected. `arrived` is how many came recently.
    DownstreamAway { ready: u64, arrived: u64 },
    /// An operator has paused its deliveries, and `messages` are ready or wait for a retry.
    Paused { messages: u64 },
    /// A migration has held `messages` back from it, the oldest for 30 seconds or more.
    HeldByMigration { messages: u64 },
    /// `arrived` is how many came recently.
    NoConsumer { ready: u64, arrived: u64 },
    /// Messages are ready, and for five seconds or more no consumer has had room for one.
    PrefetchFull { ready: u64, consumers: usize, held: u64, stalled_ms: u64, client: Client },
    /// `clients` have each held a message for a minute or more, and acked nothing meanwhile. They hold `held`
    /// in all, and `client` holds the most.
    NotAcking { clients: usize, held: u64, held_ms: u64, client: Client },
    /// Deliveries have used three quarters of their time.
    NearTimeout { count: u64, time_left_ms: u64, client: Client },
    /// One message has failed three times or more. `state` is as in a peek.
    Failing { failures: u32, state: &'static str, message_id: Option<String> },
    /// In a queue that counts no failures, messages keep coming back. `count` is of the last minute.
    Redelivering { count: u64 },
    /// A group's first message waits for a retry, or `client` has held it for 30 seconds or more.
    /// `blocked` is of all groups.
    BlockedGroup { blocked: u64, group: Option<String>, message_id: Option<String>, client: Option<Client> },
    /// The backlog has grown in the last minute, and its oldest message is 30 seconds old or more.
    FallingBehind { ready: u64, arrived: u64, settled: u64 },
    /// Retention is about to drop messages of a stream that `readers` have not had. `reader` is the nearest to
    /// that: it is `lag` messages behind, and has about `time_left_ms`.
    NearRetention { readers: usize, reader: Reader, lag: u64, time_left_ms: u64 },
    /// Retention has lately dropped messages of a stream that `readers` had not had. `reader` has missed the most.
    Overtaken { readers: usize, reader: Reader, missed: u64 },
    /// Nobody consumes them. `arrived` is how many came recently.
    DeadLetters { ready: u64, arrived: u64 },
    /// The broker has kept messages that had no other place. `dropped` is how many it has had to drop from
    /// there since it started, for their age or for room. Only administrators see this.
    Undelivered { messages: u64, bytes: u64, dropped: u64 },
    /// Recent messages had no `message_id`, or lacked the header that is to take its place. Those
    /// `without_key` are not deduplicated, and those `without_id` have no history in the ledger.
    MissingIds { without_key: u64, without_id: u64 },
    /// An argument has no effect, and looks like `suggestion`. `of` is `queue` or `exchange`.
    MisspeltArgument { of: &'static str, argument: String, suggestion: &'static str },
}

impl Trouble {
    fn misspelt(of: &'static str, Misspelling { given, meant }: Misspelling) -> Self {
        Self::MisspeltArgument { of, argument: given.to_string(), suggestion: meant }
    }

    /// Whether the finding's `name` is that of an exchange.
    pub fn is_of_exchange(&self) -> bool {
        matches!(self, Self::Unroutable { .. } | Self::MisspeltArgument { of: "exchange", .. })
    }

    /// Whether the finding's `name` is that of a shovel, or of what a link of federation leads to.
    pub fn is_of_link(&self) -> bool {
        matches!(self, Self::LinkDown { .. } | Self::LinkBlocked { .. })
    }

    /// What troubles a node concerns all messages.
    fn messages(&self) -> u64 {
        match *self {
            Self::Alarm { .. }
            | Self::Descriptors { .. }
            | Self::RevocationListExpired { .. }
            | Self::NodeDown { .. }
            | Self::LeaderChanged(_) => u64::MAX,
            Self::Unroutable { count, .. }
            | Self::DeadLettersDropped { count }
            | Self::NearTimeout { count, .. }
            | Self::Redelivering { count } => count,
            Self::NoConsumer { ready, .. }
            | Self::DownstreamAway { ready, .. }
            | Self::FallingBehind { ready, .. }
            | Self::DeadLetters { ready, .. } => ready,
            Self::Full { messages }
            | Self::Paused { messages }
            | Self::HeldByMigration { messages }
            | Self::LinkBlocked { messages, .. } => messages,
            // Its source is out of reach, so any number may wait there.
            Self::LinkDown { .. } => u64::MAX,
            Self::PrefetchFull { ready, held, .. } => ready + held,
            Self::NotAcking { held, .. } => held,
            Self::BlockedGroup { blocked, .. } => blocked,
            Self::Undelivered { messages, dropped, .. } => messages + dropped,
            Self::MissingIds { without_key, without_id } => without_key.max(without_id),
            Self::NearRetention { lag, .. } => lag,
            Self::Overtaken { missed, .. } => missed,
            Self::Failing { .. } => 1,
            Self::MisspeltArgument { .. } => 0,
        }
    }

    fn severity(&self) -> Severity {
        match self {
            Self::Alarm { .. }
            | Self::RevocationListExpired { .. }
            | Self::Full { .. }
            | Self::DeadLettersDropped { .. }
            | Self::Overtaken { .. }
            | Self::Undelivered { dropped: 1.., .. }
            | Self::Unroutable { .. } => Severity::Critical,
            Self::NoConsumer { arrived: 0, .. }
            | Self::DownstreamAway { arrived: 0, .. }
            | Self::DeadLetters { arrived: 0, .. }
            | Self::LeaderChanged(_) => Severity::Notice,
            _ => Severity::Warning,
        }
    }

    fn at(self, vhost: impl ToString, name: impl ToString) -> Finding {
        Finding {
            severity: self.severity(),
            vhost: vhost.to_string(),
            name: name.to_string(),
            exclusive: false,
            trouble: self,
        }
    }
}

/// Every user's publishers are blocked by an alarm, but only some users may see the node's figures.
pub(crate) fn of_node(node_stats: &NodeStats, shows_figures: bool) -> Vec<Finding> {
    let lack = descriptors(node_stats.open_descriptors, node_stats.descriptors_for_clients())
        .filter(|_| shows_figures);
    let expired = node_stats.expired_revocation_list.clone().filter(|_| shows_figures);
    let expired = expired.map(|list| Trouble::RevocationListExpired { list });
    alarms(node_stats.alarms)
        .chain(lack)
        .chain(expired)
        .map(|trouble| trouble.at("", &node_stats.node_name))
        .collect()
}

pub(crate) fn alarms_of_other_nodes(status: &Status) -> Vec<Finding> {
    let reachable =
        status.others().filter_map(|node| Some((full_node_name(&node.name), node.health.as_ref().ok()?)));
    reachable.flat_map(|(name, health)| alarms(health.into()).map(move |it| it.at("", &name))).collect()
}

pub(crate) fn of_cluster(status: &Status) -> Vec<Finding> {
    let down = status.others().filter_map(|node| {
        let (cause, spare_voters) = (node.health.as_ref().err()?.clone(), status.spare_voters());
        Some(Trouble::NodeDown { cause, spare_voters }.at("", full_node_name(&node.name)))
    });
    let change = status.leader_change.as_ref().filter(|it| it.age.as_secs() < RECENT_SECONDS);
    let change = change
        .zip(status.leader.as_ref())
        .map(|(change, leader)| Trouble::LeaderChanged(change.into()).at("", full_node_name(leader)));
    down.chain(change).collect()
}

fn alarms(raised: Alarms) -> impl Iterator<Item = Trouble> {
    raised.resources().map(|resource| Trouble::Alarm { resource })
}

fn descriptors(used: u64, limit: u64) -> Option<Trouble> {
    (used >= limit - limit / 10).then_some(Trouble::Descriptors { used, limit })
}

fn of_exchange(exchange: &ExchangeView, shows_keys: bool, now: Time) -> Vec<Finding> {
    let misspelt = Misspelling::in_exchange(exchange.definition.arguments.table());
    let troubles = misspelt.into_iter().map(|it| Trouble::misspelt("exchange", it));
    let troubles = unroutable(&exchange.unroutable, shows_keys, now).into_iter().chain(troubles);
    troubles.map(|trouble| trouble.at(&exchange.vhost, &exchange.definition.name)).collect()
}

fn of_undelivered(vhost: &Name, totals: UndeliveredTotals) -> Option<Finding> {
    let UndeliveredTotals { messages, bytes, dropped, .. } = totals;
    (messages > 0).then(|| Trouble::Undelivered { messages, bytes, dropped }.at(vhost, UNDELIVERED))
}

fn unroutable(publishes: &Unroutable, shows_keys: bool, now: Time) -> Option<Trouble> {
    let recent = publishes.latest.iter().filter(|(_, at)| at.plus_ms(RECENT_SECONDS * 1000) > now);
    Some(Trouble::Unroutable {
        count: publishes.count,
        latest_at: Moment(recent.clone().next()?.1),
        routing_keys: recent.filter(|_| shows_keys).map(|(key, _)| key.to_string()).collect(),
    })
}

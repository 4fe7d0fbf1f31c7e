//! Exchanges, queues and bindings.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_engine::{BindingView, Engine, ExchangeView, LevelView, QueueView};
use leveret_model::{ExchangeKind, Name, QueueId, QueueType};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::clients::{ConnectionDetails, Consumer};
use super::guarantees::GuaranteeStats;
use super::streams::{Replicas, StreamFields};
use super::{MessageStats, Moment, text};
use crate::definitions::topology as defined;
use crate::listing::Listed;
use crate::rates::{Enqueued, Figures, Lengths, Measure, Rates, Routed, Subject};
use crate::table::Fields;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Exchange {
    #[serde(flatten)]
    definition: defined::Exchange,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<Figures<Routed>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unroutable: Option<Unroutable>,
    #[serde(flatten)]
    delays: Option<Delays>,
}

/// The publishes that no queue took, since the broker started.
#[derive(Serialize, JsonSchema)]
struct Unroutable {
    count: u64,
    /// Up to ten different routing keys, latest first.
    latest: Vec<UnroutableKey>,
}

#[derive(Serialize, JsonSchema)]
struct UnroutableKey {
    routing_key: String,
    at: Moment,
}

/// Only for the type `x-delayed-message`.
#[derive(Serialize, JsonSchema)]
struct Delays {
    messages_delayed: u64,
    /// Those that found no route when they were due.
    delays_dropped: u64,
}

impl Exchange {
    pub fn new(view: ExchangeView, rates: &Rates) -> Self {
        let latest = view.unroutable.latest.iter();
        let latest = latest.map(|(key, at)| UnroutableKey { routing_key: key.to_string(), at: Moment(*at) });
        let delays = Delays { messages_delayed: view.delayed.count, delays_dropped: view.delays_dropped };
        Self {
            definition: (&view).into(),
            unroutable: rates
                .are_wanted()
                .then(|| Unroutable { count: view.unroutable.count, latest: latest.collect() }),
            delays: (view.definition.kind == ExchangeKind::Delayed).then_some(delays),
            message_stats: rates
                .are_wanted()
                .then(|| rates.of(&[Subject::Exchange(view.definition.id)], view.counts)),
            policy: text(view.policy),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Queue {
    #[serde(flatten)]
    definition: defined::Queue,
    r#type: &'static str,
    node: String,
    state: &'static str,
    /// It takes messages, and gives out none.
    paused: bool,
    /// Those that wait until `leveret migrate` has moved the older ones. They are in no other count.
    #[serde(skip_serializing_if = "Option::is_none")]
    messages_held: Option<u64>,
    exclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_pid_details: Option<ConnectionDetails>,
    policy: Option<String>,
    operator_policy: Option<String>,
    effective_policy_definition: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_limit: Option<DeliveryLimit>,
    #[serde(flatten)]
    lengths: Figures<Lengths>,
    message_bytes: u64,
    message_bytes_ready: u64,
    message_bytes_unacknowledged: u64,
    message_bytes_waiting: u64,
    /// No waiting message is due before this.
    next_retry_at: Option<Moment>,
    /// The keys that have a message in the queue. Null without `x-group-by`.
    groups: Option<u64>,
    /// The ready messages that wait for an earlier one of their group.
    messages_blocked: u64,
    /// The ledger knows of every message that has come since. Null without `x-ledger-ttl`.
    ledger_kept_since: Option<Moment>,
    /// The `timestamp` property of the next message, if that is in memory.
    head_message_timestamp: Option<u64>,
    oldest_ready_age_ms: Option<u64>,
    oldest_unacknowledged_age_ms: Option<u64>,
    consumers: usize,
    /// From 0 to 1: how much of the recent past a consumer had room.
    consumer_capacity: f64,
    /// The older name of `consumer_capacity`.
    consumer_utilisation: f64,
    exclusive_consumer_tag: Option<String>,
    single_active_consumer_tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats<Enqueued>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    guarantee_stats: Option<GuaranteeStats>,
    #[serde(flatten)]
    stream: Option<StreamFields>,
    /// Not in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_details: Option<Vec<Consumer>>,
    #[serde(flatten)]
    pub particulars: Option<Particulars>,
}

/// Not in lists.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Particulars {
    /// Highest first, and only those that have a message.
    priority_levels: Vec<Level>,
    /// Where its dead letters are likely to be.
    dead_letter_queues: Vec<String>,
    holds_dead_letters: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PriorityLevel")]
struct Level {
    priority: u8,
    ready: u64,
    waiting: u64,
    unacked: u64,
}

impl Particulars {
    pub fn new(engine: &Engine, id: QueueId) -> Self {
        let level =
            |LevelView { priority, ready, waiting, unacked }| Level { priority, ready, waiting, unacked };
        Self {
            priority_levels: engine.topology().priority_levels(id).into_iter().map(level).collect(),
            dead_letter_queues: engine
                .previews()
                .dead_letter_queues(id)
                .iter()
                .map(Name::to_string)
                .collect(),
            holds_dead_letters: engine.topology().diagnostics(id).is_some_and(|it| it.holds_dead_letters),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DeliveryLimit {
    Unlimited,
    #[serde(untagged)]
    Of(u64),
}

impl Queue {
    pub fn new(view: QueueView, replicas: &Replicas, rates: &Rates) -> Self {
        let (definition, kind) = ((&view).into(), view.definition.kind);
        let (subject, policies) = ([Subject::Queue(view.definition.id)], view.policies.unwrap_or_default());
        let unlimited = (kind == QueueType::Quorum).then_some(DeliveryLimit::Unlimited);
        Self {
            definition,
            r#type: kind.name(),
            node: replicas.leader.clone(),
            state: "running",
            paused: view.definition.is_paused,
            messages_held: Some(view.held).filter(|&held| held > 0),
            exclusive: view.definition.exclusive,
            owner_pid_details: view.owner.as_ref().map(ConnectionDetails::from),
            policy: text(policies.policy),
            operator_policy: text(policies.operator_policy),
            effective_policy_definition: Fields(policies.definition),
            delivery_limit: view.delivery_limit.map(DeliveryLimit::Of).or(unlimited),
            lengths: rates.of(&subject, [view.ready, view.unacked, view.waiting]),
            message_bytes: view.ready.bytes + view.unacked.bytes + view.waiting.bytes,
            message_bytes_ready: view.ready.bytes,
            message_bytes_unacknowledged: view.unacked.bytes,
            message_bytes_waiting: view.waiting.bytes,
            next_retry_at: view.next_retry_at.map(Moment),
            groups: view.groups.map(|groups| groups.count),
            messages_blocked: view.groups.map_or(0, |groups| groups.blocked_messages),
            ledger_kept_since: view.ledger_kept_since.map(Moment),
            head_message_timestamp: view.head_timestamp,
            oldest_ready_age_ms: view.oldest_ready_age_ms,
            oldest_unacknowledged_age_ms: view.oldest_unacked_age_ms,
            consumers: view.consumers,
            consumer_capacity: view.consumer_utilisation,
            consumer_utilisation: view.consumer_utilisation,
            exclusive_consumer_tag: text(view.exclusive_consumer_tag),
            single_active_consumer_tag: text(view.single_active_consumer_tag),
            message_stats: MessageStats::new(rates, &subject, view.counts, view.counts.deliveries),
            guarantee_stats: rates.are_wanted().then(|| view.counts.guarantees.into()),
            stream: view.stream.map(|stream| StreamFields::new(&stream, view.consumers, replicas)),
            consumer_details: None,
            particulars: None,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Binding {
    #[serde(flatten)]
    pub definition: defined::Binding,
    /// Tells it from the other bindings between the same two ends.
    pub properties_key: String,
}

impl From<BindingView> for Binding {
    fn from(view: BindingView) -> Self {
        let definition = defined::Binding::from(view);
        Self { properties_key: properties_key(&definition.routing_key, &definition.arguments), definition }
    }
}

/// The escaped routing key, then `~` and a digest of the arguments if there are any.
pub(crate) fn properties_key(routing_key: &str, arguments: &Fields) -> String {
    let key = escape(routing_key).replace("%20", "+");
    if arguments.table().is_empty() {
        return match key.as_str() {
            "" => "~".into(),
            // A client would resolve these as steps of the path.
            "." | ".." => key.replace('.', "%2E"),
            _ => key,
        };
    }
    let mut arguments = json!(arguments);
    arguments.sort_all_objects();
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(arguments.to_string())[..12]))
}

impl Listed for Exchange {
    fn name(&self) -> &str {
        &self.definition.name
    }
}

impl Listed for Queue {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn part_with(&self, pointer: &str) -> Value {
        match pointer.split('/').nth(1).unwrap_or_default() {
            "name" | "vhost" => json!(self.definition),
            "consumers" => json!({"consumers": self.consumers}),
            "message_stats" => json!({"message_stats": self.message_stats}),
            field if Lengths::NAMES.iter().any(|&(name, _)| name == field) => json!(self.lengths),
            _ => json!(self),
        }
    }
}

impl Listed for Binding {
    fn name(&self) -> &str {
        &self.definition.destination
    }
}

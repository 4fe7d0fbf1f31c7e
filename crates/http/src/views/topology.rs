//! Exchanges, queues and bindings.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_core::{BindingView, ExchangeView, QueueType, QueueView};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::clients::{ConnectionDetails, Consumer};
use super::{MessageStats, text};
use crate::definitions::topology as defined;
use crate::listing::Listed;
use crate::rates::{Enqueued, Figures, Lengths, Rates, Routed, Subject};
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
}

impl Exchange {
    pub fn new(view: ExchangeView, rates: &Rates) -> Self {
        Self {
            definition: (&view).into(),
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
    /// Not in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_details: Option<Vec<Consumer>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DeliveryLimit {
    Unlimited,
    #[serde(untagged)]
    Of(u64),
}

impl Queue {
    pub fn new(view: QueueView, node: &str, rates: &Rates) -> Self {
        let (definition, kind) = ((&view).into(), view.definition.kind);
        let (subject, policies) = ([Subject::Queue(view.definition.id)], view.policies.unwrap_or_default());
        let unlimited = (kind == QueueType::Quorum).then_some(DeliveryLimit::Unlimited);
        Self {
            definition,
            r#type: kind.name(),
            node: node.into(),
            state: "running",
            exclusive: view.definition.exclusive,
            owner_pid_details: view.owner.as_ref().map(ConnectionDetails::from),
            policy: text(policies.policy),
            operator_policy: text(policies.operator_policy),
            effective_policy_definition: Fields(policies.definition),
            delivery_limit: view.delivery_limit.map(DeliveryLimit::Of).or(unlimited),
            lengths: rates.of(&subject, (view.ready, view.unacked)),
            message_bytes: view.ready.bytes + view.unacked.bytes,
            message_bytes_ready: view.ready.bytes,
            message_bytes_unacknowledged: view.unacked.bytes,
            head_message_timestamp: view.head_timestamp,
            oldest_ready_age_ms: view.oldest_ready_age_ms,
            oldest_unacknowledged_age_ms: view.oldest_unacked_age_ms,
            consumers: view.consumers,
            consumer_capacity: view.consumer_utilisation,
            consumer_utilisation: view.consumer_utilisation,
            exclusive_consumer_tag: text(view.exclusive_consumer_tag),
            single_active_consumer_tag: text(view.single_active_consumer_tag),
            message_stats: MessageStats::new(rates, &subject, view.counts, view.counts.deliveries),
            consumer_details: None,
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
        return if key.is_empty() { "~".into() } else { key };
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
}

impl Listed for Binding {
    fn name(&self) -> &str {
        &self.definition.destination
    }
}

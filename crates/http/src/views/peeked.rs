//! A message where it lies.

use leveret_model::{MessageState, Name, PeekedMessage, UndeliveredOrigin};
use schemars::JsonSchema;
use serde::Serialize;

use super::message::{Content, Encoding};
use super::{Moment, text};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PeekedMessage")]
pub(crate) struct Peeked {
    cursor: String,
    /// `ready`, `unacked` or `waiting`.
    state: &'static str,
    message_id: Option<String>,
    #[serde(flatten)]
    content: Content,
    /// The level that it has in its queue.
    priority: u8,
    published_at: Moment,
    redelivered: bool,
    /// How many of its deliveries have failed.
    delivery_count: u32,
    /// Of a dead letter: its deliveries in the queue that it died in, if that counts failures.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts_before_death: Option<i64>,
    /// Of a dead letter: its consumer acked it after the timeout, so the work is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_late: Option<bool>,
    /// Of a message in `amq.leveret.undelivered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    undelivered: Option<Undelivered>,
    /// It waits for an earlier message of its group.
    blocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holder: Option<Holder>,
}

/// Why a message could not be delivered, and where a replay sends it: to `exchange`, or else to `queues`.
#[derive(Serialize, JsonSchema)]
struct Undelivered {
    /// `unroutable`, `exchange_deleted`, `no_receipt_queue`, `duplicate`, `delivery_limit`,
    /// `dead_letter_unroutable`, `dead_letter_refused`, `too_many_copies`, `queue_deleted`, `copy_refused` or
    /// `undeliverable`.
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Vec<String>>,
}

impl From<leveret_model::Undelivered> for Undelivered {
    fn from(kept: leveret_model::Undelivered) -> Self {
        let (exchange, queues) = match kept.origin {
            UndeliveredOrigin::Exchange(name) => (Some(name.to_string()), None),
            UndeliveredOrigin::Queues(names) => (None, Some(names.iter().map(Name::to_string).collect())),
        };
        Self { reason: kept.reason.name(), exchange, queues }
    }
}

/// Who has an unacked message. One that a webhook has shows none.
#[derive(Serialize, JsonSchema)]
struct Holder {
    connection: String,
    channel: u16,
    /// Null for `basic.get`, and for a consumer that has been cancelled.
    consumer_tag: Option<String>,
    since: Moment,
}

impl Peeked {
    pub fn new(peeked: PeekedMessage, state: MessageState, most_bytes: usize) -> Self {
        let envelope = peeked.message.envelope();
        Self {
            cursor: peeked.cursor,
            state: state.name(),
            message_id: text(peeked.message_id),
            content: Content::new(&envelope, Encoding::String, most_bytes),
            priority: peeked.priority,
            published_at: Moment(peeked.message.arrival()),
            redelivered: peeked.redelivered,
            delivery_count: peeked.failure_count,
            attempts_before_death: envelope.attempts_before_death(),
            finished_late: peeked.is_finished_late.then_some(true),
            undelivered: leveret_model::Undelivered::of(&envelope).map(Undelivered::from),
            blocked: peeked.is_blocked,
            due_at: peeked.due_at.map(Moment),
            holder: peeked.held_by.map(|holder| Holder {
                connection: holder.connection.name(),
                channel: holder.channel,
                consumer_tag: text(holder.consumer_tag),
                since: Moment(holder.since),
            }),
        }
    }
}

//! A message where it lies.

use leveret_core::{MessageState, PeekedMessage};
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
    /// It waits for an earlier message of its group.
    blocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holder: Option<Holder>,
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
            message_id: envelope.message_id().map(|id| String::from_utf8_lossy(id).into()),
            content: Content::new(&envelope, Encoding::String, most_bytes),
            priority: peeked.priority,
            published_at: Moment(peeked.message.arrival()),
            redelivered: peeked.redelivered,
            delivery_count: peeked.failure_count,
            attempts_before_death: envelope.attempts_before_death(),
            blocked: peeked.is_blocked,
            due_at: peeked.due_at.map(Moment),
            holder: peeked.holder.map(|holder| Holder {
                connection: holder.connection.name(),
                channel: holder.channel,
                consumer_tag: text(holder.consumer_tag),
                since: Moment(holder.since),
            }),
        }
    }
}

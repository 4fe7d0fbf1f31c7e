//! Receipts, which tell a producer how its message has ended.

use leveret_amqp::{Exception, Properties, ReplyCode, Table, Value};
use serde::Serialize;

use super::Broker;
use super::publish::Limits;
use crate::ids::{QueueId, Time, VhostId};
use crate::message::Envelope;
use crate::name::text;
use crate::notice::Dropped;
use crate::queue::deduplication::FirstCopy;

const RECEIPT_TO: &str = "x-receipt-to";
const TYPE: &[u8] = b"leveret.receipt";

/// The queue that the headers name for receipts, if any.
#[inline]
pub(super) fn address(headers: Table<'_>) -> Result<Option<&[u8]>, Exception> {
    match headers.get(RECEIPT_TO) {
        None | Some(Value::Void) => Ok(None),
        Some(Value::Text(queue) | Value::Bytes(queue)) => Ok(Some(queue)),
        Some(_) => Err(ReplyCode::PreconditionFailed
            .because(format!("invalid header '{RECEIPT_TO}': expected the name of a queue"))),
    }
}

pub(super) fn address_of<'a>(envelope: &Envelope<'a>) -> &'a [u8] {
    address(envelope.headers()).ok().flatten().unwrap_or_default()
}

pub(super) struct Receipt<'a> {
    pub queue: Option<&'a [u8]>,
    pub outcome: &'static str,
    pub first: Option<FirstCopy>,
    pub attempts: u32,
    pub published_at: Time,
}

#[derive(Serialize)]
struct Body<'a> {
    message_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<&'a str>,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<&'static str>,
    attempts: u32,
    published_at: Time,
    settled_at: Time,
}

impl Broker {
    pub(super) fn receipt_queue(&self, vhost: VhostId, message: &Envelope<'_>) -> Option<QueueId> {
        self.state.vhosts[&vhost].queues.get(address_of(message)).copied()
    }

    /// Whether the message asks for a receipt that could not be given.
    #[inline]
    pub(super) fn lacks_receipt_queue(&self, vhost: VhostId, message: &Envelope<'_>) -> bool {
        message.owes_receipt && self.receipt_queue(vhost, message).is_none()
    }

    /// Puts the receipt in the open batch. Returns false if its queue is gone.
    pub(super) fn send_receipt(
        &mut self,
        vhost: VhostId,
        message: &Envelope<'_>,
        receipt: Receipt<'_>,
    ) -> bool {
        let Some(target) = self.receipt_queue(vhost, message) else {
            self.note_drop(vhost, Dropped::Receipt, address_of(message), 1);
            return false;
        };
        let Receipt { queue, outcome, first, attempts, published_at } = receipt;
        let correlation_id = message.message_id();
        let (message_id, queue) = (correlation_id.map(text), queue.map(text));
        let body = Body {
            message_id: message_id.as_deref(),
            queue: queue.as_deref(),
            outcome,
            first: first.map(FirstCopy::name),
            attempts,
            published_at,
            settled_at: self.now,
        };
        let mut json = Vec::with_capacity(256);
        serde_json::to_writer(&mut json, &body).expect("a vector takes any number of bytes");
        let properties = Properties {
            content_type: Some(b"application/json"),
            delivery_mode: Some(Properties::PERSISTENT),
            correlation_id,
            kind: Some(TYPE),
            ..Properties::default()
        };
        let envelope = Envelope {
            routing_key: address_of(message),
            properties: &properties.encode(),
            body: &json,
            persistent: true,
            is_receipt: true,
            ..Envelope::default()
        };
        self.enqueue_in(&[target], &envelope, self.state.queues[&target].stores(&envelope), Limits::Checked);
        true
    }
}

//! Receipts, which tell a producer how its message has ended.

use leveret_amqp::{Exception, Properties, ReplyCode, Table, Value};

use super::Broker;
use crate::ids::{Time, VhostId};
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

/// Writes the bodies of receipts. Serialising a struct with two times would cost more than all else that
/// is done for one, and those in a row have the same times.
#[derive(Debug, Default)]
pub(super) struct Writer {
    json: Vec<u8>,
    times: Option<(Time, Time)>,
    ending: String,
}

impl Writer {
    fn write(&mut self, message_id: Option<&[u8]>, receipt: &Receipt<'_>, now: Time) {
        fn field(json: &mut Vec<u8>, opening: &str, value: impl serde::Serialize) {
            json.extend_from_slice(opening.as_bytes());
            serde_json::to_writer(json, &value).expect("a vector takes any number of bytes");
        }
        let json = &mut self.json;
        json.clear();
        field(json, r#"{"message_id":"#, message_id.map(text));
        receipt.queue.into_iter().for_each(|queue| field(json, r#","queue":"#, text(queue)));
        field(json, r#","outcome":"#, receipt.outcome);
        receipt.first.into_iter().for_each(|first| field(json, r#","first":"#, first.name()));
        field(json, r#","attempts":"#, receipt.attempts);
        let times = Some((receipt.published_at, now));
        if self.times != times {
            self.times = times;
            self.ending = format!(r#","published_at":"{}","settled_at":"{now}"}}"#, receipt.published_at);
        }
        json.extend_from_slice(self.ending.as_bytes());
    }
}

impl Broker {
    /// Whether the message asks for a receipt that could not be given.
    #[inline]
    pub(super) fn lacks_receipt_queue(&self, vhost: VhostId, message: &Envelope<'_>) -> bool {
        message.owes_receipt && !self.state.vhosts[&vhost].queues.contains_key(address_of(message))
    }

    /// Puts the receipt in the open batch. Returns false if its queue is gone.
    pub(super) fn send_receipt(
        &mut self,
        vhost: VhostId,
        message: &Envelope<'_>,
        receipt: Receipt<'_>,
    ) -> bool {
        let Properties { headers, message_id, .. } = Properties::trusted(message.properties);
        let (name, correlation_id) = (
            address(headers.unwrap_or_default()).ok().flatten().unwrap_or_default(),
            message_id.filter(|id| !id.is_empty()),
        );
        let Some(&target) = self.state.vhosts[&vhost].queues.get(name) else {
            self.note_drop(vhost, Dropped::Receipt, name, 1);
            return false;
        };
        self.receipt_writer.write(correlation_id, &receipt, self.now);
        let json = std::mem::take(&mut self.receipt_writer.json);
        let properties = Properties {
            content_type: Some(b"application/json"),
            delivery_mode: Some(Properties::PERSISTENT),
            correlation_id,
            kind: Some(TYPE),
            ..Properties::default()
        };
        let envelope = Envelope {
            routing_key: name,
            properties: &properties.encode(),
            body: &json,
            persistent: true,
            is_receipt: true,
            ..Envelope::default()
        };
        self.enqueue_regardless(target, &envelope);
        self.receipt_writer.json = json;
        true
    }
}

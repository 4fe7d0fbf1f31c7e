//! Receipts, which tell a producer how its message has ended: the request for one, and its body.

use minicbor::{Decode, Encode};

use crate::error::{Error, ErrorKind};
use crate::message::{Envelope, RECEIPT_REQUEST};
use crate::name::{Name, text};
use crate::outcome::FirstCopy;
use crate::table::{Table, Value};
use crate::time::Time;

pub const RECEIPT_TO: &str = "x-receipt-to";

/// The queue that the headers name for receipts, if any.
#[inline]
pub fn receipt_queue(headers: Table<'_>) -> Result<Option<&[u8]>, Error> {
    match headers.get(RECEIPT_TO) {
        None | Some(Value::Void) => Ok(None),
        Some(Value::Text(queue) | Value::Bytes(queue)) if queue.len() <= u8::MAX.into() => Ok(Some(queue)),
        Some(_) => Err(ErrorKind::PreconditionFailed
            .because(format!("invalid header '{RECEIPT_TO}': expected the name of a queue"))),
    }
}

/// The queue that a publish names, once `receipt_queue` has checked it.
pub fn receipt_queue_of<'a>(envelope: &Envelope<'a>) -> &'a [u8] {
    receipt_queue(envelope.headers()).ok().flatten().unwrap_or_default()
}

/// What a message's receipt needs to know. A consumer's copy takes it over from its original.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ReceiptRequest {
    #[n(0)]
    pub to: Name,
    #[n(1)]
    pub published_at: Time,
    /// The deliveries so far.
    #[n(2)]
    pub attempts: u32,
}

impl ReceiptRequest {
    /// `attempts` are those of this message, without those of the messages that it is a copy of.
    pub fn of(message: &Envelope<'_>, arrival: Time, attempts: u32) -> Option<Self> {
        message.owes_receipt.then(|| {
            let inherited = match message.annotations.get(RECEIPT_REQUEST) {
                Some(Value::Bytes(encoded)) => minicbor::decode(encoded).ok(),
                _ => None,
            };
            let own = || Self { to: receipt_queue_of(message).into(), published_at: arrival, attempts: 0 };
            let request = inherited.unwrap_or_else(own);
            Self { attempts: request.attempts.saturating_add(attempts), ..request }
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        minicbor::to_vec(self).expect("a vector takes any number of bytes")
    }
}

#[derive(Default)]
pub struct Receipt<'a> {
    pub message_id: Option<&'a [u8]>,
    pub queue: Option<&'a [u8]>,
    pub outcome: &'static str,
    /// For a duplicate, what has become of the first copy.
    pub first: Option<FirstCopy>,
    pub body_differs: bool,
    pub set_aside_in: Option<&'a [u8]>,
    /// It corrects an earlier receipt.
    pub is_late: bool,
}

/// Writes the bodies of receipts. Serialising a struct with two times would cost more than all else that
/// is done for one, and those in a row have the same times.
#[derive(Debug, Default)]
pub struct ReceiptWriter {
    json: Vec<u8>,
    times: Option<(Time, Time)>,
    ending: String,
}

impl ReceiptWriter {
    pub fn write(&mut self, request: &ReceiptRequest, receipt: &Receipt<'_>, now: Time) -> &[u8] {
        fn field(json: &mut Vec<u8>, opening: &str, value: Option<impl serde::Serialize>) {
            if let Some(value) = value {
                json.extend_from_slice(opening.as_bytes());
                serde_json::to_writer(json, &value).expect("a vector takes any number of bytes");
            }
        }
        let json = &mut self.json;
        json.clear();
        field(json, r#"{"message_id":"#, Some(receipt.message_id.map(text)));
        field(json, r#","queue":"#, receipt.queue.map(text));
        field(json, r#","outcome":"#, Some(receipt.outcome));
        field(json, r#","first":"#, receipt.first.map(FirstCopy::name));
        field(json, r#","body_differs":"#, receipt.body_differs.then_some(true));
        field(json, r#","set_aside_in":"#, receipt.set_aside_in.map(text));
        field(json, r#","late":"#, receipt.is_late.then_some(true));
        field(json, r#","attempts":"#, Some(request.attempts));
        let times = Some((request.published_at, now));
        if self.times != times {
            self.times = times;
            self.ending = format!(r#","published_at":"{}","settled_at":"{now}"}}"#, request.published_at);
        }
        json.extend_from_slice(self.ending.as_bytes());
        json
    }
}

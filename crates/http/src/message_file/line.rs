//! One message as one line.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::Properties as Wire;
use leveret_model::{ImportedMessage, Message, STAMP_HEADER, text};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::properties;
use crate::views::Moment;
use crate::views::message::{Encoding, Properties};
use crate::{Error, json, lenient};

#[derive(Serialize)]
struct Written<'a> {
    exchange: Cow<'a, str>,
    routing_key: Cow<'a, str>,
    published_at: Moment,
    properties: Properties,
    /// In base64, as AMQP has them. It is there only if JSON cannot tell their types.
    #[serde(skip_serializing_if = "Option::is_none")]
    amqp_properties: Option<String>,
    payload: Cow<'a, str>,
    payload_encoding: Encoding,
}

/// It also takes what RabbitMQ's `get` gives for a message.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    #[serde(default)]
    exchange: String,
    routing_key: Option<String>,
    #[serde(default, deserialize_with = "lenient::object")]
    properties: Map<String, Value>,
    amqp_properties: Option<String>,
    payload: String,
    #[serde(default)]
    payload_encoding: Encoding,
    payload_bytes: Option<usize>,
    #[serde(default, rename = "published_at")]
    _published_at: IgnoredAny,
    #[serde(default, rename = "redelivered")]
    _redelivered: IgnoredAny,
    #[serde(default, rename = "message_count")]
    _message_count: IgnoredAny,
}

/// A stamp stands for one delivery by this broker, which the message of a file has not had.
fn unstamped(properties: &[u8]) -> Cow<'_, [u8]> {
    let wire = Wire::trusted(properties);
    match wire.headers.and_then(|headers| headers.get(STAMP_HEADER)) {
        Some(_) => wire.encode_without(STAMP_HEADER).into(),
        None => properties.into(),
    }
}

pub(crate) fn write(message: &Message, out: &mut Vec<u8>) {
    let envelope = message.envelope();
    let with_deaths = envelope.properties_with_deaths();
    let properties = unstamped(&with_deaths);
    // JSON takes six bytes for such a character.
    let is_readable = |text: &&str| !text.bytes().any(|byte| byte < b' ' && !b"\t\n\r".contains(&byte));
    let (payload, payload_encoding) = match str::from_utf8(envelope.body).ok().filter(is_readable) {
        Some(text) => (text.into(), Encoding::String),
        None => (BASE64_STANDARD.encode(envelope.body).into(), Encoding::Base64),
    };
    let wire = Wire::trusted(&properties);
    let line = Written {
        exchange: text(envelope.exchange),
        routing_key: text(envelope.routing_key),
        published_at: Moment(message.arrival()),
        properties: wire.into(),
        amqp_properties: (!properties::survive_json(wire)).then(|| BASE64_STANDARD.encode(&properties)),
        payload,
        payload_encoding,
    };
    serde_json::to_writer(&mut *out, &line).expect("a line has only text and numbers");
    out.push(b'\n');
}

/// Without a routing key, the message has the name of its `queue`.
pub(super) fn read(json: Value, line: u64, queue: &str) -> Result<ImportedMessage, Error> {
    if !json.is_object() {
        return Err(Error::bad_request("expected one JSON object for each message, and no list around them"));
    }
    let read: Read = json::convert(json)?;
    let body = read.payload_encoding.decode(read.payload)?;
    if let Some(bytes) = read.payload_bytes.filter(|&bytes| bytes != body.len()) {
        return Err(Error::bad_request(format_args!(
            "the payload has {} bytes, and payload_bytes says {bytes}",
            body.len()
        )));
    }
    let typed = read
        .amqp_properties
        .map(|text| BASE64_STANDARD.decode(text).ok().filter(|it| Wire::check(it).is_ok()));
    let typed = typed
        .map(|it| it.ok_or_else(|| Error::bad_request("amqp_properties is not as an export wrote it")))
        .transpose()?;
    let properties = properties::like(&typed.unwrap_or_default(), read.properties)?;
    Ok(ImportedMessage {
        line,
        exchange: read.exchange,
        routing_key: read.routing_key.unwrap_or_else(|| queue.into()),
        properties: unstamped(&properties).into(),
        body,
    })
}

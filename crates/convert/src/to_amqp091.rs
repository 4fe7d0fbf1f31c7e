//! From AMQP 1.0 to AMQP 0-9-1.

use std::borrow::Cow;

use leveret_model::{ArrayBuf, CC, DEATHS, Properties, Set, Table, TableBuf, Value as Field};
use percent_encoding::percent_decode;

use crate::amqp10::{Array, Body, Malformed, Map, Section, Sections, Value};
use crate::field_table::{push_entry, seconds};
use crate::names::{
    BASIC_TYPE, CC_ANNOTATION, DEATHS_ANNOTATION, ENCODED_BODY_TYPE, EXCHANGE, QUEUE_ADDRESS, ROUTING_KEY,
};
use crate::uuid;

const NO_PROPERTIES: &[u8] = &[0, 0];
const RECEIVED_TIME_HEADER: &[u8] = b"timestamp_in_ms";
const USUAL_HEADER_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Amqp091Message<'a> {
    /// From the annotation `x-exchange`.
    pub exchange: Option<&'a [u8]>,
    /// From the annotation `x-routing-key`.
    pub routing_key: Option<&'a [u8]>,
    /// Encoded, as a content header has them.
    pub properties: Cow<'a, [u8]>,
    pub body: Cow<'a, [u8]>,
}

/// Converts one encoded message of AMQP 1.0, which anybody may have made up.
#[inline]
pub fn to_amqp091(message: &[u8]) -> Result<Amqp091Message<'_>, Malformed> {
    let sections = Sections::parse(message)?;
    match sections.body {
        Body::Data(body) if sections.body_and_footer.len() == message.len() => Ok(Amqp091Message {
            exchange: None,
            routing_key: None,
            properties: NO_PROPERTIES.into(),
            body: body.into(),
        }),
        _ => Ok(convert(&sections)),
    }
}

fn convert<'a>(sections: &Sections<'a>) -> Amqp091Message<'a> {
    let mut headers = Vec::with_capacity(USUAL_HEADER_BYTES);
    let carried = convert_annotations(sections.message_annotations, &mut headers);
    let [message_id, user_id, _to, _subject, reply_to, correlation_id, rest @ ..] =
        sections.properties.fields::<11>();
    let [content_type, content_encoding, _absolute_expiry_time, creation_time, group_id] = rest;
    let message_id = identifier(message_id, "x-message-id", &mut headers);
    let correlation_id = identifier(correlation_id, "x-correlation-id", &mut headers);
    convert_application_properties(sections.application_properties, &mut headers);

    let [durable, priority, ttl] = sections.header.fields();
    let expiration = if let Value::UInt(ms) = ttl { Some(ms.to_string()) } else { None };
    let reply_to = short_text(reply_to).map(|address| {
        address
            .strip_prefix(QUEUE_ADDRESS.as_bytes())
            .map_or(Cow::from(address), |it| percent_decode(it).into())
    });
    let (body, kind) = match sections.body {
        Body::Missing => (Cow::default(), carried.kind),
        Body::Data(data) => (data.into(), carried.kind),
        Body::SeveralData(encoded) => (joined_data(encoded).into(), carried.kind),
        Body::Encoded(_) => (sections.body_and_footer.into(), Some(ENCODED_BODY_TYPE)),
    };
    let properties = Properties {
        content_type: short_text(content_type),
        content_encoding: short_text(content_encoding),
        headers: (!headers.is_empty()).then(|| Table::trusted(&headers)),
        delivery_mode: if let Value::Bool(it) = durable {
            Some(1 + u8::from(it))
        } else {
            carried.delivery_mode
        },
        priority: octet(priority).or(carried.priority),
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref(),
        expiration: expiration.as_ref().map(String::as_bytes).or(carried.expiration),
        message_id: message_id.as_deref(),
        timestamp: if let Value::Timestamp(ms) = creation_time { Some(seconds(ms)) } else { None },
        kind,
        user_id: user_name(user_id),
        app_id: short_text(group_id),
        cluster_id: None,
    };
    let Carried { exchange, routing_key, .. } = carried;
    Amqp091Message { exchange, routing_key, properties: properties.encode().into(), body }
}

/// What annotations carry of a 0-9-1 message, beside its headers.
#[derive(Default)]
struct Carried<'a> {
    exchange: Option<&'a [u8]>,
    routing_key: Option<&'a [u8]>,
    kind: Option<&'a [u8]>,
    delivery_mode: Option<u8>,
    priority: Option<u8>,
    expiration: Option<&'a [u8]>,
}

fn convert_annotations<'a>(annotations: Map<'a>, headers: &mut Vec<u8>) -> Carried<'a> {
    let mut carried = Carried::default();
    for (name, value) in annotations.named() {
        match (name, value) {
            (EXCHANGE, _) => carried.exchange = short_text(value),
            (ROUTING_KEY, _) => carried.routing_key = short_text(value),
            (BASIC_TYPE, _) => carried.kind = short_text(value),
            (b"x-basic-delivery-mode", _) => carried.delivery_mode = octet(value),
            (b"x-basic-priority", _) => carried.priority = octet(value),
            (b"x-basic-expiration", _) => carried.expiration = short_text(value),
            (CC_ANNOTATION, _) => push_entry(headers, CC.as_bytes(), value),
            (b"x-opt-rabbitmq-received-time", Value::Timestamp(ms)) => {
                push_entry(headers, RECEIVED_TIME_HEADER, Value::Long(ms))
            }
            (DEATHS_ANNOTATION, Value::Array(deaths)) => {
                push_field(headers, DEATHS, convert_deaths(deaths).as_value())
            }
            (DEATHS_ANNOTATION, _) => {}
            _ if name == DEATHS.as_bytes() || name.starts_with(b"x-basic-") => {}
            _ if name.starts_with(b"x-") => push_entry(headers, name, value),
            _ => {}
        }
    }
    carried
}

/// An entry that is in `headers` already wins over a property of its name.
fn convert_application_properties(properties: Map<'_>, headers: &mut Vec<u8>) {
    let (earlier_bytes, mut earlier_names) = (headers.len(), None::<Set<Vec<u8>>>);
    for (name, value) in properties.named() {
        let could_clash = name.starts_with(b"x-") || [CC.as_bytes(), RECEIVED_TIME_HEADER].contains(&name);
        let names =
            || Table::trusted(&headers[..earlier_bytes]).entries().map(|it| it.name.to_vec()).collect();
        if !(could_clash && earlier_bytes > 0 && earlier_names.get_or_insert_with(names).contains(name)) {
            push_entry(headers, name, value);
        }
    }
}

fn push_field(headers: &mut Vec<u8>, name: &str, field: Field<'_>) {
    headers.extend_from_slice(TableBuf::of([(name, field)]).as_table().as_bytes());
}

/// A map that does not name its queue is left out.
fn convert_deaths(deaths: Array<'_>) -> ArrayBuf {
    let mut history = ArrayBuf::default();
    for death in deaths.values() {
        let Value::Map(death) = death else { continue };
        let text = |name| death.get(name).and_then(Value::as_text).map(Field::Text);
        let Some(queue) = text("queue") else { continue };
        let count = if let Some(Value::ULong(count)) = death.get("count") { count } else { 1 };
        let time =
            if let Some(Value::Timestamp(ms)) = death.get("first-time") { Some(seconds(ms)) } else { None };
        let ttl = if let Some(Value::UInt(ms)) = death.get("ttl") { Some(ms.to_string()) } else { None };
        let keys: ArrayBuf = match death.get("routing-keys") {
            Some(Value::Array(keys)) => keys.values().filter_map(Value::as_text).map(Field::Text).collect(),
            _ => ArrayBuf::default(),
        };
        let table = TableBuf::of_present([
            ("count", Some(Field::Integer(count.try_into().unwrap_or(i64::MAX)))),
            ("reason", text("reason")),
            ("queue", Some(queue)),
            ("time", time.map(Field::Timestamp)),
            ("exchange", text("exchange")),
            ("routing-keys", Some(keys.as_value())),
            ("original-expiration", ttl.as_deref().map(Field::text)),
        ]);
        history.push(Field::Table(table.as_table()));
    }
    history
}

/// An id that does not fit its property goes into `header`.
fn identifier<'a>(id: Value<'a>, header: &str, headers: &mut Vec<u8>) -> Option<Cow<'a, [u8]>> {
    let too_wide = match id {
        Value::Uuid(uuid) => return Some(uuid::to_urn(uuid).into()),
        Value::ULong(number) => return Some(number.to_string().into_bytes().into()),
        // The specification allows none of these, but the clients for Go and Python send what they are given.
        Value::UInt(number) => return Some(number.to_string().into_bytes().into()),
        Value::Int(number) => return Some(number.to_string().into_bytes().into()),
        Value::Long(number) => return Some(number.to_string().into_bytes().into()),
        _ if short_text(id).is_some() => return short_text(id).map(Cow::from),
        Value::String(text) | Value::Symbol(text) => Field::Text(text),
        Value::Binary(bytes) => Field::Bytes(bytes),
        _ => return None,
    };
    if Table::trusted(headers).entry(header).is_none() {
        push_field(headers, header, too_wide);
    }
    None
}

fn is_short(bytes: &&[u8]) -> bool {
    bytes.len() <= u8::MAX.into()
}

fn short_text(value: Value<'_>) -> Option<&[u8]> {
    value.as_text().filter(is_short)
}

fn octet(value: Value<'_>) -> Option<u8> {
    if let Value::UByte(number) = value { Some(number) } else { None }
}

fn user_name(user_id: Value<'_>) -> Option<&[u8]> {
    let (Value::Binary(name) | Value::String(name)) = user_id else { return None };
    Some(name).filter(|name| is_short(name) && !name.contains(&0) && str::from_utf8(name).is_ok())
}

fn joined_data(mut sections: &[u8]) -> Vec<u8> {
    let mut body = Vec::with_capacity(sections.len());
    while let Ok((_, value)) = Section::read(&mut sections) {
        if let Value::Binary(data) = value {
            body.extend_from_slice(data);
        }
    }
    body
}

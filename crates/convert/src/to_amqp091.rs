//! From AMQP 1.0 to AMQP 0-9-1.

use std::borrow::Cow;

use leveret_model::{ArrayBuf, BCC, CC, DEATHS, Properties, Set, Table, TableBuf, Value as Field};
use percent_encoding::percent_decode;

use crate::amqp10::{Array, Body, Malformed, Map, Section, Sections, Value};
use crate::field_table::{push_entry, seconds};
use crate::ids;
use crate::names::{
    BASIC_TYPE, CC_ANNOTATION, CORRELATION_ID_HEADER, DEATHS_ANNOTATION, ENCODED_BODY_TYPE, EXCHANGE,
    MESSAGE_ID_HEADER, QUEUE_ADDRESS, RECEIVED_TIME_ANNOTATION, RECEIVED_TIME_HEADER, ROUTING_KEY,
};
use crate::short_text::{ShortText, decimal};

const NO_PROPERTIES: &[u8] = &[0, 0];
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
    let [mut headers, mut properties] = [(); 2].map(|()| Vec::with_capacity(USUAL_HEADER_BYTES));
    let Carried { exchange, routing_key, .. } =
        write_properties(sections, Reader::Consumer, &mut headers, &mut properties);
    let body = match sections.body {
        Body::Missing => Cow::default(),
        Body::Data(data) => data.into(),
        Body::SeveralData(encoded) => {
            let mut joined = Vec::with_capacity(encoded.len());
            data_sections(encoded).for_each(|(_, content)| joined.extend_from_slice(content));
            joined.into()
        }
        Body::Encoded(_) => sections.body_and_footer.into(),
    };
    Amqp091Message { exchange, routing_key, properties: properties.into(), body }
}

/// Who is to read the converted properties.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Consumer,
    /// It routes by `CC` and `BCC`, and knows a message only by its `message_id`.
    Engine,
}

/// Replaces what the two buffers have.
pub(crate) fn write_properties<'a>(
    sections: &Sections<'a>,
    reader: Reader,
    headers: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Carried<'a> {
    headers.clear();
    let mut carried = convert_annotations(sections.message_annotations, headers);
    let [message_id, user_id, to, subject, reply_to, correlation_id, rest @ ..] =
        sections.properties.fields::<11>();
    (carried.to, carried.subject, carried.user_id) = (to, subject, user_id);
    let [content_type, content_encoding, _absolute_expiry_time, creation_time, group_id] = rest;
    let message_id = identifier(message_id, MESSAGE_ID_HEADER, headers)
        .or_else(|| if reader == Reader::Engine { ids::substitute(message_id) } else { None });
    let correlation_id = identifier(correlation_id, CORRELATION_ID_HEADER, headers);
    convert_application_properties(sections.application_properties, reader, headers);

    let [durable, priority, ttl] = sections.header.fields();
    let expiration = if let Value::UInt(ms) = ttl { Some(decimal(ms)) } else { None };
    let reply_to = reply_to.as_text().map(|address| match address.strip_prefix(QUEUE_ADDRESS.as_bytes()) {
        Some(queue) => percent_decode(queue).collect(),
        None => ShortText::from_slice(address),
    });
    let properties = Properties {
        content_type: short_text(content_type),
        content_encoding: short_text(content_encoding),
        headers: (!headers.is_empty()).then(|| Table::trusted(headers)),
        delivery_mode: if let Value::Bool(it) = durable {
            Some(1 + u8::from(it))
        } else {
            carried.delivery_mode
        },
        priority: octet(priority).or(carried.priority),
        correlation_id: correlation_id.as_deref(),
        reply_to: reply_to.as_deref().filter(is_short),
        expiration: expiration.as_deref().or(carried.expiration),
        message_id: message_id.as_deref(),
        timestamp: if let Value::Timestamp(ms) = creation_time { Some(seconds(ms)) } else { None },
        kind: if let Body::Encoded(_) = sections.body { Some(ENCODED_BODY_TYPE) } else { carried.kind },
        user_id: user_name(user_id),
        app_id: short_text(group_id),
        cluster_id: None,
    };
    properties.encode_into(out);
    carried
}

/// What a message has for its route and its checks, and what annotations carry of 0-9-1's properties.
#[derive(Default)]
pub(crate) struct Carried<'a> {
    pub to: Value<'a>,
    pub subject: Value<'a>,
    pub user_id: Value<'a>,
    pub more_keys: Option<Value<'a>>,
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
            (CC_ANNOTATION, _) => {
                carried.more_keys = Some(value);
                push_entry(headers, CC.as_bytes(), value);
            }
            (RECEIVED_TIME_ANNOTATION, Value::Timestamp(ms)) => {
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
fn convert_application_properties(properties: Map<'_>, reader: Reader, headers: &mut Vec<u8>) {
    let (earlier_bytes, mut earlier_names) = (headers.len(), None::<Set<Vec<u8>>>);
    for (name, value) in properties.named() {
        // In AMQP 1.0 these names mean nothing, and may well be those of a mail's recipients.
        if reader == Reader::Engine && [CC.as_bytes(), BCC.as_bytes()].contains(&name) {
            continue;
        }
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
#[inline]
fn identifier(id: Value<'_>, header: &str, headers: &mut Vec<u8>) -> Option<ShortText> {
    if let Some(text) = ids::as_text(id) {
        return Some(text);
    }
    let too_wide = match id {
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

pub(crate) fn user_name(user_id: Value<'_>) -> Option<&[u8]> {
    let (Value::Binary(name) | Value::String(name)) = user_id else { return None };
    Some(name).filter(|name| is_short(name) && !name.contains(&0) && str::from_utf8(name).is_ok())
}

/// What precedes the content of each data section, and that content.
pub(crate) fn data_sections(mut encoded: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let start = encoded;
        let content =
            if let (_, Value::Binary(content)) = Section::read(&mut encoded).ok()? { content } else { &[] };
        Some((&start[..start.len() - encoded.len() - content.len()], content))
    })
}

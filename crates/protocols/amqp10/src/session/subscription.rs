//! What a receiver's link properties and filters mean for its consumer.

use leveret_convert::amqp10::{Descriptor, Map, Value};
use leveret_convert::arguments_table;
use leveret_model::{self as model, Arguments, ArrayBuf, MAX_TTL_MS, STREAM_OFFSET, TableBuf, text};

use crate::fault::{Fault, NOT_IMPLEMENTED};
use crate::filter::Filter;
use crate::wire::terminus::OFFSET_FILTER;

const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
/// The filters that JMS clients send. They do not check whether the broker has taken them up.
const JMS_FILTERS: [(u64, &str); 2] = [
    (0x468c_0000_0004, "apache.org:selector-filter:string"),
    (0x468c_0000_0003, "apache.org:no-local-filter:list"),
];
const EXPRESSIONS: [(u64, &str); 3] = [
    (0x120, "amqp:sql-filter"),
    (0x173, "amqp:properties-filter"),
    (0x174, "amqp:application-properties-filter"),
];

/// The consumer's arguments, and the filter that the link is to apply.
pub(super) fn options(
    properties: Map<'_>,
    filters: Map<'_>,
    is_stream: bool,
) -> Result<(Arguments, Option<Filter>), Fault> {
    for (key, filter) in filters.named() {
        let complaint = if is_among(&JMS_FILTERS, filter) && filter.undescribed() != Value::String(b"") {
            "is not supported"
        } else if is_among(&EXPRESSIONS, filter) && !is_stream {
            "needs a stream"
        } else {
            continue;
        };
        return Err(Fault::new(NOT_IMPLEMENTED, format!("the filter '{}' {complaint}", text(key))));
    }
    let mut arguments = TableBuf::default();
    for entry in arguments_table(properties).as_table().entries() {
        match entry.name {
            b"rabbitmq:priority" => arguments.push("x-priority", entry.value),
            name if name.starts_with(b"x-") => arguments.push_entry(entry),
            _ => {}
        }
    }
    if !is_stream {
        return Ok((arguments.as_table().into(), None));
    }
    filters.named().for_each(|(key, filter)| _ = push_stream_argument(&mut arguments, key, filter));
    let filter = Filter::parse(filters)?;
    // The link holds what it has read ahead, for as long as its client gives no credit.
    if filter.is_some() && arguments.as_table().get(CONSUMER_TIMEOUT).is_none() {
        arguments.push(CONSUMER_TIMEOUT, model::Value::Integer(MAX_TTL_MS));
    }
    Ok((arguments.as_table().into(), filter))
}

/// For one entry of the filter set of a link from a stream.
pub(super) fn is_in_force(key: &[u8], entry: Value<'_>, filter: Option<&Filter>) -> bool {
    filter.is_some_and(|filter| filter.is_in_force(key))
        || push_stream_argument(&mut TableBuf::default(), key, entry)
}

fn is_among(known: &[(u64, &str)], filter: Value<'_>) -> bool {
    let Value::Described(described) = filter else { return false };
    let descriptor = described.split().0;
    known.iter().any(|&(code, name)| {
        [Descriptor::Code(code), Descriptor::Name(name.as_bytes())].contains(&descriptor)
    })
}

/// Returns false if the filter is not one that the engine applies. Older clients give the kind only as the key.
fn push_stream_argument(arguments: &mut TableBuf, key: &[u8], filter: Value<'_>) -> bool {
    let (kind, value) = match filter {
        Value::Described(described) => described.split(),
        plain => (Descriptor::Name(key), plain),
    };
    match (kind, value) {
        (Descriptor::Name(OFFSET_FILTER), value) => {
            let Some(start) = stream_offset(value) else { return false };
            arguments.push(STREAM_OFFSET, start);
        }
        (Descriptor::Name(b"rabbitmq:stream-filter"), Value::String(wanted)) => {
            arguments.push("x-stream-filter", model::Value::Text(wanted));
        }
        (Descriptor::Name(b"rabbitmq:stream-filter"), Value::List(list)) => {
            let wanted: ArrayBuf = list.values().filter_map(Value::as_text).map(model::Value::Text).collect();
            arguments.push("x-stream-filter", wanted.as_value());
        }
        (Descriptor::Name(b"rabbitmq:stream-match-unfiltered"), Value::Bool(flag)) => {
            arguments.push("x-stream-match-unfiltered", model::Value::Bool(flag));
        }
        _ => return false,
    }
    true
}

fn stream_offset(value: Value<'_>) -> Option<model::Value<'_>> {
    let offset = match value {
        Value::String(text) | Value::Symbol(text) => return Some(model::Value::Text(text)),
        Value::Timestamp(ms) => return Some(model::Value::Timestamp(ms.max(0).cast_unsigned() / 1000)),
        Value::ULong(offset) => offset.try_into().unwrap_or(i64::MAX),
        Value::Long(offset) => offset,
        Value::UInt(offset) => offset.into(),
        Value::Int(offset) => offset.into(),
        Value::UShort(offset) => offset.into(),
        Value::Short(offset) => offset.into(),
        Value::UByte(offset) => offset.into(),
        Value::Byte(offset) => offset.into(),
        _ => return None,
    };
    (offset >= 0).then_some(model::Value::Integer(offset))
}

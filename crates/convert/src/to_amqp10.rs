//! From AMQP 0-9-1 to AMQP 1.0.

use std::borrow::Cow;

use leveret_model::codec::{LongString, Malformed, Reader};
use leveret_model::{
    CC, DEATHS, Entry, Envelope, Properties, RECEIPT_TO, Table, Value as Field, parse_expiration, text,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::amqp10::{Body, MAX_DEPTH, Section, Sections, Value, Writer};
use crate::names::{
    BASIC_TYPE, CC_ANNOTATION, DEATHS_ANNOTATION, ENCODED_BODY_TYPE, EXCHANGE, QUEUE_ADDRESS, ROUTING_KEY,
};
use crate::uuid;

/// RabbitMQ makes a longer header a binary, without looking whether it is text.
const MAX_STRING_HEADER_BYTES: usize = 4096;
/// All but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Appends a 0-9-1 message as RabbitMQ would hold it in a stream. For an entry of an `Amqp091Chunk`, pass the chunk's
/// envelope with that entry's properties and body.
pub fn write_amqp10(message: &Envelope<'_>, out: &mut Vec<u8>) {
    let properties = Properties::trusted(message.properties);
    let headers = properties.headers.unwrap_or_default();
    let sections = &mut Writer::new(out);
    write_header(&properties, sections);
    write_annotations(message, headers, properties.kind, sections);
    write_properties(&properties, sections);
    write_application_properties(headers, sections);
    if properties.kind == Some(ENCODED_BODY_TYPE) && is_encoded_body(message.body) {
        out.extend_from_slice(message.body);
    } else {
        sections.describe(Section::Data.descriptor()).binary(message.body);
    }
}

fn write_header(properties: &Properties<'_>, out: &mut Writer<'_>) {
    let ttl_ms = properties.expiration.and_then(|expiration| parse_expiration(expiration).ok());
    out.describe(Section::Header.descriptor()).list(|fields| {
        fields.value(Value::Bool(properties.delivery_mode == Some(Properties::PERSISTENT)));
        fields.value(properties.priority.map_or(Value::Null, Value::UByte));
        fields.value(ttl_ms.map_or(Value::Null, |ms| Value::UInt(ms.try_into().unwrap_or(u32::MAX))));
        let (first_acquirer, delivery_count) = (true, 0);
        fields.value(Value::Bool(first_acquirer));
        fields.value(Value::UInt(delivery_count));
    });
}

fn is_cc(header: &Entry<'_>) -> bool {
    header.name == CC.as_bytes() && header.value.as_array().is_some()
}

fn write_annotations(message: &Envelope<'_>, headers: Table<'_>, kind: Option<&[u8]>, out: &mut Writer<'_>) {
    let deaths = message.death_headers();
    let is_left_out = |name: &[u8]| {
        [EXCHANGE, ROUTING_KEY, RECEIPT_TO.as_bytes()].contains(&name)
            || (name == BASIC_TYPE && kind.is_some())
            || (!deaths.is_empty() && (name == DEATHS_ANNOTATION || deaths.entry(name).is_some()))
    };
    out.describe(Section::MessageAnnotations.descriptor()).map(|map| {
        for header in headers.entries() {
            if is_cc(&header) {
                map.symbol(CC_ANNOTATION);
                write_value_of(header, 1, map);
            } else if header.name.starts_with(b"x-") && !is_left_out(header.name) {
                map.symbol(&utf8(header.name));
                write_value_of(header, 1, map);
            }
        }
        for header in deaths.entries() {
            if let (true, Some(history)) = (header.name == DEATHS.as_bytes(), header.value.as_array()) {
                let tables = history.values().filter_map(Field::as_table);
                map.symbol(DEATHS_ANNOTATION);
                map.array(|array| tables.for_each(|death| array.map(|map| write_death(death, map))));
            } else {
                map.symbol(header.name);
                write_value_of(header, 1, map);
            }
        }
        let added = [
            (BASIC_TYPE, kind),
            (EXCHANGE, Some(message.exchange)),
            (ROUTING_KEY, Some(message.routing_key)),
        ];
        for (name, value) in added {
            if let Some(value) = value {
                map.symbol(name);
                map.string(&utf8(value));
            }
        }
    });
}

/// The keys are in the order in which RabbitMQ expects them back.
fn write_death(death: Table<'_>, map: &mut Writer<'_>) {
    let text = |name| death.get(name).and_then(Field::as_text);
    let count = death.get("count").and_then(Field::as_integer).unwrap_or(1);
    let time = if let Some(Field::Timestamp(seconds)) = death.get("time") { seconds } else { 0 };
    let [queue, reason, exchange] =
        ["queue", "reason", "exchange"].map(|it| utf8(text(it).unwrap_or_default()));
    if let Some(ttl_ms) = text("original-expiration").and_then(|expiration| parse_expiration(expiration).ok())
    {
        map.symbol(b"ttl");
        map.value(Value::UInt(ttl_ms.try_into().unwrap_or(u32::MAX)));
    }
    for (name, value) in [
        ("queue", Value::String(&queue)),
        ("reason", Value::Symbol(&reason)),
        ("count", Value::ULong(count.cast_unsigned())),
        ("first-time", timestamp(time)),
        ("last-time", timestamp(time)),
        ("exchange", Value::String(&exchange)),
    ] {
        map.symbol(name.as_bytes());
        map.value(value);
    }
    let keys = death.get("routing-keys").and_then(Field::as_array).unwrap_or_default();
    map.symbol(b"routing-keys");
    map.array(|array| keys.texts().for_each(|key| array.string(&utf8(key))));
}

fn write_properties(properties: &Properties<'_>, out: &mut Writer<'_>) {
    let Properties { message_id, user_id, reply_to, correlation_id, timestamp: seconds, .. } = *properties;
    let texts = [properties.content_type, properties.content_encoding, properties.app_id];
    let mut all = [message_id, user_id, reply_to, correlation_id].into_iter().chain(texts);
    if seconds.is_none() && all.all(|property| property.is_none()) {
        return;
    }
    let [content_type, content_encoding, app_id] = texts.map(|text| text.map(utf8));
    let reply_to = reply_to.map(|queue| format!("{QUEUE_ADDRESS}{}", percent_encode(queue, ESCAPED)));
    let (to, subject, absolute_expiry_time) = (None, None, None);
    let fields = [
        message_id.map(identifier),
        user_id.map(Value::Binary),
        to,
        subject,
        reply_to.as_ref().map(|address| Value::String(address.as_bytes())),
        correlation_id.map(identifier),
        content_type.as_deref().map(Value::Symbol),
        content_encoding.as_deref().map(Value::Symbol),
        absolute_expiry_time,
        seconds.map(timestamp),
        app_id.as_deref().map(Value::String),
    ];
    out.describe(Section::Properties.descriptor())
        .fields(|list| fields.into_iter().for_each(|field| list.value(field.unwrap_or_default())));
}

fn write_application_properties(headers: Table<'_>, out: &mut Writer<'_>) {
    let mut plain = headers.entries().filter(|it| !it.name.starts_with(b"x-") && !is_cc(it)).peekable();
    if plain.peek().is_some() {
        out.describe(Section::ApplicationProperties.descriptor()).map(|map| {
            for header in plain {
                map.string(&utf8(header.name));
                write_value_of(header, 1, map);
            }
        });
    }
}

/// Whether a consumer could take these bytes as the end of a message. Any publisher can claim so.
fn is_encoded_body(mut bytes: &[u8]) -> bool {
    let is_body = |it: Sections<'_>| it.body != Body::Missing && it.body_and_footer.len() == bytes.len();
    let mut is_sound = Sections::parse(bytes).is_ok_and(is_body);
    while is_sound && !bytes.is_empty() {
        is_sound = Section::read(&mut bytes).and_then(|(_, value)| value.check()).is_ok();
    }
    is_sound
}

/// A string that is not UTF-8 would make some clients refuse the whole message.
#[inline]
fn utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.is_ascii() { bytes.into() } else { text(bytes).into_owned().into_bytes().into() }
}

fn identifier(id: &[u8]) -> Value<'_> {
    match uuid::from_urn(id) {
        Some(uuid) => Value::Uuid(uuid),
        None if str::from_utf8(id).is_ok() => Value::String(id),
        None => Value::Binary(id),
    }
}

fn timestamp(seconds: u64) -> Value<'static> {
    Value::Timestamp(seconds.cast_signed().saturating_mul(1000))
}

/// `depth` counts the tables and arrays that the value lies in.
fn write_value_of(entry: Entry<'_>, depth: usize, out: &mut Writer<'_>) {
    write_field(&mut Reader::new(&entry.as_bytes()[1 + entry.name.len()..]), depth, out);
}

/// Writes exactly one value, and returns whether the field was whole.
fn write_field(field: &mut Reader<'_>, depth: usize, out: &mut Writer<'_>) -> bool {
    try_write_field(field, depth, out).inspect_err(|_| out.value(Value::Null)).is_ok()
}

/// It reads the bytes itself, because `leveret_model::Value` does not keep the width of a number.
fn try_write_field(field: &mut Reader<'_>, depth: usize, out: &mut Writer<'_>) -> Result<(), Malformed> {
    match field.read::<u8>()? {
        b'V' => out.value(Value::Null),
        b't' => out.value(Value::Bool(field.read::<u8>()? != 0)),
        b'b' => out.value(Value::Byte(field.read()?)),
        b'B' => out.value(Value::UByte(field.read()?)),
        b's' | b'U' => out.value(Value::Short(field.read()?)),
        b'u' => out.value(Value::UShort(field.read()?)),
        b'I' => out.value(Value::Int(field.read()?)),
        b'i' => out.value(Value::UInt(field.read()?)),
        b'l' | b'L' => out.value(Value::Long(field.read()?)),
        b'f' => out.value(Value::Float(f32::from_bits(field.read()?))),
        b'd' => out.value(Value::Double(f64::from_bits(field.read()?))),
        b'T' => out.value(timestamp(field.read()?)),
        // Few clients read AMQP 1.0's decimals. Those of 0-9-1 write the digits with a sign.
        b'D' => {
            let (scale, digits): (u8, i32) = (field.read()?, field.read()?);
            out.string(format!("{digits}e-{scale}").as_bytes());
        }
        b'x' => out.binary(field.read::<LongString>()?.0),
        b'S' => match field.read::<LongString>()?.0 {
            bytes if bytes.len() > MAX_STRING_HEADER_BYTES => out.binary(bytes),
            bytes if bytes.contains(&0) || str::from_utf8(bytes).is_err() => out.binary(bytes),
            text => out.string(text),
        },
        b'A' | b'F' if depth == MAX_DEPTH => return Err(Malformed::TooDeep),
        b'A' => {
            let mut values = Reader::new(field.read::<LongString>()?.0);
            out.list(|list| while !values.rest().is_empty() && write_field(&mut values, depth + 1, list) {});
        }
        b'F' => {
            let table = Table::trusted(field.read::<LongString>()?.0);
            out.map(|map| {
                for entry in table.entries() {
                    if entry.name.is_ascii() {
                        map.symbol(entry.name)
                    } else {
                        map.string(&utf8(entry.name))
                    }
                    write_value_of(entry, depth + 1, map);
                }
            });
        }
        unknown => return Err(Malformed::UnknownType(unknown)),
    }
    Ok(())
}

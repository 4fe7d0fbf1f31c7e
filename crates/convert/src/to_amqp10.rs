//! From a stored message of any protocol to AMQP 1.0.

use leveret_model::{Envelope, Format, Properties, Table, Value as Field};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::amqp10::{Body, Section, Sections, Value, Writer};
use crate::annotations::{Header, Occasion, Published, annotation_name, write_annotations};
use crate::field_values::{timestamp, utf8, write_entries};
use crate::names::{
    CORRELATION_ID_HEADER, ENCODED_BODY_TYPE, EXCHANGE_ADDRESS, QUEUE_ADDRESS, REPLY_TOPIC_HEADER,
};
use crate::native::Native;
use crate::payload::Sink;
use crate::short_text::ShortText;
use crate::to_amqp091::{Reader, write_properties as write_view};
use crate::uuid;

/// All but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Appends a message as RabbitMQ would hold it in a stream. For an entry of an `Amqp091Chunk`, pass the chunk's
/// envelope with that entry's properties and body.
pub fn write_amqp10(message: &Envelope<'_>, out: &mut Vec<u8>) {
    write_message(message, Occasion::default(), out);
}

#[inline]
pub(crate) fn write_message(message: &Envelope<'_>, occasion: Occasion<'_>, out: &mut impl Sink) {
    let properties = Properties::trusted(message.properties);
    let (headers, sections) = (properties.headers.unwrap_or_default(), &mut Writer::new(out.bytes()));
    Header::of(&properties).write(occasion, !message.death_headers().is_empty(), sections);
    if let Some(native) = Native::of(message) {
        let mut first_headers = Vec::new();
        let changes = (!native.has_view(message.properties)).then(|| {
            write_view(&native.sections(), Reader::Engine, &mut first_headers, &mut Vec::new());
            (Table::trusted(&first_headers), headers)
        });
        write_annotations(message, Published::Native(native.annotations(), changes), occasion, sections);
        return native.write_bare_and_footer(message.body, out);
    }
    write_annotations(message, Published::View(headers, properties.kind), occasion, sections);
    write_properties(message, &properties, sections);
    write_application_properties(headers, sections);
    if properties.kind != Some(ENCODED_BODY_TYPE) || !is_encoded_body(message.body) {
        sections.describe(Section::Data.descriptor()).binary_prefix(message.body.len());
    }
    out.body(message.body);
}

fn write_properties(message: &Envelope<'_>, properties: &Properties<'_>, out: &mut Writer<'_>) {
    let Properties { message_id, user_id, timestamp: seconds, .. } = *properties;
    let (reply_to, correlation_id) = if message.format == Format::Mqtt {
        mqtt_reply_fields(message, properties)
    } else {
        let reply_to = properties.reply_to.map(|queue| address(QUEUE_ADDRESS.as_bytes(), queue));
        (reply_to, properties.correlation_id.map(identifier))
    };
    let texts = [properties.content_type, properties.content_encoding, properties.app_id];
    let mut all = [message_id, user_id, reply_to.as_deref()].into_iter().chain(texts);
    if seconds.is_none() && correlation_id.is_none() && all.all(|property| property.is_none()) {
        return;
    }
    let [content_type, content_encoding, app_id] = texts.map(|text| text.map(utf8));
    let (to, subject, absolute_expiry_time) = (None, None, None);
    let fields = [
        message_id.map(identifier),
        user_id.map(Value::Binary),
        to,
        subject,
        reply_to.as_deref().map(Value::String),
        correlation_id,
        content_type.as_deref().map(Value::Symbol),
        content_encoding.as_deref().map(Value::Symbol),
        absolute_expiry_time,
        seconds.map(timestamp),
        app_id.as_deref().map(Value::String),
    ];
    out.describe(Section::Properties.descriptor())
        .fields(|list| fields.into_iter().for_each(|field| list.value(field.unwrap_or_default())));
}

/// The response topic as an address, and the correlation data, which is a binary.
fn mqtt_reply_fields<'a>(
    message: &Envelope<'a>,
    properties: &Properties<'a>,
) -> (Option<ShortText>, Option<Value<'a>>) {
    let header = |name| properties.headers?.get(name)?.as_text();
    let reply_to = header(REPLY_TOPIC_HEADER).map(|key| {
        let published_to = message.death_headers().get("x-first-death-exchange").and_then(Field::as_text);
        let mut exchange = address(EXCHANGE_ADDRESS.as_bytes(), published_to.unwrap_or(message.exchange));
        exchange.push(b'/');
        address(&exchange, key)
    });
    let data = properties.correlation_id.or_else(|| header(CORRELATION_ID_HEADER));
    (reply_to, data.map(|data| uuid::from_urn(data).map_or(Value::Binary(data), Value::Uuid)))
}

fn address(prefix: &[u8], name: &[u8]) -> ShortText {
    let mut address = ShortText::from_slice(prefix);
    percent_encode(name, ESCAPED).for_each(|part| address.extend_from_slice(part.as_bytes()));
    address
}

fn write_application_properties(headers: Table<'_>, out: &mut Writer<'_>) {
    let mut plain = headers.entries().filter(|header| annotation_name(header).is_none()).peekable();
    if plain.peek().is_some() {
        write_entries(plain, out.describe(Section::ApplicationProperties.descriptor()));
    }
}

/// Whether a consumer could take these bytes as the end of a message. Any publisher can claim so.
fn is_encoded_body(bytes: &[u8]) -> bool {
    Sections::parse(bytes).is_ok_and(|it| {
        it.body != Body::Missing
            && it.body_and_footer.len() == bytes.len()
            && it.check_body_and_footer().is_ok()
    })
}

fn identifier(id: &[u8]) -> Value<'_> {
    match uuid::from_urn(id) {
        Some(uuid) => Value::Uuid(uuid),
        None if str::from_utf8(id).is_ok() => Value::String(id),
        None => Value::Binary(id),
    }
}

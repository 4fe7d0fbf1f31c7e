//! MESSAGE frames. A publisher's header never stands in for one that the broker vouches for.

use leveret_convert::SliceConsumer;
use leveret_model::{
    DEATHS, Delivery, DeliveryTag, Envelope, Outbound, Properties, RECEIPT_TO, STREAM_OFFSET, Value, text,
};

use crate::destination::{self, PREFIXES, REPLY_QUEUE};
use crate::names::{SEPARATOR, SubscriptionName};
use crate::properties::TRANSIENT;
use crate::version::Version;
use crate::writer::{FrameWriter, escape};

/// What all the MESSAGE frames of one subscription have in common, already escaped.
#[derive(Debug)]
pub(crate) struct Template {
    /// The command, and the `subscription` header.
    start: Box<[u8]>,
    /// A `message-id` without its number.
    id_prefix: Box<[u8]>,
    has_ack_header: bool,
    version: Version,
}

impl Template {
    pub fn new(consumer_tag: &[u8], session: &[u8], version: Version, needs_acks: bool) -> Self {
        let (mut start, mut id_prefix) = (b"MESSAGE\n".to_vec(), Vec::new());
        if let SubscriptionName::Id(id) = SubscriptionName::of_consumer(consumer_tag) {
            start.extend_from_slice(b"subscription:");
            escape(id, version, &mut start);
            start.push(b'\n');
        }
        escape(&[consumer_tag, SEPARATOR, session, SEPARATOR].concat(), version, &mut id_prefix);
        let has_ack_header = needs_acks && version == Version::V1_2;
        Self { start: start.into(), id_prefix: id_prefix.into(), has_ack_header, version }
    }

    pub fn bytes(&self) -> usize {
        self.start.len() + self.id_prefix.len()
    }
}

/// Writes the messages of one subscription.
pub(crate) struct MessageWriter<'a> {
    pub out: &'a mut Outbound,
    pub template: &'a Template,
    pub topic_exchange: &'a [u8],
}

/// What a delivery has beside its message.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub tag: DeliveryTag,
    pub redelivered: bool,
    pub stream_offset: Option<u64>,
}

impl MessageWriter<'_> {
    #[inline]
    pub fn deliver(&mut self, delivery: &Delivery) {
        let message = delivery.message.envelope();
        let place = Place { tag: delivery.tag, redelivered: delivery.redelivered, stream_offset: None };
        match &delivery.annotations {
            None => self.write(place, message.properties, &message),
            Some(annotations) => {
                self.write(place, &annotations.as_properties(&message, usize::MAX), &message)
            }
        }
    }

    fn write(&mut self, place: Place, properties: &[u8], message: &Envelope<'_>) {
        let Template { start, id_prefix, has_ack_header, version } = self.template;
        let mut frame = FrameWriter::begin(self.out, *version, start);
        destination::write_header(&mut frame, message.exchange, message.routing_key, self.topic_exchange);
        let mut digits = itoa::Buffer::new();
        let number = digits.format(place.tag.0).as_bytes();
        let write_id = |frame: &mut FrameWriter<'_>, name: &[u8]| {
            [name, id_prefix, number, b"\n"].into_iter().for_each(|part| frame.raw(part));
        };
        write_id(&mut frame, b"message-id:");
        frame.raw(if place.redelivered { b"redelivered:true\n" } else { b"redelivered:false\n" });
        if *has_ack_header {
            write_id(&mut frame, b"ack:");
        }
        if let Some(offset) = place.stream_offset {
            frame.number(STREAM_OFFSET, offset);
        }
        let properties = Properties::trusted(properties);
        for header in properties.headers.unwrap_or_default().entries() {
            if !is_reserved(header.name, &properties, place) {
                write_custom_header(&mut frame, header.name, header.value);
            }
        }
        write_properties(&mut frame, &properties);
        frame.end_with(message);
    }
}

/// The messages of a stream's slice, whose tags and offsets count up from `next`.
pub(crate) struct SliceWriter<'a> {
    pub messages: MessageWriter<'a>,
    pub next: Place,
}

impl SliceConsumer for SliceWriter<'_> {
    #[inline]
    fn deliver(&mut self, properties: &[u8], message: &Envelope<'_>) {
        self.messages.write(self.next, properties, message);
        self.next.tag.0 += 1;
        self.next.stream_offset = self.next.stream_offset.map(|offset| offset + 1);
    }
}

/// Clients differ in which of two equal names they take, and some trim names. So such a header is left out.
#[inline]
fn is_reserved(name: &[u8], properties: &Properties<'_>, place: Place) -> bool {
    match name.trim_ascii() {
        b"" | b"destination" | b"message-id" | b"subscription" | b"ack" | b"redelivered" => true,
        b"content-length" | b"user-id" | b"persistent" => true,
        b"content-type" => properties.content_type.is_some(),
        b"content-encoding" => properties.content_encoding.is_some(),
        b"priority" => properties.priority.is_some(),
        b"correlation-id" => properties.correlation_id.is_some(),
        b"reply-to" => properties.reply_to.is_some(),
        b"expiration" => properties.expiration.is_some(),
        b"amqp-message-id" => properties.message_id.is_some(),
        b"timestamp" => properties.timestamp.is_some(),
        b"type" => properties.kind.is_some(),
        b"app-id" => properties.app_id.is_some(),
        name if name == STREAM_OFFSET.as_bytes() => place.stream_offset.is_some(),
        name => name == RECEIPT_TO.as_bytes(),
    }
}

#[inline]
fn write_custom_header(frame: &mut FrameWriter<'_>, name: &[u8], value: Value<'_>) {
    match value {
        Value::Text(text) => frame.custom_header(name, text),
        Value::Integer(number) => frame.custom_header(name, itoa::Buffer::new().format(number).as_bytes()),
        Value::Array(_) if name == DEATHS.as_bytes() => {
            frame.custom_header(name, to_json(value).to_string().as_bytes());
        }
        Value::Void | Value::Bytes(_) | Value::Array(_) | Value::Table(_) => {}
        Value::Bool(_) | Value::Float(_) | Value::Decimal { .. } | Value::Timestamp(_) => {
            frame.custom_header(name, value.to_string().as_bytes());
        }
    }
}

/// A table's depth was checked when it arrived.
fn to_json(value: Value<'_>) -> serde_json::Value {
    match value {
        Value::Void => serde_json::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Integer(number) => number.into(),
        Value::Timestamp(seconds) => seconds.into(),
        Value::Array(array) => array.values().map(to_json).collect(),
        Value::Table(table) => table.entries().map(|it| (text(it.name), to_json(it.value))).collect(),
        other => other.to_string().into(),
    }
}

#[inline]
fn write_properties(frame: &mut FrameWriter<'_>, properties: &Properties<'_>) {
    let texts = [
        ("app-id", properties.app_id),
        ("user-id", properties.user_id),
        ("type", properties.kind),
        ("amqp-message-id", properties.message_id),
        ("expiration", properties.expiration),
        ("correlation-id", properties.correlation_id),
        ("content-encoding", properties.content_encoding),
        ("content-type", properties.content_type),
    ];
    if let Some(timestamp) = properties.timestamp {
        frame.number("timestamp", timestamp);
    }
    if let Some(address) = properties.reply_to {
        let is_destination = PREFIXES.iter().any(|prefix| address.starts_with(prefix.as_bytes()));
        frame.raw(b"reply-to:");
        frame.raw(if is_destination { b"" } else { REPLY_QUEUE.as_bytes() });
        frame.escaped(address);
        frame.raw(b"\n");
    }
    if let Some(priority) = properties.priority {
        frame.number("priority", priority);
    }
    match properties.delivery_mode {
        Some(Properties::PERSISTENT) => frame.raw(b"persistent:true\n"),
        Some(TRANSIENT) => frame.raw(b"persistent:false\n"),
        _ => {}
    }
    for (name, value) in texts {
        if let Some(value) = value {
            frame.header(name, value);
        }
    }
}

//! The sections that a broker may change: the header and the message annotations.
//!
//! An annotation can come from several places. Of those with one name, a consumer gets the last of these: the
//! publisher's, what the engine has changed in the 0-9-1 view, a death's, a consumer's, the queue's, the route.

use leveret_model::{
    CC, DEATHS, DeliveryAnnotations, Entry, Envelope, Format, Map as HashMap, Properties, RECEIPT_TO,
    STREAM_OFFSET, Set, Table, Value as Field, parse_expiration,
};

use crate::amqp10::{Map, Section, Value, Writer};
use crate::field_values::{timestamp, utf8, write_value_of};
use crate::names::{
    BASIC_TYPE, CC_ANNOTATION, CORRELATION_ID_HEADER, DEATHS_ANNOTATION, EXCHANGE, RECEIVED_TIME_ANNOTATION,
    RECEIVED_TIME_HEADER, REPLY_TOPIC_HEADER, ROUTING_KEY,
};

/// What holds for one delivery of a message.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Occasion<'a> {
    pub redelivered: bool,
    pub annotations: Option<&'a DeliveryAnnotations>,
    pub stream_offset: Option<u64>,
}

/// The fields of the header that the publisher sets.
#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    pub durable: bool,
    pub priority: Value<'a>,
    pub ttl: Value<'a>,
}

impl Header<'_> {
    #[inline]
    pub fn of(properties: &Properties<'_>) -> Self {
        Self {
            durable: properties.delivery_mode == Some(Properties::PERSISTENT),
            priority: properties.priority.map_or(Value::Null, Value::UByte),
            ttl: properties.expiration.and_then(ttl).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn write(self, occasion: Occasion<'_>, has_died: bool, out: &mut Writer<'_>) {
        let delivery_count = occasion.annotations.map_or(0, |it| it.failure_count);
        let first_acquirer = !occasion.redelivered && delivery_count == 0 && !has_died;
        out.describe(Section::Header.descriptor()).list(|fields| {
            fields.value(Value::Bool(self.durable));
            fields.value(self.priority);
            fields.value(self.ttl);
            fields.value(Value::Bool(first_acquirer));
            fields.value(Value::UInt(delivery_count));
        });
    }
}

fn ttl(expiration: &[u8]) -> Option<Value<'static>> {
    parse_expiration(expiration).ok().map(|ms| Value::UInt(ms.try_into().unwrap_or(u32::MAX)))
}

/// The name of the annotation that stands for a header, unless that is an application property.
#[inline]
pub(crate) fn annotation_name<'a>(header: &Entry<'a>) -> Option<&'a [u8]> {
    match (header.name, header.value) {
        (name, _) if name.starts_with(b"x-") => Some(name),
        (name, Field::Array(_)) if name == CC.as_bytes() => Some(CC_ANNOTATION),
        (RECEIVED_TIME_HEADER, Field::Integer(_)) => Some(RECEIVED_TIME_ANNOTATION),
        _ => None,
    }
}

/// The annotations that the publisher has given, in one of two forms.
#[derive(Clone, Copy)]
pub(crate) enum Published<'a> {
    /// Those of the view's headers and `type`.
    View(Table<'a>, Option<&'a [u8]>),
    /// If the engine has changed the view, it has the headers as they were at first, and as they are.
    Native(Map<'a>, Option<(Table<'a>, Table<'a>)>),
}

/// Writes the message annotations, the strongest first.
pub(crate) fn write_annotations(
    message: &Envelope<'_>,
    published: Published<'_>,
    occasion: Occasion<'_>,
    out: &mut Writer<'_>,
) {
    out.describe(Section::MessageAnnotations.descriptor()).map(|map| {
        let mut written = Written { has_offset: occasion.stream_offset.is_some(), ..Written::default() };
        if let Some(annotations) = occasion.annotations {
            for (name, value) in annotations.queue_headers(message) {
                written.by_queue.push(name);
                map.symbol(name);
                map.value(match value {
                    Field::Integer(number) => Value::Long(number),
                    Field::Bool(flag) => Value::Bool(flag),
                    other => other.as_text().map_or(Value::Null, Value::String),
                });
            }
            annotations.added_headers().entries().for_each(|header| written.add(header, map));
        }
        for header in message.death_headers().entries() {
            match header.value.as_array().filter(|_| header.name == DEATHS.as_bytes()) {
                Some(history) if written.claim(DEATHS_ANNOTATION) => {
                    written.claim(header.name);
                    let tables = history.values().filter_map(Field::as_table);
                    map.symbol(DEATHS_ANNOTATION);
                    map.array(|array| tables.for_each(|death| array.map(|map| write_death(death, map))));
                }
                _ => written.add(header, map),
            }
        }
        match published {
            Published::View(headers, kind) => write_from_view(message.format, headers, kind, &written, map),
            Published::Native(annotations, changes) => {
                if let Some((before, after)) = changes {
                    written.add_changes(before, after, map);
                }
                for (key, pair) in annotations.encoded_pairs() {
                    if !key.as_text().is_some_and(|name| written.has(name)) {
                        map.encoded_pair(pair);
                    }
                }
            }
        }
        for (name, value) in [(EXCHANGE, message.exchange), (ROUTING_KEY, message.routing_key)] {
            map.symbol(name);
            map.string(&utf8(value));
        }
        if let Some(offset) = occasion.stream_offset {
            map.symbol(STREAM_OFFSET.as_bytes());
            map.value(Value::Long(offset.cast_signed()));
        }
    });
}

fn write_from_view(
    format: Format,
    headers: Table<'_>,
    kind: Option<&[u8]>,
    written: &Written<'_>,
    map: &mut Writer<'_>,
) {
    let is_property = |name: &[u8]| {
        (name == BASIC_TYPE && kind.is_some())
            || (format == Format::Mqtt
                && [REPLY_TOPIC_HEADER, CORRELATION_ID_HEADER].map(str::as_bytes).contains(&name))
    };
    for header in headers.entries() {
        if let Some(name) = annotation_name(&header).filter(|name| !written.has(name) && !is_property(name)) {
            write_header_as(name, header, map);
        }
    }
    if let Some(kind) = kind.filter(|_| !written.has(BASIC_TYPE)) {
        map.symbol(BASIC_TYPE);
        map.string(&utf8(kind));
    }
}

fn write_header_as(name: &[u8], header: Entry<'_>, map: &mut Writer<'_>) {
    map.symbol(&utf8(name));
    match (name, header.value) {
        (RECEIVED_TIME_ANNOTATION, Field::Integer(ms)) => map.value(Value::Timestamp(ms)),
        _ => write_value_of(header, 1, map),
    }
}

/// The names that a weaker annotation may not have. A usual delivery allocates nothing for them.
#[derive(Default)]
struct Written<'a> {
    has_offset: bool,
    by_queue: smallvec::SmallVec<[&'a [u8]; 4]>,
    others: Set<&'a [u8]>,
}

impl<'a> Written<'a> {
    #[inline]
    fn has(&self, name: &[u8]) -> bool {
        [EXCHANGE, ROUTING_KEY, RECEIPT_TO.as_bytes()].contains(&name)
            || (self.has_offset && name == STREAM_OFFSET.as_bytes())
            || self.by_queue.contains(&name)
            || self.others.contains(name)
    }

    /// Returns whether the name was free.
    fn claim(&mut self, name: &'a [u8]) -> bool {
        !self.has(name) && self.others.insert(name)
    }

    fn add(&mut self, header: Entry<'a>, map: &mut Writer<'_>) {
        if let Some(name) = annotation_name(&header).filter(|name| self.claim(name)) {
            write_header_as(name, header, map);
        }
    }

    /// Writes the headers that are new or have another value, and hides the annotations of those that are gone.
    #[cold]
    fn add_changes(&mut self, before: Table<'a>, after: Table<'a>, map: &mut Writer<'_>) {
        let mut gone: HashMap<_, _> = before.entries().map(|header| (header.name, header)).collect();
        for header in after.entries() {
            if gone.remove(header.name).is_none_or(|old| old.as_bytes() != header.as_bytes()) {
                self.add(header, map);
            }
        }
        for header in gone.values() {
            let is_history = header.name == DEATHS.as_bytes();
            self.others.extend(if is_history { Some(DEATHS_ANNOTATION) } else { annotation_name(header) });
        }
    }
}

/// The keys are in the order in which RabbitMQ expects them back.
fn write_death(death: Table<'_>, map: &mut Writer<'_>) {
    let text = |name| death.get(name).and_then(Field::as_text);
    let count = death.get("count").and_then(Field::as_integer).unwrap_or(1);
    let time = if let Some(Field::Timestamp(seconds)) = death.get("time") { seconds } else { 0 };
    let [queue, reason, exchange] =
        ["queue", "reason", "exchange"].map(|it| utf8(text(it).unwrap_or_default()));
    if let Some(ttl) = text("original-expiration").and_then(ttl) {
        map.symbol(b"ttl");
        map.value(ttl);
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

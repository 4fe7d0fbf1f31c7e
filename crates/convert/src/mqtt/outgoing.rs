//! From a stored message of any protocol to what a PUBLISH says.

use std::borrow::Cow;

use leveret_model::{
    Delivery, Entry, Envelope, Format, Properties, RECEIPT_TO, Set, Table, Time, Value, topic_routing_key,
};
use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::incoming::ttl_ms;
use super::native::Native;
use super::properties::{self as mqtt, PropertyList};
use super::wire::is_text;
use super::{CORRELATION_ID, REPLY_TO_TOPIC, is_topic_name};
use crate::names::{ENCODED_BODY_TYPE, EXCHANGE_ADDRESS};

/// The content type of a payload that is sections of AMQP 1.0.
const ENCODED_CONTENT_TYPE: &[u8] = b"message/vnd.rabbitmq.amqp";
const NO_PROPERTIES: &[u8] = &[0, 0];

pub type Topic = SmallVec<[u8; 128]>;

/// A delivery, as MQTT sees it.
#[derive(Debug)]
pub struct Outgoing<'a> {
    pub envelope: Envelope<'a>,
    delivery: &'a Delivery,
    /// `None` for another protocol's message.
    native: Option<Native<'a>>,
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub fn of(delivery: &'a Delivery) -> Self {
        let envelope = delivery.message.envelope();
        let native = if envelope.format == Format::Mqtt { Native::decode(envelope.native) } else { None };
        Self { envelope, delivery, native }
    }

    #[inline]
    pub fn is_from_mqtt(&self) -> bool {
        self.native.is_some()
    }

    /// That with which it was published.
    #[inline]
    pub fn qos(&self) -> u8 {
        self.native.map_or(self.envelope.persistent.into(), |native| native.qos)
    }

    #[inline]
    pub fn has_retain_flag(&self) -> bool {
        self.native.is_some_and(|native| native.retain)
    }

    #[inline]
    pub fn is_published_by(&self, client_id: &[u8]) -> bool {
        self.native.is_some_and(|native| native.publisher == Some(client_id))
    }

    /// It need not be [valid](is_topic_name), as a routing key can be any bytes.
    #[inline]
    pub fn topic(&self) -> Topic {
        let key = self.envelope.routing_key;
        // A dead letter or a moved message can have another key than it was published with.
        match self.native.and_then(|native| native.topic) {
            Some(topic) if topic_routing_key(topic) == key => Topic::from_slice(topic),
            _ => topic_of_key(key),
        }
    }

    /// Appends the properties that every subscriber gets. `exchange` is MQTT's.
    #[inline]
    pub fn write_properties(&self, exchange: &[u8], now: Time, out: &mut Vec<u8>) {
        match self.native {
            Some(native) if native.properties.0.is_empty() && self.delivery.annotations.is_none() => {}
            Some(native) => self.write_own(native.properties, now, out),
            None => self.write_converted(exchange, now, out),
        }
    }

    fn waited_ms(&self, now: Time) -> u64 {
        now.0.saturating_sub(self.delivery.message.arrival().0)
    }

    fn write_own(&self, properties: PropertyList<'_>, now: Time, out: &mut Vec<u8>) {
        let bare = Envelope { properties: NO_PROPERTIES, ..self.envelope };
        let added = self.delivery.annotations.as_ref().map(|it| it.as_properties(&bare, usize::MAX));
        let added = added.as_deref().and_then(|it| Properties::trusted(it).headers).unwrap_or_default();
        let replaced: Set<&[u8]> = added.entries().map(|entry| entry.name).collect();
        for property in properties.iter() {
            match (property.id, property.value) {
                (mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(seconds)) => {
                    // A dead letter has lost its time to live, and a retained message's copy has what was left of it.
                    let Some(ttl) = self.envelope.ttl_ms else { continue };
                    let waited_ms = ttl_ms(seconds).saturating_sub(ttl).saturating_add(self.waited_ms(now));
                    let left = u64::from(seconds).saturating_sub(waited_ms / 1000);
                    mqtt::put(out, mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(left as u32));
                }
                (_, mqtt::Value::Pair(name, _))
                    if name == RECEIPT_TO.as_bytes() || replaced.contains(name) => {}
                _ => out.extend_from_slice(property.encoded),
            }
        }
        added.entries().for_each(|entry| put_user_property(out, entry));
    }

    fn write_converted(&self, exchange: &[u8], now: Time, out: &mut Vec<u8>) {
        let encoded: Cow<'_, [u8]> = match &self.delivery.annotations {
            Some(annotations) => annotations.as_properties(&self.envelope, usize::MAX).into(),
            None => self.envelope.properties.into(),
        };
        let view = Properties::trusted(&encoded);
        let headers = view.headers.unwrap_or_default();
        if let Some(ttl) = self.envelope.ttl_ms {
            let left = ttl.saturating_sub(self.waited_ms(now)).div_ceil(1000);
            mqtt::put(out, mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(left.try_into().unwrap_or(u32::MAX)));
        }
        let is_encoded = self.envelope.format == Format::Amqp10 && view.kind == Some(ENCODED_BODY_TYPE);
        let content_type = if is_encoded { Some(ENCODED_CONTENT_TYPE) } else { view.content_type };
        let address = view.reply_to.filter(|_| self.envelope.format == Format::Amqp10);
        let response_topic = address
            .and_then(|it| topic_of_address(it, exchange))
            .or_else(|| bytes_of(headers, REPLY_TO_TOPIC).map(topic_of_key));
        let correlation = view.correlation_id.or_else(|| bytes_of(headers, CORRELATION_ID));
        for (id, bytes) in [
            (mqtt::CONTENT_TYPE, content_type.filter(|it| is_text(it))),
            (mqtt::RESPONSE_TOPIC, response_topic.as_deref().filter(|it| is_topic_name(it))),
            (mqtt::CORRELATION_DATA, correlation.filter(|it| it.len() <= u16::MAX.into())),
        ] {
            bytes.into_iter().for_each(|bytes| mqtt::put(out, id, mqtt::Value::Bytes(bytes)));
        }
        let is_taken =
            |name| name == REPLY_TO_TOPIC || (name == CORRELATION_ID && view.correlation_id.is_none());
        headers
            .entries()
            .filter(|entry| !is_taken(entry.name))
            .for_each(|entry| put_user_property(out, entry));
    }
}

#[inline]
fn topic_of_key(key: &[u8]) -> Topic {
    let mut topic = Topic::from_slice(key);
    topic.iter_mut().for_each(|byte| *byte = if *byte == b'.' { b'/' } else { *byte });
    topic
}

/// For an address of AMQP 1.0, `/exchanges/EXCHANGE/KEY`.
fn topic_of_address(address: &[u8], exchange: &[u8]) -> Option<Topic> {
    let key =
        address.strip_prefix(EXCHANGE_ADDRESS.as_bytes())?.strip_prefix(exchange)?.strip_prefix(b"/")?;
    Some(topic_of_key(&Cow::from(percent_decode(key))))
}

/// The topic that has this [binding key](leveret_model::topic_binding_key).
pub fn topic_of_binding_key(key: &[u8]) -> Topic {
    let swap = |&byte| match byte {
        b'.' => b'/',
        b'/' => b'.',
        other => other,
    };
    key.iter().map(swap).collect()
}

fn bytes_of<'a>(headers: Table<'a>, name: &[u8]) -> Option<&'a [u8]> {
    if let Value::Text(bytes) | Value::Bytes(bytes) = headers.get(name)? { Some(bytes) } else { None }
}

/// Leaves out a header that has no form as text.
fn put_user_property(out: &mut Vec<u8>, Entry { name, value, .. }: Entry<'_>) {
    let text: Cow<'_, [u8]> = match value {
        Value::Text(text) => text.into(),
        Value::Void => Cow::default(),
        Value::Float(float) => scientific(float).into_bytes().into(),
        Value::Bytes(_) | Value::Array(_) | Value::Table(_) => return,
        scalar => scalar.to_string().into_bytes().into(),
    };
    if is_text(name) && is_text(&text) {
        mqtt::put(out, mqtt::USER_PROPERTY, mqtt::Value::Pair(name, &text));
    }
}

/// As RabbitMQ writes it: `1.50000000000000000000e+00`.
fn scientific(float: f64) -> String {
    let text = format!("{float:.20e}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

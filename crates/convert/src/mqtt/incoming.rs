//! From a PUBLISH or a will to the message that is stored.

use leveret_model::{
    ArrayBuf, BCC, CC, Format, MAX_TTL_MS, MORE_KEYS, Properties, Publish, TableBuf, Value, topic_binding_key,
};
use smallvec::SmallVec;

use super::native::Native;
use super::properties::{self as mqtt, PropertyList};
use super::wire::is_text;
use super::{CORRELATION_ID, REPLY_TO_TOPIC};

/// The properties of AMQP 0-9-1 that have only a delivery mode.
const TRANSIENT: &[u8] = &[0x10, 0, 1];
const PERSISTENT: &[u8] = &[0x10, 0, Properties::PERSISTENT];
const MAX_SHORT_STRING: usize = 255;

/// A message whose topic and properties have been checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Incoming<'a> {
    pub topic: &'a [u8],
    pub qos: u8,
    pub retain: bool,
    pub properties: PropertyList<'a>,
    pub payload: &'a [u8],
    /// The client id, if a subscription with No Local may need it.
    pub publisher: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message's properties take {bytes} bytes, which is over the limit of {limit}")]
pub struct PropertiesTooLarge {
    pub bytes: usize,
    pub limit: usize,
}

/// The buffers for one message at a time. It allocates only for properties, and for topics that are long or have dots.
#[derive(Debug, Default)]
pub struct Converter {
    routing_key: SmallVec<[u8; 256]>,
    native: Vec<u8>,
    view: Vec<u8>,
    /// The last topic with dots, and the annotations for it.
    dotted: (Vec<u8>, TableBuf),
}

impl Converter {
    #[inline]
    pub fn publish<'a>(
        &'a mut self,
        exchange: &'a [u8],
        message: &Incoming<'a>,
        max_properties_bytes: usize,
    ) -> Result<Publish<'a>, PropertiesTooLarge> {
        let &Incoming { topic, qos, retain, properties, payload, publisher } = message;
        let limit = max_properties_bytes;
        let check = |bytes| if bytes <= limit { Ok(()) } else { Err(PropertiesTooLarge { bytes, limit }) };
        check(properties.0.len())?;
        let view = if properties.iter().any(|it| !matches!(it.id, mqtt::TOPIC_ALIAS | mqtt::PAYLOAD_FORMAT)) {
            self.view = view_of(qos, properties);
            check(self.view.len())?;
            &self.view
        } else if qos == 0 {
            TRANSIENT
        } else {
            PERSISTENT
        };
        self.routing_key.clear();
        self.routing_key.extend_from_slice(topic);
        self.routing_key.iter_mut().for_each(|byte| *byte = if *byte == b'/' { b'.' } else { *byte });
        let dotted_topic = Some(topic).filter(|topic| topic.contains(&b'.'));
        let mut publish = Publish::new(exchange, &self.routing_key, view, payload);
        publish.envelope.format = Format::Mqtt;
        publish.envelope.native =
            Native { qos, retain, topic: dotted_topic, publisher, properties }.encode(&mut self.native);
        if dotted_topic.is_some() {
            if self.dotted.0 != topic {
                let keys = ArrayBuf::from_iter([Value::Text(&topic_binding_key(topic))]);
                self.dotted = (topic.into(), TableBuf::default().with(MORE_KEYS, keys.as_value()));
            }
            publish.envelope.annotations = self.dotted.1.as_table();
        }
        Ok(publish)
    }
}

/// The time to live for an expiry interval. The broker has none beyond ten years.
pub(super) fn ttl_ms(expiry_seconds: u32) -> u64 {
    (u64::from(expiry_seconds) * 1000).min(MAX_TTL_MS.unsigned_abs())
}

/// The properties that a consumer of AMQP 0-9-1 gets.
fn view_of(qos: u8, properties: PropertyList<'_>) -> Vec<u8> {
    let mut view = Properties { delivery_mode: Some(1 + qos.min(1)), ..Properties::default() };
    let (mut expiration, mut reply_key, mut long_correlation) = (None, None, None);
    let mut user_properties = SmallVec::<[(&[u8], &[u8]); 8]>::new();
    for property in properties.iter() {
        match (property.id, property.value) {
            (mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(seconds)) => {
                expiration = Some(ttl_ms(seconds).to_string());
            }
            (mqtt::CONTENT_TYPE, mqtt::Value::Bytes(text)) => {
                view.content_type = Some(text).filter(|it| it.len() <= MAX_SHORT_STRING && it.is_ascii());
            }
            // By this key, a reply reaches the subscription to a topic with dots too.
            (mqtt::RESPONSE_TOPIC, mqtt::Value::Bytes(topic)) => reply_key = Some(topic_binding_key(topic)),
            (mqtt::CORRELATION_DATA, mqtt::Value::Bytes(data)) => {
                let is_short = data.len() <= MAX_SHORT_STRING && is_text(data);
                *(if is_short { &mut view.correlation_id } else { &mut long_correlation }) = Some(data);
            }
            // As headers, CC and BCC must be arrays of routing keys.
            (_, mqtt::Value::Pair(name, value))
                if name.len() <= MAX_SHORT_STRING && name != CC.as_bytes() && name != BCC.as_bytes() =>
            {
                user_properties.push((name, value));
            }
            _ => {}
        }
    }
    let own = [(CORRELATION_ID, long_correlation), (REPLY_TO_TOPIC, reply_key.as_deref())];
    let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let mut fields: SmallVec<[_; 10]> = own.chain(user_properties.iter().copied()).collect();
    // RabbitMQ sorts them, and keeps the first of each name.
    fields.sort_by_key(|(name, _)| *name);
    fields.dedup_by_key(|(name, _)| *name);
    let mut headers = TableBuf::default();
    fields.iter().for_each(|(name, value)| headers.push(name, Value::Text(value)));
    let headers = Some(headers.as_table()).filter(|headers| !headers.is_empty());
    Properties { headers, expiration: expiration.as_deref().map(str::as_bytes), ..view }.encode()
}

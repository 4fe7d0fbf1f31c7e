//! A message as a client publishes it, and the properties and headers that mean something to the broker.

use bytes::BytesMut;
use minicbor::{Decode, Encode};

use crate::error::Error;
use crate::message::{DEATHS, Envelope, Message};
use crate::name::text;
use crate::properties::Properties;
use crate::receipt::RECEIPT_TO;
use crate::table::Table;
use crate::time::Time;

/// Ten years, as in RabbitMQ.
pub const MAX_TTL_MS: i64 = 315_360_000_000;
/// Headers with further routing keys. Consumers see the first, and not the second.
pub const CC: &str = "CC";
pub const BCC: &str = "BCC";
/// The header by which a queue recognises a consumer's copy of a message that it has delivered.
pub const STAMP_HEADER: &str = "x-leveret-delivery";
/// The name to consume from, and to give as `reply_to`, for replies that go through no queue.
pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// The headers in which frameworks say where a message was before their error queue.
pub const SPRING_EXCHANGE: &str = "x-original-exchange";
pub const NSERVICEBUS_QUEUE: &str = "NServiceBus.FailedQ";
const SPECIAL_HEADERS: [&str; 7] =
    [CC, BCC, DEATHS, RECEIPT_TO, STAMP_HEADER, SPRING_EXCHANGE, NSERVICEBUS_QUEUE];

/// Whether a framework says in these headers where the message was before its error queue.
pub fn names_origin(headers: Table<'_>) -> bool {
    [SPRING_EXCHANGE, NSERVICEBUS_QUEUE].iter().any(|name| headers.get(name).is_some())
}

#[derive(Clone, Copy, Debug)]
pub struct Publish<'a> {
    pub envelope: Envelope<'a>,
    /// It is returned if it reaches no queue.
    pub mandatory: bool,
    /// No property needs a permission check or a rewrite, so the engine need not read them again.
    pub is_plain: bool,
}

impl<'a> Publish<'a> {
    /// Reads the properties, which must be well-formed. Protocols do this outside the engine's lock.
    #[inline(always)]
    pub fn new(exchange: &'a [u8], routing_key: &'a [u8], properties: &'a [u8], body: &'a [u8]) -> Self {
        let parsed = Properties::skim(properties).unwrap_or_default();
        let ttl_ms = parsed.expiration.map(parse_expiration).transpose();
        let is_special = |name: &[u8]| SPECIAL_HEADERS.iter().any(|special| special.as_bytes() == name);
        let is_plain = ttl_ms.is_ok()
            && parsed.user_id.is_none()
            && parsed.reply_to != Some(DIRECT_REPLY_TO.as_bytes())
            && parsed.headers.is_none_or(|headers| !headers.entries().any(|entry| is_special(entry.name)));
        let envelope = Envelope {
            exchange,
            routing_key,
            properties,
            body,
            ttl_ms: ttl_ms.unwrap_or(None),
            priority: parsed.priority.unwrap_or(0),
            persistent: parsed.delivery_mode == Some(Properties::PERSISTENT),
            ..Envelope::default()
        };
        Self { envelope, mandatory: false, is_plain }
    }
}

/// A publish that no longer borrows from a read buffer.
#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredPublish {
    #[n(0)]
    pub message: Message,
    #[n(1)]
    pub(crate) mandatory: bool,
    #[n(2)]
    pub(crate) is_plain: bool,
}

impl StoredPublish {
    /// A small message is copied to `arena`.
    #[inline]
    pub fn new(&Publish { ref envelope, mandatory, is_plain }: &Publish<'_>, arena: &mut BytesMut) -> Self {
        Self { message: Message::new(envelope, Time::default(), arena), mandatory, is_plain }
    }

    #[inline]
    pub fn publish(&self) -> Publish<'_> {
        Publish { envelope: self.message.envelope(), mandatory: self.mandatory, is_plain: self.is_plain }
    }
}

/// The `expiration` property, in milliseconds.
pub fn parse_expiration(expiration: &[u8]) -> Result<u64, Error> {
    let expiration = text(expiration);
    let unsigned = expiration.strip_prefix(['+', '-']).unwrap_or(&expiration);
    let leftover = unsigned.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let complaint = match expiration.parse::<i64>() {
        Ok(ttl_ms @ 0..=MAX_TTL_MS) => return Ok(ttl_ms.unsigned_abs()),
        _ if leftover.len() == unsigned.len() => "no_integer".into(),
        _ if !leftover.is_empty() => format!("{{leftover_string,\"{leftover}\"}}"),
        _ if expiration.starts_with('-') => format!("{{value_negative,{expiration}}}"),
        _ => format!("{{value_too_large,{expiration}}}"),
    };
    Err(Error::invalid(format!("invalid expiration '{expiration}': {complaint}")))
}

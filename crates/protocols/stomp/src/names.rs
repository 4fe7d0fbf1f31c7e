//! The names that the broker makes up: of sessions, of consumers, of messages and of the queues of subscriptions.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use leveret_model::{DeliveryTag, Name, text};
use md5::{Digest, Md5};

use crate::error::ErrorFrame;
use crate::frame::parse_number;

/// Between the consumer tag, the session's name and the delivery tag in a `message-id`.
pub(crate) const SEPARATOR: &[u8] = b"@@";
const SUBSCRIPTION_QUEUE: &str = "stomp-subscription";
const BY_ID: &[u8] = b"T_";
const BY_DESTINATION: &[u8] = b"Q_";
/// Each message repeats it up to three times.
const MAX_ID_BYTES: usize = 1024;

fn named(prefix: &str, bytes: &[u8]) -> Name {
    format!("{prefix}-{}", URL_SAFE_NO_PAD.encode(bytes)).as_str().into()
}

fn random(prefix: &str) -> Result<Name, ErrorFrame> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        ErrorFrame::new("Processing error", format!("The broker cannot get random bytes: {error}")).closing()
    })?;
    Ok(named(prefix, &bytes))
}

pub(crate) fn new_session() -> Result<Name, ErrorFrame> {
    random("session")
}

pub(crate) fn new_subscription_queue() -> Result<Name, ErrorFrame> {
    random(SUBSCRIPTION_QUEUE)
}

/// RabbitMQ's name for it, so that a subscription finds its queue after a move from there. That is the MD5 of the
/// pair in Erlang's external format.
pub(crate) fn durable_subscription_queue(routing_key: &[u8], id: &[u8]) -> Name {
    const PAIR: [u8; 3] = [131, 104, 2];
    const EMPTY_LIST: u8 = 106;
    const STRING: u8 = 107;
    let mut hash = Md5::new_with_prefix(PAIR);
    for part in [routing_key, id] {
        if part.is_empty() {
            hash.update([EMPTY_LIST]);
        } else {
            hash.update([STRING]);
            hash.update((part.len() as u16).to_be_bytes());
            hash.update(part);
        }
    }
    named(SUBSCRIPTION_QUEUE, &hash.finalize())
}

/// What a client calls a subscription. Version 1.0 needs no `id`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SubscriptionName<'a> {
    Id(&'a [u8]),
    Destination(&'a [u8]),
}

impl<'a> SubscriptionName<'a> {
    pub fn of_consumer(tag: &'a [u8]) -> Self {
        let destination = || Self::Destination(tag.strip_prefix(BY_DESTINATION).unwrap_or(tag));
        tag.strip_prefix(BY_ID).map_or_else(destination, Self::Id)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        let (Self::Id(bytes) | Self::Destination(bytes)) = self;
        bytes
    }

    pub fn consumer_tag(self) -> Result<Name, ErrorFrame> {
        let prefix = match self {
            Self::Id(id) if id.len() > MAX_ID_BYTES => {
                return Err(ErrorFrame::new("Invalid id", format!("An id has at most {MAX_ID_BYTES} bytes")));
            }
            Self::Id(_) => BY_ID,
            Self::Destination(_) => BY_DESTINATION,
        };
        Ok([prefix, self.as_bytes()].concat()[..].into())
    }

    /// For an error's text.
    pub fn describe(self) -> String {
        let header = if matches!(self, Self::Id(_)) { "id" } else { "destination" };
        format!("\"{header}='{}'\"", text(self.as_bytes()))
    }
}

/// The parts of a `message-id`.
#[derive(Debug)]
pub(crate) struct MessageName<'a> {
    pub consumer_tag: &'a [u8],
    pub session: &'a [u8],
    pub tag: DeliveryTag,
}

impl<'a> MessageName<'a> {
    /// It reads from the right, as a subscription's id may contain the separator.
    #[inline]
    pub fn parse(id: &'a [u8]) -> Option<Self> {
        let split = |bytes: &'a [u8]| {
            let (before, after) = bytes.split_at(memchr::memrchr(b'@', bytes)? + 1);
            Some((before.strip_suffix(SEPARATOR)?, after))
        };
        let (rest, tag) = split(id)?;
        let (consumer_tag, session) = split(rest)?;
        Some(Self { consumer_tag, session, tag: DeliveryTag(parse_number(tag)?) })
    }
}

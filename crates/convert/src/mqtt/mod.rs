//! MQTT's messages: how one is stored with its view for AMQP 0-9-1, and how any message looks to a subscriber.

mod incoming;
mod native;
mod outgoing;
pub mod properties;
#[cfg(test)]
mod tests;
pub mod wire;

pub use incoming::{Converter, Incoming, PropertiesTooLarge};
pub use outgoing::{Outgoing, Topic, topic_of_binding_key};

use crate::names::{CORRELATION_ID_HEADER, REPLY_TOPIC_HEADER};

const REPLY_TO_TOPIC: &[u8] = REPLY_TOPIC_HEADER.as_bytes();
const CORRELATION_ID: &[u8] = CORRELATION_ID_HEADER.as_bytes();

/// Whether a message may be published to it.
#[inline]
pub fn is_topic_name(topic: &[u8]) -> bool {
    !topic.is_empty() && wire::is_text(topic) && !topic.iter().any(|byte| matches!(byte, b'+' | b'#'))
}

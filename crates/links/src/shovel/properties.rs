//! The properties that a shovel sets in each message.

use leveret_model::{Properties, parse_expiration};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::definition::ShortText;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PublishProperties {
    content_type: Option<ShortText>,
    content_encoding: Option<ShortText>,
    delivery_mode: Option<u8>,
    priority: Option<u8>,
    correlation_id: Option<ShortText>,
    reply_to: Option<ShortText>,
    #[serde(default, deserialize_with = "expiration")]
    expiration: Option<ShortText>,
    message_id: Option<ShortText>,
    timestamp: Option<u64>,
    #[serde(rename = "type")]
    kind: Option<ShortText>,
    user_id: Option<ShortText>,
    app_id: Option<ShortText>,
    cluster_id: Option<ShortText>,
}

/// A wrong one would have the destination refuse every message.
fn expiration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ShortText>, D::Error> {
    let text = ShortText::deserialize(input)?;
    parse_expiration(text.0.as_bytes()).map(|_| Some(text)).map_err(D::Error::custom)
}

impl PublishProperties {
    pub fn applied_to<'a>(&'a self, own: Properties<'a>) -> Properties<'a> {
        let bytes = |given: &'a Option<ShortText>| given.as_ref().map(|text| text.0.as_bytes());
        Properties {
            content_type: bytes(&self.content_type).or(own.content_type),
            content_encoding: bytes(&self.content_encoding).or(own.content_encoding),
            headers: own.headers,
            delivery_mode: self.delivery_mode.or(own.delivery_mode),
            priority: self.priority.or(own.priority),
            correlation_id: bytes(&self.correlation_id).or(own.correlation_id),
            reply_to: bytes(&self.reply_to).or(own.reply_to),
            expiration: bytes(&self.expiration).or(own.expiration),
            message_id: bytes(&self.message_id).or(own.message_id),
            timestamp: self.timestamp.or(own.timestamp),
            kind: bytes(&self.kind).or(own.kind),
            user_id: bytes(&self.user_id).or(own.user_id),
            app_id: bytes(&self.app_id).or(own.app_id),
            cluster_id: bytes(&self.cluster_id).or(own.cluster_id),
        }
    }
}

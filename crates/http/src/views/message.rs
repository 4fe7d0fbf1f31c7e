//! A message as JSON: its content, and its properties in both directions.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::Envelope;
use leveret_model::Properties as Wire;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{Fields, SHORT_STRING_BYTES};
use crate::{Error, lenient};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    /// When getting, bytes that are not UTF-8 come as base64 all the same.
    #[default]
    #[serde(alias = "auto")]
    String,
    Base64,
}

impl Encoding {
    pub fn decode(self, payload: String) -> Result<Vec<u8>, Error> {
        let mut bytes = payload.into_bytes();
        if self == Self::String {
            return Ok(bytes);
        }
        // Tools such as `base64` break their output into lines.
        bytes.retain(|byte| !byte.is_ascii_whitespace());
        BASE64_STANDARD
            .decode(bytes)
            .map_err(|cause| Error::bad_request(cause).within("payload is not base64"))
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Content {
    exchange: String,
    routing_key: String,
    properties: Properties,
    payload: String,
    /// Before any truncation.
    payload_bytes: usize,
    payload_encoding: Encoding,
}

impl Content {
    pub fn new(envelope: &Envelope<'_>, encoding: Encoding, most_bytes: usize) -> Self {
        let body = envelope.body;
        let (payload, payload_encoding) = match (encoding, str::from_utf8(body)) {
            (Encoding::String, Ok(text)) => {
                (text[..text.floor_char_boundary(most_bytes)].into(), Encoding::String)
            }
            _ => (BASE64_STANDARD.encode(&body[..body.len().min(most_bytes)]), Encoding::Base64),
        };
        Self {
            exchange: String::from_utf8_lossy(envelope.exchange).into(),
            routing_key: String::from_utf8_lossy(envelope.routing_key).into(),
            properties: Wire::trusted(&envelope.properties_with_deaths()).into(),
            payload,
            payload_bytes: body.len(),
            payload_encoding,
        }
    }
}

macro_rules! properties {
    ($($(#[$attribute:meta])* $text:ident),*) => {
        /// As in RabbitMQ, any other name is passed over.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub(crate) struct Properties {
            #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional")]
            pub delivery_mode: Option<u8>,
            #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional")]
            pub priority: Option<u8>,
            #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "lenient::optional")]
            pub timestamp: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub headers: Option<Fields>,
            $(
                #[serde(skip_serializing_if = "Option::is_none")]
                $(#[$attribute])*
                pub $text: Option<String>,
            )*
        }

        impl From<Wire<'_>> for Properties {
            fn from(wire: Wire<'_>) -> Self {
                Self {
                    delivery_mode: wire.delivery_mode,
                    priority: wire.priority,
                    timestamp: wire.timestamp,
                    headers: wire.headers.map(Fields::from),
                    $($text: wire.$text.map(|text| String::from_utf8_lossy(text).into_owned()),)*
                }
            }
        }

        impl Properties {
            /// As `wire`, but a text that is only shown differently keeps the bytes that it has in `original`.
            pub fn wire_like<'a>(&'a self, original: Wire<'a>) -> Result<Wire<'a>, Error> {
                let is_same = |old: &&[u8], new: &Option<String>| new.as_deref() == Some(&*String::from_utf8_lossy(old));
                let changed = |name, text: &'a Option<String>| text.as_deref().map(|text| short(name, text)).transpose();
                Ok(Wire {
                    delivery_mode: self.delivery_mode,
                    priority: self.priority,
                    timestamp: self.timestamp,
                    headers: self.headers.as_ref().map(Fields::table),
                    $($text: match original.$text.filter(|old| is_same(old, &self.$text)) {
                        None => changed(stringify!($text), &self.$text)?,
                        same => same,
                    },)*
                })
            }

            /// Whether each of its texts is UTF-8.
            pub fn has_only_text(wire: Wire<'_>) -> bool {
                [$(wire.$text),*].into_iter().flatten().all(|text| str::from_utf8(text).is_ok())
            }

            pub fn wire(&self) -> Result<Wire<'_>, Error> {
                self.wire_like(Wire::default())
            }
        }
    };
}

properties! {
    content_type, content_encoding, correlation_id, reply_to, expiration, message_id,
    #[serde(rename = "type")] kind, user_id, app_id, cluster_id
}

/// The wire would cut what is longer.
fn short<'a>(field: &str, text: &'a str) -> Result<&'a [u8], Error> {
    if text.len() > SHORT_STRING_BYTES {
        return Err(Error::bad_request(format_args!("{field} is longer than {SHORT_STRING_BYTES} bytes")));
    }
    Ok(text.as_bytes())
}

//! A message's properties as JSON, in both directions.

use leveret_amqp::Properties as Wire;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{Fields, SHORT_STRING_BYTES};
use crate::{Error, lenient};

macro_rules! properties {
    ($($(#[$attribute:meta])* $text:ident),*) => {
        /// A name that is not among these is refused, so that a misspelt property is not silently lost.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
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
            pub fn wire(&self) -> Result<Wire<'_>, Error> {
                Ok(Wire {
                    delivery_mode: self.delivery_mode,
                    priority: self.priority,
                    timestamp: self.timestamp,
                    headers: self.headers.as_ref().map(Fields::table),
                    $($text: self.$text.as_deref().map(|text| short(stringify!($text), text)).transpose()?,)*
                })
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

//! The parts that the parameters of shovels and of federation's upstreams have in common.

use std::time::Duration;

use leveret_client::Uri;
use leveret_model::Arguments;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const DEFAULT_PREFETCH: u16 = 1000;
const DEFAULT_RECONNECT_DELAY: Duration = Duration::from_secs(5);
/// A link that fails at once must not connect in a tight loop.
pub(crate) const MIN_RECONNECT_DELAY: Duration = Duration::from_millis(100);
const MAX_URIS: usize = 64;

/// Why a parameter cannot be set. It names the key at fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

pub(crate) fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, Invalid> {
    if !value.is_object() {
        return Err(Invalid("its value must be an object".into()));
    }
    serde_path_to_error::deserialize(tidied(value)).map_err(|error| {
        let text = error.to_string();
        // Serde quotes a value of the wrong type, and this one may hold a password.
        Invalid(if text.contains("://") && !text.contains("not a valid URI") {
            format!("{}: the value is of the wrong kind", error.path())
        } else {
            text
        })
    })
}

/// RabbitMQ takes `10.0` for a count, and Erlang and PHP write an empty object as an empty list.
fn tidied(value: &Value) -> Value {
    let mut value = value.clone();
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        match field.as_f64() {
            Some(number) if field.is_f64() && number == number as u32 as f64 => {
                *field = (number as u32).into()
            }
            _ if key.ends_with("properties") && field.as_array().is_some_and(Vec::is_empty) => {
                *field = Value::Null
            }
            _ => {}
        }
    }
    value
}

/// `None` if it is no AMQP URI.
pub fn without_login(uri: &str) -> Option<String> {
    Uri::parse(uri, b"/").ok().map(|uri| uri.to_string())
}

/// One URI, or a list of them.
#[derive(Clone, Debug)]
pub(crate) struct Uris(pub Vec<Uri>);

impl<'de> Deserialize<'de> for Uris {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(&Value::deserialize(input)?, b"/").map_err(D::Error::custom)
    }
}

impl Uris {
    pub fn parse(value: &Value, default_vhost: &[u8]) -> Result<Self, String> {
        let texts = match value {
            Value::Array(several) if (1..=MAX_URIS).contains(&several.len()) => several,
            one => std::slice::from_ref(one),
        };
        let parse = |text: &Value| {
            let text =
                text.as_str().ok_or_else(|| format!("expected a URI, or a list of 1 to {MAX_URIS}"))?;
            Uri::parse(text, default_vhost).map_err(|cause| format!("not a valid URI: {cause}"))
        };
        texts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// A name or a key that AMQP 0-9-1 has room for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ShortText(pub String);

impl TryFrom<String> for ShortText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.len() <= u8::MAX.into() { Ok(Self(text)) } else { Err("it is longer than 255 bytes") }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Table(pub Arguments);

impl TryFrom<Value> for Table {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        leveret_convert::arguments_from_json(&json).map(Self)
    }
}

/// A link acks only what its destination has confirmed, whichever is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AckMode {
    OnConfirm,
    OnPublish,
    NoAck,
}

/// 0, which is no limit, gives the highest that there is.
pub(crate) fn prefetch(count: Option<u64>) -> u16 {
    count.map_or(DEFAULT_PREFETCH, |count| count.try_into().ok().filter(|&it| it != 0).unwrap_or(u16::MAX))
}

/// 0 is never.
pub(crate) fn reconnect_delay(seconds: Option<f64>) -> Result<Option<Duration>, Invalid> {
    let delay = seconds.map_or(Ok(DEFAULT_RECONNECT_DELAY), Duration::try_from_secs_f64);
    let delay = delay.map_err(|_| Invalid("reconnect-delay: expected a number of seconds".into()))?;
    Ok((!delay.is_zero()).then(|| delay.max(MIN_RECONNECT_DELAY)))
}

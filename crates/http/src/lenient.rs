//! Values that forms and older tools send as text, where others send them typed.

use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// `true` or `"true"`, `5` or `"5"`.
pub(crate) fn scalar<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + DeserializeOwned,
{
    match Value::deserialize(input)? {
        // Text that does not parse is refused as a value of the wrong type, which says what the field takes.
        Value::String(text) => (text.trim().to_ascii_lowercase().parse())
            .or_else(|_| T::deserialize(Value::String(text)).map_err(Error::custom)),
        typed => T::deserialize(typed).map_err(Error::custom),
    }
}

pub(crate) fn optional<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + DeserializeOwned,
{
    Option::<Value>::deserialize(input)?.map(scalar).transpose().map_err(Error::custom)
}

/// As `scalar`, where RabbitMQ also takes `null`.
pub(crate) fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + DeserializeOwned + Default,
{
    optional(input).map(Option::unwrap_or_default)
}

/// A list, or one text with commas.
pub(crate) fn tags<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => {
            Ok(Some(text.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(String::from).collect()))
        }
        list => Option::deserialize(list).map_err(Error::custom),
    }
}

/// Tells `null` from a field that is left out.
pub(crate) fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

pub(crate) fn yes() -> bool {
    true
}

/// Erlang and PHP write an empty object as an empty list.
pub(crate) fn object<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    input: D,
) -> Result<T, D::Error> {
    match Value::deserialize(input)? {
        Value::Array(values) if values.is_empty() => Ok(T::default()),
        object => serde_path_to_error::deserialize(object).map_err(Error::custom),
    }
}

/// Text that must not be quoted in a refusal, as a value of the wrong type otherwise is.
pub(crate) fn secret<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(Value::deserialize(input)?).map_err(|_| Error::custom("expected a string"))
}

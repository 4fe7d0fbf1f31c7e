//! What a stream's consumer asks for: by its arguments in AMQP 0-9-1, and by its properties in the stream protocol.

use std::fmt::Display;

use leveret_model::{Error, MAX_REFERENCE_BYTES, Name, OffsetSpec, STREAM_OFFSET, Table, Time, Value};

use super::filter::Filter;
use crate::catalog::arguments::invalid_argument;
use crate::catalog::arguments::stream::age_ms;

const FILTER: &str = "x-stream-filter";
const MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";
const CONSUMER_NAME: &str = "x-stream-consumer-name";

#[derive(Debug, Default)]
pub(crate) struct Options {
    pub filter: Option<Filter>,
    pub name: Option<Name>,
    /// Of the consumers with its name, only one is served.
    pub is_single_active: bool,
}

impl Options {
    /// What `check_arguments` would refuse counts as absent.
    pub fn of_arguments(arguments: Table<'_>) -> Self {
        let filter = arguments.get(FILTER);
        let listed = filter.and_then(Value::as_array).unwrap_or_default().texts();
        let matches_unfiltered = arguments.get(MATCH_UNFILTERED) == Some(Value::Bool(true));
        let name = arguments.get(CONSUMER_NAME).and_then(Value::as_text).map(Name::from);
        Self {
            filter: Filter::new(listed.chain(filter.and_then(Value::as_text)), matches_unfiltered),
            is_single_active: name.is_some(),
            name,
        }
    }

    pub fn of_properties(properties: Table<'_>) -> Self {
        let is_set = |name| properties.get(name) == Some(Value::text("true"));
        let filters = properties.entries().filter(|entry| entry.name.starts_with(b"filter."));
        Self {
            filter: Filter::new(filters.filter_map(|it| it.value.as_text()), is_set("match-unfiltered")),
            name: properties.get("name").and_then(Value::as_text).filter(|it| !it.is_empty()).map(Name::from),
            is_single_active: is_set("single-active-consumer"),
        }
    }

    pub fn group(&self) -> Option<&Name> {
        self.name.as_ref().filter(|_| self.is_single_active)
    }
}

/// For a name under which an offset or a sequence is stored.
pub(crate) fn check_reference(name: &[u8]) -> Result<(), Error> {
    if (1..=MAX_REFERENCE_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::invalid(format!("the name of a publisher or a consumer has 1 to {MAX_REFERENCE_BYTES} bytes")))
}

/// Returns where the consumer starts.
pub(crate) fn check_arguments(
    arguments: Table<'_>,
    resource: impl Display,
    now: Time,
) -> Result<OffsetSpec, Error> {
    let check = |name, is_valid: fn(Value<'_>) -> bool, expected: &str| match arguments.get(name) {
        Some(value) if !is_valid(value) => {
            Err(invalid_argument(name, &resource, &format!("\"expected {expected}\"")))
        }
        _ => Ok(()),
    };
    let is_texts = |value: Value<'_>| match value.as_array() {
        Some(array) => array.values().all(|it| it.as_text().is_some()),
        None => value.as_text().is_some(),
    };
    check(FILTER, is_texts, "a text, or an array of texts")?;
    check(MATCH_UNFILTERED, |value| matches!(value, Value::Bool(_)), "true or false")?;
    let is_name = |value: Value<'_>| value.as_text().is_some_and(|name| check_reference(name).is_ok());
    check(CONSUMER_NAME, is_name, &format!("a text of 1 to {MAX_REFERENCE_BYTES} bytes"))?;
    let Some(value) = arguments.get(STREAM_OFFSET) else { return Ok(OffsetSpec::Next) };
    start_of(value, now).ok_or_else(|| {
        let expected = "first, last, next, an offset, a timestamp, or an age such as 1h";
        let complaint = format!("{{invalid_stream_offset_arg,\"expected {expected}, got '{value}'\"}}");
        invalid_argument(STREAM_OFFSET, &resource, &complaint)
    })
}

fn start_of(value: Value<'_>, now: Time) -> Option<OffsetSpec> {
    Some(match value {
        Value::Text(b"first") => OffsetSpec::First,
        Value::Text(b"last") => OffsetSpec::Last,
        Value::Text(b"next") => OffsetSpec::Next,
        Value::Integer(offset) => OffsetSpec::Offset(offset.try_into().unwrap_or(0)),
        Value::Timestamp(seconds) => OffsetSpec::Time(Time(seconds.saturating_mul(1000))),
        _ => OffsetSpec::Time(Time(now.0.saturating_sub(age_ms(value)?))),
    })
}

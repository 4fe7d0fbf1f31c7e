//! The checks on `x-` arguments, in RabbitMQ's words: is a value allowed, and does a redeclaration agree?

pub(crate) mod duration;
pub(crate) mod exchange;
pub(crate) mod group_by;
pub(crate) mod misspelling;
pub(crate) mod queue;
pub(crate) mod stream;

use std::fmt::Display;

use leveret_model::{Entry, Error, MAX_TTL_MS, QueueType, Table, Value, text};

use self::group_by::GroupBy;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Accepts {
    Integer,
    Count,
    Priority,
    Ttl,
    PositiveTtl,
    Flag,
    Text,
    ExchangeName,
    QueueType,
    HeaderName,
    Duration,
    /// A duration of which the shorter holds, if two are given.
    Timeout,
    Durations,
    /// As RabbitMQ writes it for streams.
    Age,
    Factor,
    GroupBy,
    /// One of these words; and what RabbitMQ says to another.
    OneOf(&'static [&'static str], &'static str),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Redeclared {
    Ignored,
    Compared,
    ComparedAsDurations,
    /// Leaving it out is the same as giving this.
    ComparedWithDefault(Value<'static>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    pub name: &'static str,
    pub accepts: Accepts,
    pub redeclared: Redeclared,
}

pub(crate) fn known_to(kind: QueueType) -> &'static [Argument] {
    if kind == QueueType::Stream { stream::STREAM_ARGUMENTS } else { queue::QUEUE_ARGUMENTS }
}

/// A number of 1 or more, of any type.
pub(crate) fn retry_factor(value: Value<'_>) -> Option<f64> {
    value.to_string().trim().parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 1.0)
}

impl Accepts {
    /// What is wrong with the entry, if anything.
    pub fn complaint(self, entry: Entry<'_>) -> Option<String> {
        let kind = entry.type_name();
        let expect = |is_met: bool, accepted: &str| (!is_met).then(|| format!("\"expected {accepted}\""));
        Some(match (self, entry.value) {
            (Self::Duration | Self::Timeout, value) => {
                return expect(duration::milliseconds(value).is_some(), duration::ACCEPTED);
            }
            (Self::Durations, value) => {
                let accepted = format!("durations in an array or with commas, each {}", duration::ACCEPTED);
                return expect(duration::list(value).is_some(), &accepted);
            }
            (Self::Age, value @ Value::Text(_)) => {
                let accepted = "a number and one of Y, M, D, h, m and s, such as 7D";
                return stream::age_ms(value)
                    .is_none()
                    .then(|| format!("invalid_max_age: expected {accepted}"));
            }
            (Self::Factor, value) => return expect(retry_factor(value).is_some(), "a number of 1 or more"),
            (Self::GroupBy, value) => {
                return expect(GroupBy::parse(value).is_some(), "routing-key or header:NAME");
            }
            (Self::HeaderName, value) => {
                return expect(value.as_text().is_some_and(|it| !it.is_empty()), "the name of a header");
            }
            (Self::OneOf(_, complaint), value) if complaint.starts_with('"') && value.as_text().is_none() => {
                complaint.into()
            }
            (Self::Flag, Value::Bool(_)) | (Self::Text | Self::ExchangeName, Value::Text(_)) => return None,
            (Self::OneOf(words, complaint), Value::Text(word)) => {
                return words.iter().all(|known| known.as_bytes() != word).then(|| complaint.into());
            }
            // Some releases of RabbitMQ store and export this word for a queue that has no type of its own.
            (Self::QueueType, Value::Text(b"undefined")) => return None,
            (Self::QueueType, Value::Text(word)) => match QueueType::named(word) {
                Some(_) => return None,
                None => format!("\"unsupported queue type '{}'\"", text(word)),
            },
            (
                Self::Flag | Self::Text | Self::ExchangeName | Self::QueueType | Self::OneOf(..) | Self::Age,
                _,
            ) => {
                format!("{{unacceptable_type,{kind}}}")
            }
            (Self::Integer, Value::Integer(_)) => return None,
            (_, Value::Integer(value @ ..0)) => format!("{{value_negative,{value}}}"),
            (Self::PositiveTtl, Value::Integer(0)) => "{value_zero,0}".into(),
            (Self::Priority, Value::Integer(value @ 256..)) => format!("{{max_value_exceeded,{value}}}"),
            (Self::Ttl | Self::PositiveTtl, Value::Integer(value)) if value > MAX_TTL_MS => {
                format!("{{value_too_large,{value}}}")
            }
            (_, Value::Integer(_)) => return None,
            (_, _) => format!("\"expected integer, got {kind}\""),
        })
    }
}

pub(crate) fn invalid_argument(name: &str, resource: impl Display, complaint: &str) -> Error {
    Error::invalid(format!("invalid arg '{name}' for {resource}: {complaint}"))
}

pub(crate) fn check_arguments(
    known: &[Argument],
    given: Table<'_>,
    resource: impl Display,
) -> Result<(), Error> {
    for &Argument { name, accepts, .. } in known {
        let Some(entry) = given.entry(name) else { continue };
        match (accepts, accepts.complaint(entry)) {
            (_, None) => {}
            (Accepts::ExchangeName, Some(_)) => {
                let reason = format!("invalid type '{}' for arg '{name}' in {resource}", entry.type_name());
                return Err(Error::invalid(reason));
            }
            (_, Some(complaint)) => return Err(invalid_argument(name, resource, &complaint)),
        }
    }
    Ok(())
}

fn inequivalent(name: &str, resource: impl Display, received: impl Display, current: impl Display) -> Error {
    let reason =
        format!("inequivalent arg '{name}' for {resource}: received {received} but current is {current}");
    Error::invalid(reason)
}

pub(crate) fn check_same<T: PartialEq + Display>(
    name: &str,
    resource: impl Display,
    received: T,
    current: T,
) -> Result<(), Error> {
    if received == current {
        return Ok(());
    }
    Err(inequivalent(name, resource, format_args!("'{received}'"), format_args!("'{current}'")))
}

pub(crate) fn check_equivalent(
    known: &[Argument],
    received: Table<'_>,
    current: Table<'_>,
    resource: impl Display,
) -> Result<(), Error> {
    for &Argument { name, redeclared, .. } in known {
        let durations = |table: Table<'_>| table.get(name).and_then(duration::list);
        let default = match redeclared {
            Redeclared::Ignored => continue,
            Redeclared::ComparedAsDurations if durations(received) == durations(current) => continue,
            Redeclared::Compared | Redeclared::ComparedAsDurations => None,
            Redeclared::ComparedWithDefault(default) => Some(default),
        };
        let describe = |entry: Option<Entry<'_>>| match entry {
            Some(entry) => format!("the value '{}' of type '{}'", entry.value, entry.type_name()),
            None => "none".into(),
        };
        match (received.entry(name), current.entry(name)) {
            (Some(received), Some(current)) => check_same(name, &resource, received.value, current.value)?,
            (received, current) if received.or(current).is_none_or(|entry| Some(entry.value) == default) => {}
            (received, current) => {
                return Err(inequivalent(name, resource, describe(received), describe(current)));
            }
        }
    }
    Ok(())
}

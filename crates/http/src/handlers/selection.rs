//! The body of a repair or an export: which messages, where to, and how. A repair cannot be undone, so a request
//! with anything in it that is not understood, or that does not apply, is refused.

use std::collections::BTreeMap;

use leveret_model::{MessageState, Selection, Target, TargetPlace};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::request::exchange_name;
use crate::{Error, lenient};

/// Each is looked for in every message.
const MAX_HEADERS: usize = 16;

/// A message must meet every condition.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
    /// Only the messages with this `message_id`.
    id: Option<String>,
    /// Only the messages with one of these.
    ids: Option<Vec<String>>,
    /// Only the messages that a peek gave these cursors.
    cursors: Option<Vec<String>>,
    /// Only the messages that have all these headers, with these texts, numbers or flags.
    headers: Option<BTreeMap<String, Value>>,
    /// The `reason` of the latest death, or why the message is undelivered.
    reason: Option<String>,
    /// Only the messages that have been in this queue for so long, such as `90s`, `12h` or `7d`.
    older_than: Option<String>,
    newer_than: Option<String>,
    /// `ready` or `waiting`. By default both, but for a replay `ready`.
    state: Option<String>,
    /// Says that no condition is meant. A move, a copy or a deletion without any needs it.
    #[serde(default, deserialize_with = "lenient::scalar")]
    all: bool,
    /// That of a dry run. Messages that have come since are left alone.
    as_of: Option<String>,
    /// For how many messages at most.
    #[serde(default, deserialize_with = "lenient::optional")]
    pub limit: Option<u64>,
    pub to: Option<To>,
    /// How many messages their targets may drop as duplicates. Any more stay.
    #[serde(default, deserialize_with = "lenient::optional")]
    pub max_duplicates: Option<u64>,
    /// A message that would reach a queue that is not among these stays.
    pub only_to: Option<Vec<String>>,
    /// Messages a second, at most.
    #[serde(default, deserialize_with = "lenient::optional")]
    pub rate: Option<u64>,
    /// Only count.
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub dry_run: bool,
    /// Answer at once, with 202, and go on without the client.
    #[serde(default, deserialize_with = "lenient::scalar")]
    pub background: bool,
}

/// A queue or an exchange.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct To {
    queue: Option<String>,
    exchange: Option<String>,
    /// For an exchange. By default each message has its own.
    routing_key: Option<String>,
    /// By default that of the messages.
    vhost: Option<String>,
}

impl To {
    pub fn target(self) -> Result<Target, Error> {
        let place = match (self.queue, self.exchange, self.routing_key) {
            (Some(queue), None, None) => TargetPlace::Queue(queue),
            (None, Some(name), routing_key) => {
                TargetPlace::Exchange { name: exchange_name(&name).into(), routing_key }
            }
            _ => {
                return Err(Error::bad_request(
                    "to takes either a queue, or an exchange and perhaps a routing_key",
                ));
            }
        };
        Ok(Target { vhost: self.vhost, place })
    }
}

/// A bare number could be seconds or milliseconds.
fn age_ms(field: &str, text: &str) -> Result<u64, Error> {
    let has_unit = text.trim_end().ends_with(|last: char| last.is_ascii_alphabetic());
    let refusal =
        || Error::bad_request(format_args!("{field} must be a duration with a unit, such as 90s, 12h or 7d"));
    leveret_config::parse_duration_ms(text).ok().filter(|_| has_unit).ok_or_else(refusal)
}

fn header_condition((name, value): (String, Value)) -> Result<(String, String), Error> {
    match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(Error::bad_request(format_args!(
            "headers: the value of '{name}' must be a text, a number or a flag"
        ))),
    }
}

impl Choice {
    /// Fails if the request could mean all messages by mistake.
    pub fn require_condition(&self) -> Result<(), Error> {
        let texts = [&self.id, &self.reason, &self.older_than, &self.newer_than, &self.state];
        let has_condition = texts.iter().any(|text| text.is_some())
            || self.ids.is_some()
            || self.cursors.is_some()
            || self.headers.is_some()
            || self.limit.is_some();
        let refusal = || Error::bad_request("say which messages are meant, or give \"all\": true");
        (has_condition || self.all).then_some(()).ok_or_else(refusal)
    }

    pub fn take_selection(&mut self) -> Result<Selection, Error> {
        let ids = match (self.id.take(), self.ids.take()) {
            (Some(_), Some(_)) => return Err(Error::bad_request("give id or ids, and not both")),
            (id, ids) => id.map(|id| vec![id]).or(ids),
        };
        if ids.iter().flatten().any(String::is_empty) {
            return Err(Error::bad_request("id is empty"));
        }
        if self.headers.as_ref().is_some_and(|headers| !(1..=MAX_HEADERS).contains(&headers.len())) {
            return Err(Error::bad_request(format_args!("headers must have from 1 to {MAX_HEADERS} names")));
        }
        let state = |name: String| {
            let found = MessageState::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(&name));
            found.ok_or_else(|| Error::bad_request("state must be ready or waiting"))
        };
        Ok(Selection {
            state: self.state.take().map(state).transpose()?,
            ids,
            cursors: self.cursors.take(),
            headers: self
                .headers
                .take()
                .into_iter()
                .flatten()
                .map(header_condition)
                .collect::<Result<_, _>>()?,
            reason: self.reason.take().map(|reason| reason.trim().to_ascii_lowercase()),
            older_than_ms: self.older_than.as_deref().map(|text| age_ms("older_than", text)).transpose()?,
            newer_than_ms: self.newer_than.as_deref().map(|text| age_ms("newer_than", text)).transpose()?,
            as_of: self.as_of.as_deref().map(str::parse).transpose()?,
        })
    }
}

//! The options that say which messages a command is for, and where they go.

use clap::builder::NonEmptyStringValueParser;
use serde_json::{Map, Value, json};

use super::Options;
use crate::Route;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Source {
    /// The queue that has the messages, such as orders.dead, or amq.leveret.undelivered
    #[arg(required_unless_present = "exchange", conflicts_with = "exchange")]
    queue: Option<String>,
    /// Take the waiting messages of this delayed exchange instead
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
}

impl Source {
    pub fn kind(&self) -> &'static str {
        if self.queue.is_some() { "queue" } else { "exchange" }
    }

    pub fn name(&self) -> &str {
        self.queue.as_deref().or(self.exchange.as_deref()).unwrap_or_default()
    }

    pub fn route(&self, options: &Options, below: &[&str]) -> Route {
        let kinds = format!("{}s", self.kind());
        Route::new([&[&*kinds, &options.vhost, self.name()], below].concat())
    }
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Conditions {
    /// Only the messages with this message_id. It may be repeated
    #[arg(long, allow_negative_numbers = true, value_parser = NonEmptyStringValueParser::new())]
    pub id: Vec<String>,
    /// Only the message that `peek --json` gave this cursor. It may be repeated
    #[arg(long)]
    pub cursor: Vec<String>,
    /// Only the messages with this header. With several, a message must have all
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    header: Vec<(String, String)>,
    /// Only those whose latest death was for this: rejected, expired, maxlen or delivery_limit; or which are
    /// undelivered for this reason
    #[arg(long)]
    reason: Option<String>,
    /// Only those that have been in the queue for this long, such as 90s, 12h or 7d
    #[arg(long, value_name = "AGE")]
    older_than: Option<String>,
    /// Only those that have been in the queue for less
    #[arg(long, value_name = "AGE")]
    newer_than: Option<String>,
    /// Only the ready messages, or only those that wait for a retry [default: both; for replay, ready]
    #[arg(long, value_parser = ["ready", "waiting"], ignore_case = true)]
    state: Option<String>,
    /// How many at most
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Only those that were there at the dry run which printed this
    #[arg(long, value_name = "MOMENT")]
    as_of: Option<String>,
    /// All messages. A move, a copy or a deletion needs this or a condition
    #[arg(long)]
    all: bool,
}

pub(super) fn name_and_value(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "expected NAME=VALUE".into())
}

/// An object of the fields that have a value.
pub(super) fn given(mut fields: Value) -> Map<String, Value> {
    let mut fields = fields.as_object_mut().map(std::mem::take).unwrap_or_default();
    fields.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    fields
}

impl Conditions {
    pub fn fields(&self) -> Result<Map<String, Value>, Failure> {
        let headers: Map<_, _> =
            self.header.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        if headers.len() < self.header.len() {
            return Err(Failure::usage(
                "--header names one header twice, and no message can have both values",
            ));
        }
        Ok(given(json!({
            "ids": self.id,
            "cursors": self.cursor,
            "headers": headers,
            "reason": self.reason,
            "older_than": self.older_than,
            "newer_than": self.newer_than,
            "state": self.state,
            "limit": self.limit,
            "as_of": self.as_of,
            "all": self.all.then_some(true),
        })))
    }
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Destination {
    /// The queue to send them to
    #[arg(long, value_name = "QUEUE", conflicts_with = "to_exchange")]
    to: Option<String>,
    /// The exchange to send them to
    #[arg(long, value_name = "EXCHANGE")]
    to_exchange: Option<String>,
    /// The routing key at that exchange [default: each message's own]
    #[arg(long, value_name = "KEY", requires = "to_exchange", conflicts_with = "to")]
    routing_key: Option<String>,
    /// The virtual host of that queue or exchange [default: that of the messages]
    #[arg(long, value_name = "VHOST")]
    to_vhost: Option<String>,
}

impl Destination {
    /// Null if none is given.
    pub fn field(&self) -> Value {
        let fields = given(json!({
            "queue": self.to,
            "exchange": self.to_exchange,
            "routing_key": self.routing_key,
            "vhost": self.to_vhost,
        }));
        if fields.is_empty() { Value::Null } else { fields.into() }
    }
}

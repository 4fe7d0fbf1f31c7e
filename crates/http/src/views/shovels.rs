//! How a shovel is doing.

use std::time::SystemTime;

use leveret_links::shovel::Definition;
use leveret_links::{LinkName, State, Status};
use schemars::JsonSchema;
use serde::Serialize;
use time::UtcDateTime;

use crate::listing::listed_by;

listed_by!(name: Shovel);

#[derive(Serialize, JsonSchema)]
pub(crate) struct Shovel {
    name: String,
    vhost: String,
    node: String,
    /// Always `dynamic`.
    r#type: &'static str,
    /// `starting`, `running`, `blocked` or `terminated`.
    state: &'static str,
    /// Since when it has had that state, in UTC.
    timestamp: String,
    /// Why it is blocked or terminated, or holds back some messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The messages that its destination has taken, since its start on this node.
    forwarded: u64,
    /// The messages that it has got from its source, and that its destination has not taken yet.
    pending: u64,
    /// Those of them for which the destination has no route.
    unroutable: u64,
    /// The messages that are ready at its source. Null while that is out of reach.
    backlog: Option<u64>,
    /// How many more messages it moves before it is deleted, or `unlimited`.
    remaining: serde_json::Value,
    src_uri: String,
    src_protocol: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_exchange_key: Option<String>,
    dest_uri: String,
    dest_protocol: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_exchange_key: Option<String>,
}

impl Shovel {
    pub fn new(
        name: LinkName,
        status: Status,
        Definition { source, destination, .. }: Definition,
        node: &str,
    ) -> Self {
        Self {
            name: name.name,
            vhost: name.vhost,
            node: node.into(),
            r#type: "dynamic",
            state: match status.state {
                State::Starting => "starting",
                State::Running => "running",
                State::Blocked => "blocked",
                State::Terminated => "terminated",
            },
            timestamp: link_timestamp(status.state_since),
            reason: status.reason,
            forwarded: status.forwarded,
            pending: status.pending,
            unroutable: status.unroutable,
            backlog: status.backlog,
            remaining: status.remaining.map_or("unlimited".into(), Into::into),
            src_uri: status.source_uri,
            src_protocol: source.protocol.name(),
            src_address: source.address,
            src_queue: source.queue,
            src_exchange: source.exchange,
            src_exchange_key: source.exchange_key,
            dest_uri: status.destination_uri,
            dest_protocol: destination.protocol.name(),
            dest_address: destination.address,
            dest_queue: destination.queue,
            dest_exchange: destination.exchange,
            dest_exchange_key: destination.exchange_key,
        }
    }
}

/// As RabbitMQ writes it: `2026-03-01 09:05:00`.
pub(crate) fn link_timestamp(time: SystemTime) -> String {
    let time = UtcDateTime::from(time);
    format!("{} {:02}:{:02}:{:02}", time.date(), time.hour(), time.minute(), time.second())
}

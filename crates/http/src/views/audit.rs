//! An entry of the audit trail, as JSON and as a row of a spreadsheet.

use std::net::SocketAddr;

use leveret_model::{AuditEntry, text};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Moment;
use crate::table::Fields;

pub(crate) const COLUMNS: [&str; 15] = [
    "id",
    "time",
    "user",
    "via",
    "address",
    "forwarded_for",
    "action",
    "vhost",
    "kind",
    "name",
    "messages",
    "before",
    "after",
    "details",
    "backend",
];

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditEntry")]
pub(crate) struct Entry {
    /// Digits. A later entry has a higher one.
    id: String,
    time: Moment,
    /// `(owner)` on the control socket, and `(broker)` for what the broker has done by itself.
    user: String,
    /// What has let the user in, such as `ldap`, unless it is one of the broker's own.
    backend: Option<String>,
    /// `amqp091`, `http`, `console`, `socket` or `broker`.
    via: &'static str,
    /// With its port.
    address: Option<String>,
    /// What a proxy's header says of the client. The client may have written it.
    forwarded_for: Option<String>,
    /// Such as `queue.deleted`.
    action: String,
    vhost: Option<String>,
    /// The kind of object, such as `queue`.
    kind: String,
    name: String,
    /// How many it has affected.
    messages: Option<u64>,
    before: Option<Fields>,
    after: Option<Fields>,
    details: Fields,
}

impl From<AuditEntry> for Entry {
    fn from(AuditEntry { id, time, origin, event }: AuditEntry) -> Self {
        Self {
            id: id.to_string(),
            time: Moment(time),
            user: text(origin.who()).into(),
            backend: super::text(origin.backend),
            via: origin.via.name(),
            address: origin
                .peer
                .map(|peer| SocketAddr::new(peer.ip().to_canonical(), peer.port()).to_string()),
            forwarded_for: origin.forwarded_for,
            action: event.action,
            vhost: super::text(event.vhost),
            kind: event.kind,
            name: event.name.to_string(),
            messages: event.messages,
            before: event.before.map(Fields),
            after: event.after.map(Fields),
            details: Fields(event.details),
        }
    }
}

impl Entry {
    /// In the order of `COLUMNS`.
    pub fn cells(&self) -> [String; COLUMNS.len()] {
        let json = serde_json::json!(self);
        COLUMNS.map(|column| match &json[column] {
            Value::Null => String::new(),
            // A spreadsheet would run such a text as a formula.
            Value::String(text)
                if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) =>
            {
                format!("'{text}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }
}

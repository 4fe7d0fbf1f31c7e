//! A shovel's parameter, with RabbitMQ's keys.

use std::time::Duration;

use leveret_client::Uri;
use leveret_model::Arguments;
use serde::Deserialize;
use serde_json::Value;

use super::properties::PublishProperties;
use crate::definition::{AckMode, Invalid, ShortText, Table, Uris, parse, prefetch, reconnect_delay};
use crate::route::End;

pub const COMPONENT: &str = "shovel";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Amqp091,
    Amqp10,
    /// This broker, whatever host the URI names.
    Local,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amqp091 => "amqp091",
            Self::Amqp10 => "amqp10",
            Self::Local => "local",
        }
    }
}

/// A key without `src-` or `dest-` is RabbitMQ's older spelling, and the newer one wins.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Keys {
    src_uri: Uris,
    #[serde(default)]
    src_protocol: Protocol,
    src_address: Option<String>,
    src_queue: Option<ShortText>,
    src_exchange: Option<ShortText>,
    src_exchange_key: Option<ShortText>,
    #[serde(default)]
    src_queue_args: Table,
    #[serde(default)]
    src_consumer_args: Table,
    src_predeclared: Option<bool>,
    src_prefetch_count: Option<u64>,
    prefetch_count: Option<u64>,
    src_delete_after: Option<Value>,
    delete_after: Option<Value>,
    dest_uri: Uris,
    #[serde(default)]
    dest_protocol: Protocol,
    dest_address: Option<String>,
    /// RabbitMQ 4.2 takes these three and does nothing with them, as no intermediary may change a message of AMQP 1.0.
    #[serde(rename = "dest-properties")]
    _properties: Option<Table>,
    #[serde(rename = "dest-application-properties")]
    _application_properties: Option<Table>,
    #[serde(rename = "dest-message-annotations")]
    _message_annotations: Option<Table>,
    dest_queue: Option<ShortText>,
    dest_exchange: Option<ShortText>,
    dest_exchange_key: Option<ShortText>,
    #[serde(default)]
    dest_queue_args: Table,
    dest_predeclared: Option<bool>,
    dest_publish_properties: Option<PublishProperties>,
    publish_properties: Option<PublishProperties>,
    dest_add_forward_headers: Option<bool>,
    add_forward_headers: Option<bool>,
    dest_add_timestamp_header: Option<bool>,
    add_timestamp_header: Option<bool>,
    ack_mode: Option<AckMode>,
    reconnect_delay: Option<f64>,
    #[serde(default)]
    internal: bool,
    #[serde(rename = "internal_owner")]
    _internal_owner: Option<serde_json::Map<String, Value>>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub protocol: Protocol,
    pub(crate) uris: Vec<Uri>,
    /// Only for AMQP 1.0, which has none of the others.
    pub address: Option<String>,
    pub queue: Option<String>,
    pub exchange: Option<String>,
    pub exchange_key: Option<String>,
    pub(crate) queue_arguments: Arguments,
    /// Its queue is never declared. Without a value, the configuration decides.
    pub(crate) is_predeclared: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// `ctl delete_shovel` deletes it only with `--force`.
    pub is_protected: bool,
    pub(crate) consumer_arguments: Arguments,
    pub(crate) prefetch: u16,
    pub(crate) end: End,
    pub(crate) properties: Option<PublishProperties>,
    pub(crate) adds_forward_headers: bool,
    pub(crate) adds_timestamp: bool,
    pub(crate) reconnect_delay: Option<Duration>,
}

impl Definition {
    pub fn parse(value: &Value) -> Result<Self, Invalid> {
        let keys: Keys = parse(value)?;
        let text = |given: Option<ShortText>| given.map(|it| it.0);
        let source = Endpoint {
            protocol: keys.src_protocol,
            uris: keys.src_uri.0,
            address: keys.src_address,
            queue: text(keys.src_queue),
            exchange_key: keys.src_exchange.as_ref().map(|_| text(keys.src_exchange_key).unwrap_or_default()),
            exchange: text(keys.src_exchange),
            queue_arguments: keys.src_queue_args.0,
            is_predeclared: keys.src_predeclared,
        };
        let destination = Endpoint {
            protocol: keys.dest_protocol,
            uris: keys.dest_uri.0,
            address: keys.dest_address,
            queue: text(keys.dest_queue),
            exchange: text(keys.dest_exchange),
            exchange_key: text(keys.dest_exchange_key),
            queue_arguments: keys.dest_queue_args.0,
            is_predeclared: keys.dest_predeclared,
        };
        let end = end_of(keys.src_delete_after.or(keys.delete_after))?;
        let is_from_amqp10 = source.protocol == Protocol::Amqp10;
        if source.queue.is_none() && source.exchange.is_none() && !is_from_amqp10 {
            return Err(Invalid("Must specify 'src-exchange' or 'src-queue'".into()));
        } else if end == End::AfterQueueLength && is_from_amqp10 {
            return Err(Invalid("src-delete-after: AMQP 1.0 does not tell a queue's length".into()));
        } else if matches!(end, End::After(_)) && keys.ack_mode == Some(AckMode::NoAck) {
            return Err(Invalid("Cannot specify 'no-ack' and numerical 'delete-after'".into()));
        }
        Ok(Self {
            source: source.checked("src")?,
            destination: destination.checked("dest")?,
            is_protected: keys.internal,
            consumer_arguments: keys.src_consumer_args.0,
            prefetch: prefetch(keys.src_prefetch_count.or(keys.prefetch_count)),
            end,
            properties: keys.dest_publish_properties.or(keys.publish_properties),
            adds_forward_headers: keys.dest_add_forward_headers.or(keys.add_forward_headers).unwrap_or(false),
            adds_timestamp: keys.dest_add_timestamp_header.or(keys.add_timestamp_header).unwrap_or(false),
            reconnect_delay: reconnect_delay(keys.reconnect_delay)?,
        })
    }
}

impl Endpoint {
    fn checked(mut self, prefix: &str) -> Result<Self, Invalid> {
        if self.queue.is_some() && self.exchange.is_some() {
            return Err(Invalid(format!("Cannot specify '{prefix}-exchange' and '{prefix}-queue'")));
        } else if self.queue.as_deref() == Some("") {
            return Err(Invalid(format!("{prefix}-queue: it is empty")));
        }
        let is_amqp10 = self.protocol == Protocol::Amqp10;
        if is_amqp10 != self.address.is_some()
            || (is_amqp10 && (self.queue.is_some() || self.exchange.is_some()))
        {
            return Err(Invalid(format!(
                "{prefix}-protocol: amqp10 needs {prefix}-address, and the others take a queue or an exchange"
            )));
        } else if is_amqp10 && self.uris.iter().any(|uri| uri.host.is_none()) {
            return Err(Invalid(format!("{prefix}-uri: AMQP 1.0 needs a host")));
        }
        for uri in &mut self.uris {
            uri.amqp10_address = self.address.as_deref().map(Into::into);
            uri.host.take_if(|_| self.protocol == Protocol::Local);
        }
        Ok(self)
    }
}

fn end_of(value: Option<Value>) -> Result<End, Invalid> {
    match value {
        None => Ok(End::Never),
        Some(value) if value == "never" => Ok(End::Never),
        Some(value) if value == "queue-length" => Ok(End::AfterQueueLength),
        Some(value) => (value.as_u64().map(End::After)).ok_or_else(|| {
            Invalid("src-delete-after: expected \"never\", \"queue-length\" or a number".into())
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(changes: Value) -> String {
        let mut value = json!({"src-uri": "amqp://", "src-queue": "a", "dest-uri": ["amqp://me:secret@far"]});
        value.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Definition::parse(&value).unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_names_the_key_and_no_password() {
        for (changes, key) in [
            (json!({"src-qeue": "a"}), "src-qeue"),
            (json!({"src-exchange": "x"}), "src-exchange"),
            (json!({"dest-uri": []}), "dest-uri"),
            (json!({"dest-uri": "amqp://me:secret@far/a/b"}), "dest-uri"),
            (json!({"ack-mode": "amqp://me:secret@far"}), "ack-mode"),
            (json!({"dest-queue": "q".repeat(256)}), "dest-queue"),
            (json!({"reconnect-delay": -1}), "reconnect-delay"),
            (json!({"src-delete-after": "soon"}), "src-delete-after"),
            (json!({"dest-publish-properties": {"headers": {}}}), "headers"),
            (json!({"dest-publish-properties": {"expiration": "soon"}}), "expiration"),
        ] {
            let text = refusal(changes);
            assert!(text.contains(key) && !text.contains("secret"), "{text}");
        }
    }
}

//! Exchanges, queues and bindings.

use leveret_engine::{BindingView, ExchangeView, QueueView};
use leveret_model::{
    BindingSpec, DestinationKind, ExchangeKind, ExchangeSpec, QueueSpec, QueueType, Table, TableBuf, Value,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lenient;
use crate::table::Fields;

const QUEUE_TYPE: &str = "x-queue-type";

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ExchangeDefinition")]
pub(crate) struct Exchange {
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vhost: String,
    r#type: String,
    #[serde(default = "lenient::yes", deserialize_with = "lenient::scalar")]
    durable: bool,
    #[serde(default, deserialize_with = "lenient::scalar")]
    auto_delete: bool,
    #[serde(default, deserialize_with = "lenient::or_default")]
    internal: bool,
    #[serde(default)]
    arguments: Fields,
}

impl From<&ExchangeView> for Exchange {
    fn from(ExchangeView { vhost, definition, .. }: &ExchangeView) -> Self {
        Self {
            name: definition.name.to_string(),
            vhost: vhost.to_string(),
            r#type: definition.kind.name().into(),
            durable: definition.durable,
            auto_delete: definition.auto_delete,
            internal: definition.internal,
            arguments: Fields(definition.arguments.clone()),
        }
    }
}

impl Exchange {
    pub fn is_built_in(&self) -> bool {
        self.name.is_empty() || self.name.starts_with("amq.")
    }

    /// The type that it has or routes by, if Leveret lacks that.
    pub fn lacking_type(&self) -> Option<String> {
        let delays = self.r#type == ExchangeKind::Delayed.name();
        let routes_by =
            self.arguments.table().get("x-delayed-type").and_then(Value::as_text).filter(|_| delays);
        let kind = routes_by.unwrap_or(self.r#type.as_bytes());
        ExchangeKind::named(kind).is_none().then(|| String::from_utf8_lossy(kind).into())
    }

    /// Whether it can go without anyone deleting it.
    pub fn is_temporary(&self) -> bool {
        !self.durable || self.auto_delete
    }

    pub fn spec(self) -> ExchangeSpec {
        let Self { name, vhost, r#type: kind, durable, auto_delete, internal, arguments } = self;
        ExchangeSpec { vhost, name, kind, durable, auto_delete, internal, arguments: arguments.0 }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "QueueDefinition")]
pub(crate) struct Queue {
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vhost: String,
    #[serde(default = "lenient::yes", deserialize_with = "lenient::scalar")]
    durable: bool,
    #[serde(default, deserialize_with = "lenient::scalar")]
    auto_delete: bool,
    #[serde(default)]
    arguments: Fields,
    /// Only an import sets them. RabbitMQ passes over this field.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    overrides: Fields,
    /// True for a `.dead` queue that the broker has declared. Only an import sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignores_policies: bool,
}

fn with_type(arguments: Table<'_>, kind: QueueType) -> Fields {
    let others: TableBuf = arguments.entries().filter(|entry| entry.name != QUEUE_TYPE.as_bytes()).collect();
    others.with(QUEUE_TYPE, Value::text(kind.name())).as_table().into()
}

/// The type is spelt out, so that it does not depend on the defaults of whoever imports it.
impl From<&QueueView> for Queue {
    fn from(QueueView { vhost, definition, .. }: &QueueView) -> Self {
        Self {
            name: definition.name.to_string(),
            vhost: vhost.to_string(),
            durable: definition.durable,
            auto_delete: definition.auto_delete,
            arguments: with_type(definition.arguments.table(), definition.kind),
            overrides: Fields(definition.overrides.clone()),
            ignores_policies: definition.role.is_fallback(),
        }
    }
}

impl Queue {
    /// Whether it can go without anyone deleting it.
    pub fn is_temporary(&self) -> bool {
        !self.durable || self.auto_delete
    }

    pub fn spec(self) -> QueueSpec {
        let Self { name, vhost, durable, auto_delete, arguments, overrides, ignores_policies } = self;
        QueueSpec {
            vhost,
            name,
            durable,
            auto_delete,
            arguments: arguments.0,
            overrides: overrides.0,
            ignores_policies,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DestinationType {
    Exchange,
    Queue,
}

/// A queue or an exchange, by its virtual host and its name.
pub(crate) type Resource = (DestinationType, String, String);

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "BindingDefinition")]
pub(crate) struct Binding {
    pub source: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vhost: String,
    pub destination: String,
    pub destination_type: DestinationType,
    #[serde(default)]
    pub routing_key: String,
    #[serde(default)]
    pub arguments: Fields,
}

impl From<BindingView> for Binding {
    fn from(view: BindingView) -> Self {
        Self {
            source: view.source.to_string(),
            vhost: view.vhost.to_string(),
            destination: view.destination.to_string(),
            destination_type: match view.destination_kind {
                DestinationKind::Exchange => DestinationType::Exchange,
                DestinationKind::Queue => DestinationType::Queue,
            },
            routing_key: view.routing_key.to_string(),
            arguments: Fields(view.arguments),
        }
    }
}

impl Binding {
    pub fn ends(&self) -> [Resource; 2] {
        let end = |kind, name: &String| (kind, self.vhost.clone(), name.clone());
        [end(DestinationType::Exchange, &self.source), end(self.destination_type, &self.destination)]
    }

    /// The order of lists and exports.
    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        fn key(binding: &Binding) -> ([&String; 4], DestinationType) {
            (
                [&binding.vhost, &binding.source, &binding.routing_key, &binding.destination],
                binding.destination_type,
            )
        }
        key(self).cmp(&key(other))
    }

    pub fn spec(self) -> BindingSpec {
        let Self { source, vhost, destination, destination_type, routing_key, arguments } = self;
        let destination_kind = match destination_type {
            DestinationType::Exchange => DestinationKind::Exchange,
            DestinationType::Queue => DestinationKind::Queue,
        };
        BindingSpec { vhost, source, destination, destination_kind, routing_key, arguments: arguments.0 }
    }
}

//! Exchanges, queues and bindings.

use leveret_amqp::Value;
use leveret_core::{
    BindingSpec, BindingView, DestinationKind, ExchangeSpec, ExchangeView, QueueSpec, QueueView,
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
    #[serde(default, deserialize_with = "lenient::scalar")]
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
    /// Stands for the argument `x-queue-type`, if that is absent.
    #[serde(default, skip_serializing)]
    r#type: Option<String>,
    #[serde(default = "lenient::yes", deserialize_with = "lenient::scalar")]
    durable: bool,
    #[serde(default, deserialize_with = "lenient::scalar")]
    auto_delete: bool,
    #[serde(default)]
    arguments: Fields,
    /// Only an import sets them. RabbitMQ passes over this field.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    overrides: Fields,
}

fn with_type(arguments: &Fields, kind: Option<&str>) -> Fields {
    match kind.filter(|kind| !kind.is_empty() && arguments.table().get(QUEUE_TYPE).is_none()) {
        Some(kind) => arguments.table().to_buf().with(QUEUE_TYPE, Value::text(kind)).as_table().into(),
        None => arguments.clone(),
    }
}

/// The type is spelt out, so that it does not depend on the defaults of whoever imports it.
impl From<&QueueView> for Queue {
    fn from(QueueView { vhost, definition, .. }: &QueueView) -> Self {
        Self {
            name: definition.name.to_string(),
            vhost: vhost.to_string(),
            r#type: None,
            durable: definition.durable,
            auto_delete: definition.auto_delete,
            arguments: with_type(&Fields(definition.arguments.clone()), Some(definition.kind.name())),
            overrides: Fields(definition.overrides.clone()),
        }
    }
}

impl Queue {
    fn typed_arguments(&self) -> Fields {
        with_type(&self.arguments, self.r#type.as_deref())
    }

    pub fn is_stream(&self) -> bool {
        self.typed_arguments().table().get(QUEUE_TYPE) == Some(Value::text("stream"))
    }

    pub fn spec(self) -> QueueSpec {
        let arguments = self.typed_arguments().0;
        let Self { name, vhost, durable, auto_delete, overrides, .. } = self;
        QueueSpec { vhost, name, durable, auto_delete, arguments, overrides: overrides.0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DestinationType {
    Exchange,
    Queue,
}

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

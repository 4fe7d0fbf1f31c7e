//! What the trail says of an object before and after a change. The names are those of the headers in RabbitMQ's
//! events.

use leveret_model::{
    ArrayBuf, ExchangeDefinition, Limits, Permission, Policy, QueueDefinition, TableBuf, TopicPermission,
    User, Value, VhostDefinition,
};

fn texts(texts: &[String]) -> ArrayBuf {
    texts.iter().map(|text| Value::text(text)).collect()
}

fn limits(limits: &Limits) -> TableBuf {
    TableBuf::of(limits.iter().map(|(name, &limit)| (name.as_str(), Value::Integer(limit))))
}

pub(crate) fn of_queue(queue: &QueueDefinition) -> TableBuf {
    let mut values = TableBuf::of([
        ("type", Value::text(queue.kind.name())),
        ("durable", Value::Bool(queue.durable)),
        ("auto_delete", Value::Bool(queue.auto_delete)),
        ("exclusive", Value::Bool(queue.exclusive)),
        ("arguments", Value::Table(queue.arguments.table())),
    ]);
    if !queue.overrides.is_empty() {
        values.push("overrides", Value::Table(queue.overrides.table()));
    }
    values
}

pub(crate) fn of_exchange(exchange: &ExchangeDefinition) -> TableBuf {
    TableBuf::of([
        ("type", Value::text(exchange.kind.name())),
        ("durable", Value::Bool(exchange.durable)),
        ("auto_delete", Value::Bool(exchange.auto_delete)),
        ("internal", Value::Bool(exchange.internal)),
        ("arguments", Value::Table(exchange.arguments.table())),
    ])
}

pub(super) fn of_vhost(vhost: &VhostDefinition) -> TableBuf {
    TableBuf::of([
        ("description", Value::text(&vhost.description)),
        ("tags", texts(&vhost.tags).as_value()),
        ("default_queue_type", vhost.default_queue_type.map_or(Value::Void, |kind| Value::text(kind.name()))),
        ("tracing", Value::Bool(vhost.tracing)),
        ("protected_from_deletion", Value::Bool(vhost.protected_from_deletion)),
        ("limits", Value::Table(limits(&vhost.limits).as_table())),
    ])
}

pub(super) fn of_user(user: &User) -> TableBuf {
    TableBuf::of([
        ("tags", texts(&user.tags).as_value()),
        ("limits", Value::Table(limits(&user.limits).as_table())),
        ("has_password", Value::Bool(!user.password.salted.is_empty())),
    ])
}

pub(super) fn of_permission(permission: &Permission) -> TableBuf {
    TableBuf::of([
        ("user", Value::Text(&permission.user)),
        ("configure", Value::text(permission.configure.as_str())),
        ("write", Value::text(permission.write.as_str())),
        ("read", Value::text(permission.read.as_str())),
    ])
}

pub(super) fn of_topic_permission(permission: &TopicPermission) -> TableBuf {
    TableBuf::of([
        ("user", Value::Text(&permission.user)),
        ("exchange", Value::Text(&permission.exchange)),
        ("write", Value::text(permission.write.as_str())),
        ("read", Value::text(permission.read.as_str())),
    ])
}

pub(super) fn of_policy(policy: &Policy) -> TableBuf {
    TableBuf::of([
        ("pattern", Value::text(policy.pattern.as_str())),
        ("apply-to", Value::text(policy.apply_to.name())),
        ("priority", Value::Integer(policy.priority)),
        ("definition", Value::Table(policy.definition.table())),
    ])
}

//! What the trail says of an object before and after a change. The names are those of the headers in RabbitMQ's
//! events.

use leveret_model::{
    ArrayBuf, ExchangeDefinition, Limits, Permission, Policy, QueueDefinition, Table, TableBuf,
    TopicPermission, User, Value, VhostDefinition,
};

const MAX_ARGUMENTS_BYTES: usize = 2048;

/// Those that fit, and the number of the others. A client could otherwise fill the trail with a few declarations.
pub(super) fn arguments(all: Table<'_>) -> TableBuf {
    let (mut kept, mut left_out) = (TableBuf::default(), 0);
    for entry in all.entries() {
        let alone: TableBuf = [entry].into_iter().collect();
        if kept.as_table().as_bytes().len() + alone.as_table().as_bytes().len() <= MAX_ARGUMENTS_BYTES {
            kept.push_entry(entry);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 { kept.with("(left out)", Value::Integer(left_out)) } else { kept }
}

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
        ("arguments", Value::Table(arguments(queue.arguments.table()).as_table())),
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
        ("arguments", Value::Table(arguments(exchange.arguments.table()).as_table())),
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

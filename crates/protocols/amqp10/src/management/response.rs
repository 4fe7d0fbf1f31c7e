//! The message that answers a request.

use leveret_convert::amqp10::{Section, Value, Writer};
use leveret_convert::write_table;
use leveret_model::{Arguments, BindingRequest, QueueDescription, QueueType};

use super::bindings;
use crate::wire::composite::write_nulls;

#[derive(Clone, Copy, Debug)]
pub(super) enum Content<'a> {
    None,
    Reason(&'a str),
    Queue(&'a QueueDescription),
    MessageCount(u64),
    /// The ends and the key that they share, and the arguments of each.
    Bindings(&'a BindingRequest, &'a [Arguments]),
}

pub(super) fn encode(status: u16, mut message_id: &[u8], content: Content<'_>) -> Vec<u8> {
    let mut message = Vec::new();
    let mut out = Writer::new(&mut message);
    out.describe(Section::Properties.descriptor()).fields(|properties| {
        write_nulls(properties, 3);
        properties.string(status.to_string().as_bytes());
        write_nulls(properties, 1);
        properties.value(Value::read(&mut message_id).unwrap_or_default());
    });
    out.describe(Section::ApplicationProperties.descriptor())
        .map(|map| entry(map, "http:response", Value::String(b"1.1")));
    out.describe(Section::AmqpValue.descriptor());
    match content {
        Content::None => out.value(Value::Null),
        Content::Reason(reason) => out.string(reason.as_bytes()),
        Content::Queue(queue) => out.map(|map| write_queue(map, queue)),
        Content::MessageCount(count) => out.map(|map| entry(map, "message_count", Value::ULong(count))),
        Content::Bindings(ends, all) => {
            out.list(|list| {
                all.iter().for_each(|arguments| list.map(|map| write_binding(map, ends, arguments)))
            });
        }
    }
    message
}

fn entry(map: &mut Writer<'_>, name: &str, value: Value<'_>) {
    map.string(name.as_bytes());
    map.value(value);
}

fn write_arguments(map: &mut Writer<'_>, arguments: &Arguments) {
    map.string(b"arguments");
    write_table(arguments.table(), map);
}

fn write_queue(map: &mut Writer<'_>, queue: &QueueDescription) {
    let kind = queue.kind.map_or("rabbit_volatile_queue", QueueType::name);
    entry(map, "leader", Value::String(queue.node.as_bytes()));
    entry(map, "message_count", Value::ULong(queue.ready));
    entry(map, "consumer_count", Value::UInt(queue.consumers.try_into().unwrap_or(u32::MAX)));
    entry(map, "name", Value::String(&queue.name));
    entry(map, "vhost", Value::String(&queue.vhost));
    entry(map, "durable", Value::Bool(queue.durable));
    entry(map, "auto_delete", Value::Bool(queue.auto_delete));
    entry(map, "exclusive", Value::Bool(queue.exclusive));
    entry(map, "type", Value::String(kind.as_bytes()));
    write_arguments(map, &queue.arguments);
    map.string(b"replicas");
    map.array(|replicas| replicas.string(queue.node.as_bytes()));
}

fn write_binding(map: &mut Writer<'_>, ends: &BindingRequest, arguments: &Arguments) {
    let destination = format!("destination_{}", ends.destination_kind.name());
    entry(map, "source", Value::String(&ends.source));
    entry(map, &destination, Value::String(ends.destination.as_deref().unwrap_or_default()));
    entry(map, "binding_key", Value::String(&ends.routing_key));
    write_arguments(map, arguments);
    entry(map, "location", Value::String(bindings::location(ends, arguments).as_bytes()));
}

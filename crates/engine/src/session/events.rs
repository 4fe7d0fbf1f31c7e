//! The events of connections, sessions and consumers. They go to `amq.rabbitmq.event`, and not to the trail.

use leveret_model::{AuditEvent, ConnectionIdentity, ConsumerId, Credit, Name, TableBuf, Value};

use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use crate::catalog::Catalog;
use crate::queue::consumers::ConsumerKind;
use crate::runtime::Context;

/// Clients within the process make no events.
#[inline]
fn publish(cx: &mut Context, connection: &Connection, describe: impl FnOnce(&str) -> AuditEvent) {
    if let Endpoint::Network { peer, local } = connection.endpoint {
        cx.audit.publish(|_| (connection.origin(), describe(&ConnectionIdentity::name_of(peer, local))));
    }
}

pub(super) fn logged_in(cx: &mut Context, connection: &Connection) {
    publish(cx, connection, |name| {
        AuditEvent::new("user.authentication.success", "user", &connection.user_name()).with_details(
            &TableBuf::of([
                ("connection_name", Value::text(name)),
                ("auth_mechanism", Value::text(&connection.details.mechanism)),
                ("ssl", Value::Bool(connection.details.tls.is_some())),
            ]),
        )
    });
}

pub(super) fn of_connection(cx: &mut Context, catalog: &Catalog, connection: &Connection, action: &str) {
    publish(cx, connection, |name| {
        let (details, user) = (&connection.details, connection.user_name());
        let values = TableBuf::of_present([
            ("user", Some(Value::Text(&user))),
            ("user_provided_name", details.client_name.as_deref().map(Value::Text)),
            ("auth_mechanism", Some(Value::text(&details.mechanism))),
            ("ssl", Some(Value::Bool(details.tls.is_some()))),
            ("connected_at", Some(Value::Integer(details.connected_at.0.cast_signed()))),
            ("client_properties", Some(Value::Table(details.client_properties.table()))),
        ]);
        let event = AuditEvent::new(action, "connection", name.as_bytes());
        event.within(catalog[connection.vhost].name()).with_details(&values)
    });
}

pub(super) fn of_session(
    cx: &mut Context,
    catalog: &Catalog,
    connection: &Connection,
    number: u16,
    action: &str,
) {
    publish(cx, connection, |name| {
        let user = connection.user_name();
        let values = TableBuf::of([
            ("connection", Value::text(name)),
            ("number", Value::Integer(number.into())),
            ("user", Value::Text(&user)),
        ]);
        let event = AuditEvent::new(action, "channel", format!("{name} ({number})").as_bytes());
        event.within(catalog[connection.vhost].name()).with_details(&values)
    });
}

pub(super) fn of_consumer(
    cx: &mut Context,
    clients: &Clients,
    id: ConsumerId,
    (vhost, queue): (&Name, &Name),
    action: &str,
) {
    let consumer = &clients.consumers[&id];
    publish(cx, &clients.connections[&consumer.session.connection], |name| {
        let channel = format!("{name} ({})", consumer.session.number);
        let prefetch_count = if consumer.credit == Credit::UNLIMITED { 0 } else { consumer.credit.0 };
        let values = TableBuf::of([
            ("consumer_tag", Value::Text(&consumer.tag)),
            ("queue", Value::Text(queue)),
            ("channel", Value::text(&channel)),
            ("ack_required", Value::Bool(!consumer.no_ack)),
            ("exclusive", Value::Bool(consumer.kind == ConsumerKind::Exclusive)),
            ("prefetch_count", Value::Integer(prefetch_count.into())),
            ("arguments", Value::Table(consumer.arguments.table())),
        ]);
        AuditEvent::new(action, "consumer", &consumer.tag).within(vhost).with_details(&values)
    });
}

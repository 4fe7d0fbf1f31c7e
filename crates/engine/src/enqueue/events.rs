//! `amq.rabbitmq.event`: each event is a message without a body, whose headers say what has happened.

use leveret_model::{
    AuditEvent, Envelope, ExchangeId, ExchangeKind, Name, Origin, Properties, QueueType, Table, TableBuf,
    Value,
};

use super::insert::IfFull;
use super::{put, targets};
use crate::journal::record::Change;
use crate::routing::built_in::{self, EVENT_EXCHANGE};
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::runtime::scheduler::SLICE;
use crate::state::State;

/// Declares the exchange, if its virtual host exists and lacks it.
pub(crate) fn provide(state: &mut State, cx: &mut Context) {
    let vhost = state.catalog.vhost_named(cx.settings.event_exchange.vhost.as_bytes());
    if let Some(vhost) = vhost.filter(|vhost| vhost.exchange(EVENT_EXCHANGE.as_bytes()).is_none()) {
        let id = ExchangeId(state.next_object());
        state.commit(
            cx,
            Change::ExchangeDeclared(built_in::definition(vhost, id, EVENT_EXCHANGE, ExchangeKind::Topic)),
        );
    }
    state.note_subscribers(cx);
}

/// Routes one slice of the events that have been made, unless the disk is far behind.
#[inline]
pub(crate) fn route_pending(state: &mut State, cx: &mut Context) {
    if is_due(cx) {
        route_slice(state, cx);
    }
}

#[inline]
pub(crate) fn is_due(cx: &Context) -> bool {
    cx.audit.has_pending() && !cx.storage.is_far_behind()
}

#[cold]
fn route_slice(state: &mut State, cx: &mut Context) {
    let (exchange, turn_end) = (state.event_exchange(&cx.settings), cx.meter.begin_turn());
    for _ in 0..SLICE {
        let Some((origin, event)) = cx.audit.next_pending() else { break };
        exchange.into_iter().for_each(|exchange| route(state, cx, exchange, &origin, &event));
        if cx.meter.is_past(turn_end) {
            break;
        }
    }
    if let count @ 1.. = cx.audit.take_dropped() {
        cx.log.count_drops(&Name::default(), Dropped::Event, b"", count, cx.now);
    }
}

fn route(state: &mut State, cx: &mut Context, exchange: ExchangeId, origin: &Origin, event: &AuditEvent) {
    let encode = |headers: &TableBuf| {
        let (delivery_mode, timestamp) = (Some(Properties::PERSISTENT), Some(cx.now.0 / 1000));
        let encoded = Properties {
            headers: Some(headers.as_table()),
            delivery_mode,
            timestamp,
            ..Properties::default()
        }
        .encode();
        // A table that was at the limit of nesting is one level deeper here.
        (encoded.len() <= cx.settings.max_properties_bytes && Properties::check(&encoded).is_ok())
            .then_some(encoded)
    };
    let essentials = essential_headers(cx, origin, event);
    let Some(properties) = encode(&with_values(essentials.clone(), event)).or_else(|| encode(&essentials))
    else {
        return;
    };
    let message = Envelope {
        exchange: EVENT_EXCHANGE.as_bytes(),
        routing_key: event.action.as_bytes(),
        properties: &properties,
        persistent: true,
        ..Envelope::default()
    };
    cx.router.routes_event = true;
    let targets = targets::route(state, cx, exchange, &message).unwrap_or_default();
    cx.router.routes_event = false;
    let stored = targets.any_stores(&state.queues, cx, &message);
    state.exchanges[exchange].count_publishes(1, targets.queues.len());
    put::enqueue(state, cx, &targets.queues, &message, stored, IfFull::Refuse);
}

fn essential_headers(cx: &Context, origin: &Origin, event: &AuditEvent) -> TableBuf {
    let host = origin.peer.map(|peer| peer.ip().to_canonical().to_string());
    TableBuf::of_present([
        ("name", Some(Value::Text(&event.name))),
        ("vhost", event.vhost.as_deref().map(Value::Text)),
        ("user_who_performed_action", Some(Value::Text(origin.who()))),
        ("timestamp_in_ms", Some(Value::Integer(cx.now.0.cast_signed()))),
        ("via", Some(Value::text(origin.via.name()))),
        ("peer_host", host.as_deref().map(Value::text)),
        ("peer_port", origin.peer.map(|peer| Value::Integer(peer.port().into()))),
        ("messages", event.messages.map(|count| Value::Integer(count.cast_signed()))),
    ])
}

/// As in RabbitMQ, the object's values are headers of their own: the new ones, or for a deletion the last.
fn with_values(mut headers: TableBuf, event: &AuditEvent) -> TableBuf {
    let values = event.after.as_ref().or(event.before.as_ref()).map_or(Table::default(), |it| it.table());
    for entry in values.entries().chain(event.details.table().entries()) {
        match (entry.name, entry.value.as_text().and_then(QueueType::named)) {
            (name, _) if headers.as_table().get(name).is_some() => {}
            (b"type", Some(kind)) => {
                headers.push("type", Value::text(&format!("rabbit_{}_queue", kind.name())))
            }
            _ => headers.push_entry(entry),
        }
    }
    if let Some(before) = event.before.as_ref().filter(|_| event.after.is_some()) {
        headers.push("before", Value::Table(before.table()));
    }
    headers
}

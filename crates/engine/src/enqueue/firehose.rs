//! The firehose: in a traced virtual host, a copy of each publish and delivery goes to `amq.rabbitmq.trace`.
//!
//! The copies are transient, and are left out while the disk is behind: tracing holds up no traffic.

use leveret_model::{
    ArrayBuf, Delivery, Envelope, MORE_KEYS, Name, Properties, QueueId, TableBuf, Value, VhostId,
};

use super::insert::IfFull;
use super::{put, targets};
use crate::routing::built_in::TRACE_EXCHANGE;
use crate::runtime::Context;
use crate::state::State;

/// The client whose publish or delivery is traced.
pub(crate) struct TracedClient {
    pub vhost: VhostId,
    pub connection_name: String,
    pub session: u16,
    pub user: Name,
}

pub(crate) fn as_table(properties: Properties<'_>) -> TableBuf {
    let (text, number) =
        (|it: Option<_>| it.map(Value::Text), |it: Option<u8>| it.map(|it| Value::Integer(it.into())));
    let entries = [
        ("content_type", text(properties.content_type)),
        ("content_encoding", text(properties.content_encoding)),
        ("headers", properties.headers.map(Value::Table)),
        ("delivery_mode", number(properties.delivery_mode)),
        ("priority", number(properties.priority)),
        ("correlation_id", text(properties.correlation_id)),
        ("reply_to", text(properties.reply_to)),
        ("expiration", text(properties.expiration)),
        ("message_id", text(properties.message_id)),
        ("timestamp", properties.timestamp.map(Value::Timestamp)),
        ("type", text(properties.kind)),
        ("user_id", text(properties.user_id)),
        ("app_id", text(properties.app_id)),
        ("cluster_id", text(properties.cluster_id)),
    ];
    TableBuf::of_present(entries)
}

#[cold]
pub(crate) fn trace_publish(
    state: &mut State,
    cx: &mut Context,
    client: &TracedClient,
    queues: &[QueueId],
    message: &Envelope<'_>,
) {
    let names: ArrayBuf = queues.iter().map(|&id| Value::Text(state.queues[id].name())).collect();
    let headers = TableBuf::default().with("routed_queues", names.as_value());
    trace(state, cx, client, &[b"publish.", message.exchange].concat(), message, headers);
}

#[cold]
pub(crate) fn trace_delivery(
    state: &mut State,
    cx: &mut Context,
    client: &TracedClient,
    queue: QueueId,
    delivery: &Delivery,
) {
    let key = [b"deliver.", &**state.queues[queue].name()].concat();
    let headers = TableBuf::default().with("redelivered", Value::Integer(delivery.redelivered.into()));
    trace(state, cx, client, &key, &delivery.message.envelope(), headers);
}

fn trace(
    state: &mut State,
    cx: &mut Context,
    client: &TracedClient,
    key: &[u8],
    message: &Envelope<'_>,
    more: TableBuf,
) {
    let vhost = &state.catalog[client.vhost];
    let is_wanted = vhost.definition().tracing && message.exchange != TRACE_EXCHANGE.as_bytes();
    let Some(exchange) = vhost.exchange(TRACE_EXCHANGE.as_bytes()).filter(|_| is_wanted) else { return };
    let more_keys = message.array_annotation(MORE_KEYS).unwrap_or_default().texts();
    let keys: ArrayBuf = std::iter::once(message.routing_key).chain(more_keys).map(Value::Text).collect();
    let headers = more
        .with("exchange_name", Value::Text(message.exchange))
        .with("routing_keys", keys.as_value())
        .with("node", Value::text(&cx.settings.node_name))
        .with("vhost", Value::Text(vhost.name()))
        .with("connection", Value::text(&client.connection_name))
        .with("channel", Value::Integer(client.session.into()))
        .with("user", Value::Text(&client.user));
    let original = as_table(Properties::trusted(&message.properties_with_deaths()));
    let fitting = |headers: &TableBuf| {
        let encoded = Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode();
        (encoded.len() <= cx.settings.max_properties_bytes).then_some(encoded)
    };
    let whole = fitting(&headers.clone().with("properties", Value::Table(original.as_table())));
    let Some(properties) = whole.or_else(|| fitting(&headers)) else { return };
    let copy = Envelope {
        exchange: TRACE_EXCHANGE.as_bytes(),
        routing_key: &key[..key.len().min(u8::MAX.into())],
        properties: &properties,
        body: message.body,
        body_owner: message.body_owner,
        ..Envelope::default()
    };
    let targets = targets::route(state, cx, exchange, &copy).unwrap_or_default();
    let stored = targets.any_stores(&state.queues, cx, &copy);
    if !cx.storage.is_behind(stored) {
        put::enqueue(state, cx, &targets.queues, &copy, stored, IfFull::Refuse);
    }
}

//! Subscribing and unsubscribing: a session's subscriptions, and the bindings that stand for them.

use leveret_model::{
    Access, Arguments, Binding, Destination, Error, ExchangeId, Name, QueueId, SessionId, TopicSubscription,
    split_shared_filter, topic_binding_key, topic_routing_key,
};

use super::queues::{self, SessionQueue};
use crate::catalog::footprint::Footprint;
use crate::catalog::quotas::quota_reached;
use crate::journal::mqtt_session::{MqttSessionChange, Terms};
use crate::journal::record::Change;
use crate::routing::budget::check_topic_pattern;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::subscribe;
use crate::state::State;
use crate::state::mqtt_sessions::MqttClient;
use crate::topology::caller::Caller;

/// The filter without `$share/GROUP/`.
fn topics_of(filter: &[u8]) -> &[u8] {
    split_shared_filter(filter).map_or(filter, |(_, topics)| topics)
}

fn binding_of(source: ExchangeId, queue: QueueId, filter: &[u8]) -> Binding {
    let routing_key = topic_binding_key(topics_of(filter))[..].into();
    Binding { source, destination: Destination::Queue(queue), routing_key, arguments: Arguments::default() }
}

/// Fails unless the caller may get the messages that match the filter. Returns their exchange.
pub(super) fn permit(
    state: &State,
    cx: &Context,
    caller: &Caller,
    filter: &[u8],
) -> Result<ExchangeId, Error> {
    let exchange = cx.settings.mqtt.exchange.as_bytes();
    caller.permit_exchange(&state.catalog, Access::Read, exchange)?;
    caller.permit_topic(state, Access::Read, exchange, &topic_routing_key(topics_of(filter)))?;
    state.catalog[caller.vhost].existing_exchange(exchange)
}

/// Returns whether it has replaced one.
pub(super) fn subscribe(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, client): (SessionId, &MqttClient),
    new: &TopicSubscription,
) -> Result<bool, Error> {
    let session = state.mqtt_sessions.get(client).expect("a connected client has a session");
    let (old, count) = (session.subscription(&new.filter).cloned(), session.subscriptions().len());
    if let Some(limit) =
        quota_reached(cx.settings.quotas.consumer_max_per_channel, count).filter(|_| old.is_none())
    {
        return Err(Error::invalid(format!("reached maximum ({limit}) of subscriptions per session")));
    }
    cx.meter.add_each(count);
    let (caller, queue) = (clients.connection(at.connection).caller(), SessionQueue::of(new));
    let binding = prepare_binding(state, cx, &caller, client, new)?;
    if queue.is_shared() && old.as_ref().is_some_and(|old| old.qos != new.qos) {
        subscribe::cancel(clients, state, cx, at, &new.filter);
    }
    let consumed = queue.consume(clients, state, cx, (at, &client.1), new.qos == 0);
    consumed.inspect_err(|_| queue.delete_if_abandoned(clients, state, cx, client.0))?;

    bind(state, cx, binding);
    state.commit_mqtt(cx, client, MqttSessionChange::Subscribed(new.clone()));
    old.iter().filter(|old| SessionQueue::of(old) != queue).for_each(|old| unbind(state, cx, client, old));
    Ok(old.is_some())
}

/// Makes the checks for a subscription's binding, and declares its queue.
pub(super) fn prepare_binding(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    client: &MqttClient,
    subscription: &TopicSubscription,
) -> Result<Binding, Error> {
    let (queue, source) = (SessionQueue::of(subscription), permit(state, cx, caller, &subscription.filter)?);
    let binding = binding_of(source, queue.find(state, client).unwrap_or_default(), &subscription.filter);
    check_topic_pattern(&binding.routing_key)?;
    queue.permit(state, caller, client)?;
    if !state.exchanges[source].bindings().contains(&binding) {
        caller.check_room(
            state,
            cx,
            "subscribe",
            Footprint::of_binding(&binding),
            binding.arguments.table(),
        )?;
    }
    Ok(Binding { destination: Destination::Queue(queue.provide(state, cx, caller, client)?), ..binding })
}

pub(super) fn bind(state: &mut State, cx: &mut Context, binding: Binding) {
    if !state.exchanges[binding.source].bindings().contains(&binding) {
        state.commit(cx, Change::Bound(binding));
    }
}

/// Returns whether there was such a subscription. What is in its queue is still delivered.
pub(super) fn unsubscribe(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, client): (SessionId, &MqttClient),
    filter: &Name,
) -> bool {
    let Some(old) = state.mqtt_sessions.get(client).and_then(|it| it.subscription(filter)).cloned() else {
        return false;
    };
    state.commit_mqtt(cx, client, MqttSessionChange::Unsubscribed(filter.clone()));
    let queue = SessionQueue::of(&old);
    if queue.is_shared() {
        subscribe::cancel(clients, state, cx, at, filter);
        queue.delete_if_abandoned(clients, state, cx, client.0);
    } else {
        unbind(state, cx, client, &old);
        note_leftovers(state, cx, client);
    }
    true
}

/// From now on, the subscriptions do not tell which topics the session's messages have.
fn note_leftovers(state: &mut State, cx: &mut Context, client: &MqttClient) {
    let terms = state.mqtt_sessions.get(client).map(|session| &session.terms);
    if let Some(terms) = terms.filter(|it| !it.has_leftovers && queues::has_messages(state, client)) {
        let terms = Terms { has_leftovers: true, ..terms.clone() };
        state.commit_mqtt(cx, client, MqttSessionChange::Connected(terms));
    }
}

/// The session no longer has this subscription, which is not a shared one.
fn unbind(state: &mut State, cx: &mut Context, client: &MqttClient, old: &TopicSubscription) {
    let (queue, others) =
        (SessionQueue::of(old), state.mqtt_sessions.get(client).map_or(&[][..], |it| it.subscriptions()));
    cx.meter.add_each(others.len());
    // A level that is a literal `*` has the binding of a `+`.
    let star_as_plus = |&byte: &u8| if byte == b'*' { b'+' } else { byte };
    let has_same_key = |other: &TopicSubscription| {
        other.filter.iter().map(star_as_plus).eq(old.filter.iter().map(star_as_plus))
    };
    if others.iter().any(|other| has_same_key(other) && SessionQueue::of(other) == queue) {
        return;
    }
    let ends =
        state.catalog[client.0].exchange(cx.settings.mqtt.exchange.as_bytes()).zip(queue.find(state, client));
    let binding = ends.map(|(source, queue)| binding_of(source, queue, &old.filter));
    if let Some(binding) = binding.filter(|it| state.exchanges[it.source].bindings().contains(it)) {
        state.commit(cx, Change::Unbound(binding));
    }
}

/// The subscriptions that the bindings of the client's queues stand for. Imported definitions have only those.
pub(super) fn of_bindings(state: &State, cx: &Context, client: &MqttClient) -> Vec<TopicSubscription> {
    let source = state.catalog[client.0].exchange(cx.settings.mqtt.exchange.as_bytes());
    let as_filter = |&byte: &u8| match byte {
        b'.' => b'/',
        b'/' => b'.',
        b'*' => b'+',
        other => other,
    };
    let mut found = Vec::new();
    for (qos, own) in (0..).zip(SessionQueue::OWN) {
        let bindings = own
            .find(state, client)
            .into_iter()
            .flat_map(|id| state.exchanges.bindings_to(Destination::Queue(id)));
        for binding in bindings.filter(|binding| Some(binding.source) == source) {
            let filter: Name = binding.routing_key.iter().map(as_filter).collect::<Vec<_>>()[..].into();
            let is_own = split_shared_filter(&filter).is_none();
            found.extend(is_own.then(|| TopicSubscription { filter, qos, ..TopicSubscription::default() }));
        }
    }
    found
}

//! What follows the end of an MQTT client's connection: its will, and in time the end of its session.

use leveret_model::{Envelope, Error, Name, RECEIPT_TO, Will};

use super::queues::{self, SessionQueue};
use super::retained;
use crate::enqueue::insert::IfFull;
use crate::enqueue::{duplicates, put, recent_history, targets};
use crate::journal::mqtt_session::MqttSessionChange;
use crate::journal::record::Change;
use crate::meter::REQUEST_STEPS;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::session::clients::Clients;
use crate::settings::Settings;
use crate::state::State;
use crate::state::connections::image::Phase;
use crate::state::mqtt_sessions::MqttClient;
use crate::topology::caller::Caller;
use crate::topology::exchanges::publishable_exchange;

/// The client says how its connection is to end.
pub(super) fn announce(
    state: &mut State,
    cx: &mut Context,
    client: &MqttClient,
    expiry_seconds: Option<u32>,
    keeps_will: bool,
) {
    let terms = &state.mqtt_sessions.get(client).expect("a connected client has a session").terms;
    // The queues of a session without an expiry go with its connection.
    let (clears_will, may_last) = (terms.will.is_some() && !keeps_will, terms.expiry_seconds > 0);
    if clears_will {
        state.commit_mqtt(cx, client, MqttSessionChange::WillCleared);
    }
    if let Some(seconds) = expiry_seconds.filter(|_| may_last) {
        state.commit_mqtt(cx, client, MqttSessionChange::ExpirySet(seconds));
        queues::set_expiry(state, cx, client, seconds);
    }
}

/// The client's connection has given up its consumers.
pub(in crate::session) fn disconnected(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    client: &MqttClient,
) {
    state.commit_mqtt(cx, client, MqttSessionChange::Disconnected(cx.now));
    catch_up(clients, state, cx, client);
    state.set_mqtt_timer(cx);
}

/// For a start. The connections that a cluster has kept get their sessions back, and all others have ended.
pub(crate) fn resume_all(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    for connection in clients.connections.values().filter(|it| it.phase == Phase::Open) {
        clients.mqtt_connections.extend(connection.mqtt_client().map(|client| (client, connection.id)));
    }
    let sessions = state.mqtt_sessions.iter().filter(|(_, session)| session.disconnected_at.is_none());
    let ended = sessions.map(|(client, _)| client).filter(|it| !clients.mqtt_connections.contains_key(*it));
    for client in ended.cloned().collect::<Vec<_>>() {
        state.commit_mqtt(cx, &client, MqttSessionChange::Disconnected(cx.now));
        cx.storage.journal.seal_if_full();
    }
    state.set_mqtt_timer(cx);
}

/// Does one slice of the wills and the expiries that are due.
pub(crate) fn run_due(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    let turn_end = cx.meter.begin_turn();
    while !cx.meter.is_past(turn_end) {
        cx.meter.add(REQUEST_STEPS);
        if let Some((_, client)) = state.mqtt_sessions.first_due().filter(|(at, _)| *at <= cx.now).cloned() {
            catch_up(clients, state, cx, &client);
        } else if let Some((_, (vhost, topic))) =
            state.retained.first_expiry().filter(|(at, _)| *at <= cx.now).cloned()
        {
            state.commit(cx, Change::Retained(vhost, topic, None));
        } else {
            break;
        }
        cx.storage.journal.seal_if_full();
    }
    state.set_mqtt_timer(cx);
}

/// Does what is due in the client's session.
pub(super) fn catch_up(clients: &mut Clients, state: &mut State, cx: &mut Context, client: &MqttClient) {
    let Some(session) = state.mqtt_sessions.get(client) else { return };
    if session.expires_at().is_some_and(|at| at <= cx.now) {
        discard(clients, state, cx, client);
    } else if session.due_at().is_some_and(|at| at <= cx.now) {
        send_will(state, cx, client);
    }
}

/// Ends the session, which has no connection, with its queues. A will that has waited is published now.
pub(super) fn discard(clients: &mut Clients, state: &mut State, cx: &mut Context, client: &MqttClient) {
    SessionQueue::OWN.into_iter().for_each(|own| own.delete(clients, state, cx, client));
    send_will(state, cx, client);
    let Some(session) = state.mqtt_sessions.get(client) else { return };
    cx.meter.add_each(session.subscriptions().len());
    let shared: Vec<_> =
        session.subscriptions().iter().filter(|it| SessionQueue::of(it).is_shared()).cloned().collect();
    state.commit_mqtt(cx, client, MqttSessionChange::Deleted);
    shared.iter().for_each(|it| SessionQueue::of(it).delete_if_abandoned(clients, state, cx, client.0));
}

/// The will and the record that it is gone are in one entry, so no crash loses or doubles it.
fn send_will(state: &mut State, cx: &mut Context, client: &MqttClient) {
    let Some(terms) = state.mqtt_sessions.get(client).map(|session| session.terms.clone()) else { return };
    let Some(will) = terms.will else { return };
    state.commit_mqtt(cx, client, MqttSessionChange::WillCleared);
    // No account has the empty name, so the will's headers are not trusted.
    let user = if terms.has_external_rights { Name::default() } else { terms.user };
    let caller = Caller { client_id: Some(client.1.clone()), ..Caller::account(client.0, user) };
    let is_permitted =
        terms.has_external_rights || caller.permit_envelope(state, &will.message.envelope()).is_ok();
    if !is_permitted || publish_will(state, cx, &caller, &will).is_err() {
        cx.log.count_drops(
            state.catalog[client.0].name(),
            Dropped::Will,
            will.message.envelope().exchange,
            1,
            cx.now,
        );
    }
}

/// Nobody could be told of a refusal, so a full queue takes it too.
fn publish_will(state: &mut State, cx: &mut Context, caller: &Caller, will: &Will) -> Result<(), Error> {
    let envelope = will.message.envelope();
    let (headers, mut annotations) = (envelope.headers(), envelope.annotations.to_buf());
    caller.note_untrusted_origin(&state.catalog, headers, &mut annotations);
    let Settings { interceptors, node_name, max_properties_bytes, .. } = &cx.settings;
    let properties =
        &interceptors.apply(envelope.properties.to_vec(), node_name, cx.now, *max_properties_bytes);
    let (annotations, owes_receipt) = (annotations.as_table(), headers.get(RECEIPT_TO).is_some());
    let envelope = &Envelope { properties, annotations, owes_receipt, ..envelope };
    let exchange = publishable_exchange(state, caller.vhost, envelope.exchange)?;
    let mut targets = targets::route(state, cx, exchange, envelope)?;
    // It cannot wait for the index, so a key that is not in memory counts as free.
    _ = duplicates::filter(state, cx, &mut targets, envelope);
    let stored = targets.any_stores(&state.queues, cx, envelope);
    state.exchanges[exchange].count_publishes(1, targets.queues.len());
    put::enqueue(state, cx, &targets.queues, envelope, stored, IfFull::Accept);
    recent_history::remember(state, cx, &targets, envelope);
    if targets.is_unroutable() {
        put::end_unroutable(state, cx, exchange, envelope, will.retained_topic.is_some());
    }
    let Some(topic) = will.retained_topic.clone().map(|topic| (caller.vhost, topic)) else { return Ok(()) };
    // Without room, no message is better than one which says that the client is still there.
    let room = retained::check_room(state, cx, &topic, envelope);
    retained::set(
        state,
        cx,
        topic,
        &if room.is_ok() { will.message.envelope() } else { Envelope::default() },
    );
    room
}

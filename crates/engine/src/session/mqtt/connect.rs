//! An MQTT client begins its session, or takes it up again.

use leveret_model::{
    Access, Error, ErrorKind, MqttConnect, MqttReply, Packet, SessionId, Table, Token, TopicSubscription,
    Will,
};

use super::queues::{self, SessionQueue};
use super::{ending, subscriptions};
use crate::catalog::footprint::Footprint;
use crate::journal::mqtt_session::{MqttSession, MqttSessionChange, Terms};
use crate::routing::budget::check_topic_pattern;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::close;
use crate::state::State;
use crate::state::connections::ConnectionChange;
use crate::state::mqtt_sessions::MqttClient;
use crate::topology::caller::Caller;

pub(super) fn connect(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    request: &MqttConnect,
) -> Result<MqttReply, Error> {
    let connection = clients.connection(at.connection);
    if connection.details.client_id.is_some() {
        return Err(ErrorKind::InvalidSession.because("the connection has an MQTT session already"));
    }
    let client_id = if request.client_id.is_empty() {
        connection.caller().draw_name(cx, "")
    } else {
        request.client_id.clone()
    };
    let caller = Caller { client_id: Some(client_id.clone()), ..connection.caller() };
    let (client, user) = (&(caller.vhost, client_id.clone()), connection.user_name());
    ending::catch_up(clients, state, cx, client);
    permit(state, cx, &caller, client, request)?;

    caller.use_name();
    if let Some(&earlier) = clients.mqtt_connections.get(client) {
        let error = ErrorKind::Locked.because("another connection has taken over the session");
        close::abort(clients, state, cx, earlier, Token::default(), error);
    }
    if request.clean_start || has_lost_all_queues(state, client) {
        ending::discard(clients, state, cx, client);
    }
    let is_known = state.mqtt_sessions.get(client).is_some();
    let is_session_present =
        is_known || SessionQueue::OWN.iter().any(|own| own.find(state, client).is_some());
    let had_leftovers = state.mqtt_sessions.get(client).is_some_and(|it| it.terms.has_leftovers);
    let terms = Terms {
        user,
        expiry_seconds: request.expiry_seconds,
        will: None,
        has_external_rights: caller.external().is_some(),
        backend: caller.backend().cloned(),
        has_leftovers: had_leftovers && queues::has_messages(state, client),
    };
    state.commit_mqtt(cx, client, MqttSessionChange::Connected(terms.clone()));
    let connection = clients.connection(at.connection);
    (connection.details.client_id, connection.permissions) = (Some(client_id.clone()), Default::default());
    clients.record(cx, at.connection, ConnectionChange::ClientIdSet(client_id.clone()));
    clients.mqtt_connections.insert(client.clone(), at.connection);
    if !is_known {
        let adopted = subscriptions::of_bindings(state, cx, client).into_iter();
        adopted.for_each(|it| state.commit_mqtt(cx, client, MqttSessionChange::Subscribed(it)));
    }
    queues::set_expiry(state, cx, client, request.expiry_seconds);
    let subscriptions =
        state.mqtt_sessions.get(client).map(|it| it.subscriptions().to_vec()).unwrap_or_default();
    resume_consumers(clients, state, cx, (at, client), &subscriptions)?;
    gone_from_queue(state, client)
        .into_iter()
        .for_each(|id| state.commit_mqtt(cx, client, MqttSessionChange::PacketSet(id, Packet::Released)));
    // Only now, since a connection that is refused has no will.
    if request.will.is_some() {
        state.commit_mqtt(
            cx,
            client,
            MqttSessionChange::Connected(Terms { will: request.will.clone(), ..terms }),
        );
    }
    let packets = state.mqtt_sessions.get(client).into_iter().flat_map(MqttSession::packets).collect();
    Ok(MqttReply::Connected { client_id, is_session_present, subscriptions, packets })
}

/// All that can refuse the client is checked here, before it closes another connection or changes the session.
fn permit(
    state: &State,
    cx: &Context,
    caller: &Caller,
    client: &MqttClient,
    request: &MqttConnect,
) -> Result<(), Error> {
    if let Some(envelope) = request.will.as_ref().map(|will| will.message.envelope()) {
        caller.permit_envelope(state, &envelope)?;
        check_topic_pattern(envelope.routing_key)?;
    }
    let access = if request.clean_start { Access::Configure } else { Access::Read };
    for own in SessionQueue::OWN.into_iter().filter(|own| own.find(state, client).is_some()) {
        caller.permit_queue(&state.catalog, access, &own.name(&client.1))?;
    }
    let session = state.mqtt_sessions.get(client);
    let is_own = |terms: &Terms| has_name_of(caller, terms) && terms.backend.as_ref() == caller.backend();
    if let Some(session) = session.filter(|it| !is_own(&it.terms)) {
        permit_takeover(state, cx, caller, (client, session), access)?;
    }
    // `resume_consumers` cannot wait for a backend, so its checks are made here too.
    if let Some(session) = session.filter(|_| !request.clean_start && caller.external().is_some()) {
        cx.meter.add_each(session.subscriptions().len());
        let is_discarded = has_lost_all_queues(state, client);
        // Each login brings its own rights, which may be fewer than those with which the client has subscribed.
        if !is_discarded {
            permit_subscriptions(state, cx, caller, session)?;
        }
        for queue in session.subscriptions().iter().map(SessionQueue::of) {
            if queue.find(state, client).is_some() {
                caller.permit_queue(&state.catalog, Access::Read, &queue.name(&client.1))?;
            } else if !is_discarded {
                queue.permit(state, caller, client)?;
            }
        }
    }
    if session.is_some() && request.will.is_none() {
        return Ok(());
    }
    let bytes =
        MqttSession::default().bytes() + client.1.len() + request.will.as_deref().map_or(0, Will::bytes);
    caller.check_room(
        state,
        cx,
        "begin a session",
        Footprint { bytes: bytes as u64, ..Footprint::default() },
        Table::default(),
    )
}

fn has_name_of(caller: &Caller, terms: &Terms) -> bool {
    caller.user.as_ref() == Some(&terms.user)
}

/// It goes on after a refusal, so that a backend gets all questions at once.
fn permit_subscriptions(
    state: &State,
    cx: &Context,
    caller: &Caller,
    session: &MqttSession,
) -> Result<(), Error> {
    let mut outcome = Ok(());
    for subscription in session.subscriptions() {
        outcome = outcome.and(subscriptions::permit(state, cx, caller, &subscription.filter).map(drop));
    }
    outcome
}

/// For the session of another user, which the caller is to resume (`Read`) or to discard (`Configure`).
fn permit_takeover(
    state: &State,
    cx: &Context,
    caller: &Caller,
    (client, session): (&MqttClient, &MqttSession),
    access: Access,
) -> Result<(), Error> {
    cx.meter.add_each(session.subscriptions().len());
    // Also for a session without queues, which has a connection, a will and packets to lose.
    let shared = session.subscriptions().iter().map(SessionQueue::of).filter(|it| it.is_shared());
    for queue in [SessionQueue::Qos1].into_iter().chain(shared) {
        caller.permit_queue(&state.catalog, access, &queue.name(&client.1))?;
    }
    if access != Access::Read {
        return Ok(());
    }
    // The messages may be from subscriptions that have ended, whose topics are no longer known. A namesake may be the
    // same user after a move to another backend, so it needs all topics only if that is known to be so.
    let has_unknown_topics = session.terms.has_leftovers || !has_name_of(caller, &session.terms);
    if has_unknown_topics && queues::has_messages(state, client) {
        caller.permit_all_messages(state, cx.settings.mqtt.exchange.as_bytes())?;
    }
    permit_subscriptions(state, cx, caller, session)
}

/// An operator or a policy has deleted them, which in RabbitMQ ends the session.
fn has_lost_all_queues(state: &State, client: &MqttClient) -> bool {
    let subscriptions = state.mqtt_sessions.get(client).map_or(&[][..], MqttSession::subscriptions);
    let mut queues = SessionQueue::OWN
        .into_iter()
        .chain(subscriptions.iter().map(SessionQueue::of).filter(|it| it.is_shared()));
    !subscriptions.is_empty() && queues.all(|queue| queue.find(state, client).is_none())
}

/// A queue that has been deleted is declared again, with its bindings.
fn resume_consumers(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, client): (SessionId, &MqttClient),
    subscriptions: &[TopicSubscription],
) -> Result<(), Error> {
    let caller = clients.connection(at.connection).caller();
    cx.meter.add_each(subscriptions.len());
    let lost: Vec<_> =
        subscriptions.iter().filter(|it| SessionQueue::of(it).find(state, client).is_none()).collect();
    for subscription in lost {
        let binding = subscriptions::prepare_binding(state, cx, &caller, client, subscription)?;
        subscriptions::bind(state, cx, binding);
    }
    let shared =
        subscriptions.iter().map(|it| (SessionQueue::of(it), it.qos == 0)).filter(|(it, _)| it.is_shared());
    for (queue, no_ack) in [(SessionQueue::Qos0, true), (SessionQueue::Qos1, false)].into_iter().chain(shared)
    {
        if queue.find(state, client).is_some() {
            queue.consume(clients, state, cx, (at, &client.1), no_ack)?;
        }
    }
    Ok(())
}

/// The ids of the sent packets whose messages will not come again. The client may hold such an id, and would take
/// another message under it for a duplicate, so it must be sent PUBREL.
fn gone_from_queue(state: &State, client: &MqttClient) -> Vec<u16> {
    let contents = SessionQueue::Qos1.find(state, client).map(|id| state.queues[id].contents());
    let sent = state.mqtt_sessions.get(client).into_iter().flat_map(MqttSession::sent_messages);
    sent.filter(|&(_, message)| contents.is_none_or(|it| it.locate(message).is_none()))
        .map(|(id, _)| id)
        .collect()
}

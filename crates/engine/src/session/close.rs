//! The ways in which sessions and connections end. All of them meet in `release_session` and `release`.

use leveret_model::{ConnectionId, ConsumerId, Error, ErrorKind, Event, SHUTDOWN_REASON, SessionId, Token};

use super::clients::Clients;
use super::session_state::{PublishMode, SESSION_BYTES};
use super::waiting_consumers::WaitingConsumers;
use super::{events, mqtt, output, reply_to, settle, staging, streams, subscribe};
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::runtime::log_event::{CloseCause, LogEvent};
use crate::runtime::timers::Timer;
use crate::state::State;
use crate::state::connections::ConnectionChange;
use crate::state::connections::image::Phase;
use crate::topology::queues::{OnDelete, delete_queue};

/// How long a client has to answer when it is told that its connection is closed.
pub(super) const CLOSE_TIMEOUT_MS: u64 = 30_000;

/// Closes the session, or its whole connection if the error asks for that.
pub(super) fn fail(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    token: Token,
    error: Error,
) {
    if error.kind.ends_connection() {
        return fail_connection(clients, state, cx, at.connection, token, error);
    }
    release_session(clients, state, cx, at);
    let connection = clients.connection(at.connection);
    if let Some(peer) = connection.peer() {
        cx.log.push(LogEvent::SessionClosed {
            peer,
            user: connection.user_name(),
            session: at.number,
            error: error.clone(),
        });
    }
    clients.send_when_durable(cx, at.connection, Event::SessionClosed { session: at.number, token, error });
}

/// Ends the session's consumers and its open transaction, and requeues what it holds.
fn release_session(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId) {
    staging::undo(clients, cx, at);
    let session = clients.session(at);
    (session.is_closed, session.mode) = (true, PublishMode::Unconfirmed);
    reply_to::cancel(clients, at);
    // Before the consumers go, because the last may take its queue along, and a message at its delivery limit is
    // to be dead-lettered first.
    settle::requeue_all(clients, state, cx, at);
    // A link that breaks or restarts has not asked to lose an auto-delete queue's messages.
    let on_delete =
        if clients.connection(at.connection).link.is_some() { OnDelete::Keep } else { OnDelete::Drop };
    while let Some(&consumer) = clients.session(at).consumers.first_value() {
        subscribe::end_consumer(clients, state, cx, consumer, on_delete);
    }
    streams::publishers::end_where(clients, &mut state.queues, at, |_| true);
    cx.scheduler.timers.cancel(Timer::AckTimeout(at));
    clients.record_settings(cx, at);
}

/// Releases the session, if there is one, and frees its number.
pub(super) fn close_session(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId) {
    if !clients.connection(at.connection).sessions.contains_key(&at.number) {
        return;
    }
    release_session(clients, state, cx, at);
    let connection = clients.connections.get_mut(&at.connection).expect("it has just been found");
    let session = connection.sessions.remove(&at.number).expect("it has just been found");
    events::of_session(cx, &state.catalog, connection, at.number, "channel.closed");
    cx.counts.past_traffic_mut(connection.vhost).by_protocol[connection.details.protocol as usize] +=
        session.publishes;
    if !connection.is_local() {
        clients.usage.remove_session(&mut cx.counts.churn, &connection.limited_as());
    }
    clients.remove_object(at.connection, SESSION_BYTES);
    clients.record(cx, at.connection, ConnectionChange::SessionClosed(at.number));
}

/// Gives up all that the connection has. Returns false if that was done before.
pub(super) fn release(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    cause: CloseCause,
) -> bool {
    let connection = clients.connection(id);
    if matches!(connection.phase, Phase::Closing | Phase::Closed) {
        return false;
    }
    let was_open = std::mem::replace(&mut connection.phase, Phase::Closing) == Phase::Open;
    let (peer, user, vhost) = (connection.peer(), connection.user_name(), connection.vhost);
    let limited_as = connection.limited_as();
    if let Some(peer) = peer {
        cx.log.push(LogEvent::Closed { peer, user: user.clone(), cause });
    }
    for number in connection.sessions.keys().copied().collect::<Vec<_>>() {
        close_session(clients, state, cx, SessionId { connection: id, number });
    }
    while let Some(queue) = state.queues.first_owned_by(id) {
        let orphaned = delete_queue(state, cx, queue, OnDelete::Drop);
        subscribe::cancel_orphaned(clients, cx, orphaned);
    }
    if let Some(client) = clients.connection(id).mqtt_client() {
        clients.mqtt_connections.remove(&client);
        mqtt::ending::disconnected(clients, state, cx, &client);
    }
    if let Some(link) = clients.connection(id).link {
        clients.link_connections.remove(&link);
    }
    if was_open && peer.is_some() {
        clients.usage.remove_connection(&mut cx.counts.churn, &limited_as, vhost);
        events::of_connection(cx, &state.catalog, clients.connection(id), "connection.closed");
    }
    clients.record(cx, id, ConnectionChange::PhaseSet(Phase::Closing));
    // The client's answer to the close is behind the requests that wait.
    clients.end_waits_of(id, |_| true);
    true
}

/// Tells the client why it is closed, and waits for its answer.
pub(super) fn fail_connection(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    token: Token,
    error: Error,
) {
    let has_spoken = clients.connection(id).phase != Phase::Accepted;
    let cause = if has_spoken {
        CloseCause::ByBroker(error.clone())
    } else {
        CloseCause::Dropped(error.reason.clone())
    };
    if release(clients, state, cx, id, cause) && has_spoken {
        clients.send_when_durable(cx, id, Event::ConnectionClosed { token, error });
        cx.scheduler.timers.fire_by(Timer::Handshake(id), cx.now.plus_ms(CLOSE_TIMEOUT_MS));
    }
}

/// Tells the client why it is closed, and waits for no answer.
pub(super) fn abort(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    token: Token,
    error: Error,
) {
    fail_connection(clients, state, cx, id, token, error);
    hang_up(clients, cx, id);
}

/// Closes the socket and tells the client nothing.
pub(crate) fn drop_connection(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    cause: &str,
) {
    release(clients, state, cx, id, CloseCause::Dropped(cause.into()));
    hang_up(clients, cx, id);
}

pub(super) fn hang_up(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    clients.record(cx, id, ConnectionChange::PhaseSet(Phase::Closed));
    if std::mem::replace(&mut clients.connection(id).phase, Phase::Closed) != Phase::Closed {
        close_socket(clients, id);
    }
}

pub(super) fn close_socket(clients: &mut Clients, id: ConnectionId) {
    let connection = clients.connections.get_mut(&id).expect("a connection stays until it is disconnected");
    clients.gate.close(&mut connection.outbox);
}

/// A subscription has not answered `Event::ConsumerUpdate`, and holds up the others of its name.
pub(crate) fn close_unanswering(clients: &mut Clients, state: &mut State, cx: &mut Context, id: ConsumerId) {
    if let Some(at) = clients.consumers.get(&id).map(|consumer| consumer.session) {
        drop_connection(clients, state, cx, at.connection, "it did not answer a consumer update in time");
    }
}

/// An operator closes the connection. Returns whether it was open.
pub(crate) fn force_close(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    reason: &str,
) -> bool {
    let Some(phase) = clients.connections.get(&id).map(|connection| connection.phase) else { return false };
    fail_connection(clients, state, cx, id, Token::default(), ErrorKind::Forced.because(reason));
    phase == Phase::Open
}

/// The socket is gone. `cause` is for the log, if the connection had not been closed before.
pub(crate) fn disconnect(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    cause: Option<String>,
) {
    let cause = match (clients.connection(id).phase, cause) {
        (_, Some(cause)) => CloseCause::Dropped(cause),
        (Phase::Accepted, None) => CloseCause::Probe,
        (_, None) => {
            CloseCause::Dropped("the client closed its socket without closing the connection".into())
        }
    };
    release(clients, state, cx, id, cause);
    cx.scheduler.timers.cancel(Timer::Handshake(id));
    clients.record(cx, id, ConnectionChange::Disconnected);
    let connection = clients.connections.remove(&id).expect("it has just been found");
    cx.scheduler.timers.cancel(Timer::LoginExpiry(id));
    cx.scheduler.timers.cancel(Timer::Answers(id));
    if let Some(forwarded) = &connection.forwarded {
        clients.by_origin.remove(&forwarded.origin);
        clients.resending.remove(&id);
        // The client may have got them, and has not asked to get any twice.
        for event in forwarded.events.events() {
            settle::finish_sent(&mut state.queues, cx, id, event, Settlement::Ack);
        }
    }
    clients.waitlist.remove(id);
    clients.held_bytes -= connection.held_bytes();
    clients.object_bytes -= connection.object_bytes;
    let unsent_before = clients.gate.unsent_bytes();
    clients.gate.forget(&connection.outbox);
    output::released(clients, cx, unsent_before);
}

/// Closes every connection because the broker stops. What consumers held stays as it is: a stop is nobody's
/// failure, and deletes no queue.
pub(crate) fn close_all(clients: &mut Clients, cx: &mut Context) {
    let error = ErrorKind::Forced.because(SHUTDOWN_REASON);
    clients.consumers.clear();
    clients.draining.clear();
    clients.mqtt_connections.clear();
    clients.link_connections.clear();
    clients.reply_addresses.clear();
    for id in clients.connections.keys().copied().collect::<Vec<_>>() {
        clients.end_waits_of(id, |_| true);
        let connection = clients.connection(id);
        let staged_bytes = connection.held_bytes() - connection.input_bytes - connection.backlog_bytes;
        connection.sessions.clear();
        connection.blocked_consumers = WaitingConsumers::default();
        if matches!(connection.phase, Phase::Greeted | Phase::LoggedIn | Phase::Open) {
            if let Some(peer) = connection.peer() {
                cx.log.push(LogEvent::Closed {
                    peer,
                    user: connection.user_name(),
                    cause: CloseCause::ByBroker(error.clone()),
                });
            }
            clients.send_when_durable(
                cx,
                id,
                Event::ConnectionClosed { token: Token::default(), error: error.clone() },
            );
        }
        clients.held_bytes -= staged_bytes;
        hang_up(clients, cx, id);
    }
}

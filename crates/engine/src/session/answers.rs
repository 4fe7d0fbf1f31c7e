//! The requests of a connection whose permissions are a backend's answers.
//!
//! A request is carried out as any other. If a check has lacked an answer, the request has changed nothing, and
//! waits while the backend is asked.

use leveret_model::{Authorization, ConnectionId, Request};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::connection::Connection;
use crate::runtime::Context;
use crate::runtime::timers::Timer;

/// How long a right that the backend has withdrawn can still be used by a session that has used it before.
const ANSWER_LIFETIME_MS: u64 = 60_000;
/// How much longer it can be used while the backend is down, so that a short outage closes no running publisher.
const OUTAGE_GRACE_MS: u64 = 600_000;

fn asking(connection: &Connection) -> Option<&Authorization> {
    connection.authorization.as_ref().filter(|it| it.asks_backend())
}

/// Turns a refusal for want of an answer into a wait for it.
#[inline(never)]
pub(super) fn after_attempt(
    clients: &mut Clients,
    cx: &mut Context,
    id: ConnectionId,
    request: &Request<'_>,
    outcome: Result<(), Refusal>,
) -> Result<(), Refusal> {
    let Some(authorization) = asking(clients.connection(id)) else { return outcome };
    match outcome {
        Err(Refusal::Error(_) | Refusal::Wait(Wait::Permission)) if authorization.lacks_answers() => {
            cx.backend_calls.ask(Some(id), authorization);
            return Err(Refusal::Wait(request.session().map_or(Wait::Login, |_| Wait::Permission)));
        }
        Err(Refusal::Wait(_)) => {}
        Err(Refusal::Error(_)) => {
            authorization.forget_refusals();
            authorization.trim();
        }
        Ok(()) => authorization.trim(),
    }
    authorization.drop_questions();
    outcome
}

/// For a request that has failed, and whose refusal is a reply of its own.
pub(super) fn before_refusal(connection: &Connection) -> Result<(), Wait> {
    let Some(authorization) = asking(connection) else { return Ok(()) };
    if authorization.lacks_answers() {
        return Err(Wait::Permission);
    }
    authorization.forget_refusals();
    Ok(())
}

pub(crate) fn arrived(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    if clients.connections.contains_key(&id) {
        cx.scheduler.timers.fire_by(Timer::Answers(id), cx.now.plus_ms(ANSWER_LIFETIME_MS));
        clients.end_waits_of(id, |wait| matches!(wait, Wait::Permission | Wait::Login));
    }
}

/// As in RabbitMQ, a new session has the backend asked anew. A client that opens many must not keep its own
/// requests from gathering their answers.
pub(super) fn session_opened(connection: &mut Connection, cx: &mut Context) {
    if asking(connection).is_some_and(|it| !it.is_asking()) {
        expire_in(connection, cx);
    }
}

pub(crate) fn expire(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    expire_in(clients.connection(id), cx);
}

fn expire_in(connection: &mut Connection, cx: &mut Context) {
    let Some(authorization) = asking(connection) else { return };
    if authorization.expire_answers(cx.now, OUTAGE_GRACE_MS) {
        cx.scheduler.timers.fire_by(Timer::Answers(connection.id), cx.now.plus_ms(ANSWER_LIFETIME_MS));
    }
    connection.permissions = Default::default();
}

pub(crate) fn forget_all(clients: &mut Clients) {
    for connection in clients.connections.values_mut() {
        if let Some(authorization) = asking(connection) {
            authorization.forget_answers();
            connection.permissions = Default::default();
        }
    }
}

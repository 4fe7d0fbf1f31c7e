//! How long an external user's login holds: until its token expires, or until the leader that knows its password
//! has gone.

use leveret_model::{Authorization, ConnectionId, EXPIRY_REASON, ErrorKind, Protocol, Time, Token};

use super::clients::Clients;
use super::close;
use super::connection::Connection;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::state::State;

pub(super) fn of(connection: &Connection) -> Option<Time> {
    connection.authorization.as_ref()?.user().expires_at
}

/// Replaces the connection's rights, and sets the time at which they end.
pub(super) fn authorize(
    clients: &mut Clients,
    cx: &mut Context,
    id: ConnectionId,
    authorization: Option<Authorization>,
) {
    let bytes = |it: &Option<Authorization>| it.as_ref().map_or(0, |it| it.user().bytes());
    clients.add_object(id, bytes(&authorization));
    let connection = clients.connection(id);
    let earlier = std::mem::replace(&mut connection.authorization, authorization);
    connection.permissions = Default::default();
    if earlier.is_some() {
        cx.scheduler.timers.cancel(Timer::LoginExpiry(id));
    }
    let end = if has_lost_password(connection) { Some(Time::default()) } else { of(connection) };
    end.into_iter().for_each(|end| cx.scheduler.timers.fire_by(Timer::LoginExpiry(id), end));
    clients.remove_object(id, bytes(&earlier));
}

fn has_lost_password(connection: &Connection) -> bool {
    let password = connection.authorization.as_ref().and_then(|it| it.user().kept_password());
    password.is_some_and(|password| password.expose().is_none())
}

pub(crate) fn expire(clients: &mut Clients, state: &mut State, cx: &mut Context, id: ConnectionId) {
    let connection = clients.connection(id);
    let error = match connection.details.protocol {
        _ if has_lost_password(connection) => {
            ErrorKind::Forced.because("the cluster's leader has changed, so the user must log in again")
        }
        // Clients of these reconnect after a forced close, and some give up after a refusal.
        Protocol::Amqp091 | Protocol::Stream => ErrorKind::Forced.because(EXPIRY_REASON),
        _ => ErrorKind::AccessRefused.because(EXPIRY_REASON),
    };
    close::fail_connection(clients, state, cx, id, Token::default(), error);
}

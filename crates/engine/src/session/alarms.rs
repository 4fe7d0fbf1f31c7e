//! What an alarm does to clients. As a rule a publish waits for its end, and so does all behind it.
//!
//! A client of AMQP 1.0 often sends and receives on one connection. So it is told at once, and its protocol shuts its
//! windows. The transfers that are on their way are still taken, so that they do not hold up the acks behind them.

use leveret_model::{ConnectionId, Envelope, Event, Flow};

use super::backlog::Wait;
use super::clients::Clients;
use super::connection::Connection;
use crate::runtime::Context;
use crate::state::connections::image::Phase;

/// For all connections together, in each alarm.
const ALLOWANCE_BYTES: usize = 16 << 20;

fn has_windows(connection: &Connection) -> bool {
    connection.details.protocol.has_windows() && connection.phase == Phase::Open
}

pub(crate) fn begin(clients: &mut Clients, cx: &mut Context) {
    cx.alarms.allowance_bytes = ALLOWANCE_BYTES;
    let ids: Vec<_> = clients.connections.values().filter(|it| has_windows(it)).map(|it| it.id).collect();
    ids.into_iter().for_each(|id| block(clients, cx, id));
}

/// For a connection that has been opened, or has come back to a leader.
pub(super) fn catch_up(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    if cx.alarms.reason.is_none() {
        unblock(clients, cx, id);
    } else if has_windows(clients.connection(id)) {
        block(clients, cx, id);
    }
}

/// Whether the message is taken in spite of the alarm.
#[cold]
pub(super) fn admits(connection: &Connection, cx: &mut Context, message: &Envelope<'_>) -> bool {
    let left = cx.alarms.allowance_bytes.checked_sub(message.bytes_beside_body() + message.body.len());
    left.filter(|_| has_windows(connection)).map(|left| cx.alarms.allowance_bytes = left).is_some()
}

/// Tells the client of the alarm, unless it knows.
pub(super) fn block(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    if let Some(reason) = cx.alarms.reason.clone()
        && !std::mem::replace(&mut clients.connection(id).is_blocked, true)
    {
        // A shut window keeps renewals back too.
        clients.connection(id).clock.stop(cx.now);
        clients.send_at_once(cx, id, Event::Blocked(reason));
    }
}

/// Blocked clients are told, and go on.
pub(crate) fn end(clients: &mut Clients, cx: &mut Context) {
    let blocked = clients.connections.values().filter(|it| it.is_blocked).map(|it| it.id);
    blocked.collect::<Vec<_>>().into_iter().for_each(|id| unblock(clients, cx, id));
    clients.end_wait(Wait::Alarm);
}

fn unblock(clients: &mut Clients, cx: &mut Context, id: ConnectionId) {
    let connection = clients.connection(id);
    if std::mem::take(&mut connection.is_blocked) && connection.phase == Phase::Open {
        if connection.flow == Flow::Open && !connection.outbox.is_paused {
            connection.clock.run(cx.now);
        }
        clients.send_at_once(cx, id, Event::Unblocked);
    }
}

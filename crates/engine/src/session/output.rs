//! What follows when sockets take their output.

use leveret_model::ConnectionId;

use super::backlog::Wait;
use super::clients::Clients;
use super::credit;
use super::gate::max_body_bytes;
use crate::queue::table::Queues;
use crate::runtime::Context;

/// The socket has taken the events that counted for `bytes`. They came to `wire_bytes`.
pub(crate) fn sent(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    id: ConnectionId,
    bytes: usize,
    wire_bytes: usize,
) {
    let Some(connection) = clients.connections.get_mut(&id) else { return };
    connection.details.sent_bytes += wire_bytes as u64;
    let unsent_before = clients.gate.unsent_bytes();
    clients.gate.sent(&mut connection.outbox, bytes);
    // Before this connection's own consumers, so that the queues take turns.
    released(clients, cx, unsent_before);
    credit::unblock_connection(clients, queues, cx, id);
    clients.end_waits_of(id, |wait| wait == Wait::Reader);
}

/// There was `unsent_before` of output, and some has gone. Whatever waited for that memory tries again.
#[inline]
pub(super) fn released(clients: &mut Clients, cx: &mut Context, unsent_before: usize) {
    let fitting = max_body_bytes(&cx.settings, clients.gate.unsent_bytes());
    if fitting != max_body_bytes(&cx.settings, unsent_before) {
        cx.scheduler.output_released(fitting != Some(usize::MAX));
        clients.end_wait(Wait::Capacity);
    }
}

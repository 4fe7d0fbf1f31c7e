//! Taking a run of publishes at once. It has the same outcome as taking them one by one, which is what happens
//! whenever one of them could fare differently from another.

use leveret_model::{
    BatchNumber, ConnectionId, Envelope, ExchangeId, PublishOutcome, PublishRun, QueueId, SessionId,
};

use super::clients::Clients;
use super::connection::Connection;
use super::leases::LEASE_EXCHANGE;
use super::publish::permitted_exchange;
use super::reply_to;
use crate::enqueue::insert::insert_run;
use crate::enqueue::targets;
use crate::meter::MESSAGE_STEPS;
use crate::queue::arrival;
use crate::runtime::Context;
use crate::state::State;

/// Returns false, having changed nothing, if its requests must be carried out singly.
pub(super) fn publish_run(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    run: &mut PublishRun,
) -> bool {
    let (at, connection) = (SessionId { connection: id, number: run.session() }, clients.connection(id));
    let Some(envelope) = run.messages().first().map(|first| first.envelope()) else { return false };
    let Some((exchange, target)) = common_route(connection, state, cx, at.number, &envelope) else {
        return false;
    };
    let (count, is_persistent) = (run.messages().len() as u64, envelope.persistent);
    let stored = state.queues[target].stores(&cx.storage.journal, &envelope);
    if cx.storage.is_behind(stored) || !arrival::takes_run(&state.queues[target], run, cx.now) {
        return false;
    }

    cx.meter.add(MESSAGE_STEPS * count);
    state.exchanges[exchange].count_publishes(count, 1);
    connection.session(at.number).publishes.count(count, 1, false);
    insert_run(&mut state.queues, cx, target, run, stored);
    let batch = if stored && connection.session(at.number).has_confirms() {
        cx.storage.journal.await_all()
    } else {
        BatchNumber::default()
    };
    clients.confirm_publishes(cx, at, count, is_persistent, PublishOutcome::Routed, batch);
    clients.count_requests(cx, at, count);
    cx.storage.journal.seal_if_full();
    true
}

/// The exchange and the only queue of every message like this one, if they need nothing but to be put there.
fn common_route(
    connection: &mut Connection,
    state: &State,
    cx: &mut Context,
    number: u16,
    envelope: &Envelope<'_>,
) -> Option<(ExchangeId, QueueId)> {
    let session = connection.sessions.get(&number)?;
    let must_wait = cx.alarms.reason.is_some() || connection.does_not_read(&cx.settings);
    let needs_more = session.transaction().is_some()
        || session.may_publish_copy()
        || cx.settings.interceptors.any()
        || state.catalog.is_tracing()
        || envelope.exchange == LEASE_EXCHANGE
        || reply_to::is_reply(envelope);
    if session.is_closed || session.is_refusing || must_wait || needs_more {
        return None;
    }
    let exchange = permitted_exchange(connection, state, number, envelope).ok()?;
    match *targets::route(state, cx, exchange, envelope).ok()?.queues {
        [queue] if cx.router.went_by_key_alone() => Some((exchange, queue)),
        _ => None,
    }
}

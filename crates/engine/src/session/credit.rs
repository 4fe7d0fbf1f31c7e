//! Which consumers may be given a message: credit, the single active consumer, and waking those that have waited.

use std::iter::once_with;

use leveret_model::{ConnectionId, ConsumerId, Credit, CreditScope, QueueId, QueueType, SessionId};

use super::clients::Clients;
use super::consumer::ConsumerStatus;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::state::connections::SessionChange;

/// The consumer, which is not among its queue's ready ones, may have credit now.
#[inline]
pub(super) fn mark_ready(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, id: ConsumerId) {
    let consumer = clients.consumers.get_mut(&id).expect("a consumer leaves every list when it ends");
    consumer.status = ConsumerStatus::Ready;
    queues[consumer.queue].consumers_mut().mark_ready(id, consumer.priority);
    cx.scheduler.schedule(consumer.queue);
}

/// The consumer no longer waits for room.
pub(super) fn deactivate(clients: &mut Clients, id: ConsumerId) {
    let consumer = clients.consumers.get_mut(&id).expect("the consumer has not ended");
    let (at, last_served) = (consumer.session, consumer.last_served);
    if std::mem::replace(&mut consumer.status, ConsumerStatus::Inactive) == ConsumerStatus::Blocked {
        clients.session(at).blocked_consumers.remove(id, last_served);
        clients.connection(at.connection).blocked_consumers.remove(id, last_served);
    }
}

/// The consumer that has waited longest takes over. In a quorum queue, a consumer of higher priority displaces
/// the active one, which gets nothing more and first settles what it holds.
pub(super) fn elect_active(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, id: QueueId) {
    let (kind, members) = (queues[id].definition().kind, queues[id].consumers_mut());
    let best = match kind {
        QueueType::Classic | QueueType::Stream => {
            members.active().or_else(|| members.members().first().copied())
        }
        QueueType::Quorum => members.highest_ranked(),
    };
    let Some(best) = best else { return };
    let mut elected = members.active().unwrap_or(best);
    if clients.consumers[&best].priority > clients.consumers[&elected].priority {
        members.clear_ready();
        deactivate(clients, elected);
        if clients.consumers[&elected].unsettled > 0 {
            return;
        }
        elected = best;
    }
    members.set_active(Some(elected));
    if clients.consumers[&elected].status == ConsumerStatus::Inactive {
        mark_ready(clients, queues, cx, elected);
    }
}

/// A policy has changed whether the queue has a single active consumer.
pub(crate) fn reset_active(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, id: QueueId) {
    let (is_single, consumers) = (queues[id].rules().single_active_consumer, queues[id].consumers_mut());
    consumers.clear_ready();
    consumers.set_active(None);
    for &member in consumers.members().clone().iter() {
        deactivate(clients, member);
        if !is_single {
            mark_ready(clients, queues, cx, member);
        }
    }
    if is_single {
        elect_active(clients, queues, cx, id);
    }
}

pub(super) fn set(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    at: SessionId,
    scope: CreditScope,
    credit: Credit,
) {
    let session = clients.session(at);
    if scope == CreditScope::Session {
        session.credit = credit;
        return unblock_session(clients, queues, cx, at);
    }
    session.consumer_credit = credit;
    if scope == CreditScope::AllConsumers {
        cx.meter.add_each(session.consumers.len());
        for id in session.consumers.values().copied().collect::<Vec<_>>() {
            let consumer = clients.consumers.get_mut(&id).expect("a session lists only live consumers");
            consumer.credit = credit;
            if consumer.status == ConsumerStatus::NoCredit {
                mark_ready(clients, queues, cx, id);
            }
            clients.record_in(
                cx,
                at,
                once_with(|| SessionChange::ConsumerSet(id, clients.consumers[&id].image())),
            );
        }
    }
}

/// Wakes one batch of the consumers that wait for the session's credit, if it has any.
#[inline]
pub(super) fn unblock_session(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, at: SessionId) {
    let session = clients.session(at);
    if !session.blocked_consumers.is_empty() && session.has_credit() {
        let (batch, has_more) =
            (session.blocked_consumers.take_batch(), !session.blocked_consumers.is_empty());
        clients.unblocking.extend(has_more.then_some((at.connection, Some(at.number))));
        wake(clients, queues, cx, batch);
    }
}

/// Wakes one batch of the consumers that wait for the connection's output window, if that has room.
pub(super) fn unblock_connection(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    id: ConnectionId,
) {
    let Some(connection) = clients.connections.get_mut(&id) else { return };
    if !connection.blocked_consumers.is_empty() && clients.gate.has_room(&connection.outbox) {
        let batch = connection.blocked_consumers.take_batch();
        clients.unblocking.extend((!connection.blocked_consumers.is_empty()).then_some((id, None)));
        wake(clients, queues, cx, batch);
    }
}

fn wake(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, batch: Vec<ConsumerId>) {
    cx.meter.add_each(batch.len());
    batch.into_iter().for_each(|consumer| mark_ready(clients, queues, cx, consumer));
}

/// Wakes the next batch wherever the last one has left room.
pub(crate) fn unblock_more(clients: &mut Clients, queues: &mut Queues, cx: &mut Context) {
    for (connection, number) in std::mem::take(&mut clients.unblocking) {
        match number {
            None => unblock_connection(clients, queues, cx, connection),
            Some(number)
                if clients
                    .connections
                    .get(&connection)
                    .is_some_and(|it| it.sessions.contains_key(&number)) =>
            {
                unblock_session(clients, queues, cx, SessionId { connection, number });
            }
            Some(_) => {}
        }
    }
}

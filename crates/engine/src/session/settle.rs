//! Settling a session's deliveries: acks, requeues and rejections.

use leveret_model::{ConnectionId, Error, LocalKind, SessionId, TagRange};

use super::clients::Clients;
use super::connection::Endpoint;
use super::consumer::ConsumerStatus;
use super::session_state::PublishMode;
use super::unacked::Held;
use super::{credit, streams};
use crate::enqueue::finalize;
use crate::meter::MESSAGE_STEPS;
use crate::queue::retry::RedeliveryCause;
use crate::queue::settlement::{Delivered, Settlement, with_webhook_rules};
use crate::queue::table::Queues;
use crate::queue::{Queue, removal, settlement};
use crate::runtime::Context;
use crate::state::State;
use crate::state::connections::SessionChange;
use crate::state::connections::event_log::SentEvent;

/// A client's `Settle`. In a transaction it waits for the commit.
#[inline]
pub(super) fn on_request(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    range: TagRange,
    settlement: Settlement,
) -> Result<(), Error> {
    let mut taken = std::mem::take(&mut clients.settle_buffer);
    let session = clients.session(at);
    session
        .unacked
        .take(range, &mut taken)
        .map_err(|tag| Error::invalid(format!("unknown delivery tag {}", tag.0)))?;
    match &mut session.mode {
        PublishMode::Transacted(transaction) => {
            transaction.settlements.extend(taken.iter().map(|&it| (it, settlement)));
            clients.record_in(cx, at, taken.iter().map(|it| SessionChange::Staged(it.tag, settlement)));
        }
        _ => settle(clients, state, cx, at, &taken, settlement),
    }
    taken.clear();
    clients.settle_buffer = taken;
    Ok(())
}

/// For a session that closes or recovers.
pub(super) fn requeue_all(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId) {
    let mut taken = Vec::new();
    _ = clients.session(at).unacked.take(TagRange::All, &mut taken);
    // A broken link is not its messages' fault, and must not use up their delivery limit.
    let is_link = clients.connection(at.connection).link.is_some();
    let settlement = if is_link { Settlement::Release } else { Settlement::Requeue(RedeliveryCause::Lost) };
    settle(clients, state, cx, at, &taken, settlement);
}

/// Settles the event's message, if it is a delivery without ack that was kept for its gateway.
pub(super) fn finish_sent(
    queues: &mut Queues,
    cx: &mut Context,
    connection: ConnectionId,
    event: &SentEvent,
    settlement: Settlement,
) {
    if let Some(sent) = event.delivery().filter(|sent| sent.no_ack)
        && let Some(queue) = queues.get_mut(sent.queue)
    {
        let session = SessionId { connection, number: sent.session };
        let delivered = Delivered { session, tag: sent.tag, position: sent.position, size: sent.size };
        settlement::settle(queue, cx, delivered, settlement, false);
        cx.scheduler.schedule(sent.queue);
    }
}

/// The deliveries have been taken from the session's unacked ones.
#[inline]
pub(super) fn settle(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    deliveries: &[Held],
    settlement: Settlement,
) {
    let (is_ack, mut from_consumers, mut late_acks) = (settlement == Settlement::Ack, 0, Vec::new());
    let has_webhook_rules = settlement == Settlement::Requeue(RedeliveryCause::Requeued)
        && matches!(clients.connection(at.connection).endpoint, Endpoint::Local(LocalKind::Webhook));
    let protocol = clients.session(at).protocol;
    cx.meter.add(MESSAGE_STEPS * deliveries.len() as u64);
    clients.record_in(cx, at, deliveries.iter().map(|it| SessionChange::Settled(it.tag)));
    for run in deliveries.chunk_by(|one, next| (one.queue, one.consumer) == (next.queue, next.consumer)) {
        let (queue_id, count) = (run[0].queue, run.len() as u32);
        if let Some(queue) = state.queues.get_mut(queue_id) {
            let mut settle_run = |queue: &mut Queue| {
                for held in run {
                    if let Some(dead) =
                        settlement::settle(queue, cx, held.in_queue(at), settlement, held.is_late)
                    {
                        late_acks.push((queue_id, dead));
                    }
                }
            };
            if queue.is_stream() {
                streams::deliver::settle(queue, cx, run, settlement)
            } else if has_webhook_rules {
                with_webhook_rules(queue, settle_run)
            } else {
                settle_run(queue)
            }
            let acks = if is_ack { count.into() } else { 0 };
            queue.counts_mut().deliveries.acknowledged += acks;
            cx.counts.deliveries_mut(protocol, queue.definition().kind).acknowledged += acks;
            if is_ack && queue.groups().is_none() {
                removal::schedule_if_finalizing(queue, &mut cx.scheduler);
            } else {
                cx.scheduler.schedule(queue_id);
            }
        }
        let Some(id) = run[0].consumer else { continue };
        from_consumers += count;
        let Some(consumer) = clients.consumers.get_mut(&id) else { continue };
        consumer.unsettled -= count;
        match consumer.status {
            ConsumerStatus::NoCredit => credit::mark_ready(clients, &mut state.queues, cx, id),
            ConsumerStatus::Inactive if consumer.unsettled == 0 => {
                credit::elect_active(clients, &mut state.queues, cx, queue_id)
            }
            _ => {}
        }
    }
    for (queue, dead) in late_acks {
        finalize::finish_late(state, cx, queue, *dead);
    }
    let session = clients.session(at);
    session.unsettled_by_consumers -= from_consumers;
    session.deliveries.acknowledged += if is_ack { deliveries.len() as u64 } else { 0 };
    if !session.blocked_consumers.is_empty() {
        credit::unblock_session(clients, &mut state.queues, cx, at);
    }
}

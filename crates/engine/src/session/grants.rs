//! Credit that settling does not give back, as AMQP 1.0 has it, and draining it.

use std::iter::once_with;

use leveret_model::{ConsumerId, Event, Grant, Name, SessionId};

use super::clients::Clients;
use super::consumer::{Consumer, ConsumerStatus};
use super::credit;
use crate::queue::table::Queues;
use crate::queue::{Queue, order};
use crate::runtime::Context;
use crate::state::connections::SessionChange;

/// A grant for an unknown consumer is ignored, as it may have crossed the consumer's end.
pub(super) fn grant(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    (at, wants_reply): (SessionId, bool),
    tag: &Name,
    grant: Grant,
) {
    let Some(&id) = clients.session(at).consumers.get(tag) else { return };
    let consumer = clients.consumers.get_mut(&id).expect("a session lists only live consumers");
    let Some(granted) = &mut consumer.granted else { return };
    granted.grant = grant;
    if consumer.status == ConsumerStatus::NoCredit {
        credit::mark_ready(clients, queues, cx, id);
    }
    record(clients, cx, id);
    if grant.drains {
        clients.draining.insert(id);
    } else {
        clients.draining.remove(&id);
        if wants_reply {
            report(clients, queues, cx, id, false);
        }
    }
}

/// Ends the drains of the consumers that have used their credit, or for which nothing is left.
pub(crate) fn finish_drains(clients: &mut Clients, queues: &Queues, cx: &mut Context) {
    let consumers = &clients.consumers;
    let is_over = |id: &ConsumerId| is_drained(*id, &consumers[id], &queues[consumers[id].queue]);
    for id in clients.draining.extract_if(.., is_over).collect::<Vec<_>>() {
        if let Some(granted) = clients.consumers.get_mut(&id).and_then(|it| it.granted.as_mut()) {
            (granted.used, granted.grant.drains) = (granted.used.max(granted.grant.limit), false);
        }
        record(clients, cx, id);
        report(clients, queues, cx, id, true);
    }
}

fn is_drained(id: ConsumerId, consumer: &Consumer, queue: &Queue) -> bool {
    let has_more = match queue.stream() {
        Some(stream) => !queue.definition().is_paused && !stream.readers.is_at_end(id, &stream.log),
        None => order::next(queue).is_some() || order::is_sorting_groups(queue),
    };
    !has_more || consumer.grants_left() == 0 || consumer.status == ConsumerStatus::Inactive
}

/// For a delivery that its client will never hear of.
pub(super) fn give_back(clients: &mut Clients, cx: &mut Context, id: ConsumerId, count: u64) {
    if let Some(granted) = clients.consumers.get_mut(&id).and_then(|it| it.granted.as_mut()) {
        granted.used = granted.used.saturating_sub(count);
        record(clients, cx, id);
    }
}

fn record(clients: &Clients, cx: &mut Context, id: ConsumerId) {
    let consumer = &clients.consumers[&id];
    clients.record_in(cx, consumer.session, once_with(|| SessionChange::ConsumerSet(id, consumer.image())));
}

fn report(clients: &mut Clients, queues: &Queues, cx: &mut Context, id: ConsumerId, is_drained: bool) {
    let Consumer { session: at, tag, queue, granted, .. } = &clients.consumers[&id];
    let (used, queue) = (granted.map_or(0, |it| it.used), &queues[*queue]);
    let available = match queue.stream() {
        Some(stream) => stream.log.index().extent_from(stream.readers.scan(id).place.offset).messages,
        None => queue.ready().count,
    };
    let event = Event::Credit { session: at.number, consumer_tag: tag.clone(), used, available, is_drained };
    clients.send_at_once(cx, at.connection, event);
}

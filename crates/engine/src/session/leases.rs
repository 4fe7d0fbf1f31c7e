//! How long a consumer may hold a delivery: ack timeouts, and the renewals that put them off.

use leveret_model::{
    BatchNumber, ConnectionId, ConsumerId, DeliveryTag, Error, IdMap, Publish, PublishOutcome, SessionId,
    TagRange, Time, Token, text,
};

use super::clients::Clients;
use super::consumer::Consumer;
use super::unacked::Held;
use super::{close, settle};
use crate::queue::retry::RedeliveryCause;
use crate::queue::settlement::Settlement;
use crate::queue::table::Queues;
use crate::queue::{Queue, settlement};
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::settings::Settings;
use crate::state::State;
use crate::state::connections::SessionChange;

pub(super) const LEASE_EXCHANGE: &[u8] = b"amq.leveret.lease";
/// A check of a session's deliveries takes time in proportion to them, so checks are this far apart.
const TIMEOUT_PRECISION_MS: u64 = 100;

/// The timeout in force for a delivery: its consumer's, else its queue's, else the node's.
fn timeout_ms(
    delivery: &Held,
    consumers: &IdMap<ConsumerId, Consumer>,
    queue: Option<&Queue>,
    settings: &Settings,
) -> Option<u64> {
    let own = delivery.consumer.and_then(|id| consumers.get(&id)?.timeout_ms);
    own.or_else(|| queue?.rules().consumer_timeout_ms).or(settings.consumer_timeout_ms)
}

fn set_deadline(
    delivery: &mut Held,
    consumers: &IdMap<ConsumerId, Consumer>,
    queue: Option<&Queue>,
    settings: &Settings,
) {
    let longest_ms = queue.map_or(u64::MAX, |queue| queue.rules().longest_lease_ms());
    let deadline =
        |ms: u64| delivery.renewed_at.plus_ms(ms).min(delivery.delivered_at.plus_ms(longest_ms.max(ms)));
    let timeout_ms = timeout_ms(delivery, consumers, queue, settings).filter(|_| !delivery.is_late);
    delivery.deadline = timeout_ms.map_or(Time::NEVER, deadline);
}

/// The delivery tag that a renewal names, or `None` for all.
fn renewed_tag(routing_key: &[u8], body: &[u8]) -> Result<Option<DeliveryTag>, Error> {
    let (key, exchange) = (text(routing_key), text(LEASE_EXCHANGE));
    let complaint = match key.parse() {
        // It would be confirmed, and then dropped.
        _ if !body.is_empty() => format!("a message to '{exchange}' must be empty"),
        _ if key == "*" => return Ok(None),
        Ok(tag) => return Ok(Some(DeliveryTag(tag))),
        Err(_) => format!("invalid routing key '{key}' for '{exchange}': expected a delivery tag or '*'"),
    };
    Err(Error::invalid(complaint))
}

/// A renewal can cross the ack of its delivery, so one that finds nothing is no error. It is returned if it is
/// mandatory, which tells a consumer that it has lost its lease.
#[cold]
pub(super) fn renew(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    at: SessionId,
    publish: &Publish<'_>,
) -> Result<(), Error> {
    let tag = renewed_tag(publish.envelope.routing_key, publish.envelope.body)?;
    let connection = clients.connections.get_mut(&at.connection).expect("the connection is open");
    let (outer, session) = (connection.clock.read(cx.now), connection.session(at.number));
    let (now, mut is_renewed) = (session.clock.read(outer), false);
    let renew = |delivery: &mut Held| {
        if let Some(queue) = queues.get_mut(delivery.queue).filter(|_| !delivery.is_late) {
            (delivery.renewed_at, is_renewed) = (now, true);
            queue.counts_mut().guarantees().lease_renewals += 1;
            set_deadline(delivery, &clients.consumers, Some(queue), &cx.settings);
        }
    };
    match tag {
        Some(tag) => session.unacked.get_mut(tag).into_iter().for_each(renew),
        None => {
            // Each takes two lookups.
            cx.meter.add_each(2 * session.unacked.len());
            session.unacked.iter_mut().for_each(renew);
        }
    }
    if !is_renewed && publish.mandatory {
        clients.return_unroutable(cx, at, &publish.envelope);
    }
    let outcome = if is_renewed { PublishOutcome::Routed } else { PublishOutcome::Unroutable };
    clients.confirm(cx, at, 1, outcome, BatchNumber::default());
    Ok(())
}

/// Gives the connection's deliveries the timeouts that are now in force.
pub(crate) fn update_deadlines(clients: &mut Clients, queues: &Queues, cx: &mut Context, id: ConnectionId) {
    let Some(connection) = clients.connections.get_mut(&id).filter(|it| it.timeout_clock().is_some()) else {
        return;
    };
    for (&number, session) in connection.sessions.iter_mut().filter(|(_, session)| session.unacked.len() > 0)
    {
        cx.meter.add_each(2 * session.unacked.len());
        for delivery in session.unacked.iter_mut() {
            set_deadline(delivery, &clients.consumers, queues.get(delivery.queue), &cx.settings);
        }
        cx.scheduler.timers.fire_by(Timer::AckTimeout(SessionId { connection: id, number }), cx.now);
    }
}

pub(crate) fn check_timeouts(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId) {
    let connection = clients.connection(at.connection);
    let may_requeue = connection.details.protocol.redelivers_in_session();
    let (connection_clock, session) = (connection.clock, connection.session(at.number));
    let outer = connection_clock.read(cx.now);
    let (now, mut fatal, mut late) = (session.clock.read(outer), Vec::new(), Vec::new());
    cx.meter.add_each(session.unacked.len());
    for delivery in session.unacked.iter_mut().filter(|delivery| delivery.deadline < now) {
        let Some(queue) = state.queues.get_mut(delivery.queue) else {
            // Its message went with the queue, so there is nothing to requeue.
            delivery.deadline = Time::NEVER;
            continue;
        };
        queue.counts_mut().guarantees().ack_timeouts += 1;
        if queue.rules().requeues_late && may_requeue {
            (delivery.is_late, delivery.deadline) = (true, Time::NEVER);
            settlement::time_out(queue, cx, delivery.in_queue(at));
            late.push(SessionChange::TimedOut(delivery.tag));
        } else {
            fatal.push(*delivery);
        }
    }
    let next = session.unacked.iter().map(|delivery| delivery.deadline).min().filter(|&it| it != Time::NEVER);
    session.next_timeout_check = next.map(|deadline| deadline.max(now.plus_ms(TIMEOUT_PRECISION_MS)));
    if let Some(reading) = session.next_timeout_check {
        cx.scheduler.timers.fire_by(
            Timer::AckTimeout(at),
            connection_clock.when(session.clock.when(reading, outer), cx.now),
        );
    }
    clients.record_in(cx, at, late);
    if !fatal.is_empty() {
        close_for_timeout(clients, state, cx, at, &fatal);
    }
}

/// Only the late messages have failed. The others are lost with the session.
fn close_for_timeout(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    late: &[Held],
) {
    let first = &late[0];
    let timeout_ms = timeout_ms(first, &clients.consumers, state.queues.get(first.queue), &cx.settings);
    let reason = format!(
        "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. \
         This timeout value can be configured, see consumers doc guide to learn more",
        at.number,
        timeout_ms.unwrap_or(first.deadline.0 - first.delivered_at.0),
    );
    let mut taken = Vec::new();
    late.iter()
        .for_each(|delivery| _ = clients.session(at).unacked.take(TagRange::One(delivery.tag), &mut taken));
    settle::settle(clients, state, cx, at, &taken, Settlement::Requeue(RedeliveryCause::TimedOut));
    close::fail(clients, state, cx, at, Token::default(), Error::invalid(reason));
}

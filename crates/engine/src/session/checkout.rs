//! Giving a queue's messages to sessions: to its consumers, and for a `Get`.

use leveret_model::{
    BatchNumber, ConsumerId, Delivery, Event, QueueId, QueueRef, Reply, RequestHeader, SessionId,
};

use super::backlog::{Refusal, Wait};
use super::clients::{Clients, ReadyConsumer};
use super::clock::Clock;
use super::followers;
use super::forwarded::Forwarded;
use super::gate::max_body_bytes;
use super::session_state::Session;
use super::unacked::Held;
use crate::enqueue::firehose::trace_delivery;
use crate::queue::checkout::{Checkout, Taker, Unavailable, checkout, prepare};
use crate::queue::level::Position;
use crate::queue::{Queue, expiry, order, paging};
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::connections::event_log::{Addressee, SentDelivery, SentEvent};
use crate::state::{State, connections};

/// The receiving end of one delivery.
struct Receiver<'a> {
    session: &'a mut Session,
    taker: Taker<'a>,
    consumer: Option<ConsumerId>,
    /// The consumer's own ack timeout.
    timeout_ms: Option<u64>,
    /// `None` for a local client, which has no ack timeouts.
    connection_clock: Option<Clock>,
}

/// Checks the message out of its queue, and has the session hold it unless it needs no ack.
#[inline(always)]
fn take(
    queue: &mut Queue,
    cx: &mut Context,
    position: Position,
    receiver: Receiver<'_>,
) -> Result<(Delivery, BatchNumber), Unavailable> {
    let Receiver { session, taker, consumer, timeout_ms, connection_clock } = receiver;
    let Checkout { delivery, size, durable_after, is_tracked } = checkout(queue, cx, position, &taker)?;
    session.last_tag = taker.tag;
    for counts in
        [&mut session.deliveries, cx.counts.deliveries_mut(session.protocol, queue.definition().kind)]
    {
        counts.count(taker.is_get, taker.no_ack, delivery.redelivered);
    }
    if is_tracked {
        session.note_tracking_queue(queue.id());
    }
    if !taker.no_ack {
        let timeout_ms = timeout_ms.or(queue.rules().consumer_timeout_ms);
        let (now, deadline) = session.start_ack_timeout(cx, taker.session, connection_clock, timeout_ms);
        session.unacked.push(Held {
            tag: taker.tag,
            queue: queue.id(),
            position,
            size,
            consumer,
            delivered_at: now,
            renewed_at: now,
            deadline,
            is_late: false,
        });
    }
    Ok((delivery, durable_after))
}

/// Logs a delivery that goes through a gateway. Returns what `Forwarded::log` does.
#[inline(never)]
fn log(
    forwarded: &mut Forwarded,
    queue: &Queue,
    cx: &mut Context,
    (session, addressee, no_ack): (u16, Addressee, bool),
    position: Position,
    delivery: &Delivery,
) -> Option<BatchNumber> {
    let sent = SentDelivery {
        session,
        tag: delivery.tag,
        queue: queue.id(),
        position,
        size: delivery.message.envelope().body.len() as u32,
        addressee,
        no_ack,
        redelivered: delivery.redelivered,
        annotations: delivery.annotations.clone(),
    };
    let batch = forwarded.log(&mut cx.storage.journal, BatchNumber::default(), SentEvent::Delivery(sent));
    connections::record_tracking(&mut cx.storage.journal, queue, position.id);
    batch
}

/// Does one slice of what is due in the queue: deliveries, expiry and overflow. Returns how many messages that
/// was. If there is more, the queue is scheduled or waits for a read.
pub(super) fn dispatch(clients: &mut Clients, state: &mut State, cx: &mut Context, id: QueueId) -> usize {
    let mut traced = state.catalog.is_tracing().then(Vec::new);
    let queue = &mut state.queues[id];
    let prepared = prepare(queue, cx);
    let delivered = deliver(clients, queue, cx, traced.as_mut());
    traced.into_iter().flatten().for_each(|(at, delivery)| trace(clients, state, cx, at, id, &delivery));
    let (queue, mut done) = (&mut state.queues[id], delivered);
    // What a consumer is about to take is neither too much nor, with a time to live of 0, too late.
    if delivered < SLICE {
        done += expiry::expire(queue, cx) + expiry::drop_overflow(queue, cx);
    }
    if done >= SLICE {
        cx.scheduler.schedule(id);
    }
    if queue.rules().is_federated {
        note_demand(clients, queue, cx);
    }
    prepared + done
}

/// Other brokers' links consume with a negative priority. They make no demand, or two queues that are each other's
/// upstream would pass messages back and forth.
#[inline(never)]
fn note_demand(clients: &mut Clients, queue: &mut Queue, cx: &mut Context) {
    let is_empty = queue.contents().ready().count == 0 && !queue.definition().is_paused;
    while is_empty && queue.consumers().first().is_some_and(|id| clients.ready_consumer(id).is_none()) {
        queue.consumers_mut().skip_first();
    }
    let has_idle_consumer = queue.consumers().first_priority().is_some_and(|priority| priority >= 0);
    cx.federated.set_demand(queue.id(), is_empty && has_idle_consumer);
}

/// Returns how many messages it has delivered or found expired.
fn deliver(
    clients: &mut Clients,
    queue: &mut Queue,
    cx: &mut Context,
    mut traced: Option<&mut Vec<(SessionId, Delivery)>>,
) -> usize {
    let mut done = 0;
    while done < SLICE
        && let Some(id) = queue.consumers().first()
        && let Some(position) = order::next(queue)
    {
        let Some(ReadyConsumer { consumer, session, outbox, gate, forwarded, connection_clock }) =
            clients.ready_consumer(id)
        else {
            queue.consumers_mut().skip_first();
            continue;
        };
        let taker = Taker {
            session: consumer.session,
            tag: session.next_tag(),
            no_ack: consumer.no_ack,
            holds: !consumer.no_ack || forwarded.is_some(),
            is_get: false,
            recipient: &consumer.recipient,
            max_body_bytes: max_body_bytes(&cx.settings, gate.unsent_bytes()),
        };
        let receiver = Receiver {
            session,
            taker,
            consumer: Some(id),
            timeout_ms: consumer.timeout_ms,
            connection_clock,
        };
        let (delivery, durable_after) = match take(queue, cx, position, receiver) {
            Ok(taken) => taken,
            Err(Unavailable::Expired) => {
                done += 1;
                continue;
            }
            Err(Unavailable::Reading | Unavailable::Backpressure) => break,
        };
        done += 1;
        consumer.use_credit(1);
        session.unsettled_by_consumers += u32::from(!consumer.no_ack);
        queue.consumers_mut().rotate();
        if let Some(traced) = &mut traced {
            traced.push((consumer.session, delivery.clone()));
        }
        if let Some(forwarded) = forwarded {
            let to = (consumer.session.number, Addressee::Consumer(id), consumer.no_ack);
            let batch = log(forwarded, queue, cx, to, position, &delivery).expect("a ready consumer is live");
            gate.deliver(outbox, batch, id, consumer, delivery);
            continue;
        }
        let may_go_on = !delivery.redelivered && traced.is_none() && queue.consumers().has_one_ready();
        gate.deliver(outbox, durable_after, id, consumer, delivery);
        if may_go_on && queue.contents().ready().count > 0 {
            let ready = ReadyConsumer { consumer, session, outbox, gate, forwarded: None, connection_clock };
            done += followers::deliver(queue, cx, ready, position, SLICE - done);
        }
    }
    queue.consumers_mut().observe_utilisation(cx.now);
    done
}

/// Sends the reply too, which a `Get` always has.
pub(super) fn get(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, RequestHeader { token, .. }): (SessionId, RequestHeader),
    queue: &QueueRef,
    no_ack: bool,
) -> Result<(), Refusal> {
    let reply = |reply| Event::Reply { session: at.number, token, reply };
    let max_body_bytes = max_body_bytes(&cx.settings, clients.gate.unsent_bytes());
    let connection = clients.connection(at.connection);
    let (caller, connection_clock) = (connection.caller(), connection.timeout_clock());
    let session = connection.sessions.get_mut(&at.number).expect("the session is open");
    let id = caller.queue_for(state, &session.queue_name(queue)?, "basic.get")?;
    let queue = &mut state.queues[id];
    expiry::touch(queue, cx);
    let Some(position) = order::next(queue) else {
        if order::is_sorting_groups(queue) {
            return Err(Refusal::Wait(Wait::Message));
        }
        queue.counts_mut().deliveries.got_empty += 1;
        session.deliveries.got_empty += 1;
        cx.counts.deliveries_mut(session.protocol, queue.definition().kind).got_empty += 1;
        clients.send_when_durable(cx, at.connection, reply(Reply::Empty));
        return Ok(());
    };
    if queue.length_limits().must_drop_head() {
        // While the head is being read, it is the read that lets this try again.
        if !paging::is_reading(queue) {
            cx.scheduler.schedule(id);
            cx.scheduler.retry_gets();
        }
        return Err(Refusal::Wait(Wait::Message));
    }
    let (recipient, holds) = (&connection.recipient, !no_ack || connection.forwarded.is_some());
    let taker = Taker {
        session: at,
        tag: session.next_tag(),
        no_ack,
        holds,
        is_get: true,
        recipient,
        max_body_bytes,
    };
    let taken = take(
        queue,
        cx,
        position,
        Receiver { session, taker, consumer: None, timeout_ms: None, connection_clock },
    );
    let (delivery, durable_after) = taken.map_err(|cause| {
        if cause == Unavailable::Expired {
            cx.scheduler.retry_gets();
        }
        Refusal::Wait(if cause == Unavailable::Backpressure { Wait::Capacity } else { Wait::Message })
    })?;
    let remaining = queue.contents().ready().count;
    // The new head may be one that expires.
    cx.scheduler.schedule(id);
    let gated = match &mut connection.forwarded {
        None => Some(durable_after),
        Some(forwarded) => log(
            forwarded,
            queue,
            cx,
            (at.number, Addressee::Get { token, remaining }, no_ack),
            position,
            &delivery,
        ),
    };
    if state.catalog.is_tracing() {
        trace(clients, state, cx, at, id, &delivery);
    }
    if let Some(batch) = gated {
        clients.send_logged(at.connection, batch, reply(Reply::Message { delivery, remaining }));
    }
    Ok(())
}

fn trace(
    clients: &Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    queue: QueueId,
    delivery: &Delivery,
) {
    let client = clients.connections[&at.connection].traced_as(&state.catalog, at.number);
    trace_delivery(state, cx, &client, queue, delivery);
}

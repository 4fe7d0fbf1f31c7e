//! From the images of connections to those of a new leader's engine. Each is detached until its gateway comes.
//!
//! Ack timeouts and leases begin afresh, since their clocks were the old leader's.

use std::collections::BTreeSet;

use leveret_model::{Authorization, QueueId, SessionId, Time};

use super::clients::Clients;
use super::close::CLOSE_TIMEOUT_MS;
use super::connection::{Connection, Endpoint};
use super::forwarded::{Attached, Forwarded, Requests};
use super::session_state::{PublishMode, SESSION_BYTES, Session};
use super::unacked::Held;
use super::{credit, expiry, leases, streams, subscribe};
use crate::queue::Queue;
use crate::queue::checkout::hold_again;
use crate::queue::settlement::{self, Delivered};
use crate::queue::table::Queues;
use crate::queue::timed_out::DeadMessage;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::state::connections::ConnectionImages;
use crate::state::connections::event_log::SentEvent;
use crate::state::connections::image::{ConnectionImage, HeldImage, Phase, SessionImage, SessionSettings};

/// A delivery that has timed out. It is restored last, since another session may hold its message by now.
struct LateDelivery {
    queue: QueueId,
    delivered: Delivered,
    dead: Option<Box<DeadMessage>>,
}

/// It comes before any queue is served.
pub(crate) fn restore(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    images: ConnectionImages,
) {
    let mut late = Vec::new();
    images.into_images().for_each(|image| restore_connection(clients, queues, cx, image, &mut late));
    for LateDelivery { queue, delivered, dead } in late {
        if let Some(queue) = queues.get_mut(queue) {
            settlement::await_late(queue, delivered, dead);
        }
    }
    queues.all_mut().filter_map(Queue::stream_mut).for_each(|stream| stream.readers.resume(&stream.log));
    let consumed: BTreeSet<_> = clients.consumers.values().map(|consumer| consumer.queue).collect();
    consumed.into_iter().for_each(|queue| activate_consumers(clients, queues, cx, queue));
}

fn restore_connection(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    image: ConnectionImage,
    late: &mut Vec<LateDelivery>,
) {
    let ConnectionImage {
        id,
        origin,
        peer,
        local,
        phase,
        user,
        vhost,
        details,
        is_blocked,
        requests,
        events,
        sessions,
        external,
        link,
    } = image;
    let mut forwarded = Forwarded::new(id, origin, Attached::No);
    let requests = requests
        .into_iter()
        .map(|(number, progress)| (number, Requests { taken: progress.released, progress }));
    (forwarded.is_journalled, forwarded.requests, forwarded.events) = (true, requests.collect(), events);
    hold_unreceived(queues, &mut forwarded);
    if phase == Phase::Open {
        let limited_as = external.as_ref().and_then(|it| it.limited_as.as_ref()).unwrap_or(&user);
        clients.usage.count_connection(&mut cx.counts.churn, limited_as, vhost, sessions.len());
        clients.link_connections.extend(link.map(|link| (link, id)));
    } else {
        cx.scheduler.timers.fire_by(Timer::Handshake(id), cx.now.plus_ms(CLOSE_TIMEOUT_MS));
    }
    let logged = forwarded.events.events().iter().filter_map(SentEvent::consumer);
    logged.map(|consumer| consumer.0).chain([id.0]).for_each(|id| clients.reserve_id(id));

    let (property_bytes, fresh) =
        (2 * details.client_properties.len(), Connection::new(id, Endpoint::Network { peer, local }, cx.now));
    let mut connection = Connection {
        phase,
        user: Some(user),
        vhost,
        details,
        is_blocked,
        link,
        forwarded: Some(forwarded.into()),
        ..fresh
    };
    connection.name_recipient(peer);
    connection.clock.stop(cx.now);
    clients.gate.reset(&mut connection.outbox, 0);
    clients.connections.insert(id, connection.into());
    clients.by_origin.insert(origin, id);
    clients.add_object(id, property_bytes);
    expiry::authorize(clients, cx, id, external.map(|user| Authorization::new(*user, peer.ip())));
    sessions.into_iter().for_each(|(number, session)| {
        restore_session(clients, queues, cx, SessionId { connection: id, number }, session, late)
    });
    leases::update_deadlines(clients, queues, cx, id);
}

/// Deliveries without ack are in no session.
fn hold_unreceived(queues: &mut Queues, Forwarded { events, .. }: &mut Forwarded) {
    for from_end in 1..=events.events().len() {
        if let Some(sent) =
            events.events()[events.events().len() - from_end].delivery().filter(|sent| sent.no_ack)
            && queues.get_mut(sent.queue).is_some_and(|queue| !hold_again(queue, sent.position, sent.size))
        {
            events.withdraw(from_end);
        }
    }
}

fn restore_session(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &mut Context,
    at: SessionId,
    image: SessionImage,
    late: &mut Vec<LateDelivery>,
) {
    let SessionImage { settings, published, last_tag, consumers, held, cursors } = image;
    let SessionSettings {
        is_closed,
        has_confirms,
        has_transactions,
        consumer_credit,
        credit,
        last_declared_queue,
        reply_consumer,
        mut publishers,
        is_refusing,
    } = settings;
    clients.reply_addresses.extend(reply_consumer.as_ref().map(|consumer| (consumer.address.clone(), at)));
    let mut session = Box::<Session>::default();
    (session.is_closed, session.last_tag, session.credit, session.consumer_credit) =
        (is_closed, last_tag, credit, consumer_credit);
    (session.last_declared_queue, session.reply_consumer) = (last_declared_queue, reply_consumer);
    publishers.retain(|_, publisher| {
        let stream = queues.get_mut(publisher.stream).and_then(Queue::stream_mut);
        stream.map(|stream| stream.publishers.insert(at)).is_some()
    });
    (session.publishers, session.is_refusing) = (publishers, is_refusing);
    if has_confirms {
        session.mode = PublishMode::Confirmed { published };
    } else if has_transactions {
        session.mode = PublishMode::Transacted(Box::default());
    }
    session.protocol = clients.connection(at.connection).details.protocol;
    clients.connection(at.connection).sessions.insert(at.number, session);
    clients.add_object(at.connection, SESSION_BYTES);
    for (id, consumer) in consumers {
        clients.reserve_id(id.0);
        let (queue, cursor) = (consumer.queue, cursors.get(&id));
        if queues.get(queue).is_some_and(|queue| queue.is_stream() == cursor.is_some()) {
            subscribe::add_consumer(clients, queues, cx, at, id, consumer);
            if let Some((stream, &cursor)) = queues[queue].stream_mut().zip(cursor) {
                streams::consumers::restore(clients, stream, cx, id, cursor);
            }
        }
    }

    for (
        tag,
        HeldImage { queue, position, size, consumer, mut is_late, staged, tracking, dead, tracked_name },
    ) in held
    {
        if let Some(id) = consumer {
            clients.reserve_id(id.0);
            clients.consumers.get_mut(&id).into_iter().for_each(|consumer| consumer.unsettled += 1);
        }
        let session = clients.session(at);
        session.unsettled_by_consumers += u32::from(consumer.is_some());
        if let Some(stream) = queues.get_mut(queue).and_then(Queue::stream_mut) {
            consumer
                .and_then(|id| stream.readers.hold_again(id, tracked_name, &stream.log, position.offset()));
        } else if let Some(queue) = queues.get_mut(queue) {
            is_late = is_late || !hold_again(queue, position, size);
            if let Some(tracking) = tracking.filter(|_| !is_late) {
                queue.outstanding_mut().insert(at, tag, *tracking);
                session.note_tracking_queue(queue.id());
            }
        }
        let (delivered_at, renewed_at, deadline) = (cx.now, cx.now, Time::NEVER);
        let held = Held { tag, queue, position, size, consumer, delivered_at, renewed_at, deadline, is_late };
        late.extend(is_late.then(|| LateDelivery { queue, delivered: held.in_queue(at), dead }));
        match (staged, session.transaction_mut()) {
            (Some(settlement), Ok(transaction)) => transaction.settlements.push((held, settlement)),
            _ => session.unacked.push(held),
        }
    }
}

fn activate_consumers(clients: &mut Clients, queues: &mut Queues, cx: &mut Context, id: QueueId) {
    let members = queues[id].consumers().members().clone();
    if !queues[id].rules().single_active_consumer {
        return members
            .iter()
            .copied()
            .for_each(|consumer| credit::mark_ready(clients, queues, cx, consumer));
    }
    // A consumer that was being displaced must still finish first.
    let holder = members.iter().copied().find(|consumer| clients.consumers[consumer].unsettled > 0);
    queues[id].consumers_mut().set_active(holder);
    credit::elect_active(clients, queues, cx, id);
}

//! Sending a gateway the events that it lacks, in their order. A delivery goes to the same consumer under the same
//! tag, so its client cannot tell that anything has happened. That holds also if its message, its queue or its
//! consumer has gone since, as the events that say so come after it.

use leveret_model::{
    ConnectionId, Delivery, Event, MessageId, QueueId, Reply, SessionId, StreamRecipient, TagRange,
};

use super::clients::Clients;
use super::forwarded::{Attached, Forwarded};
use super::{alarms, close, credit, grants, requests, settle, streams};
use crate::queue::paging;
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::runtime::scheduler::SLICE;
use crate::state::State;
use crate::state::connections::ConnectionChange;
use crate::state::connections::event_log::{Addressee, SentDelivery, SentEvent, SentSlice};
use crate::state::connections::image::Phase;
use crate::storage::Storage;

/// Goes on wherever the output window and the bodies in memory allow.
pub(crate) fn resend_all(clients: &mut Clients, state: &mut State, cx: &mut Context) {
    if !clients.resending.is_empty() {
        std::mem::take(&mut clients.resending).into_iter().for_each(|id| resend(clients, state, cx, id));
    }
}

pub(super) fn resend(clients: &mut Clients, state: &mut State, cx: &mut Context, id: ConnectionId) {
    if !advance(clients, state, cx, id) {
        clients.resending.insert(id);
    }
}

fn forwarded(clients: &mut Clients, id: ConnectionId) -> &mut Forwarded {
    clients.connection(id).forwarded.as_mut().expect("only a gateway's connection is resent to")
}

/// Returns whether it is done.
fn advance(clients: &mut Clients, state: &mut State, cx: &mut Context, id: ConnectionId) -> bool {
    while let Attached::Resending(left @ 1..) = forwarded(clients, id).attached {
        if !clients.gate.is_within_window(&clients.connections[&id].outbox) {
            return false;
        }
        let log = forwarded(clients, id).events.events();
        let event = match log[log.len() - left].clone() {
            SentEvent::Other(event) => event,
            SentEvent::Slice(sent) if cx.scheduler.unqueued.unreadable.contains(&sent.chunk_id) => {
                withdraw_slice(clients, state, cx, id, left, &sent);
                continue;
            }
            SentEvent::Slice(sent) => {
                let Storage { chunks, cache, journal, .. } = &cx.storage;
                let Some(chunk) = chunks.get(sent.chunk_id).or_else(|| cache.get(sent.chunk_id)) else {
                    let ids = upcoming(forwarded(clients, id), left, sent.stream).into_iter();
                    cx.scheduler.unqueued.wanted.extend(ids.filter(|&id| journal.has_synced(id)));
                    return false;
                };
                sent.with_chunk(chunk.clone())
            }
            SentEvent::Delivery(sent) if is_lost(state, cx, &sent) => {
                withdraw(clients, state, cx, id, left, sent);
                continue;
            }
            SentEvent::Delivery(sent) => {
                let Some(message) = cx.storage.cache.get(sent.position.id).cloned() else {
                    let ids = upcoming(forwarded(clients, id), left, sent.queue);
                    match state
                        .queues
                        .get_mut(sent.queue)
                        .filter(|it| it.contents().locate(sent.position.id).is_some())
                    {
                        Some(queue) => paging::seek(queue, &mut cx.scheduler, ids),
                        // Other nodes can commit a message before this node's own journal has it to read.
                        None => {
                            let readable = ids.into_iter().filter(|&id| cx.storage.journal.has_synced(id));
                            cx.scheduler.unqueued.wanted.extend(readable);
                        }
                    }
                    return false;
                };
                let SentDelivery { session, tag, position, redelivered, annotations, .. } = sent;
                let delivery = Delivery { tag, message_id: position.id, message, redelivered, annotations };
                match sent.addressee {
                    Addressee::Consumer(consumer) => Event::Deliver {
                        session,
                        consumer_tag: Some(clients.consumers[&consumer].tag.clone()),
                        delivery,
                    },
                    Addressee::EndedConsumer(tag) => {
                        Event::Deliver { session, consumer_tag: Some(tag), delivery }
                    }
                    Addressee::Get { token, remaining } => {
                        Event::Reply { session, token, reply: Reply::Message { delivery, remaining } }
                    }
                }
            }
        };
        // The log may be ahead of what is committed, if this engine has made it.
        clients.send_logged(id, cx.storage.journal.await_all(), event);
        forwarded(clients, id).attached = Attached::Resending(left - 1);
    }
    if forwarded(clients, id).attached == Attached::Resending(0) {
        go_live(clients, state, cx, id);
    }
    true
}

fn is_held(clients: &Clients, id: ConnectionId, sent: &SentDelivery) -> bool {
    let held = clients.connections[&id].sessions.get(&sent.session).and_then(|it| it.unacked.get(sent.tag));
    held.is_some_and(|held| (held.queue, held.position) == (sent.queue, sent.position))
}

fn is_lost(state: &State, cx: &Context, sent: &SentDelivery) -> bool {
    state.queues.get(sent.queue).is_some_and(|queue| !paging::is_readable(queue, sent.position.id))
        || cx.scheduler.unqueued.unreadable.contains(&sent.position.id)
}

/// The client has never seen the message, so it goes back without a failure.
fn withdraw(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    from_end: usize,
    sent: SentDelivery,
) {
    forwarded(clients, id).events.withdraw(from_end);
    clients.record(cx, id, ConnectionChange::Withdrawn(from_end));
    sent.consumer().into_iter().for_each(|consumer| grants::give_back(clients, cx, consumer, 1));
    if !sent.no_ack && is_held(clients, id, &sent) {
        let (at, mut taken) = (SessionId { connection: id, number: sent.session }, Vec::new());
        _ = clients.session(at).unacked.take(TagRange::One(sent.tag), &mut taken);
        settle::settle(clients, state, cx, at, &taken, Settlement::Release);
    }
    settle::finish_sent(&mut state.queues, cx, id, &SentEvent::Delivery(sent), Settlement::Release);
}

/// The consumer gets back the credit that the slice has used.
fn withdraw_slice(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    from_end: usize,
    sent: &SentSlice,
) {
    forwarded(clients, id).events.withdraw(from_end);
    clients.record(cx, id, ConnectionChange::Withdrawn(from_end));
    grants::give_back(clients, cx, sent.consumer, sent.held().count() as u64);
    let (at, mut taken) = (SessionId { connection: id, number: sent.session }, Vec::new());
    let Some(session) = clients.connection(id).sessions.get_mut(&at.number) else { return };
    for (tag, _) in sent.held() {
        if session.unacked.get(tag).is_some_and(|held| held.consumer == Some(sent.consumer)) {
            _ = session.unacked.take(TagRange::One(tag), &mut taken);
        }
    }
    settle::settle(clients, state, cx, at, &taken, Settlement::Release);
    let has_used_credit = matches!(sent.recipient, StreamRecipient::Subscription { continues: false, .. });
    if has_used_credit && clients.consumers.contains_key(&sent.consumer) {
        streams::consumers::add_credit(clients, &mut state.queues, cx, sent.consumer, 1);
    }
}

/// The queue's messages among the next events, so that one read brings many.
fn upcoming(forwarded: &Forwarded, left: usize, queue: QueueId) -> Vec<MessageId> {
    let log = forwarded.events.events();
    let is_of_queue = |event: &&SentEvent| match event {
        SentEvent::Slice(sent) => sent.stream == queue,
        event => event.delivery().is_some_and(|sent| sent.queue == queue),
    };
    log.range(log.len() - left..).take(SLICE).filter(is_of_queue).filter_map(SentEvent::body).collect()
}

fn go_live(clients: &mut Clients, state: &mut State, cx: &mut Context, id: ConnectionId) {
    let own = forwarded(clients, id);
    (own.attached, own.withheld_bytes, own.unreported) =
        (Attached::Live, 0, own.requests.keys().copied().collect());
    clients.connection(id).outbox.is_paused = false;
    requests::report_progress(clients, cx, id);
    alarms::catch_up(clients, cx, id);
    if clients.connection(id).phase == Phase::Closed {
        close::close_socket(clients, id);
    }
    credit::unblock_connection(clients, &mut state.queues, cx, id);
}

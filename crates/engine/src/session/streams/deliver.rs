//! Giving a stream's chunks to its consumers, each from its own cursor.

use leveret_model::{ConsumerId, Event, QueueId, StreamDelivery, StreamRecipient};

use super::consumers::record_cursor;
use crate::catalog::Catalog;
use crate::queue::Queue;
use crate::queue::level::Position;
use crate::queue::settlement::Settlement;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::runtime::scheduler::SLICE;
use crate::session::clients::{Clients, ReadyConsumer};
use crate::session::gate::max_body_bytes;
use crate::session::unacked::Held;
use crate::state::State;
use crate::state::connections::event_log::{SentEvent, SentSlice};
use crate::stream::misses::Misses;
use crate::stream::scan::{Found, Wanted};

/// Giving out so many bytes as they are counts as much as one delivery.
const BYTES_PER_DELIVERY: usize = 512;

/// Does one slice of what is due in the stream, and returns how many deliveries that was worth.
pub(in crate::session) fn serve(
    clients: &mut Clients,
    State { queues, catalog, .. }: &mut State,
    cx: &mut Context,
    id: QueueId,
) -> usize {
    let retention = **queues[id].rules().retention.as_ref().expect("a stream has it");
    let stream = queues.stream_mut(id);
    stream.log.retain(cx, &retention);
    let woken: Vec<_> = stream.readers.take_woken(&stream.log).collect();
    woken.into_iter().for_each(|consumer| queues[id].consumers_mut().mark_ready(consumer, 0));

    let mut done = 0;
    while !queues[id].definition().is_paused
        && let Some(consumer) = queues[id].consumers().first()
    {
        if done >= SLICE || cx.meter.is_slice_over() {
            cx.scheduler.schedule(id);
            break;
        }
        done += 1;
        match deliver_next(clients, queues, catalog, cx, (id, consumer)) {
            Turn::Taken(worth) => {
                queues[id].consumers_mut().rotate();
                done += worth;
            }
            Turn::Waits => queues[id].consumers_mut().skip_first(),
            Turn::AwaitsOutput => {
                cx.scheduler.await_output(id, cx.now);
                break;
            }
        }
    }
    done
}

enum Turn {
    Taken(usize),
    /// Whatever the consumer waits for marks it ready again.
    Waits,
    AwaitsOutput,
}

fn deliver_next(
    clients: &mut Clients,
    queues: &mut Queues,
    catalog: &Catalog,
    cx: &mut Context,
    (queue, id): (QueueId, ConsumerId),
) -> Turn {
    let is_paced = clients.has_light_publisher(cx.now);
    let Some(mut ready) = clients.ready_consumer(id) else { return Turn::Waits };
    let credit = ready.consumer.credit_left().min(ready.session.credit_left()).min(SLICE) as u32;
    let room = Wanted {
        max_count: ready.consumer.subscription.is_none().then_some(credit),
        max_bytes: max_body_bytes(&cx.settings, ready.gate.unsent_bytes()).unwrap_or(0),
        ..Wanted::ALL
    };
    let stream = queues.stream_mut(queue);
    let (before, missed_before) = (stream.readers.cursor(id).image(), stream.readers.scan(id).missed);
    let (found, redelivered) = stream.readers.next(id, &mut stream.log, cx, room);
    let turn = match found {
        Found::Slice(chunk_id, slice) => Turn::Taken(match ready.consumer.subscription {
            Some(number) => {
                let last_chunk = stream.log.index().range().map_or(0, |range| range.last_chunk);
                let following = stream.readers.following(id, &slice, &stream.log, cx);
                let left = (0..=following.len()).rev();
                let send_one = |((chunk_id, slice), left)| {
                    let recipient = StreamRecipient::Subscription { number, last_chunk, continues: left > 0 };
                    1 + send(
                        &mut ready,
                        &mut queues[queue],
                        cx,
                        id,
                        StreamDelivery { recipient, chunk_id, slice },
                    )
                };
                [(chunk_id, slice)].into_iter().chain(following).zip(left).map(send_one).sum()
            }
            None => {
                let (tag, first_tag) = (ready.consumer.tag.clone(), ready.session.next_tag());
                let recipient = StreamRecipient::Consumer { tag, first_tag, redelivered };
                let delivery = StreamDelivery { recipient, chunk_id, slice };
                if is_paced && !cx.storage.chunks.is_new(chunk_id) {
                    // Its frames are made one by one, which costs more than the read.
                    cx.scheduler.replay_pace.count(delivery.bytes(), &mut cx.scheduler.timers, cx.now);
                }
                send(&mut ready, &mut queues[queue], cx, id, delivery)
            }
        }),
        Found::Nothing => Turn::Taken(0),
        Found::Reading | Found::End => Turn::Waits,
        Found::TooLarge => Turn::AwaitsOutput,
    };
    let stream = queues.stream_mut(queue);
    if stream.readers.cursor(id).image() != before {
        record_cursor(clients, stream, cx, id);
    }
    if let missed @ 1.. = stream.readers.scan(id).missed - missed_before {
        let name = stream.readers.cursor(id).options.name.clone();
        stream.misses = Some(Misses::after(stream.misses.take(), missed, name, cx.now));
        cx.log.count_drops(
            catalog[queues[queue].vhost()].name(),
            Dropped::Missed,
            queues[queue].name(),
            missed,
            cx.now,
        );
    }
    turn
}

/// Returns how many deliveries it is worth.
fn send(
    ready: &mut ReadyConsumer<'_>,
    queue: &mut Queue,
    cx: &mut Context,
    id: ConsumerId,
    delivery: StreamDelivery,
) -> usize {
    let (count, at) = (delivery.slice.count, ready.consumer.session);
    let (mut worth, mut redeliveries) = (delivery.slice.bytes as usize / BYTES_PER_DELIVERY, 0);
    if let StreamRecipient::Consumer { first_tag, redelivered, .. } = delivery.recipient {
        let ReadyConsumer { consumer, session, connection_clock, .. } = ready;
        let timeout_ms = consumer.timeout_ms.or(queue.rules().consumer_timeout_ms);
        let (now, deadline) = session.start_ack_timeout(cx, at, *connection_clock, timeout_ms);
        let positions = Position::of_offsets(first_tag, delivery.slice.first_offset, count);
        session.unacked.extend(positions.map(|(tag, position)| Held {
            tag,
            queue: queue.id(),
            position,
            size: 0,
            consumer: Some(id),
            delivered_at: now,
            renewed_at: now,
            deadline,
            is_late: false,
        }));
        session.last_tag.0 += u64::from(count);
        session.unsettled_by_consumers += count;
        consumer.use_credit(count);
        (worth, redeliveries) = (worth + count as usize, if redelivered { count.into() } else { 0 });
    }
    let of_node = cx.counts.deliveries_mut(ready.session.protocol, queue.definition().kind);
    for counts in [&mut ready.session.deliveries, &mut queue.counts_mut().deliveries, of_node] {
        counts.count_consumed(count.into(), ready.consumer.no_ack);
        counts.redelivered += redeliveries;
    }
    let mut batch = cx.storage.journal.await_message(delivery.chunk_id);
    if let Some(forwarded) = &mut ready.forwarded {
        let sent = SentEvent::Slice(SentSlice::of(at.number, queue.id(), id, &delivery).into());
        batch = forwarded.log(&mut cx.storage.journal, batch, sent).expect("a ready consumer is live");
    }
    ready.gate.push(
        ready.outbox,
        batch,
        Event::StreamDelivery { session: at.number, delivery: delivery.into() },
    );
    worth
}

/// The deliveries are all to one consumer of this stream.
pub(in crate::session) fn settle(
    queue: &mut Queue,
    cx: &mut Context,
    deliveries: &[Held],
    settlement: Settlement,
) {
    let is_requeued = matches!(settlement, Settlement::Requeue(_) | Settlement::Release);
    if let Some((stream, id)) = queue.stream_mut().zip(deliveries[0].consumer) {
        let offsets = deliveries.iter().map(|held| held.position.offset());
        stream.readers.settle(id, &mut stream.log, &mut cx.storage.journal, offsets, is_requeued);
    }
}

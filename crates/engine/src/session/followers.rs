//! Giving a consumer that has just got a message the ones behind it, with the checks made once for all. The outcome
//! is the same as if each had been checked out by itself.

use leveret_model::{Delivery, DeliveryTag, Event, Message};

use super::clients::ReadyConsumer;
use super::unacked::Held;
use crate::queue::Queue;
use crate::queue::checkout::{Follower, checkout_followers, loaded};
use crate::queue::level::Position;
use crate::runtime::Context;

/// The consumer has just got `first`, and has the next turns too. Returns how many more it gets, up to `most`.
#[inline(never)]
pub(super) fn deliver(
    queue: &mut Queue,
    cx: &mut Context,
    ready: ReadyConsumer<'_>,
    first: Position,
    mut most: usize,
) -> usize {
    let ReadyConsumer { consumer, session, outbox, gate, .. } = ready;
    // The followers are held on the same terms as the first.
    let held = session.unacked.newest().copied().filter(|_| !consumer.no_ack);
    if held.is_some() {
        most = most.min(session.credit_left());
    }
    most = most.min(if held.is_some() { consumer.credit_left() } else { consumer.grants_left() });
    let room = gate.room_in_group(outbox, &cx.settings);
    if most == 0 || room == 0 {
        return 0;
    }
    let (mut followers, mut bytes) =
        (Vec::with_capacity(most.min(queue.contents().ready().count as usize)), 0);
    let bytes_beside_message = size_of::<Event>() + consumer.tag.len();
    checkout_followers(queue, &mut cx.storage, first, consumer.no_ack, &mut followers, |message_bytes| {
        (most, bytes) = (most - 1, bytes + bytes_beside_message + message_bytes);
        most > 0 && bytes < room
    });

    let (first_tag, count, number) = (session.next_tag().0, followers.len(), consumer.session.number);
    let tagged =
        || followers.iter().enumerate().map(|(index, it)| (DeliveryTag(first_tag + index as u64), it));
    if let Some(held) = held {
        let hold =
            |(tag, &Follower { id, size })| Held { tag, position: Position { id, ..first }, size, ..held };
        session.unacked.extend(tagged().map(hold));
        session.unsettled_by_consumers += count as u32;
    }
    // Each event gets its message in place. Moving that through an `Option` and into the event stalls the processor.
    let events = tagged().map(|(tag, it)| {
        let message = Message::default();
        let delivery = Delivery { tag, message_id: it.id, message, redelivered: false, annotations: None };
        Event::Deliver { session: number, consumer_tag: None, delivery }
    });
    for (event, &Follower { id, size }) in gate.extend_group(outbox, bytes, events).iter_mut().zip(&followers)
    {
        let Event::Deliver { delivery, .. } = event else { unreachable!("only deliveries were added") };
        if consumer.no_ack {
            cx.storage.cache.release_into(id, size, &mut delivery.message);
        } else {
            delivery.message = loaded(&cx.storage, id);
        }
    }
    consumer.use_credit(count as u32);
    session.last_tag.0 += count as u64;
    for counts in
        [&mut session.deliveries, cx.counts.deliveries_mut(session.protocol, queue.definition().kind)]
    {
        counts.count_consumed(count as u64, consumer.no_ack);
    }
    count
}

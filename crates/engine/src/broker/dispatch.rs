//! Taking messages from the head of a queue, for consumers and for `basic.get`.

use leveret_amqp091::method::{BasicDeliver, BasicGet, BasicGetEmpty, BasicGetOk};

use super::client_memory::crowds_out;
use super::firehose::TracedDelivery;
use super::queues::wire_count;
use super::work::Agenda;
use super::{Broker, Handled, Refusal};
use crate::connection::channel::Channel;
use crate::connection::held::Delivery;
use crate::connection::{Seat, Wait};
use crate::fate::{DeathReason, Outcome};
use crate::ids::{ChannelId, QueueId, Time};
use crate::message::{Envelope, Message};
use crate::name::Name;
use crate::queue::delivery::Receiver;

use crate::queue::Queue;
use crate::storage::Storage;
use crate::timers::{Timer, Timers};

/// How many messages of one queue are dealt with before the next queue has its turn.
pub(super) const SLICE: usize = 1024;

/// Who gets the channel's latest delivery, of a message that the queue `alters`.
fn receiver(
    channel: &mut Channel,
    at: ChannelId,
    no_ack: bool,
    queue: &Queue,
    message: &Envelope<'_>,
) -> Receiver {
    if no_ack || !queue.stamps(message) {
        return Receiver::Settled;
    }
    channel.note_stamped(queue.definition.id);
    Receiver::Holding(at, channel.last_delivery_tag)
}

#[inline]
fn hold(channel: &mut Channel, at: ChannelId, timers: &mut Timers, delivery: Delivery, now: Time) {
    if delivery.deadline < channel.timer.unwrap_or(Time::NEVER) {
        channel.timer = Some(delivery.deadline);
        timers.fire_by(Timer::AckTimeout(at), now.plus_ms(delivery.deadline.0 - delivery.delivered_at.0));
    }
    channel.held.push(delivery);
}

/// Sorts one slice of the messages that a start or a policy has found into their groups. Returns how many.
fn sort_groups(queue: &mut Queue, storage: &Storage, agenda: &mut Agenda) -> usize {
    let Some(groups) = &mut queue.groups else { return 0 };
    groups.restore(&queue.contents, SLICE);
    let Some(last) = groups.sorted_through.filter(|_| !groups.is_restoring()) else {
        agenda.add(queue);
        return SLICE;
    };
    let unsorted = queue.contents.arrivals_after(last, SLICE);
    for (done, &(place, state)) in unsorted.iter().enumerate() {
        let is_wanted = groups.covers(place.id) && !queue.unreadable.contains(&place.id);
        let envelope = storage.bodies.get(place.id).filter(|_| is_wanted).map(Message::envelope);
        if is_wanted && envelope.is_none() {
            agenda.request_read(queue, Some(place.id));
            return done;
        }
        groups.sort(place, state, envelope.as_ref(), &queue.contents);
        agenda.retries_gets = true;
    }
    if unsorted.len() < SLICE {
        (groups.sorted_through, agenda.retries_gets) = (None, true);
    } else {
        agenda.add(queue);
    }
    unsorted.len()
}

impl Broker {
    /// Does one slice of what is due in the queue, and returns how many messages that was. If there is
    /// more, the queue is on the agenda or waits for a read.
    pub(super) fn dispatch(&mut self, id: QueueId) -> usize {
        let (prepared, delivered) = self.deliver(id);
        self.trace_deliveries();
        // What a consumer is about to take is neither too much nor, with a time to live of 0, too late.
        let done =
            if delivered < SLICE { delivered + self.expire(id) + self.drop_overflow(id) } else { delivered };
        if done >= SLICE {
            self.agenda.add(self.state.queues.get_mut(&id).expect("dispatch deletes no queue"));
        }
        prepared + done
    }

    /// Returns how many messages it has made deliverable, and how many it has delivered.
    fn deliver(&mut self, id: QueueId) -> (usize, usize) {
        let (now, storage) = (self.now, &mut self.storage);
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        let timeout_ms = queue.rules.consumer_timeout_ms.or(self.settings.consumer_timeout_ms);
        let mut prepared =
            if queue.is_sorting_groups() { sort_groups(queue, storage, &mut self.agenda) } else { 0 };
        if !queue.contents.dues.is_empty() {
            prepared += queue.wake(&mut storage.log, now, SLICE);
            queue
                .contents
                .dues
                .first()
                .into_iter()
                .for_each(|due| self.timers.fire_by(Timer::Messages(id), due.at));
        }
        if queue.waits_for_index(storage) {
            self.agenda.stall(id);
            return (prepared, 0);
        }
        let mut done = 0;
        while done < SLICE
            && let Some(consumer_id) = queue.rota.first()
            && let Some(place) = queue.next()
        {
            let unsent_bytes = self.clients.gate.unsent_bytes();
            let Some(Seat { consumer, channel, mut line, clock }) = self.clients.seat(consumer_id) else {
                queue.rota.step_out();
                continue;
            };
            let Some(message) = self.agenda.message_at_head(queue, &storage.bodies, place.id) else { break };
            let envelope = message.envelope();
            let size = envelope.body.len() as u32;
            if crowds_out(&self.settings, unsent_bytes, size as usize) {
                self.agenda.crowd_out(queue, now);
                break;
            }
            done += 1;
            if queue.deadline(message, envelope.ttl_ms) < now {
                queue.discard(storage, place, size, DeathReason::Expired);
                self.agenda.add(queue);
                continue;
            }
            let (offer, tag) = (queue.offer(&mut storage.log, place), channel.next_delivery_tag());
            let deliver = BasicDeliver {
                consumer_tag: &consumer.tag,
                delivery_tag: tag,
                redelivered: offer.redelivered,
                exchange: envelope.exchange,
                routing_key: envelope.routing_key,
            };
            if queue.alters(&offer, &envelope) {
                let to = receiver(channel, consumer.channel, consumer.no_ack, queue, &envelope);
                let fits = |properties: &[u8]| line.fits_header(properties);
                let properties =
                    queue.delivered_properties(storage, place.id, message, offer.failure_count, to, fits);
                line.send_message(offer.stamp, deliver, &Envelope { properties: &properties, ..envelope });
            } else {
                line.send_message(offer.stamp, deliver, &envelope);
            }
            queue.counts.deliveries.count_consumed(consumer.no_ack, offer.redelivered);
            channel.deliveries.count_consumed(consumer.no_ack, offer.redelivered);
            if self.state.traced_vhosts > 0 {
                let (at, message, redelivered) = (consumer.channel, message.clone(), offer.redelivered);
                self.traced_deliveries.push(TracedDelivery { at, queue: id, message, redelivered });
            }
            queue.rota.rotate();
            if queue.ledger.is_some() {
                let message = message.clone();
                queue.note_delivery(
                    storage,
                    place.id,
                    &message.envelope(),
                    || consumer.recipient.clone(),
                    now,
                );
            }
            if consumer.no_ack {
                queue.remove(storage, place, size, Outcome::Acked);
                self.agenda.add_if_leaving(queue);
                continue;
            }
            queue.hold(place, size);
            consumer.held += 1;
            channel.held_by_consumers += 1;
            let timeout_ms = consumer.timeout_ms.or(timeout_ms);
            let delivery =
                Delivery::new(tag, id, place, size, Some(consumer_id), clock.read(now), timeout_ms);
            hold(channel, consumer.channel, &mut self.timers, delivery, now);
        }
        if queue.has_borrower && queue.next().is_some() {
            (queue.has_borrower, self.agenda.calls_borrowers) = (false, true);
        }
        queue.utilisation.observe(queue.rota.first().is_some(), now);
        (prepared, done)
    }

    pub(super) fn get(&mut self, at: ChannelId, get: BasicGet<'_>) -> Handled {
        let id = self.readable_queue(at, get.queue)?;
        let (now, storage) = (self.now, &mut self.storage);
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        queue.touch(now, &mut self.timers);
        let Some(place) = queue.next() else {
            if queue.is_sorting_groups() {
                return Err(Refusal::Wait(Wait::Message));
            }
            queue.counts.deliveries.got_empty += 1;
            self.clients.channel(at).deliveries.got_empty += 1;
            self.reply(at, BasicGetEmpty::default());
            return Ok(());
        };
        let Some(message) = self.agenda.message_at_head(queue, &storage.bodies, place.id) else {
            return Err(Refusal::Wait(Wait::Message));
        };
        let envelope = message.envelope();
        let is_expired = queue.deadline(message, envelope.ttl_ms) < now;
        if is_expired || queue.must_drop_head() {
            // Behind blocked messages it is not the head, and nothing else may remove it before the retry.
            if is_expired {
                queue.discard(storage, place, envelope.body.len() as u32, DeathReason::Expired);
            }
            self.agenda.add(queue);
            self.agenda.retries_gets = true;
            return Err(Refusal::Wait(Wait::Message));
        }
        if crowds_out(&self.settings, self.clients.gate.unsent_bytes(), envelope.body.len()) {
            self.agenda.crowd_out(queue, now);
            return Err(Refusal::Wait(Wait::Capacity));
        }
        if queue.waits_for_index(storage) {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        let (offer, size) = (queue.offer(&mut storage.log, place), envelope.body.len() as u32);
        let tag = self.clients.channel(at).next_delivery_tag();
        let get_ok = BasicGetOk {
            delivery_tag: tag,
            redelivered: offer.redelivered,
            exchange: envelope.exchange,
            routing_key: envelope.routing_key,
            message_count: wire_count(queue.contents.ready().count - 1),
        };
        let properties = queue.alters(&offer, &envelope).then(|| {
            let (to, line) =
                (receiver(self.clients.channel(at), at, get.no_ack, queue, &envelope), self.clients.line(at));
            queue.delivered_properties(storage, place.id, message, offer.failure_count, to, |it| {
                line.fits_header(it)
            })
        });
        let properties = properties.as_deref().unwrap_or(envelope.properties);
        self.clients.line(at).send_message(offer.stamp, get_ok, &Envelope { properties, ..envelope });
        queue.counts.deliveries.count_got(get.no_ack, offer.redelivered);
        self.clients.channel(at).deliveries.count_got(get.no_ack, offer.redelivered);
        if self.state.traced_vhosts > 0 {
            let (message, redelivered) = (message.clone(), offer.redelivered);
            self.traced_deliveries.push(TracedDelivery { at, queue: id, message, redelivered });
        }
        let (message, connection) = (message.clone(), self.clients.connection(at.connection));
        queue.note_delivery(
            storage,
            place.id,
            &message.envelope(),
            || connection.recipient(Name::default()),
            now,
        );
        if get.no_ack {
            queue.remove(storage, place, size, Outcome::Acked);
        } else {
            queue.hold(place, size);
            let timeout_ms = queue.rules.consumer_timeout_ms.or(self.settings.consumer_timeout_ms);
            let delivery = Delivery::new(tag, id, place, size, None, connection.clock.read(now), timeout_ms);
            hold(self.clients.channel(at), at, &mut self.timers, delivery, now);
        }
        // The new head may be one that expires.
        self.agenda.add(queue);
        self.trace_deliveries();
        Ok(())
    }
}

//! Taking messages from the head of a queue: for consumers, for `basic.get`, and because they have
//! expired or the queue is too long.

use leveret_amqp::method::{BasicDeliver, BasicGet, BasicGetEmpty, BasicGetOk};
use leveret_amqp::{Properties, TableBuf, Value, WriteMethod};

use super::firehose::TracedDelivery;
use super::queues::wire_count;
use super::{Broker, Handled, Refusal};
use crate::connection::channel::Channel;
use crate::connection::held::Delivery;
use crate::connection::line::Line;
use crate::connection::{Seat, Wait};
use crate::ids::{ChannelId, QueueId, Time};
use crate::message::Envelope;
use crate::queue::Offer;
use crate::record::DeathReason;
use crate::timers::{Timer, Timers};

const DELIVERY_COUNT: &str = "x-delivery-count";
/// How many messages of one queue are dealt with before the next queue has its turn.
pub(super) const SLICE: usize = 1024;

/// A message that has failed says how often, if its header frame has room for that.
#[inline]
fn send(line: &mut Line<'_>, offer: &Offer, method: impl WriteMethod, envelope: &Envelope<'_>) {
    if offer.failure_count == 0 {
        return line.send_message(offer.stamp, method, envelope);
    }
    let others = envelope.headers().entries().filter(|entry| entry.name != DELIVERY_COUNT.as_bytes());
    let headers =
        others.collect::<TableBuf>().with(DELIVERY_COUNT, Value::Integer(offer.failure_count.into()));
    let counted =
        Properties { headers: Some(headers.as_table()), ..Properties::trusted(envelope.properties) }.encode();
    let properties = if line.fits_header(&counted) { &counted } else { envelope.properties };
    line.send_message(offer.stamp, method, &Envelope { properties, ..*envelope });
}

#[inline]
fn hold(channel: &mut Channel, at: ChannelId, timers: &mut Timers, delivery: Delivery) {
    if delivery.deadline < channel.timer.unwrap_or(Time::NEVER) {
        channel.timer = Some(delivery.deadline);
        timers.fire_by(Timer::AckTimeout(at), delivery.deadline);
    }
    channel.held.push(delivery);
}

impl Broker {
    /// Does one slice of what is due in the queue, and returns how many messages that was. If there is
    /// more, the queue is on the agenda or waits for a read.
    pub(super) fn dispatch(&mut self, id: QueueId) -> usize {
        let delivered = self.deliver(id);
        self.trace_deliveries();
        // What a consumer is about to take is neither too much nor, with a time to live of 0, too late.
        let done =
            if delivered < SLICE { delivered + self.expire(id) + self.drop_overflow(id) } else { delivered };
        if done >= SLICE {
            self.agenda.add(self.state.queues.get_mut(&id).expect("dispatch deletes no queue"));
        }
        done
    }

    fn deliver(&mut self, id: QueueId) -> usize {
        let (now, storage) = (self.now, &mut self.storage);
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        let timeout_ms = queue.rules.consumer_timeout_ms.or(self.settings.consumer_timeout_ms);
        let mut done = 0;
        while done < SLICE
            && let Some(consumer_id) = queue.rota.first()
            && let Some(place) = queue.contents.head()
        {
            let Some(Seat { consumer, channel, mut line }) = self.clients.seat(consumer_id) else {
                queue.rota.step_out();
                continue;
            };
            let Some(message) = self.agenda.message_at_head(queue, &storage.bodies, place.id) else { break };
            let envelope = message.envelope();
            let size = envelope.body.len() as u32;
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
            send(&mut line, &offer, deliver, &envelope);
            queue.counts.deliveries.count_consumed(consumer.no_ack, offer.redelivered);
            channel.deliveries.count_consumed(consumer.no_ack, offer.redelivered);
            if self.state.traced_vhosts > 0 {
                let (at, message, redelivered) = (consumer.channel, message.clone(), offer.redelivered);
                self.traced_deliveries.push(TracedDelivery { at, queue: id, message, redelivered });
            }
            queue.rota.rotate();
            if consumer.no_ack {
                queue.remove(storage, place, size);
                continue;
            }
            queue.contents.hold(place, size);
            consumer.held += 1;
            channel.held_by_consumers += 1;
            let deadline = consumer.timeout_ms.or(timeout_ms).map_or(Time::NEVER, |ms| now.plus_ms(ms));
            let delivery = Delivery {
                tag,
                queue: id,
                place,
                size,
                consumer: Some(consumer_id),
                delivered_at: now,
                deadline,
            };
            hold(channel, consumer.channel, &mut self.timers, delivery);
        }
        queue.utilisation.observe(queue.rota.first().is_some(), now);
        done
    }

    /// Discards the expired messages at the head of each level, and sets the timer for the next.
    fn expire(&mut self, id: QueueId) -> usize {
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        if !queue.has_expiring_messages() {
            return 0;
        }
        let mut done = 0;
        for index in 0..queue.contents.levels().len() {
            while done < SLICE
                && let level = &queue.contents.levels()[index]
                && let Some(place) = level.head()
            {
                if let Some((_, deadline)) =
                    level.head_deadline.filter(|&(head, at)| head == place.id && at > self.now)
                {
                    self.timers.fire_by(Timer::MessageExpiry(id), deadline);
                    break;
                }
                let Some(message) = self.agenda.message_at_head(queue, &self.storage.bodies, place.id) else {
                    break;
                };
                let envelope = message.envelope();
                let (deadline, size) = (queue.deadline(message, envelope.ttl_ms), envelope.body.len() as u32);
                queue.contents.level(place.level).head_deadline = Some((place.id, deadline));
                if deadline <= self.now {
                    queue.discard(&mut self.storage, place, size, DeathReason::Expired);
                    self.agenda.add(queue);
                    done += 1;
                }
            }
        }
        done
    }

    fn drop_overflow(&mut self, id: QueueId) -> usize {
        let queue = self.state.queues.get_mut(&id).expect("the caller has found the queue");
        let mut done = 0;
        while done < SLICE
            && queue.must_drop_head()
            && let Some(place) = queue.contents.head()
            && let Some(message) = self.agenda.message_at_head(queue, &self.storage.bodies, place.id)
        {
            let size = message.envelope().body.len() as u32;
            queue.discard(&mut self.storage, place, size, DeathReason::MaxLength);
            self.agenda.add(queue);
            done += 1;
        }
        done
    }

    pub(super) fn get(&mut self, at: ChannelId, get: BasicGet<'_>) -> Handled {
        let id = self.readable_queue(at, get.queue)?;
        let (now, storage) = (self.now, &mut self.storage);
        let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
        queue.touch(now, &mut self.timers);
        let Some(place) = queue.contents.head() else {
            queue.counts.deliveries.got_empty += 1;
            self.clients.channel(at).deliveries.got_empty += 1;
            self.reply(at, BasicGetEmpty::default());
            return Ok(());
        };
        let Some(message) = self.agenda.message_at_head(queue, &storage.bodies, place.id) else {
            return Err(Refusal::Wait(Wait::Message));
        };
        let envelope = message.envelope();
        if queue.deadline(message, envelope.ttl_ms) < now || queue.must_drop_head() {
            self.agenda.add(queue);
            self.agenda.retries_gets = true;
            return Err(Refusal::Wait(Wait::Message));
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
        send(&mut self.clients.line(at), &offer, get_ok, &envelope);
        queue.counts.deliveries.count_got(get.no_ack, offer.redelivered);
        self.clients.channel(at).deliveries.count_got(get.no_ack, offer.redelivered);
        if self.state.traced_vhosts > 0 {
            let (message, redelivered) = (message.clone(), offer.redelivered);
            self.traced_deliveries.push(TracedDelivery { at, queue: id, message, redelivered });
        }
        if get.no_ack {
            queue.remove(storage, place, size);
        } else {
            queue.contents.hold(place, size);
            let timeout_ms = queue.rules.consumer_timeout_ms.or(self.settings.consumer_timeout_ms);
            let deadline = timeout_ms.map_or(Time::NEVER, |ms| now.plus_ms(ms));
            let delivery =
                Delivery { tag, queue: id, place, size, consumer: None, delivered_at: now, deadline };
            hold(self.clients.channel(at), at, &mut self.timers, delivery);
        }
        // The new head may be one that expires.
        self.agenda.add(queue);
        self.trace_deliveries();
        Ok(())
    }
}

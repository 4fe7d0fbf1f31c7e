//! How long a consumer may hold a delivery: ack timeouts, and the renewals that put them off.

use leveret_amqp091::method::BasicPublish;
use leveret_amqp091::{Content, Exception, ReplyCode};

use super::{Broker, Handled};
use crate::connection::channel::{Consumer, Verdict};
use crate::connection::held::Delivery;
use crate::ids::{BatchNumber, ChannelId, ConsumerId, Map, Time};
use crate::message::Envelope;
use crate::name::text;
use crate::queue::Queue;
use crate::queue::lapse::Lapse;
use crate::queue::retry::Setback;
use crate::timers::Timer;

pub(super) const LEASE_EXCHANGE: &[u8] = b"amq.leveret.lease";
/// A look at a channel's deliveries takes time in proportion to them, so looks are this far apart.
const TIMEOUT_PRECISION_MS: u64 = 100;

/// The timeout in force for a delivery: its consumer's, else its queue's, else the node's.
fn timeout_ms(
    delivery: &Delivery,
    consumers: &Map<ConsumerId, Consumer>,
    queue: Option<&Queue>,
    of_node: Option<u64>,
) -> Option<u64> {
    let own = delivery.consumer.and_then(|id| consumers.get(&id)?.timeout_ms);
    own.or_else(|| queue?.rules.consumer_timeout_ms).or(of_node)
}

fn retime(delivery: &mut Delivery, timeout_ms: Option<u64>, queue: Option<&Queue>) {
    let longest_ms = queue.map_or(u64::MAX, |queue| queue.rules.longest_lease_ms());
    let deadline =
        |ms: u64| delivery.renewed_at.plus_ms(ms).min(delivery.delivered_at.plus_ms(longest_ms.max(ms)));
    delivery.deadline = timeout_ms.filter(|_| !delivery.is_late).map_or(Time::NEVER, deadline);
}

/// The delivery tag that a renewal names, or `None` for all.
fn renewed_tag(routing_key: &[u8], body: &[u8]) -> Result<Option<u64>, Exception> {
    let (key, exchange) = (text(routing_key), text(LEASE_EXCHANGE));
    let complaint = match key.parse() {
        // It would be confirmed, and then dropped.
        _ if !body.is_empty() => format!("a message to '{exchange}' must be empty"),
        _ if key == "*" => return Ok(None),
        Ok(tag) => return Ok(Some(tag)),
        Err(_) => format!("invalid routing key '{key}' for '{exchange}': expected a delivery tag or '*'"),
    };
    Err(ReplyCode::PreconditionFailed.because(complaint))
}

impl Broker {
    /// A renewal can cross the ack of its delivery, so one that finds nothing is no error. It is returned
    /// if it is mandatory, which tells a consumer that it has lost its lease.
    #[cold]
    pub(super) fn renew(
        &mut self,
        at: ChannelId,
        publish: BasicPublish<'_>,
        content: Content<'_>,
    ) -> Handled {
        let tag = renewed_tag(publish.routing_key, content.body)?;
        let connection = self.clients.connections.get_mut(&at.connection).expect("the connection is open");
        let (now, mut is_renewed) = (connection.clock.read(self.now), false);
        let held = &mut connection.channels.get_mut(&at.number).expect("the channel is open").held;
        let renew = |delivery: &mut Delivery| {
            if let Some(queue) = self.state.queues.get_mut(&delivery.queue).filter(|_| !delivery.is_late) {
                (delivery.renewed_at, is_renewed) = (now, true);
                queue.counts.guarantees.lease_renewals += 1;
                let ms = timeout_ms(
                    delivery,
                    &self.clients.consumers,
                    Some(queue),
                    self.settings.consumer_timeout_ms,
                );
                retime(delivery, ms, Some(queue));
            }
        };
        match tag {
            Some(tag) => held.get_mut(tag).into_iter().for_each(renew),
            None => {
                // Each takes two lookups.
                self.meter.add_each(2 * held.len());
                held.iter_mut().for_each(renew);
            }
        }
        if !is_renewed && publish.mandatory {
            let (exchange, routing_key) = (publish.exchange, publish.routing_key);
            self.give_back(
                at,
                &Envelope { exchange, routing_key, properties: content.properties, ..Envelope::default() },
            );
        }
        self.confirm(at, true, BatchNumber::default());
        Ok(())
    }

    /// Gives the deliveries that are held the timeouts that are now in force.
    pub(super) fn retime_deliveries(&mut self) {
        for (&connection, open) in &mut self.clients.connections {
            for (&number, channel) in open.channels.iter_mut().filter(|(_, channel)| channel.held.len() > 0) {
                for delivery in channel.held.iter_mut() {
                    let queue = self.state.queues.get(&delivery.queue).map(Box::as_ref);
                    let ms = timeout_ms(
                        delivery,
                        &self.clients.consumers,
                        queue,
                        self.settings.consumer_timeout_ms,
                    );
                    retime(delivery, ms, queue);
                }
                self.timers.fire_by(Timer::AckTimeout(ChannelId { connection, number }), self.now);
            }
        }
    }

    pub(super) fn check_ack_timeout(&mut self, at: ChannelId) {
        let clock = self.clients.connection(at.connection).clock;
        let (now, channel) = (clock.read(self.now), self.clients.channel(at));
        self.meter.add_each(channel.held.len());
        let mut fatal = Vec::new();
        for delivery in channel.held.iter_mut().filter(|delivery| delivery.deadline < now) {
            let Some(queue) = self.state.queues.get_mut(&delivery.queue) else {
                // Its message went with the queue, so there is nothing to take back.
                delivery.deadline = Time::NEVER;
                continue;
            };
            queue.counts.guarantees.ack_timeouts += 1;
            if queue.rules.requeues_late {
                (delivery.is_late, delivery.deadline) = (true, Time::NEVER);
                queue.lapsed.insert(delivery.place.id, Lapse { delivery: (at, delivery.tag), death: None });
                queue.take_back(
                    &mut self.storage,
                    delivery.place,
                    delivery.size,
                    Setback::TimedOut,
                    self.now,
                );
                self.agenda.add(queue);
            } else {
                fatal.push(*delivery);
            }
        }
        let next =
            channel.held.iter().map(|delivery| delivery.deadline).min().filter(|&it| it != Time::NEVER);
        channel.timer = next.map(|deadline| deadline.max(now.plus_ms(TIMEOUT_PRECISION_MS)));
        if let Some(next_look) = channel.timer {
            self.timers.fire_by(Timer::AckTimeout(at), clock.when(next_look, self.now));
        }
        if !fatal.is_empty() {
            self.close_for_timeout(at, &fatal);
        }
    }

    /// Only the late messages have failed. The others are lost with the channel.
    fn close_for_timeout(&mut self, at: ChannelId, late: &[Delivery]) {
        let queue = self.state.queues.get(&late[0].queue).map(Box::as_ref);
        let timeout_ms =
            timeout_ms(&late[0], &self.clients.consumers, queue, self.settings.consumer_timeout_ms);
        let reason = format!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. \
             This timeout value can be configured, see consumers doc guide to learn more",
            at.number,
            timeout_ms.unwrap_or(late[0].deadline.0 - late[0].delivered_at.0),
        );
        for delivery in late {
            self.clients.channel(at).held.take(delivery.tag, false, &mut self.settled);
        }
        self.settle_taken(at, Verdict::Requeue(Setback::TimedOut));
        self.fail_channel(at, ReplyCode::PreconditionFailed.because(reason));
    }
}

//! What becomes of a delivery: an ack, a requeue, a rejection, or a timeout.

use leveret_amqp::ReplyCode;
use leveret_amqp::method::BasicRecoverOk;

use super::{Broker, Handled};
use crate::connection::channel::{Mode, Turn, Verdict};
use crate::connection::held::Delivery;
use crate::ids::{ChannelId, Time};
use crate::record::DeathReason;
use crate::timers::Timer;

/// A look at a channel's deliveries takes time in proportion to them, so looks are this far apart.
const TIMEOUT_PRECISION_MS: u64 = 100;

impl Broker {
    /// `basic.ack`, `basic.nack` and `basic.reject`.
    #[inline]
    pub(super) fn answer(&mut self, at: ChannelId, tag: u64, multiple: bool, verdict: Verdict) -> Handled {
        let channel = self.clients.channel(at);
        if !channel.held.take(tag, multiple, &mut self.settled) {
            return Err(ReplyCode::PreconditionFailed.because(format!("unknown delivery tag {tag}")).into());
        }
        if let Mode::Transacted(transaction) = &mut channel.mode {
            transaction.settlements.extend(self.settled.drain(..).map(|delivery| (delivery, verdict)));
        } else {
            self.settle_taken(at, verdict);
        }
        Ok(())
    }

    pub(super) fn recover(&mut self, at: ChannelId, requeue: bool, no_wait: bool) -> Handled {
        if !requeue {
            return Err(ReplyCode::NotImplemented.because("requeue=false").into());
        }
        self.requeue_all(at);
        self.reply_unless(no_wait, at, BasicRecoverOk {});
        Ok(())
    }

    pub(super) fn requeue_all(&mut self, at: ChannelId) {
        self.clients.channel(at).held.take(0, true, &mut self.settled);
        self.settle_taken(at, Verdict::Requeue);
    }

    #[inline]
    fn settle_taken(&mut self, at: ChannelId, verdict: Verdict) {
        let mut deliveries = std::mem::take(&mut self.settled);
        self.settle(at, &deliveries, verdict);
        deliveries.clear();
        self.settled = deliveries;
    }

    /// The deliveries have been taken from the channel's held ones.
    #[inline]
    pub(super) fn settle(&mut self, at: ChannelId, deliveries: &[Delivery], verdict: Verdict) {
        let mut from_consumers = 0;
        for run in deliveries.chunk_by(|one, next| (one.queue, one.consumer) == (next.queue, next.consumer)) {
            if let Some(queue) = self.state.queues.get_mut(&run[0].queue) {
                for &Delivery { place, size, .. } in run {
                    match verdict {
                        Verdict::Ack => queue.remove(&mut self.storage, place, size),
                        Verdict::Requeue => queue.take_back(&mut self.storage, place, size),
                        Verdict::Reject => {
                            queue.discard(&mut self.storage, place, size, DeathReason::Rejected)
                        }
                    }
                }
                if verdict == Verdict::Ack {
                    queue.counts.deliveries.acknowledged += run.len() as u64;
                } else {
                    self.agenda.add(queue);
                }
            }
            let Some(id) = run[0].consumer else { continue };
            from_consumers += run.len() as u32;
            if let Some(consumer) = self.clients.consumers.get_mut(&id) {
                consumer.held -= run.len() as u32;
                if consumer.turn == Turn::Full {
                    self.line_up(id);
                }
            }
        }
        let channel = self.clients.channel(at);
        channel.held_by_consumers -= from_consumers;
        channel.deliveries.acknowledged += if verdict == Verdict::Ack { deliveries.len() as u64 } else { 0 };
        self.feed_starved(at);
    }

    /// Lines up the consumers that were waiting for the channel to have room, if it now has.
    #[inline]
    pub(super) fn feed_starved(&mut self, at: ChannelId) {
        let channel = self.clients.channel(at);
        if !channel.starved.is_empty() && channel.has_room() {
            let mut starved = std::mem::take(&mut channel.starved);
            // Their queues are served in this order, so it changes, or the first would take all the room.
            let turn = channel.last_delivery_tag as usize % starved.len();
            starved.sort_unstable();
            starved.rotate_left(turn);
            starved.into_iter().for_each(|consumer| self.line_up(consumer));
        }
    }

    /// Gives the deliveries that are held the timeouts that are now in force.
    pub(super) fn retime_deliveries(&mut self) {
        for (&connection, open) in &mut self.clients.connections {
            for (&number, channel) in open.channels.iter_mut().filter(|(_, channel)| channel.held.len() > 0) {
                for delivery in channel.held.iter_mut() {
                    let own = delivery.consumer.and_then(|id| self.clients.consumers.get(&id)?.timeout_ms);
                    let of_queue = || self.state.queues.get(&delivery.queue)?.rules.consumer_timeout_ms;
                    let timeout_ms = own.or_else(of_queue).or(self.settings.consumer_timeout_ms);
                    delivery.deadline =
                        timeout_ms.map_or(Time::NEVER, |ms| delivery.delivered_at.plus_ms(ms));
                }
                self.timers.fire_by(Timer::AckTimeout(ChannelId { connection, number }), self.now);
            }
        }
    }

    pub(super) fn check_ack_timeout(&mut self, at: ChannelId) {
        let channel = self.clients.channel(at);
        let first = channel.held.iter().min_by_key(|delivery| delivery.deadline).copied();
        channel.timer = None;
        let Some(Delivery { deadline, delivered_at, .. }) = first.filter(|it| it.deadline != Time::NEVER)
        else {
            return;
        };
        if deadline >= self.now {
            let next_look = deadline.max(self.now.plus_ms(TIMEOUT_PRECISION_MS));
            channel.timer = Some(next_look);
            return self.timers.fire_by(Timer::AckTimeout(at), next_look);
        }
        let reason = format!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. \
             This timeout value can be configured, see consumers doc guide to learn more",
            at.number,
            deadline.0 - delivered_at.0,
        );
        self.fail_channel(at, ReplyCode::PreconditionFailed.because(reason));
    }
}

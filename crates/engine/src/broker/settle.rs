//! What becomes of a delivery: an ack, a requeue or a rejection.

use leveret_amqp091::ReplyCode;
use leveret_amqp091::method::BasicRecoverOk;

use super::{Broker, Handled};
use crate::connection::channel::{Mode, Turn, Verdict};
use crate::connection::held::Delivery;
use crate::fate::{DeathReason, Outcome};
use crate::ids::ChannelId;
use crate::meter::MESSAGE_STEPS;
use crate::queue::lapse::LateAnswer;
use crate::queue::retry::Setback;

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
        self.settle_taken(at, Verdict::Requeue(Setback::Lost));
    }

    #[inline]
    pub(super) fn settle_taken(&mut self, at: ChannelId, verdict: Verdict) {
        let mut deliveries = std::mem::take(&mut self.settled);
        self.settle(at, &deliveries, verdict);
        deliveries.clear();
        self.settled = deliveries;
    }

    /// The deliveries have been taken from the channel's held ones.
    #[inline]
    pub(super) fn settle(&mut self, at: ChannelId, deliveries: &[Delivery], verdict: Verdict) {
        let (mut from_consumers, mut finished_late) = (0, Vec::new());
        self.meter.add(MESSAGE_STEPS * deliveries.len() as u64);
        for run in deliveries.chunk_by(|one, next| (one.queue, one.consumer) == (next.queue, next.consumer)) {
            if let Some(queue) = self.state.queues.get_mut(&run[0].queue) {
                for &Delivery { tag, place, size, is_late, .. } in run {
                    let copied = queue.outstanding.as_mut().and_then(|it| it.settle(place.id, at, tag));
                    if is_late {
                        match queue.end_lapse(&mut self.storage.log, place.id, (at, tag), verdict) {
                            LateAnswer::Settles => {}
                            LateAnswer::Nothing => continue,
                            LateAnswer::Finishes(died) => {
                                finished_late.extend(copied.is_none().then_some((
                                    run[0].queue,
                                    place.id,
                                    died,
                                )));
                                continue;
                            }
                        }
                    }
                    match verdict {
                        Verdict::Ack => match copied {
                            None => queue.remove(&mut self.storage, place, size, Outcome::Acked),
                            Some(copied) => queue.remove_copied(&mut self.storage, place, size, copied),
                        },
                        Verdict::Requeue(setback) => {
                            queue.take_back(&mut self.storage, place, size, setback, self.now)
                        }
                        Verdict::Reject => {
                            queue.discard(&mut self.storage, place, size, DeathReason::Rejected)
                        }
                    }
                }
                queue.counts.deliveries.acknowledged +=
                    if verdict == Verdict::Ack { run.len() as u64 } else { 0 };
                if verdict == Verdict::Ack && queue.groups.is_none() {
                    self.agenda.add_if_leaving(queue);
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
                } else if consumer.turn == Turn::Standby && consumer.held == 0 {
                    self.elect_active_consumer(run[0].queue);
                }
            }
        }
        for (queue, id, died) in finished_late {
            self.finish_late(queue, id, *died);
        }
        let channel = self.clients.channel(at);
        channel.held_by_consumers -= from_consumers;
        channel.deliveries.acknowledged += if verdict == Verdict::Ack { deliveries.len() as u64 } else { 0 };
        self.feed_starved(at);
    }
}

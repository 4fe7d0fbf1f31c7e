//! Seeing off the messages that have left a queue. A message's dead letter, its receipt, its rows and
//! the record that all this is done are in one batch, so no crash loses or doubles any of them.

use super::Broker;
use super::dead_letter::Burial;
use super::death::Origin;
use super::dispatch::SLICE;
use crate::fate::{Fate, Outcome};
use crate::ids::{MessageId, QueueId};
use crate::ledger::{Ending, Moment};
use crate::message::{Envelope, Message};
use crate::queue::lapse::Died;
use crate::receipt::{Receipt, ReceiptRequest};
use crate::record::Event;
use crate::timers::Timer;
use crate::undelivered::{Reason, Undelivered};

/// How often a letter that must not be dropped looks for a queue again.
const RETRY_MS: u64 = 1000;

impl Broker {
    /// Sees off one slice of the queue's leaving messages, and returns how many.
    pub(super) fn see_off(&mut self, id: QueueId) -> usize {
        let is_deleted = !self.state.queues.contains_key(&id);
        for done in 0..SLICE {
            let queue = self.state.holder(id).expect("the caller has found the queue");
            let Some((message_id, fate)) = queue.next_leaving() else {
                if queue.has_drained_ledger() {
                    self.govern_queue(id);
                }
                self.state.remains.remove(&id);
                return done;
            };
            // To read a kept letter at every visit could push the queue's head out of memory, again and again.
            if matches!(fate, Fate::Letter(_)) && !is_deleted && self.now < queue.retries_letter_at {
                self.timers.fire_by(Timer::Messages(id), queue.retries_letter_at);
                return done;
            }
            let message = self.agenda.message_at_head(queue, &self.storage.bodies, message_id).cloned();
            let Some(message) = message else { return done };
            // Taken now, so that the ledger has a death before its letter's arrival.
            let moment = Moment::next(&mut self.storage, self.now);
            self.meter.add_rewrite(message.envelope().properties);
            let first_letter = self.state.last_sequence + 1;
            let burial = match fate {
                _ if self.is_flooded() => Burial::Congested,
                Fate::Ended(_) => Burial::Done(None),
                Fate::Orphaned => self.keep_orphan(id, message_id, &message.envelope()),
                Fate::Letter(reason) => self.bury(id, message_id, &message, reason, false),
                Fate::GuardedLetter(reason) => self.bury(id, message_id, &message, reason, true),
            };
            match burial {
                Burial::Done(fallback) => {
                    if matches!(fate.outcome(), Outcome::Died(_)) {
                        self.await_late_ack(id, message_id, &message, first_letter, fallback);
                    }
                    self.report(id, message_id, &message, fate, moment);
                    if matches!(fate, Fate::Ended(_) | Fate::Orphaned)
                        && message.envelope().is_waiting_retry()
                    {
                        self.end_waiting_retry(&message.envelope(), fate.outcome());
                    }
                }
                Burial::Kept => {
                    let retry_at = self.now.plus_ms(RETRY_MS);
                    self.queue(id).retries_letter_at = retry_at;
                    self.timers.fire_by(Timer::Messages(id), retry_at);
                    return done;
                }
                Burial::Congested => {
                    self.agenda.stall(id);
                    return done;
                }
            }
            self.storage.log.seal_if_full();
            if self.is_turn_over() {
                break;
            }
        }
        self.revisit(id);
        SLICE
    }

    /// Publishers stop far earlier, which leaves the disk to those who finish messages.
    pub(super) fn is_flooded(&self) -> bool {
        self.storage.log.is_flooded() || self.storage.rows.is_congested()
    }

    /// The message was waiting in a delayed exchange, or was a dead letter of a temporary queue.
    fn keep_orphan(&mut self, id: QueueId, message_id: MessageId, message: &Envelope<'_>) -> Burial {
        let queue = self.state.holder(id).expect("the caller has found the queue");
        let (vhost, name) = (queue.definition.vhost, queue.definition.name.clone());
        let why = match queue.holds_delays() {
            true => Undelivered::at_exchange(Reason::ExchangeDeleted, &name),
            false => Undelivered::at_queue(Reason::QueueDeleted, Origin::queue_of(message).unwrap_or(&name)),
        };
        if message.persistent || message_id.is_stored() {
            self.keep(vhost, message, &why);
            self.guarantee_counts(id).sent_to_undelivered += 1;
        }
        Burial::Done(None)
    }

    /// If the message's last consumer may still ack it, notes what that ack will need.
    fn await_late_ack(
        &mut self,
        id: QueueId,
        message_id: MessageId,
        message: &Message,
        first_letter: u64,
        fallback: Option<QueueId>,
    ) {
        let letters = first_letter..=self.state.last_sequence;
        let Some(queue) = self.state.queues.get_mut(&id).filter(|it| it.lapsed.contains_key(&message_id))
        else {
            return;
        };
        let (envelope, attempts) = (message.envelope(), queue.contents.setback_count(message_id));
        let died = Died {
            message_id: queue.rules.ids.of(&envelope).as_deref().map(Into::into),
            keys: queue.keys_of(&self.storage, message_id, &envelope),
            receipt: ReceiptRequest::of(&envelope, message.arrival(), attempts),
            queues: self.targets.iter().copied().filter(|_| !letters.is_empty()).chain(fallback).collect(),
            letters,
        };
        queue.lapsed.entry(message_id).and_modify(|lapse| lapse.death = Some(Box::new(died)));
    }

    fn report(&mut self, id: QueueId, message_id: MessageId, message: &Message, fate: Fate, moment: Moment) {
        let (queue, storage) = (self.state.holder(id).expect("a letter deletes no queue"), &mut self.storage);
        let (envelope, outcome) = (message.envelope(), fate.outcome());
        if outcome.opens_window()
            && queue.keeps_key(message_id)
            && let Some(keys) = queue.keys_of(storage, message_id, &envelope)
        {
            queue.open_window(storage, message_id, &keys, outcome, self.now);
        } else if outcome.is_failure()
            && queue.keeps_key(message_id)
            && queue.original_of(storage, &envelope).is_some()
        {
            queue.close_window(storage, message_id, &envelope, self.now);
        }
        let outstanding = queue.outstanding.as_mut().filter(|_| outcome == Outcome::SetAside);
        let set_aside_in = outstanding.and_then(|it| it.set_aside_in.remove(&message_id));
        if let Some(ledger) = &mut queue.ledger {
            ledger.left(
                storage,
                message_id,
                &envelope,
                Ending { outcome, set_aside_in: set_aside_in.clone() },
                moment,
            );
        }
        let owes_receipt = envelope.owes_receipt && outcome.is_final();
        let attempts = owes_receipt.then(|| queue.attempts(message_id, outcome));
        queue.record(&mut storage.log, message_id, Event::SeenOff(fate));
        storage.bodies.release(message_id, envelope.body.len() as u32);
        let Some(request) = attempts.and_then(|it| ReceiptRequest::of(&envelope, message.arrival(), it))
        else {
            return;
        };
        let named = queue.rules.ids.of(&envelope);
        let receipt = Receipt {
            message_id: named.as_deref(),
            outcome: outcome.name(),
            set_aside_in: set_aside_in.as_deref(),
            ..Receipt::default()
        };
        self.send_receipt_from(id, &request, receipt);
    }
}

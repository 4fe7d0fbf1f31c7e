//! Seeing off the messages that have left a queue. A message's dead letter, its receipt, its rows and
//! the record that all this is done are in one batch, so no crash loses or doubles any of them.

use super::Broker;
use super::dead_letter::Burial;
use super::dispatch::SLICE;
use super::receipts::Receipt;
use crate::fate::{Fate, Outcome};
use crate::ids::{MessageId, QueueId};
use crate::ledger::Moment;
use crate::message::Message;
use crate::record::Event;
use crate::timers::Timer;

/// How often a letter that must not be dropped looks for a queue again.
const RETRY_MS: u64 = 1000;

impl Broker {
    /// Sees off one slice of the queue's leaving messages, and returns how many.
    pub(super) fn see_off(&mut self, id: QueueId) -> usize {
        let is_deleted = !self.state.queues.contains_key(&id);
        for done in 0..SLICE {
            let queue = self.state.holder(id).expect("the caller has found the queue");
            let Some((message_id, fate)) = queue.contents.leaving().first() else {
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
            let burial = match fate {
                _ if self.is_flooded() => Burial::Congested,
                Fate::Ended(_) => Burial::Done,
                Fate::Letter(reason) => self.bury(id, message_id, &message, reason, false),
                Fate::GuardedLetter(reason) => self.bury(id, message_id, &message, reason, true),
            };
            match burial {
                Burial::Done | Burial::Stray => self.report(id, message_id, &message, fate, moment),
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
        }
        self.revisit(id);
        SLICE
    }

    /// Publishers stop far earlier, which leaves the disk to those who finish messages.
    pub(super) fn is_flooded(&self) -> bool {
        self.storage.log.is_flooded() || self.storage.rows.is_congested()
    }

    fn report(&mut self, id: QueueId, message_id: MessageId, message: &Message, fate: Fate, moment: Moment) {
        let (queue, storage) = (self.state.holder(id).expect("a letter deletes no queue"), &mut self.storage);
        let (envelope, outcome) = (message.envelope(), fate.outcome());
        if outcome == Outcome::Acked {
            queue.open_window(storage, message_id, &envelope, self.now);
        }
        if let Some(ledger) = &mut queue.ledger {
            ledger.left(storage, message_id, &envelope, fate, moment);
        }
        // A replayed message goes on, and reports its end where it does end.
        let owes_receipt = envelope.owes_receipt && outcome != Outcome::Replayed;
        let attempts = owes_receipt.then(|| queue.attempts(message_id, outcome));
        queue.record(&mut storage.log, message_id, Event::SeenOff(fate));
        storage.bodies.release(message_id, envelope.body.len() as u32);

        let Some(attempts) = attempts else { return };
        let (vhost, name) =
            (queue.definition.vhost, (!queue.holds_delays()).then(|| queue.definition.name.clone()));
        let (outcome, published_at) = (outcome.name(), message.arrival());
        let receipt = Receipt { queue: name.as_deref(), outcome, first: None, attempts, published_at };
        let is_sent = self.send_receipt(vhost, &envelope, receipt);
        self.guarantee_counts(id).count_receipt(is_sent);
    }
}

//! Lending messages to a consumer within the process, which is how webhooks get theirs.

use leveret_amqp091::Exception;

use crate::broker::Broker;
use crate::fate::{DeathReason, Outcome};
use crate::ids::{MessageId, QueueId};
use crate::ledger::Recipient;
use crate::message::Message;
use crate::queue::level::Place;
use crate::queue::retry::Setback;
use crate::specs::Actor;

/// An unacked message. It has no timeout, so every loan must be given to `Broker::settle_loan`.
#[derive(Debug)]
#[must_use]
pub struct Loan {
    pub message: Message,
    /// From 1.
    pub attempt: u32,
    run: u64,
    queue: QueueId,
    place: Place,
}

impl Loan {
    /// With the cluster's id, this names the message in its queue for good.
    pub fn identity(&self) -> (QueueId, MessageId) {
        (self.queue, self.place.id)
    }
}

impl Broker {
    /// Lends up to `count` messages. If that is fewer, `take_loan_call` will say when there are more.
    /// Nothing may be done with them before all that has happened so far is durable.
    pub fn lend(
        &mut self,
        vhost: &str,
        queue: &str,
        webhook: &str,
        count: usize,
    ) -> Result<Vec<Loan>, Exception> {
        let id = self.existing_queue(&self.caller_for(Actor::Operator, vhost)?, queue.as_bytes())?;
        let (queue, storage) =
            (self.state.queues.get_mut(&id).expect("it has just been found"), &mut self.storage);
        queue.touch(self.now, &mut self.timers);
        let (mut loans, waits_for_index) = (Vec::new(), queue.waits_for_index(storage));
        if waits_for_index {
            self.agenda.stall(id);
        }
        while loans.len() < count
            && !waits_for_index
            && let Some(place) = queue.next()
            && let Some(message) = self.agenda.message_at_head(queue, &storage.bodies, place.id).cloned()
        {
            let envelope = message.envelope();
            let size = envelope.body.len() as u32;
            self.agenda.add(queue);
            if queue.deadline(&message, envelope.ttl_ms) < self.now {
                queue.discard(storage, place, size, DeathReason::Expired);
                break;
            }
            let offer = queue.offer(&mut storage.log, place);
            let to = || Recipient {
                consumer_tag: webhook.into(),
                connection: "webhook".into(),
                ..Recipient::default()
            };
            queue.note_delivery(storage, place.id, &envelope, to, self.now);
            queue.counts.deliveries.count_consumed(false, offer.redelivered);
            queue.hold(place, size);
            queue.lent += 1;
            let attempt = queue.contents.setback_count(place.id).saturating_add(1);
            loans.push(Loan { message, attempt, run: storage.run, queue: id, place });
        }
        queue.has_borrower |= loans.len() < count;
        Ok(loans)
    }

    /// A message that was not taken has failed, and gets default pauses if its queue has none.
    pub fn settle_loan(&mut self, loan: Loan, is_taken: bool) {
        let Loan { message, run, queue, place, .. } = loan;
        let Some(queue) = self.state.queues.get_mut(&queue).filter(|_| run == self.storage.run) else {
            return;
        };
        let size = message.envelope().body.len() as u32;
        queue.lent -= 1;
        if is_taken {
            queue.counts.deliveries.acknowledged += 1;
            queue.remove(&mut self.storage, place, size, Outcome::Acked);
        } else {
            let for_webhook = queue.rules.for_webhook();
            let own = std::mem::replace(&mut queue.rules, for_webhook);
            queue.take_back(&mut self.storage, place, size, Setback::Requeued, self.now);
            queue.rules = own;
        }
        self.agenda.add(queue);
    }

    /// Settles a loan that the borrower could not try. The message is ready again, and has not failed.
    pub fn return_loan(&mut self, loan: Loan) {
        let Some(queue) = self.state.queues.get_mut(&loan.queue).filter(|_| loan.run == self.storage.run)
        else {
            return;
        };
        queue.lent -= 1;
        queue.put_back(&mut self.storage, loan.place, loan.message.envelope().body.len() as u32);
        self.agenda.add(queue);
    }

    /// Whether a parameter has changed, or a queue whose `lend` fell short has a message, since the last call.
    pub fn take_loan_call(&mut self) -> bool {
        std::mem::take(&mut self.agenda.calls_borrowers)
    }
}

//! Finding a place for a dead letter: behind its queue's dead-letter exchange, or in its refuge.

use super::Broker;
use super::death::Death;
use super::enqueue::Limits;
use crate::fate::{DeathReason, Outcome};
use crate::ids::{MessageId, QueueId};
use crate::message::{DEATH_TRAIL, Envelope, Message};
use crate::name::Name;
use crate::notice::Notice;
use crate::queue::rules::DeadLetterTarget;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Burial {
    Done,
    /// Some queue did not take it, or there is none.
    Stray,
    /// No queue took it, and it stays.
    Kept,
    Congested,
}

impl Broker {
    pub(super) fn bury(
        &mut self,
        id: QueueId,
        message_id: MessageId,
        message: &Message,
        reason: DeathReason,
        is_guarded: bool,
    ) -> Burial {
        let is_deleted = !self.state.queues.contains_key(&id);
        let queue = self.state.holder(id).expect("the caller has found the queue");
        let (vhost, name, target) =
            (queue.definition.vhost, queue.definition.name.clone(), queue.rules.dead_letters.clone());
        let attempts = queue.rules.counts_failures.then(|| queue.attempts(message_id, Outcome::Died(reason)));
        let message = Envelope {
            persistent: message.envelope().persistent || message_id.is_stored(),
            ..message.envelope()
        };
        let burial = target.map_or(Burial::Stray, |target| {
            // Nobody could see or remove the letters of a deleted queue, so they do not wait for a route.
            let waits = target.at_least_once && !is_deleted && !is_guarded;
            let Some(exchange) = self.find_exchange(vhost, &target.exchange) else {
                return if waits { Burial::Kept } else { Burial::Stray };
            };
            let death = Death { message, queue: &name, reason, time: self.now, attempts, target: &target };
            self.with_letter(&death, |broker, letter| {
                broker.route(exchange, letter);
                broker.send_letter(letter, waits)
            })
        });
        if burial == Burial::Congested {
            return burial;
        }
        let refuge = (burial == Burial::Stray && is_guarded).then(|| self.refuge_name(vhost, &name));
        if let Some(refuge) = &refuge {
            let target = DeadLetterTarget {
                exchange: Name::default(),
                routing_key: Some(refuge.clone()),
                at_least_once: false,
            };
            let (refuge, message) = (self.refuge(vhost, refuge), Envelope { persistent: true, ..message });
            let death = Death { message, queue: &name, reason, time: self.now, attempts, target: &target };
            self.with_letter(&death, |broker, letter| broker.enqueue_regardless(refuge, letter));
            self.guarantee_counts(id).sent_to_refuge += 1;
            self.guarantee_counts(refuge).dead_letters_received += 1;
        } else if burial == Burial::Stray {
            self.guarantee_counts(id).dead_letters_dropped += 1;
        }

        let (queue, is_stray) =
            (self.state.holder(id).expect("a letter deletes no queue"), burial != Burial::Done);
        if !std::mem::replace(&mut queue.reported_stray_letters, is_stray) && is_stray {
            let (vhost, queue) = (self.state.vhosts[&vhost].definition.name.clone(), name);
            self.notices.push(match refuge {
                Some(refuge) => Notice::SentToRefuge { vhost, queue, refuge, reason },
                None => Notice::StrayDeadLetters { vhost, queue, reason, kept: burial == Burial::Kept },
            });
        }
        burial
    }

    fn with_letter<T>(&mut self, death: &Death<'_>, send: impl FnOnce(&mut Self, &Envelope<'_>) -> T) -> T {
        let (properties, notes) = (death.properties(self.settings.frame_max), death.notes());
        let letter = Envelope {
            exchange: &death.target.exchange,
            routing_key: death.target.routing_key.as_deref().unwrap_or(death.message.routing_key),
            properties: &properties,
            notes: notes.as_table(),
            ttl_ms: None,
            ..death.message
        };
        send(self, &letter)
    }

    /// The letter has been routed. If it `waits`, it goes to all its queues or to none.
    fn send_letter(&mut self, letter: &Envelope<'_>, waits: bool) -> Burial {
        if self.targets.is_empty() {
            return if waits { Burial::Kept } else { Burial::Stray };
        }
        let (queues, trail) = (&self.state.queues, letter.note(DEATH_TRAIL).unwrap_or_default());
        self.targets.retain(|id| {
            queues[id].holds_delays() || trail.texts().all(|left| *left != *queues[id].definition.name)
        });
        let prospect = self.prospect(letter);
        if prospect.refused && waits {
            return Burial::Kept;
        }
        if self.is_congested(prospect.stored) {
            return Burial::Congested;
        }
        for index in 0..self.targets.len() {
            let queue = self.queue(self.targets[index]);
            let is_taken = !queue.refuses(1, letter.body.len() as u64);
            queue.counts.guarantees.dead_letters_received += u64::from(is_taken);
        }
        self.enqueue(letter, prospect.stored, Limits::Apply);
        if prospect.refused || self.targets.is_empty() { Burial::Stray } else { Burial::Done }
    }
}

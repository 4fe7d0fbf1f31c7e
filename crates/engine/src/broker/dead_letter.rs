//! Finding a place for a dead letter: behind its queue's dead-letter exchange, in its refuge, or among the
//! undelivered.

use super::Broker;
use super::death::Death;
use super::enqueue::Limits;
use crate::failures;
use crate::fate::{DeathReason, Outcome};
use crate::ids::{MessageId, QueueId, VhostId};
use crate::message::{DEATH_TRAIL, Envelope, FIRST_SEQUENCE, Message};
use crate::name::Name;
use crate::notice::{Notice, StrayFate};
use crate::queue::rules::DeadLetterTarget;
use crate::routing::unroutable::OnUnroutable;
use crate::undelivered::{Reason, Undelivered};

/// How many queues a message may expire from or overflow in a row, with no consumer's doing.
const MAX_DEATHS_IN_A_ROW: usize = 100;
/// The first of those deaths may multiply a message to 2¹⁶ copies, and any later one to 2¹⁰.
const MAX_COPIES_LOG2: [u8; 2] = [16, 10];
/// How many messages with too many copies are remembered, so that each is kept once and not for each queue.
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Burial {
    /// With the refuge or the queue of the undelivered, if the letter has gone there.
    Done(Option<QueueId>),
    /// No queue took it, and it stays.
    Kept,
    Congested,
}

/// What the dead-letter exchange has made of a letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Routed {
    Taken,
    /// Some queue did not take it, or there is none.
    Stray(Reason),
    /// There is no queue, and the exchange is set to drop such messages.
    Unwanted,
    Kept,
    Congested,
    /// The index is being asked whether it is a duplicate.
    AwaitsKeys,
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
        let message = message.envelope();
        let message = Envelope { persistent: message.persistent || message_id.is_stored(), ..message };
        let death = Death { message, id: message_id, queue: &name, reason, time: self.now, attempts };
        if death.is_automatic() && self.waits_for_alarm(&message, 1) {
            return Burial::Congested;
        }
        let routed = match target {
            // Nobody could see or remove the letters of a deleted queue, so they do not wait for a route.
            Some(to) => self.route_letter(vhost, &death, &to, to.at_least_once && !is_deleted && !is_guarded),
            None if reason == DeathReason::DeliveryLimit => Routed::Stray(Reason::DeliveryLimit),
            None => Routed::Stray(Reason::DeadLetterUnroutable),
        };
        let (burial, fate) = match routed {
            Routed::Congested => return Burial::Congested,
            Routed::AwaitsKeys => {
                self.ask_for_keys_of_letters(id);
                return Burial::Congested;
            }
            Routed::Taken => (Burial::Done(None), None),
            Routed::Kept => (Burial::Kept, Some(StrayFate::Waits)),
            Routed::Stray(_) | Routed::Unwanted => {
                // `send_letter` has seen to a retry that it offered to some queue.
                if message.is_waiting_retry() && routed != Routed::Stray(Reason::DeadLetterRefused) {
                    self.end_waiting_retry(&message, Outcome::Died(reason));
                }
                let refuge = is_guarded && routed != Routed::Stray(Reason::TooManyCopies);
                let refuge = refuge.then(|| self.send_to_refuge(id, vhost, &death)).flatten();
                let place = refuge.or_else(|| self.keep_letter(id, vhost, &death, routed));
                let fate = place.map(|place| StrayFate::KeptIn(self.queue(place).definition.name.clone()));
                (Burial::Done(place), fate.or(Some(StrayFate::Dropped)))
            }
        };
        let queue = self.state.holder(id).expect("a letter deletes no queue");
        if !std::mem::replace(&mut queue.reported_stray_letters, fate.is_some())
            && let Some(fate) = fate
        {
            let vhost = self.state.vhosts[&vhost].definition.name.clone();
            self.notices.push(Notice::StrayDeadLetters { vhost, queue: name.clone(), reason, fate });
        }
        burial
    }

    /// If the letter `waits`, it goes to all its queues or to none.
    fn route_letter(
        &mut self,
        vhost: VhostId,
        death: &Death<'_>,
        to: &DeadLetterTarget,
        waits: bool,
    ) -> Routed {
        let Some(exchange) = self.find_exchange(vhost, &to.exchange) else {
            return if waits { Routed::Kept } else { Routed::Stray(Reason::DeadLetterUnroutable) };
        };
        death.with_letter(&to.exchange, to.routing_key.as_deref(), self.settings.frame_max, |letter| {
            self.route(exchange, letter);
            match self.targets.is_empty() {
                false => self.send_letter(letter, death.reason, waits),
                true if self.router.check().is_err() => Routed::Stray(Reason::TooManyCopies),
                true if waits => Routed::Kept,
                true if self.on_unroutable(exchange) == OnUnroutable::Drop => Routed::Unwanted,
                true => Routed::Stray(Reason::DeadLetterUnroutable),
            }
        })
    }

    /// The letter has been routed to `targets`.
    fn send_letter(&mut self, letter: &Envelope<'_>, reason: DeathReason, waits: bool) -> Routed {
        let trail: Vec<_> = letter.note(DEATH_TRAIL).unwrap_or_default().texts().collect();
        let queues = &self.state.queues;
        self.targets.retain(|id| queues[id].holds_delays() || !trail.contains(&&*queues[id].definition.name));
        if self.targets.is_empty() {
            return Routed::Stray(Reason::DeadLetterUnroutable);
        }
        let multiplies = letter.copies_log2 > 0 && self.targets.len() > 1;
        let max_log2 = MAX_COPIES_LOG2[usize::from(trail.len() > 1)];
        if trail.len() > MAX_DEATHS_IN_A_ROW
            || (multiplies && letter.copies_log2_in(self.targets.len()) > max_log2)
        {
            return Routed::Stray(Reason::TooManyCopies);
        }
        if !self.screen_letter(letter) {
            return Routed::AwaitsKeys;
        }
        let prospect = self.prospect(letter);
        if prospect.refused && waits {
            return Routed::Kept;
        }
        if self.is_congested(prospect.stored)
            || (!trail.is_empty() && self.waits_for_alarm(letter, self.targets.len()))
        {
            return Routed::Congested;
        }
        let mut routed = Routed::Taken;
        for index in 0..self.targets.len() {
            let queue = self.queue(self.targets[index]);
            if !queue.refuses(1, letter.body.len() as u64) {
                queue.counts.guarantees.dead_letters_received += 1;
            } else if !queue.dead_letters_refusals() {
                routed = Routed::Stray(Reason::DeadLetterRefused);
            }
        }
        let ends_retry = letter.is_waiting_retry() && !self.retry_goes_on(letter);
        self.enqueue(letter, prospect.stored, Limits::Apply);
        // The letter that holds the key may be another queue's copy of the same publish, which is no duplicate.
        let is_other_copy = letter.noted_number(FIRST_SEQUENCE).is_some_and(|published| {
            let may_be_same = |first| first == published || failures::is_checksum(first);
            letter.copies_log2 > 0 && self.duplicates.iter().any(|(_, it)| may_be_same(it.published))
        });
        let is_kept = self.drop_duplicates(letter);
        if ends_retry {
            self.end_waiting_retry(letter, Outcome::Died(reason));
        }
        if is_other_copy && !is_kept { Routed::Stray(Reason::DeadLetterRefused) } else { routed }
    }

    /// Returns the refuge, unless there can be none, or the letter has just left it.
    fn send_to_refuge(&mut self, id: QueueId, vhost: VhostId, death: &Death<'_>) -> Option<QueueId> {
        let name: Name = self.refuge_name(vhost, death.queue).filter(|name| !death.has_left(name))?;
        let refuge = self.refuge(id, &name)?;
        death.with_letter(b"", Some(&name), self.settings.frame_max, |letter| {
            self.enqueue_regardless(refuge, &Envelope { persistent: true, ..*letter });
        });
        self.guarantee_counts(id).sent_to_refuge += 1;
        self.guarantee_counts(refuge).dead_letters_received += 1;
        Some(refuge)
    }

    /// Returns the queue of the undelivered, unless the letter is dropped.
    fn keep_letter(
        &mut self,
        id: QueueId,
        vhost: VhostId,
        death: &Death<'_>,
        routed: Routed,
    ) -> Option<QueueId> {
        let (Routed::Stray(reason), true) = (routed, death.message.persistent) else {
            self.guarantee_counts(id).dead_letters_dropped += 1;
            return None;
        };
        if self.kept_for_copies.len() >= MAX_REMEMBERED {
            self.kept_for_copies.clear();
        }
        if reason != Reason::TooManyCopies || self.kept_for_copies.insert(death.id) {
            death.with_letter(death.message.exchange, None, self.settings.frame_max, |letter| {
                self.keep(vhost, letter, &Undelivered::at_queue(reason, death.queue));
            });
        }
        self.guarantee_counts(id).sent_to_undelivered += 1;
        Some(self.undelivered(vhost))
    }
}

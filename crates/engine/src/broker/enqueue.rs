//! Finding a message's queues, and putting it in them. Every arrival goes through here.

use super::Broker;
use crate::fate::DeathReason;
use crate::ids::{ExchangeId, MessageId, QueueId};
use crate::message::Envelope;
use crate::meter::MESSAGE_STEPS;
use crate::record::Event;

const MAX_COPIES_LOG2_UNDER_ALARM: u8 = 2;

/// What the queues in `targets` would do with a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prospect {
    pub stored: bool,
    pub refused: bool,
    /// Some of them would write rows for it.
    pub keeps_books: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limits {
    Apply,
    /// They have been checked before, or are not for this message.
    Checked,
}

impl Broker {
    /// Leaves the queues in `targets`.
    #[inline]
    pub(super) fn route(&mut self, exchange: ExchangeId, envelope: &Envelope<'_>) {
        self.duplicates.clear();
        let steps =
            self.router.route(&self.state, &self.state.exchanges[&exchange], envelope, &mut self.targets);
        self.meter.add(steps + MESSAGE_STEPS * self.targets.len() as u64);
    }

    #[inline(always)]
    pub(super) fn prospect(&mut self, envelope: &Envelope<'_>) -> Prospect {
        let (mut prospect, size) =
            (Prospect { stored: false, refused: false, keeps_books: false }, envelope.body.len() as u64);
        for index in 0..self.targets.len() {
            let id = self.targets[index];
            let mut queue = &self.state.queues[&id];
            let mut refuses = queue.refuses(1, size);
            if refuses {
                // Deliveries are made after a run of publishes, so its consumers may still make room.
                self.dispatch(id);
                queue = &self.state.queues[&id];
                refuses = queue.refuses(1, size);
            }
            prospect.refused |= refuses;
            prospect.keeps_books |= queue.rules.deduplication.is_some() || queue.ledger.is_some();
            prospect.stored |= queue.stores(envelope) && (!refuses || queue.dead_letters_refusals());
        }
        prospect
    }

    /// What `prospect` says of `stored`, where no queue in `targets` is to refuse the message.
    pub(super) fn any_target_stores(&self, envelope: &Envelope<'_>) -> bool {
        self.targets.iter().any(|id| self.state.queues[id].stores(envelope))
    }

    /// Whether messages must wait for the disk that they would go to.
    #[inline]
    pub(super) fn is_congested(&self, stored: bool) -> bool {
        if stored { self.storage.log.is_congested() } else { self.storage.bodies.is_congested() }
    }

    /// Whether a message that goes on by itself, to this many queues, must wait for an alarm to end. Its copies
    /// would fill what the alarm protects. Those with few copies go on, as they may free what they take.
    pub(super) fn waits_for_alarm(&self, envelope: &Envelope<'_>, queues: usize) -> bool {
        self.alarm.is_some() && envelope.copies_log2_in(queues) > MAX_COPIES_LOG2_UNDER_ALARM
    }

    /// As `is_congested`, counting the rows and the receipt that a publish may bring.
    #[inline]
    pub(super) fn must_wait(&self, prospect: Prospect, envelope: &Envelope<'_>) -> bool {
        self.is_congested(prospect.stored)
            || ((prospect.keeps_books || envelope.owes_receipt)
                && (self.is_congested(true) || self.is_flooded()))
    }

    #[inline]
    pub(super) fn enqueue(&mut self, envelope: &Envelope<'_>, stored: bool, limits: Limits) {
        let targets = std::mem::take(&mut self.targets);
        self.enqueue_in(&targets, envelope, stored, limits);
        self.targets = targets;
    }

    /// Puts the message in this queue, however full, and leaves `targets` alone.
    pub(super) fn enqueue_regardless(&mut self, queue: QueueId, envelope: &Envelope<'_>) {
        self.enqueue_in(&[queue], envelope, self.state.queues[&queue].stores(envelope), Limits::Checked);
    }

    #[inline]
    fn enqueue_in(&mut self, targets: &[QueueId], envelope: &Envelope<'_>, stored: bool, limits: Limits) {
        if envelope.is_stamped {
            self.enqueue_copy(targets, envelope, stored, limits);
        } else {
            self.add_to_queues(targets, envelope, stored, limits);
        }
    }

    /// Makes one arrival of the message in these queues, except in those that are full.
    #[inline]
    pub(super) fn add_to_queues(
        &mut self,
        targets: &[QueueId],
        envelope: &Envelope<'_>,
        stored: bool,
        limits: Limits,
    ) {
        let (id, mut holders) = (MessageId::new(self.state.last_sequence + 1, stored), 0);
        for target in targets {
            let queue = self.state.queues.get_mut(target).expect("routing finds only queues that exist");
            if limits == Limits::Checked || !queue.refuses(1, envelope.body.len() as u64) {
                queue.add(&mut self.storage, id, envelope, self.now);
            } else if let Some(fate) = queue
                .letter(DeathReason::MaxLength, envelope.traits())
                .filter(|_| queue.dead_letters_refusals())
            {
                queue.count_death(DeathReason::MaxLength);
                queue.record(&mut self.storage.log, id, Event::Condemned(fate));
            } else {
                continue;
            }
            holders += 1;
            self.agenda.is_pressing |= queue.has_expiring_messages();
            self.agenda.add(queue);
        }
        if holders > 0 {
            self.state.last_sequence = id.sequence();
            let multiplied;
            let envelope = if holders == 1 {
                envelope
            } else {
                multiplied = Envelope { copies_log2: envelope.copies_log2_in(holders as usize), ..*envelope };
                &multiplied
            };
            let message = self.storage.bodies.insert(id, envelope, self.now, holders);
            if stored {
                self.storage.log.write_message(id, message.clone());
            }
        }
    }
}

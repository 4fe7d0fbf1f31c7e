//! How messages leave a queue. One that has a dead letter, a receipt or a row to come stays among the
//! leaving until the broker has seen it off.

use std::mem::discriminant;

use super::Queue;
use super::level::{MessageState, Place};
use super::outstanding::Copied;
use super::schedule::Entry;
use crate::counts::DeadLetterStrategy;
use crate::fate::{DeathReason, Fate, Outcome};
use crate::id_set::IdSet;
use crate::ids::{MessageId, Time};
use crate::log::Log;

use crate::record::{Event, Spared, Traits};
use crate::storage::Storage;

/// A message that has expired in a consumer's hands stays on the schedule, this far ahead, since a
/// restart brings it back unseen.
const UNACKED_EXPIRY_MS: u64 = 500;
const IDLE_CAPACITY: usize = 16;

impl Queue {
    /// Whether a receipt, the ledger or a deduplication key may have to say how a message left.
    #[inline]
    pub fn reports_departures(&self) -> bool {
        self.ledger.is_some() || self.contents.traits().has(Traits::OWES_RECEIPT | Traits::IS_RETRY)
    }

    /// The message leaves for good.
    #[inline]
    pub fn remove(&mut self, storage: &mut Storage, place: Place, size: u32, outcome: Outcome) {
        if self.reports_departures() || (outcome.opens_window() && self.keeps_key(place.id)) {
            self.depart(&mut storage.log, place, size, Fate::Ended(outcome));
        } else {
            self.remove_unreported(storage, place, size);
        }
    }

    #[inline]
    pub fn remove_unreported(&mut self, storage: &mut Storage, Place { id, level }: Place, size: u32) {
        self.record(&mut storage.log, id, Event::Left { level, size });
        storage.bodies.release(id, size);
    }

    fn depart(&mut self, log: &mut Log, Place { id, level }: Place, size: u32, fate: Fate) {
        self.record(log, id, Event::Departed { level, size, fate });
    }

    /// A consumer has acked the message, after publishing this copy of it.
    #[cold]
    pub fn remove_copied(&mut self, storage: &mut Storage, place: Place, size: u32, copied: Copied) {
        let outcome = if self.reports_departures() {
            self.note_error_queue(place.id, copied)
        } else {
            copied.outcome()
        };
        self.remove(storage, place, size, outcome);
    }

    /// A copy of the message has come after the ack, but before that was reported.
    pub fn amend_ack(&mut self, log: &mut Log, id: MessageId, copied: Copied) {
        if self.contents.leaving().fate_of(id) == Some(Fate::Ended(Outcome::Acked)) {
            let outcome = self.note_error_queue(id, copied);
            self.record(log, id, Event::Amended(Fate::Ended(outcome)));
        }
    }

    /// Returns the outcome.
    fn note_error_queue(&mut self, id: MessageId, copied: Copied) -> Outcome {
        let outcome = copied.outcome();
        self.outstanding
            .get_or_insert_default()
            .set_aside_in
            .extend(copied.error_queue().map(|name| (id, name)));
        outcome
    }

    /// The next message to see off. Those that consumers have given up go in the order in which they did.
    pub fn next_leaving(&mut self) -> Option<(MessageId, Fate)> {
        let leaving = self.contents.leaving();
        while self.given_up.pop_front_if(|id| leaving.fate_of(*id).is_none()).is_some() {}
        if self.given_up.is_empty() {
            self.given_up.shrink_to(IDLE_CAPACITY);
        }
        let first = leaving.first()?;
        let oldest = self.given_up.front().and_then(|&id| Some((id, leaving.fate_of(id)?)));
        // A plain letter can get stuck, so it must not go before the other kinds.
        Some(oldest.filter(|(_, fate)| discriminant(fate) == discriminant(&first.1)).unwrap_or(first))
    }

    /// The message leaves, as a dead letter if the queue has a place for those.
    pub fn discard(&mut self, storage: &mut Storage, place: Place, size: u32, reason: DeathReason) {
        self.count_death(reason);
        match self.letter(reason, Traits::NONE) {
            Some(fate) => {
                if matches!(reason, DeathReason::Rejected | DeathReason::DeliveryLimit) {
                    self.given_up.push_back(place.id);
                }
                self.depart(&mut storage.log, place, size, fate);
            }
            // A late ack may still come, and will need to know its key.
            None if self.lapsed.contains_key(&place.id) => {
                self.depart(&mut storage.log, place, size, Fate::Ended(Outcome::Died(reason)))
            }
            None => self.remove(storage, place, size, Outcome::Died(reason)),
        }
    }

    /// Discards up to `count` messages that expire before their turn, and returns how many it looked at.
    pub fn expire_out_of_turn(&mut self, storage: &mut Storage, now: Time, count: usize) -> usize {
        if self.contents.count() == 0 {
            self.contents.expiries = Default::default();
        }
        for done in 0..count {
            let Some(due) = self.contents.expiries.first().filter(|due| due.at <= now) else { return done };
            self.contents.expiries.pop();
            match self.contents.locate(due.id) {
                Some((_, MessageState::Unacked)) => {
                    self.overdue.insert(due.id);
                    self.contents.expiries.push(Entry { at: now.plus_ms(UNACKED_EXPIRY_MS), ..due })
                }
                Some((place, _)) => self.discard(storage, place, due.size, DeathReason::Expired),
                None => {}
            }
        }
        count
    }

    /// The fate of a message that dies here, unless it is to be dropped.
    pub fn letter(&self, reason: DeathReason, traits: Traits) -> Option<Fate> {
        let rules = &self.rules;
        let is_guarded = rules.is_guarded() || (self.contents.traits() | traits).has(Traits::OWES_RECEIPT);
        // Without a dead-letter exchange, only what nobody has asked to drop is kept.
        let has_refuge = match reason {
            _ if rules.dead_letters.is_some() => is_guarded,
            DeathReason::DeliveryLimit => rules.pauses.is_some() || (is_guarded && !rules.has_chosen_limit),
            DeathReason::Rejected if rules.pauses.is_some() => true,
            DeathReason::Rejected | DeathReason::Expired | DeathReason::MaxLength => return None,
        };
        Some(if has_refuge { Fate::GuardedLetter(reason) } else { Fate::Letter(reason) })
    }

    pub fn count_death(&mut self, reason: DeathReason) {
        let strategy = match &self.rules.dead_letters {
            _ if matches!(self.letter(reason, Traits::NONE), Some(Fate::GuardedLetter(_))) => {
                DeadLetterStrategy::AtLeastOnce
            }
            None => DeadLetterStrategy::Disabled,
            Some(target) if target.at_least_once => DeadLetterStrategy::AtLeastOnce,
            Some(_) => DeadLetterStrategy::AtMostOnce,
        };
        self.counts.dead_letters[strategy as usize][reason as usize] += 1;
    }

    /// Returns the sets that need nothing more.
    pub fn purge(&mut self, spared: Spared) -> Vec<IdSet> {
        let removed = self.contents.purge(spared);
        self.groups.iter_mut().for_each(|groups| groups.purged(&self.contents));
        removed
    }

    /// The queue is about to be deleted, so the deliveries under way come to nothing.
    pub fn write_off_deliveries(&mut self, log: &mut Log) {
        for Place { id, .. } in self.contents.places_after(MessageState::Unacked, None).collect::<Vec<_>>() {
            self.record(log, id, Event::Lost { count: self.contents.loss_count(id) + 1 });
        }
    }
}

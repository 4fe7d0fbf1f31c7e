//! A queue, made of parts that own their state. Whatever must outlive a restart goes through `record`.

pub(crate) mod contents;
pub(crate) mod deduplication;
pub(crate) mod delivery;
mod departure;
pub(crate) mod eras;
pub(crate) mod groups;
pub(crate) mod ids;
pub(crate) mod lapse;
mod leaving;
pub(crate) mod level;
mod occurrences;
pub(crate) mod outstanding;
mod rebuild;
pub(crate) mod retry;
pub(crate) mod rota;
pub(crate) mod rules;
mod schedule;
mod sources;
pub(crate) mod tally;
mod two_priorities;
mod utilisation;

use std::collections::{BTreeSet, VecDeque};

use self::contents::Contents;
use self::groups::Groups;
use self::lapse::Lapse;
use self::level::{MessageState, Place};
use self::outstanding::Outstanding;
use self::rota::Rota;
use self::rules::{Overflow, Rules};
use self::tally::Tally;
use self::two_priorities::Round;
use self::utilisation::Utilisation;
use crate::counts::QueueCounts;
use crate::definitions::{Binding, QueueDefinition, QueueType, Role};
use crate::fate::{DeathReason, Outcome};
use crate::ids::{BatchNumber, ConnectionId, Map, MessageId, Set, Time};
use crate::ledger::{Ledger, MAX_RECORDED_ATTEMPTS, Recipient};
use crate::log::Log;
use crate::message::{Envelope, Message};
use crate::policy::{self, PoliciesInForce, Subject};
use crate::record::{Event, Traits};
use crate::routing::delay;
use crate::rows::Salt;
use crate::storage::Storage;
use crate::timers::{Timer, Timers};

/// How many arrivals the journalled mark runs ahead of the deliveries. A longer lead saves syncs; a
/// shorter one flags fewer messages as redelivered for nothing after a crash.
const MARK_LEAD: u64 = 1 << 16;

/// A message as it is about to be handed to a client.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub redelivered: bool,
    pub failure_count: u32,
    /// The batch that the delivery must wait for.
    pub stamp: BatchNumber,
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub definition: QueueDefinition,
    pub rules: Rules,
    pub policies: Option<Box<PoliciesInForce>>,
    pub counts: QueueCounts,
    pub utilisation: Utilisation,
    pub contents: Contents,
    pub groups: Option<Box<Groups>>,
    /// From the checkpoint, until the policies are known.
    pub groups_image: Option<Box<groups::Image>>,
    pub ledger: Option<Box<Ledger>>,
    pub rota: Rota,
    /// The messages that came back by a timeout and have gone to nobody since, with their late deliveries.
    pub lapsed: Map<MessageId, Lapse>,
    pub outstanding: Option<Box<Outstanding>>,
    /// The leaving messages that consumers have given up, in that order. A restart forgets it.
    pub given_up: VecDeque<MessageId>,
    pub bound_by: BTreeSet<Binding>,
    pub owner: Option<ConnectionId>,
    pub last_used: Time,
    pub on_agenda: bool,
    pub wants_read: bool,
    pub is_crowded_out: bool,
    /// The message whose absence made it ask for a read.
    pub missed: Option<MessageId>,
    /// Whether a webhook waits to hear of the next message.
    pub has_borrower: bool,
    /// How many of the unacked messages webhooks have.
    pub lent: u64,
    /// The messages that an operator waits to see.
    pub sought: Vec<MessageId>,
    /// Unacked messages that the disk could not give back. They stay, since their ack may still come.
    pub unreadable: Vec<MessageId>,
    /// Reaching this message is the cue to read further ahead.
    pub read_ahead_cue: Option<MessageId>,
    /// Whether the log has said that dead letters find no queue, since one last did.
    pub reported_stray_letters: bool,
    /// When a dead letter that no queue took is tried again.
    pub retries_letter_at: Time,
    /// The latest time at which a message in the queue expires by its own time to live.
    last_expiry: Time,
    /// The unacked messages that have expired out of turn, and so leave if they come back.
    overdue: Set<MessageId>,
    mark_batch: BatchNumber,
    round: Round,
}

impl Queue {
    pub fn new(definition: QueueDefinition) -> Self {
        Self {
            rules: Rules::new(&definition, definition.arguments.table()),
            definition,
            policies: None,
            counts: QueueCounts::default(),
            utilisation: Utilisation::default(),
            contents: Contents::default(),
            groups: None,
            groups_image: None,
            ledger: None,
            rota: Rota::default(),
            lapsed: Map::default(),
            outstanding: None,
            given_up: VecDeque::new(),
            bound_by: BTreeSet::new(),
            owner: None,
            last_used: Time::default(),
            on_agenda: false,
            wants_read: false,
            is_crowded_out: false,
            missed: None,
            has_borrower: false,
            lent: 0,
            sought: Vec::new(),
            unreadable: Vec::new(),
            read_ahead_cue: None,
            reported_stray_letters: false,
            retries_letter_at: Time(0),
            last_expiry: Time::NEVER,
            overdue: Set::default(),
            mark_batch: BatchNumber::default(),
            round: Round::default(),
        }
    }

    /// Puts these policies into effect, and returns the rules that held before.
    pub fn govern(&mut self, policies: Option<Box<PoliciesInForce>>) -> Rules {
        let arguments = policy::effective_arguments(
            Subject::Queue(self.definition.kind),
            &self.definition.arguments,
            policies.as_deref(),
        );
        self.policies = policies;
        self.contents.forget_deadlines();
        std::mem::replace(&mut self.rules, Rules::new(&self.definition, arguments.as_table()))
    }

    /// Gives it the parts that its rules and eras call for.
    pub fn equip(&mut self, salt: Salt) {
        let eras = &self.contents.eras;
        if self.groups.as_ref().map(|groups| &groups.by) != self.rules.group_by.as_ref() {
            let wanted = self.rules.group_by.clone().zip(eras.groups);
            self.groups = wanted.map(|(by, era)| Box::new(Groups::new(by, era, salt)));
        }
        if let Some((image, groups)) = self.groups_image.take().zip(self.groups.as_mut()) {
            groups.adopt(*image);
        }
        let end = eras.ledger_end.as_ref().filter(|end| end.drained_at.is_none());
        let terms = self.rules.ledger_ttl_ms.map(|ttl_ms| (ttl_ms, &self.rules.ids));
        let terms = terms.or(end.map(|end| (end.ttl_ms, &end.ids)));
        self.ledger = terms.zip(eras.ledger).map(|((ttl_ms, ids), era)| {
            let mut ledger =
                self.ledger.take().unwrap_or_else(|| Box::new(Ledger::new(&self.definition, era, salt)));
            (ledger.ttl_ms, ledger.era, ledger.ids) = (ttl_ms, era, ids.clone());
            ledger.last_sequence = end.map(|end| end.last_sequence);
            ledger
        });
    }

    /// Inlined, so that each caller has only the code for its own event.
    #[inline(always)]
    pub fn record(&mut self, log: &mut Log, id: MessageId, event: Event) {
        let is_journalled = id.is_stored() && self.definition.survives_restart();
        if is_journalled {
            log.write_event(self.definition.id, id, event);
        }
        assert!(self.contents.apply(id, event), "{event:?} cannot happen to {id:?}");
        if !self.overdue.is_empty() && matches!(event, Event::Left { .. } | Event::Departed { .. }) {
            self.overdue.remove(&id);
        }
        if self.groups.is_some() {
            self.tell_groups(is_journalled.then_some(log), id, event);
        }
    }

    #[inline(never)]
    fn tell_groups(&mut self, mut log: Option<&mut Log>, id: MessageId, event: Event) {
        match (&mut self.groups, event) {
            (Some(groups), Event::Left { level, .. } | Event::Departed { level, .. }) => {
                let stamp = || log.as_mut().map(|log| log.await_all()).unwrap_or_default();
                groups.left(Place { id, level }, &self.contents, stamp);
            }
            (Some(groups), Event::Woke { level, .. }) => groups.give_back(Place { id, level }),
            _ => {}
        }
    }

    /// The queue has been used, so `x-expires` counts from now.
    pub fn touch(&mut self, now: Time, timers: &mut Timers) {
        self.last_used = now;
        if let Some(expires_ms) = self.rules.expires_ms {
            timers.fire_by(Timer::QueueExpiry(self.definition.id), now.plus_ms(expires_ms));
        }
    }

    #[inline]
    pub fn holds_delays(&self) -> bool {
        matches!(self.definition.role, Role::Delays(_))
    }

    /// Whether it can end without anyone deleting it.
    pub fn is_temporary(&self) -> bool {
        !self.definition.survives_restart() || self.definition.auto_delete || self.rules.expires_ms.is_some()
    }

    /// Whether this queue needs the message to be in the journal.
    #[inline]
    pub fn stores(&self, envelope: &Envelope<'_>) -> bool {
        let stores_all = || {
            self.definition.kind == QueueType::Quorum
                || self.rules.deduplication.is_some()
                || self.holds_delays()
        };
        self.definition.survives_restart() && (envelope.persistent || stores_all())
    }

    #[inline]
    fn exceeds_limits(&self, counted: Tally, more_messages: u64, more_bytes: u64) -> bool {
        counted.count + more_messages > self.rules.max_length
            || counted.bytes + more_bytes > self.rules.max_length_bytes
    }

    /// Waiting messages count, or an outage of the consumers would lift the limit.
    #[inline]
    pub fn refuses(&self, messages: u64, bytes: u64) -> bool {
        self.rules.overflow != Overflow::DropHead
            && self.exceeds_limits(self.contents.idle(), messages, bytes)
    }

    /// Whether these would neither be refused nor push another message out.
    pub fn has_room_for(&self, messages: u64, bytes: u64) -> bool {
        !self.refuses(messages, bytes) && !self.exceeds_limits(self.contents.ready(), messages, bytes)
    }

    /// The deliveries of a message that is leaving.
    pub fn attempts(&self, id: MessageId, outcome: Outcome) -> u32 {
        let was_out = matches!(
            outcome,
            Outcome::Acked
                | Outcome::Retried
                | Outcome::RetriedLater
                | Outcome::SetAside
                | Outcome::Died(DeathReason::Rejected)
        );
        self.contents.setback_count(id).saturating_add(was_out.into())
    }

    pub fn has_webhook(&self) -> bool {
        self.has_borrower || self.lent > 0
    }

    pub fn dead_letters_refusals(&self) -> bool {
        self.rules.overflow == Overflow::RejectAndDeadLetter && self.rules.dead_letters.is_some()
    }

    /// Whether it would neither queue nor dead-letter a message of this size.
    pub fn refuses_outright(&self, bytes: u64) -> bool {
        self.refuses(1, bytes) && !self.dead_letters_refusals()
    }

    pub fn must_drop_head(&self) -> bool {
        self.rules.overflow == Overflow::DropHead
            && self.exceeds_limits(self.contents.ready(), 0, 0)
            && !self.contents.traits().has(Traits::IS_RECEIPT)
    }

    pub fn has_expiring_messages(&self) -> bool {
        self.rules.message_ttl_ms.is_some() || self.contents.traits().has(Traits::HAS_TTL)
    }

    #[inline]
    pub fn deadline(&self, message: &Message, own_ttl_ms: Option<u64>) -> Time {
        let ttl_ms = own_ttl_ms.into_iter().chain(self.rules.message_ttl_ms).min();
        ttl_ms.map_or(Time::NEVER, |ttl_ms| message.arrival().plus_ms(ttl_ms))
    }

    #[inline]
    pub fn add(&mut self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>, now: Time) {
        match self.definition.role {
            Role::Delays(_) => return self.add_delayed(&mut storage.log, id, envelope, now),
            Role::Undelivered => return self.add_undelivered(&mut storage.log, id, envelope),
            _ => {}
        }
        let (level, size) = (self.rules.level_of(envelope.priority), envelope.body.len() as u32);
        self.counts.published += 1;
        let is_retry = self.rules.deduplication.is_some() && self.original_of(storage, envelope).is_some();
        let traits = envelope.traits() | Traits::IS_RETRY.when(is_retry);
        self.record(&mut storage.log, id, Event::Arrived { level, size, traits });
        let at = envelope.ttl_ms.map_or(Time::NEVER, |ttl_ms| now.plus_ms(ttl_ms));
        if at >= self.last_expiry || self.contents.count() == 1 {
            self.last_expiry = at;
        } else {
            self.record(&mut storage.log, id, Event::Expires { size, at });
        }
        if self.rules.deduplication.is_some() || self.groups.is_some() || self.ledger.is_some() {
            self.tell_parts(storage, Place { id, level }, envelope, now);
        }
    }

    /// Apart from `add`, to keep that small for the queues that have none of these.
    #[inline(never)]
    fn tell_parts(&mut self, storage: &mut Storage, place: Place, envelope: &Envelope<'_>, now: Time) {
        let lacks_key = self.rules.deduplication.is_some() && !self.take_key(storage, place.id, envelope);
        self.counts.guarantees.without_key += u64::from(lacks_key);
        if let Some(groups) = self.groups.as_mut().filter(|groups| groups.sorted_through.is_none()) {
            groups.sort(place, MessageState::Ready, Some(envelope), &self.contents);
        }
        let original = self.ledger.as_ref().and_then(|_| self.original_of(storage, envelope));
        if let Some(ledger) = &mut self.ledger {
            let has_id = ledger.published(storage, place.id, envelope, original, now);
            self.counts.guarantees.without_id += u64::from(!has_id);
        }
    }

    /// Its receipt has been sent, and any other is for the queue that it is replayed to.
    #[inline(never)]
    fn add_undelivered(&mut self, log: &mut Log, id: MessageId, envelope: &Envelope<'_>) {
        self.counts.published += 1;
        self.record(
            log,
            id,
            Event::Arrived { level: 0, size: envelope.body.len() as u32, traits: Traits::NONE },
        );
    }

    /// Its time to live begins only when it is routed on.
    #[inline(never)]
    fn add_delayed(&mut self, log: &mut Log, id: MessageId, envelope: &Envelope<'_>, now: Time) {
        let (size, until) = (envelope.body.len() as u32, now.plus_ms(delay::requested_ms(envelope)));
        let traits = Traits::OWES_RECEIPT.when(envelope.owes_receipt)
            | Traits::IS_RETRY.when(envelope.is_waiting_retry());
        self.record(log, id, Event::Arrived { level: 0, size, traits });
        self.record(log, id, Event::Postponed { level: 0, size, until });
    }

    /// Whether deliveries must wait, because each would add a row of the ledger to an index that is behind.
    #[inline]
    pub fn waits_for_index(&self, storage: &Storage) -> bool {
        self.ledger.is_some() && storage.rows.is_congested()
    }

    pub fn is_sorting_groups(&self) -> bool {
        self.groups.as_ref().is_some_and(|groups| groups.sorted_through.is_some())
    }

    /// The next message to deliver.
    #[inline(always)]
    pub fn next(&self) -> Option<Place> {
        match &self.groups {
            None if self.rules.has_two_priorities => self.round.next(&self.contents),
            None => self.contents.head(),
            Some(groups) if groups.is_restoring() => None,
            // A message that has not been sorted yet may have the highest priority.
            Some(_) if self.is_sorting_groups() && self.contents.levels().len() > 1 => None,
            Some(groups) => groups.next(),
        }
    }

    /// The messages that may be delivered and come after `last`, in order.
    pub fn deliverable_after(&self, last: Option<Place>) -> impl Iterator<Item = Place> {
        let all = self.groups.is_none().then(|| self.contents.places_after(MessageState::Ready, last));
        all.into_iter().flatten().chain(self.groups.iter().flat_map(move |groups| groups.free_after(last)))
    }

    /// Notes that the message is being delivered. The delivery waits for the mark as well as for the
    /// message, so that no crash can bring the message back as new.
    #[inline]
    pub fn offer(&mut self, log: &mut Log, place: Place) -> Offer {
        let Place { id, level: priority } = place;
        if self.rules.has_two_priorities {
            self.round.advance();
        }
        let level = self.contents.level(priority);
        let (mut redelivered, mark) = (id <= level.delivered, level.mark);
        level.delivered = level.delivered.max(id);
        let mut stamp = BatchNumber::default();
        if id.is_stored() && self.definition.survives_restart() {
            if id > mark {
                let ahead = MessageId::new(id.sequence() + MARK_LEAD, true);
                self.record(log, ahead, Event::Marked { level: priority });
                self.mark_batch = log.await_all();
            }
            stamp = log.await_message(id).max(self.mark_batch);
        }
        if !self.lapsed.is_empty() {
            self.lapsed.remove(&id);
        }
        if let Some(groups) = &self.groups {
            (stamp, redelivered) = (stamp.max(groups.awaited_by(id)), groups.has_returned(id));
        }
        redelivered |= self.contents.was_restored(id);
        let is_counted = redelivered && self.rules.counts_failures;
        Offer {
            redelivered,
            failure_count: if is_counted { self.contents.failure_count(id) } else { 0 },
            stamp,
        }
    }

    pub fn note_delivery(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        envelope: &Envelope<'_>,
        to: impl FnOnce() -> Recipient,
        now: Time,
    ) {
        if let Some(ledger) = &mut self.ledger
            && self.contents.setback_count(id) < MAX_RECORDED_ATTEMPTS
        {
            ledger.delivered(storage, id, envelope, to(), now);
        }
    }

    /// Whether the message has been delivered before, or may have been.
    pub fn was_delivered(&self, place: Place, state: MessageState) -> bool {
        match &self.groups {
            _ if state != MessageState::Ready => !self.holds_delays(),
            _ if self.contents.was_restored(place.id) => !self.holds_delays(),
            Some(groups) if !self.is_sorting_groups() => groups.has_returned(place.id),
            _ => self.contents.is_below_mark(place),
        }
    }

    /// Makes a message that was offered unacked.
    #[inline]
    pub fn hold(&mut self, place: Place, size: u32) {
        self.contents.hold(place, size);
        if let Some(groups) = &mut self.groups {
            groups.take(place);
        }
    }

    /// Brings the marks back to what was really delivered.
    pub fn tighten_marks(&mut self, log: &mut Log) {
        for index in 0..self.contents.levels().len() {
            let level = &self.contents.levels()[index];
            let exact = MessageId::new(level.delivered.sequence(), true);
            if exact < level.mark {
                self.record(log, exact, Event::Marked { level: level.priority });
            }
        }
    }
}

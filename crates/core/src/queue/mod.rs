//! A queue, made of parts that own their state. Whatever must outlive a restart goes through `record`.

pub(crate) mod contents;
pub(crate) mod rota;
pub(crate) mod rules;
mod utilisation;

use std::collections::BTreeSet;

use self::contents::{Contents, Place};
use self::rota::Rota;
use self::rules::{Overflow, Rules};
use self::utilisation::Utilisation;
use crate::bodies::Bodies;
use crate::counts::{DeadLetterStrategy, QueueCounts};
use crate::definitions::{Binding, QueueDefinition, QueueType};
use crate::ids::{BatchNumber, ConnectionId, MessageId, Time};
use crate::log::Log;
use crate::message::{Envelope, Message};
use crate::policy::{self, PoliciesInForce};
use crate::record::{DeathReason, Event};
use crate::timers::{Timer, Timers};

/// How many arrivals the journalled mark runs ahead of the deliveries. A longer lead saves syncs; a
/// shorter one flags fewer messages as redelivered for nothing after a crash.
const MARK_LEAD: u64 = 1 << 16;

/// Where a queue's changes and bodies are kept.
#[derive(Debug)]
pub(crate) struct Storage {
    pub log: Log,
    pub bodies: Bodies,
}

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
    pub rota: Rota,
    pub bound_by: BTreeSet<Binding>,
    pub owner: Option<ConnectionId>,
    pub last_used: Time,
    pub on_agenda: bool,
    pub wants_read: bool,
    /// The messages that an operator waits to see.
    pub sought: Vec<MessageId>,
    /// Reaching this message is the cue to read further ahead.
    pub read_ahead_cue: Option<MessageId>,
    /// Whether the log has said that dead letters find no queue, since one last did.
    pub reported_stray_letters: bool,
    /// When a dead letter that no queue took is tried again.
    pub retries_letter_at: Time,
    mark_batch: BatchNumber,
}

impl Queue {
    pub fn new(definition: QueueDefinition) -> Self {
        Self {
            rules: Rules::new(definition.kind, definition.arguments.table()),
            definition,
            policies: None,
            counts: QueueCounts::default(),
            utilisation: Utilisation::default(),
            sought: Vec::new(),
            contents: Contents::default(),
            rota: Rota::default(),
            bound_by: BTreeSet::new(),
            owner: None,
            last_used: Time::default(),
            on_agenda: false,
            wants_read: false,
            read_ahead_cue: None,
            reported_stray_letters: false,
            retries_letter_at: Time(0),
            mark_batch: BatchNumber::default(),
        }
    }

    /// Puts these policies into effect, and returns the rules that held before.
    pub fn govern(&mut self, policies: Option<Box<PoliciesInForce>>) -> Rules {
        let arguments =
            policy::effective_arguments(rules::ARGUMENTS, &self.definition.arguments, policies.as_deref());
        self.policies = policies;
        self.contents.forget_deadlines();
        std::mem::replace(&mut self.rules, Rules::new(self.definition.kind, arguments.as_table()))
    }

    #[inline]
    pub fn record(&mut self, log: &mut Log, id: MessageId, event: Event) {
        if id.is_stored() && self.definition.survives_restart() {
            log.write_event(self.definition.id, id, event);
        }
        assert!(self.contents.apply(id, event), "{event:?} cannot happen to {id:?}");
    }

    /// The queue has been used, so `x-expires` counts from now.
    pub fn touch(&mut self, now: Time, timers: &mut Timers) {
        self.last_used = now;
        if let Some(expires_ms) = self.rules.expires_ms {
            timers.fire_by(Timer::QueueExpiry(self.definition.id), now.plus_ms(expires_ms));
        }
    }

    /// Whether this queue needs the message to be in the journal.
    #[inline]
    pub fn stores(&self, envelope: &Envelope<'_>) -> bool {
        self.definition.survives_restart()
            && (envelope.persistent || self.definition.kind == QueueType::Quorum)
    }

    #[inline]
    fn exceeds_limits(&self, more_messages: u64, more_bytes: u64) -> bool {
        let ready = self.contents.ready();
        ready.count + more_messages > self.rules.max_length
            || ready.bytes + more_bytes > self.rules.max_length_bytes
    }

    #[inline]
    pub fn refuses(&self, messages: u64, bytes: u64) -> bool {
        self.rules.overflow != Overflow::DropHead && self.exceeds_limits(messages, bytes)
    }

    pub fn dead_letters_refusals(&self) -> bool {
        self.rules.overflow == Overflow::RejectAndDeadLetter && self.rules.dead_letters.is_some()
    }

    pub fn must_drop_head(&self) -> bool {
        self.rules.overflow == Overflow::DropHead && self.exceeds_limits(0, 0)
    }

    pub fn has_expiring_messages(&self) -> bool {
        self.rules.message_ttl_ms.is_some() || self.contents.has_ttls()
    }

    #[inline]
    pub fn deadline(&self, message: &Message, own_ttl_ms: Option<u64>) -> Time {
        let ttl_ms = own_ttl_ms.into_iter().chain(self.rules.message_ttl_ms).min();
        ttl_ms.map_or(Time::NEVER, |ttl_ms| message.arrival().plus_ms(ttl_ms))
    }

    #[inline]
    pub fn add(&mut self, log: &mut Log, id: MessageId, envelope: &Envelope<'_>) {
        let (level, size) = (envelope.priority.min(self.rules.max_priority), envelope.body.len() as u32);
        self.counts.published += 1;
        self.record(log, id, Event::Arrived { level, size, has_ttl: envelope.ttl_ms.is_some() });
    }

    /// Notes that the message is being delivered. The delivery waits for the mark as well as for the
    /// message, so that no crash can bring the message back as new.
    #[inline]
    pub fn offer(&mut self, log: &mut Log, place: Place) -> Offer {
        let Place { id, level: priority } = place;
        let level = self.contents.level(priority);
        let (redelivered, mark) = (id <= level.delivered, level.mark());
        level.delivered = level.delivered.max(id);
        let mut stamp = BatchNumber::default();
        if id.is_stored() && self.definition.survives_restart() {
            if id > mark {
                self.record(
                    log,
                    MessageId::new(id.sequence() + MARK_LEAD, true),
                    Event::Marked { level: priority },
                );
                self.mark_batch = log.await_all();
            }
            stamp = log.await_message(id).max(self.mark_batch);
        }
        let failure_count = if redelivered { self.contents.failure_count(id) } else { 0 };
        Offer { redelivered, failure_count, stamp }
    }

    /// Brings the marks back to what was really delivered.
    pub fn tighten_marks(&mut self, log: &mut Log) {
        for index in 0..self.contents.levels().len() {
            let level = &self.contents.levels()[index];
            let exact = MessageId::new(level.delivered.sequence(), true);
            if exact < level.mark() {
                self.record(log, exact, Event::Marked { level: level.priority });
            }
        }
    }

    /// The message leaves for good.
    #[inline]
    pub fn remove(&mut self, storage: &mut Storage, Place { id, level }: Place, size: u32) {
        self.record(&mut storage.log, id, Event::Left { level, size });
        storage.bodies.release(id, size);
    }

    /// The message leaves, as a dead letter if the queue has a place for those.
    pub fn discard(&mut self, storage: &mut Storage, place: Place, size: u32, reason: DeathReason) {
        self.count_death(reason);
        if self.rules.dead_letters.is_none() {
            return self.remove(storage, place, size);
        }
        self.record(&mut storage.log, place.id, Event::Left { level: place.level, size });
        self.record(&mut storage.log, place.id, Event::Condemned(reason));
    }

    pub fn count_death(&mut self, reason: DeathReason) {
        let strategy = match &self.rules.dead_letters {
            None => DeadLetterStrategy::Disabled,
            Some(target) if target.at_least_once => DeadLetterStrategy::AtLeastOnce,
            Some(_) => DeadLetterStrategy::AtMostOnce,
        };
        self.counts.dead_letters[strategy as usize][reason as usize] += 1;
    }

    /// An unacked message comes back, unless that is one failure too many.
    pub fn take_back(&mut self, storage: &mut Storage, place: Place, size: u32) {
        if self.rules.counts_failures {
            let count = self.contents.failure_count(place.id).saturating_add(1);
            if self.rules.delivery_limit.is_some_and(|limit| u64::from(count) > limit) {
                return self.discard(storage, place, size, DeathReason::DeliveryLimit);
            }
            self.record(&mut storage.log, place.id, Event::Failed { count });
        }
        self.contents.requeue(place, size);
    }
}

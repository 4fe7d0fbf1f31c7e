//! Failures: the pauses that follow them, and the limits on them.

use std::sync::Arc;

use leveret_amqp091::{Table, Value};
use minicbor::{Decode, Encode};

use super::Queue;
use super::level::{MessageState, Place};
use crate::arguments::{self, MAX_TTL_MS};
use crate::duration;
use crate::fate::DeathReason;
use crate::ids::Time;
use crate::log::Log;
use crate::record::Event;
use crate::storage::Storage;

pub(super) const INTERVALS: &str = "x-delayed-retry-intervals";
pub(super) const MIN: &str = "x-delayed-retry-min";
pub(super) const MAX: &str = "x-delayed-retry-max";
pub(super) const MULTIPLIER: &str = "x-delayed-retry-multiplier";
pub(super) const TYPE: &str = "x-delayed-retry-type";
const FORMULA: [&str; 4] = [MIN, MAX, MULTIPLIER, TYPE];
const DISABLED: Value<'_> = Value::Text(b"disabled");

/// How often a message in a queue with pauses may be lost with its channel.
const LOSS_LIMIT: u32 = 20;

/// Why a delivery came to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Setback {
    #[n(0)]
    Requeued,
    #[n(1)]
    TimedOut,
    /// It was given back with all else that its channel held.
    #[n(2)]
    Lost,
}

impl Setback {
    pub fn name(self) -> &'static str {
        ["requeued", "timeout", "channel_closed"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Pauses {
    List(Arc<[u64]>),
    Formula { min_ms: u64, max_ms: u64, multiplier: Option<f64> },
}

/// The argument that does not fit the others, and why. `has` tells whether an argument is given.
pub(crate) fn conflict(has: impl Fn(&str) -> bool) -> Option<(&'static str, String)> {
    let formula = FORMULA.into_iter().find(|name| has(name)).filter(|_| has(INTERVALS))?;
    Some((formula, format!("\"give either {INTERVALS} or the formula, not both\"")))
}

/// Whether the argument belongs to one form of pauses, and the other has been `chosen`.
pub(crate) fn is_displaced(name: &str, chosen: impl Fn(&str) -> bool) -> bool {
    if name == INTERVALS { chosen(MIN) } else { FORMULA.contains(&name) && chosen(INTERVALS) }
}

/// Whether the argument must give way to these overrides, which are by policy key.
pub(crate) fn yields_to(name: &str, overrides: Table<'_>) -> bool {
    let given = |name: &str| overrides.get(&name["x-".len()..]).filter(|&value| value != Value::Void);
    is_displaced(name, |name| given(name).is_some()) || (name == INTERVALS && given(TYPE) == Some(DISABLED))
}

/// As `conflict`, for a queue's own arguments.
pub(super) fn complaint(given: Table<'_>) -> Option<(&'static str, String)> {
    let ms = |name| given.get(name).and_then(duration::milliseconds);
    let is_inverted = ms(MIN).zip(ms(MAX)).is_some_and(|(min, max)| max < min);
    let inverted = is_inverted.then(|| (MAX, format!("\"expected a duration of at least {MIN}\"")));
    conflict(|name| given.get(name).is_some()).or(inverted)
}

impl Pauses {
    /// If the queue's arguments and its policy use different forms, the arguments' form holds.
    pub(super) fn new(effective: Table<'_>, declared: Table<'_>) -> Option<Self> {
        let ms = |name| effective.get(name).and_then(duration::milliseconds);
        // An override can have replaced what was declared.
        let own = |name| declared.get(name).and(effective.get(name));
        let list = effective.get(INTERVALS).and_then(duration::list).filter(|_| own(MIN).is_none());
        if let Some(list) = list.filter(|_| own(TYPE) != Some(DISABLED)) {
            return Some(Self::List(list.into()));
        }
        let multiplier = effective.get(MULTIPLIER).and_then(arguments::factor);
        let max_ms = ms(MAX).unwrap_or(MAX_TTL_MS.unsigned_abs());
        let min_ms = ms(MIN).filter(|_| effective.get(TYPE) != Some(DISABLED))?;
        Some(Self::Formula { min_ms, max_ms, multiplier })
    }

    /// For a queue that has none of its own and feeds a webhook. They add up to about a day.
    pub(super) fn of_webhooks() -> Self {
        let list = duration::list(Value::text("1s,5s,30s,2m,10m,30m,1h,2h,4h,8h,8h"));
        Self::List(list.expect("these are durations").into())
    }

    /// The argument that stands for its form.
    pub fn form(&self) -> &'static str {
        match self {
            Self::List(_) => INTERVALS,
            Self::Formula { .. } => MIN,
        }
    }

    pub(super) fn default_limit(&self) -> Option<u64> {
        match self {
            Self::List(list) => Some(list.len() as u64),
            Self::Formula { .. } => None,
        }
    }

    /// The first failure is number 1.
    fn after_ms(&self, failure: u32) -> u64 {
        match *self {
            Self::List(ref list) => list[(failure as usize).min(list.len()) - 1],
            Self::Formula { min_ms, max_ms, multiplier } => {
                let factor = multiplier.map_or(failure.into(), |base| base.powf((failure - 1).into()));
                ((min_ms as f64 * factor) as u64).min(max_ms)
            }
        }
    }
}

impl Queue {
    /// An unacked message comes back, at once or after a pause, unless that is one setback too many or
    /// it has expired meanwhile.
    pub fn take_back(&mut self, storage: &mut Storage, place: Place, size: u32, setback: Setback, now: Time) {
        let (id, mut pause_ms, mut is_too_many) = (place.id, 0, false);
        if setback == Setback::Lost && self.rules.pauses.is_some() {
            let count = self.contents.loss_count(id) + 1;
            is_too_many = count > LOSS_LIMIT;
            self.record(&mut storage.log, id, Event::Lost { count });
        } else if self.rules.counts_failures || self.reports_departures() {
            let count = self.contents.failure_count(id).saturating_add(1);
            is_too_many = self.rules.delivery_limit.is_some_and(|limit| u64::from(count) > limit);
            pause_ms = self.rules.pauses.as_ref().map_or(0, |pauses| pauses.after_ms(count));
            self.record(&mut storage.log, id, Event::Failed { count });
        }
        let is_expired = self.overdue.contains(&id);
        let retry_at = (pause_ms > 0 && !is_too_many && !is_expired).then(|| now.plus_ms(pause_ms));
        if let Some(ledger) = &mut self.ledger {
            ledger.failed(storage, id, setback, retry_at, now);
        }
        if is_too_many {
            self.discard(storage, place, size, DeathReason::DeliveryLimit);
        } else if is_expired {
            self.discard(storage, place, size, DeathReason::Expired);
        } else if let Some(until) = retry_at {
            self.counts.guarantees.retries += 1;
            self.record(&mut storage.log, id, Event::Postponed { level: place.level, size, until });
        } else {
            self.contents.requeue(place, size);
            self.groups.iter_mut().for_each(|groups| groups.give_back(place));
        }
    }

    /// An unacked message comes back at once, with no failure counted, unless it has expired meanwhile.
    pub fn put_back(&mut self, storage: &mut Storage, place: Place, size: u32) {
        if self.overdue.contains(&place.id) {
            self.discard(storage, place, size, DeathReason::Expired);
        } else {
            self.contents.requeue(place, size);
            self.groups.iter_mut().for_each(|groups| groups.give_back(place));
        }
    }

    /// Makes up to `count` messages ready whose pause is over, and returns how many it looked at.
    pub fn wake(&mut self, log: &mut Log, now: Time, count: usize) -> usize {
        for done in 0..count {
            let Some(due) = self.contents.dues.first().filter(|due| due.at <= now) else { return done };
            match self.contents.locate(due.id) {
                Some((Place { level, .. }, MessageState::Waiting)) => {
                    self.record(log, due.id, Event::Woke { level, size: due.size });
                }
                _ => drop(self.contents.dues.pop()),
            }
        }
        count
    }
}

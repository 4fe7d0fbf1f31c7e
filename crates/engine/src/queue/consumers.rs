//! The consumers of a queue, and whose turn it is.
//!
//! Only consumers that may have credit are among the ready ones. One that turns out to have none is taken out,
//! and is marked ready again by whatever gives it credit. So a delivery costs the same however many consumers are full.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use leveret_model::{ConsumerId, SmallSet, Time};

use super::utilisation::Utilisation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConsumerKind {
    Shared,
    Exclusive,
    Webhook,
}

#[derive(Debug, Default)]
pub(crate) struct Consumers {
    /// Ids rise, so the first is the one that has been here longest.
    members: SmallSet<ConsumerId>,
    /// The members again, highest priority first.
    ranked: SmallSet<(Reverse<i64>, ConsumerId)>,
    /// The ready consumers of the highest priority that has any, in the order of their turns. Here and in
    /// `lower_priorities`, some entries may be of consumers that have ended.
    ready: VecDeque<ConsumerId>,
    ready_priority: i64,
    /// None of these is empty.
    lower_priorities: BTreeMap<i64, VecDeque<ConsumerId>>,
    removals: usize,
    /// The one consumer that is served, in a queue with a single active consumer.
    active: Option<ConsumerId>,
    has_exclusive: bool,
    /// How many of the members are webhooks, which clients and listings do not count as consumers.
    webhooks: usize,
    utilisation: Utilisation,
}

impl Consumers {
    pub fn members(&self) -> &SmallSet<ConsumerId> {
        &self.members
    }

    /// Of the members with the highest priority, the one that has been here longest.
    pub fn highest_ranked(&self) -> Option<ConsumerId> {
        self.ranked.first().map(|&(_, consumer)| consumer)
    }

    /// Without webhooks.
    pub fn count(&self) -> usize {
        self.members.len() - self.webhooks
    }

    pub fn has_webhook(&self) -> bool {
        self.webhooks > 0
    }

    pub fn has_exclusive(&self) -> bool {
        self.has_exclusive
    }

    pub fn active(&self) -> Option<ConsumerId> {
        self.active
    }

    pub fn set_active(&mut self, consumer: Option<ConsumerId>) {
        self.active = consumer;
    }

    /// From 0 to 1: how much of about the last ten seconds a consumer had credit.
    pub fn utilisation(&self, now: Time) -> f64 {
        if self.count() == 0 { 0.0 } else { self.utilisation.share(now) }
    }

    /// Follows each round of deliveries.
    #[inline]
    pub fn observe_utilisation(&mut self, now: Time) {
        self.utilisation.observe(!self.ready.is_empty(), now);
    }

    pub(super) fn shift(&mut self, ms: i64) {
        self.utilisation.shift(ms);
    }

    pub fn add(&mut self, consumer: ConsumerId, priority: i64, kind: ConsumerKind, now: Time) {
        if self.members.is_empty() {
            self.utilisation.restart(now);
        }
        self.members.insert(consumer);
        self.ranked.insert((Reverse(priority), consumer));
        self.has_exclusive = kind == ConsumerKind::Exclusive;
        self.webhooks += usize::from(kind == ConsumerKind::Webhook);
    }

    /// Finding it among the ready ones would take a search, so those are cleaned only now and then.
    pub fn remove(&mut self, consumer: ConsumerId, priority: i64, kind: ConsumerKind) {
        self.webhooks -= usize::from(kind == ConsumerKind::Webhook);
        self.members.remove(&consumer);
        self.ranked.remove(&(Reverse(priority), consumer));
        self.active = self.active.filter(|&active| active != consumer);
        self.has_exclusive = false;
        self.removals += 1;
        if self.members.is_empty() {
            *self = Self::default();
        } else if self.removals > self.members.len() {
            self.removals = 0;
            let clean = |ready: &mut VecDeque<_>| {
                ready.retain(|consumer| self.members.contains(consumer));
                ready.shrink_to_fit();
                !ready.is_empty()
            };
            self.lower_priorities.retain(|_, ready| clean(ready));
            if !clean(&mut self.ready) {
                self.promote_next_priority();
            }
        }
    }

    pub fn clear_ready(&mut self) {
        self.ready.clear();
        self.lower_priorities.clear();
    }

    #[inline]
    pub fn mark_ready(&mut self, consumer: ConsumerId, priority: i64) {
        if !self.ready.is_empty() && priority < self.ready_priority {
            return self.lower_priorities.entry(priority).or_default().push_back(consumer);
        }
        if !self.ready.is_empty() && priority > self.ready_priority {
            self.lower_priorities.insert(self.ready_priority, std::mem::take(&mut self.ready));
        }
        self.ready_priority = priority;
        self.ready.push_back(consumer);
    }

    #[inline]
    pub fn first(&self) -> Option<ConsumerId> {
        self.ready.front().copied()
    }

    /// That of `first`, if there is one.
    pub fn first_priority(&self) -> Option<i64> {
        self.first().map(|_| self.ready_priority)
    }

    /// Whether the first also has the next turn.
    #[inline]
    pub fn has_one_ready(&self) -> bool {
        self.ready.len() == 1
    }

    /// The first has had its turn.
    #[inline]
    pub fn rotate(&mut self) {
        if self.ready.len() > 1 {
            self.ready.rotate_left(1);
        }
    }

    /// The first has no credit, or has ended.
    pub fn skip_first(&mut self) {
        self.ready.pop_front();
        if self.ready.is_empty() {
            self.promote_next_priority();
        }
    }

    fn promote_next_priority(&mut self) {
        if let Some(next) = self.lower_priorities.pop_last() {
            (self.ready_priority, self.ready) = next;
        }
    }
}

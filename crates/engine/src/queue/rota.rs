//! The consumers of a queue, and whose turn it is.
//!
//! Only consumers that may have room stand in line. One that turns out to have none steps out, and is
//! put back by whatever makes room. So a delivery costs the same however many consumers are full.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::ids::ConsumerId;

#[derive(Debug, Default)]
pub(crate) struct Rota {
    /// Ids rise, so the first is the one that has been here longest.
    members: BTreeSet<ConsumerId>,
    /// The members again, highest priority first.
    ranked: BTreeSet<(Reverse<i64>, ConsumerId)>,
    /// The line of the highest priority that has one. It is empty only if there is no other.
    /// In any line, some entries may have left.
    line: VecDeque<ConsumerId>,
    line_priority: i64,
    /// None of these is empty.
    lower_lines: BTreeMap<i64, VecDeque<ConsumerId>>,
    departures: usize,
    /// The one consumer that is served, in a queue with a single active consumer.
    pub active: Option<ConsumerId>,
    pub has_exclusive: bool,
}

impl Rota {
    pub fn members(&self) -> &BTreeSet<ConsumerId> {
        &self.members
    }

    /// Of the members with the highest priority, the one that has been here longest.
    pub fn highest_ranked(&self) -> Option<ConsumerId> {
        self.ranked.first().map(|&(_, consumer)| consumer)
    }

    pub fn join(&mut self, consumer: ConsumerId, priority: i64) {
        self.members.insert(consumer);
        self.ranked.insert((Reverse(priority), consumer));
    }

    /// Finding it in its line would take a search, so the lines are cleaned only now and then.
    pub fn leave(&mut self, consumer: ConsumerId, priority: i64) {
        self.members.remove(&consumer);
        self.ranked.remove(&(Reverse(priority), consumer));
        self.active = self.active.filter(|&active| active != consumer);
        self.has_exclusive = false;
        self.departures += 1;
        if self.members.is_empty() {
            *self = Self::default();
        } else if self.departures > self.members.len() {
            self.departures = 0;
            let clean = |line: &mut VecDeque<_>| {
                line.retain(|consumer| self.members.contains(consumer));
                line.shrink_to_fit();
                !line.is_empty()
            };
            self.lower_lines.retain(|_, line| clean(line));
            if !clean(&mut self.line) {
                self.promote_next_line();
            }
        }
    }

    /// Takes everyone out of line.
    pub fn clear_lines(&mut self) {
        self.line.clear();
        self.lower_lines.clear();
    }

    #[inline]
    pub fn line_up(&mut self, consumer: ConsumerId, priority: i64) {
        if !self.line.is_empty() && priority < self.line_priority {
            return self.lower_lines.entry(priority).or_default().push_back(consumer);
        }
        if !self.line.is_empty() && priority > self.line_priority {
            self.lower_lines.insert(self.line_priority, std::mem::take(&mut self.line));
        }
        self.line_priority = priority;
        self.line.push_back(consumer);
    }

    #[inline]
    pub fn first(&self) -> Option<ConsumerId> {
        self.line.front().copied()
    }

    /// The first has had its turn.
    #[inline]
    pub fn rotate(&mut self) {
        if self.line.len() > 1 {
            self.line.rotate_left(1);
        }
    }

    /// The first has no room, or has left.
    pub fn step_out(&mut self) {
        self.line.pop_front();
        if self.line.is_empty() {
            self.promote_next_line();
        }
    }

    fn promote_next_line(&mut self) {
        if let Some(next) = self.lower_lines.pop_last() {
            (self.line_priority, self.line) = next;
        }
    }
}

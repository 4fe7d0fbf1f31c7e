//! The consumers of a queue, and whose turn it is.
//!
//! Only consumers that may have room stand in line. One that turns out to have none steps out, and is
//! put back by whatever makes room. So a delivery costs the same however many consumers are full.

use std::collections::{BTreeSet, VecDeque};

use crate::ids::ConsumerId;

#[derive(Debug, Default)]
pub(crate) struct Rota {
    /// Ids rise, so the first is the one that has been here longest.
    members: BTreeSet<ConsumerId>,
    /// A line for each consumer priority, highest first. None is empty; some entries may have left.
    lines: Vec<(i64, VecDeque<ConsumerId>)>,
    departures: usize,
    /// The one consumer that is served, in a queue with a single active consumer.
    pub active: Option<ConsumerId>,
    pub has_exclusive: bool,
}

impl Rota {
    pub fn members(&self) -> &BTreeSet<ConsumerId> {
        &self.members
    }

    pub fn join(&mut self, consumer: ConsumerId) {
        self.members.insert(consumer);
    }

    /// Finding it in its line would take a search, so the lines are cleaned only now and then.
    pub fn leave(&mut self, consumer: ConsumerId) {
        self.members.remove(&consumer);
        self.active = self.active.filter(|&active| active != consumer);
        self.has_exclusive = false;
        self.departures += 1;
        if self.departures > self.members.len() {
            self.departures = 0;
            self.lines.retain_mut(|(_, line)| {
                line.retain(|consumer| self.members.contains(consumer));
                !line.is_empty()
            });
        }
    }

    /// Takes everyone out of line.
    pub fn disband(&mut self) {
        self.lines.clear();
        self.active = None;
    }

    pub fn line_up(&mut self, consumer: ConsumerId, priority: i64) {
        match self.lines.binary_search_by(|(other, _)| priority.cmp(other)) {
            Ok(index) => self.lines[index].1.push_back(consumer),
            Err(index) => self.lines.insert(index, (priority, [consumer].into())),
        }
    }

    #[inline]
    pub fn first(&self) -> Option<ConsumerId> {
        self.lines.first()?.1.front().copied()
    }

    /// The first has had its turn.
    #[inline]
    pub fn rotate(&mut self) {
        let line = &mut self.lines[0].1;
        if line.len() > 1 {
            line.rotate_left(1);
        }
    }

    /// The first has no room, or has left.
    pub fn step_out(&mut self) {
        self.lines[0].1.pop_front();
        if self.lines[0].1.is_empty() {
            self.lines.remove(0);
        }
    }
}

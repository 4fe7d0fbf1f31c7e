//! The count of work done under the lock, by which a busy connection or queue gives way to the others.
//!
//! The unit is a routing step: about one lookup in a table.

use std::cell::Cell;

/// One call of `Engine::submit`, or one round of serving queues, starts nothing new after this much.
pub const TURN_STEPS: u64 = 1 << 20;
/// For putting one message in a queue, or taking one out.
pub(crate) const MESSAGE_STEPS: u64 = 16;
/// For a request other than a publish or a settlement, beside what it is charged for its size.
pub(crate) const REQUEST_STEPS: u64 = 128;
/// Each known argument is searched for in a table.
pub(crate) const ARGUMENT_STEPS_PER_BYTE: u64 = 4;

#[derive(Debug, Default)]
pub(crate) struct WorkMeter {
    /// In a cell, because work that changes nothing counts too.
    steps: Cell<u64>,
    /// When the queues that are being served must give way.
    slice_end: TurnEnd,
}

/// The count at which a turn is over.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TurnEnd(u64);

impl WorkMeter {
    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    #[inline]
    pub fn add(&self, steps: u64) {
        self.steps.set(self.steps() + steps);
    }

    /// For looking at each of so many things.
    #[inline]
    pub fn add_each(&self, count: usize) {
        self.add(count as u64);
    }

    /// For writing a message's properties anew, which goes through its headers several times.
    pub fn add_rewrite(&self, properties: &[u8]) {
        self.add_each(properties.len() / 2);
    }

    #[inline]
    pub fn begin_turn(&self) -> TurnEnd {
        TurnEnd(self.steps() + TURN_STEPS)
    }

    /// A round of serving queues begins.
    pub fn begin_slice(&mut self) {
        self.slice_end = self.begin_turn();
    }

    /// Whether the queue that is being served must give way, though it has more to do.
    #[inline]
    pub fn is_slice_over(&self) -> bool {
        self.is_past(self.slice_end)
    }

    #[inline]
    pub fn is_past(&self, end: TurnEnd) -> bool {
        self.steps() >= end.0
    }
}

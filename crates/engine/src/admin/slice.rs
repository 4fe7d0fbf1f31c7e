//! How much a job may do before clients have their turn again.

use std::collections::VecDeque;

use crate::meter::{TurnEnd, WorkMeter};

/// So many queues, exchanges or steps of an import. The dearest of those takes about 10 µs.
pub(super) const JOB_SLICE: usize = 128;

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub(super) enum Step<T> {
    Done(T),
    /// There is more to do at once.
    Continue,
    /// The job waits for the disk, or for an auth backend.
    Wait,
}

impl<T> Step<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Done(result) => Step::Done(convert(result)),
            Self::Continue => Step::Continue,
            Self::Wait => Step::Wait,
        }
    }
}

pub(super) struct Slice {
    items_left: usize,
    turn_end: TurnEnd,
}

impl Slice {
    pub fn new(meter: &WorkMeter) -> Self {
        Self { items_left: JOB_SLICE, turn_end: meter.begin_turn() }
    }

    /// Counts one more item, unless the slice is over.
    pub fn admits(&mut self, meter: &WorkMeter) -> bool {
        let is_admitted = self.items_left > 0 && !meter.is_past(self.turn_end);
        self.items_left -= usize::from(is_admitted);
        is_admitted
    }

    /// The next of the items, unless the slice is over.
    pub fn next<T>(&mut self, meter: &WorkMeter, items: &mut VecDeque<T>) -> Option<T> {
        items.pop_front_if(|_| self.admits(meter))
    }
}

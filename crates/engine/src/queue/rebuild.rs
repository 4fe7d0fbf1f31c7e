//! Makes a queue's contents consistent again after records or bodies were lost.

use super::contents::Contents;
use super::level::MessageState;
use crate::ids::{Map, MessageId, Time};
use crate::record::Event;

impl Contents {
    /// Keeps the messages that have a size, and counts them anew. Returns how many others there were.
    pub fn rebuild(&mut self, size_of: impl Fn(MessageId) -> Option<u32>) -> u64 {
        let old = std::mem::take(self);
        // The entries come in order, so each message keeps its latest time.
        let dues: Map<MessageId, Time> = old.dues.upcoming().map(|entry| (entry.id, entry.at)).collect();
        let mut lost = 0;
        for state in MessageState::ALL {
            for (id, level) in old.places_after(state, None).map(|place| (place.id, place.level)) {
                let Some(size) = size_of(id) else {
                    lost += 1;
                    continue;
                };
                _ = self.apply(id, Event::Arrived { level, size, traits: old.traits() });
                if state == MessageState::Waiting {
                    let until = dues.get(&id).copied().unwrap_or_default();
                    _ = self.apply(id, Event::Postponed { level, size, until });
                }
                self.copy_setbacks(&old, id);
                if old.is_finished_late(id) {
                    _ = self.apply(id, Event::FinishedLate);
                }
            }
        }
        for id in old.leaving().ids().filter(|id| old.locate(*id).is_none()) {
            match old.leaving().fate_of(id).zip(size_of(id)) {
                Some((fate, _)) => {
                    _ = self.apply(id, Event::Condemned(fate));
                    self.copy_setbacks(&old, id);
                }
                None => lost += 1,
            }
        }
        old.levels().iter().for_each(|level| self.level(level.priority).mark = level.mark);
        (self.expiries, self.eras) = (old.expiries, old.eras);
        lost
    }

    pub fn was_restored(&self, id: MessageId) -> bool {
        Some(id) <= self.restored_through
    }

    fn copy_setbacks(&mut self, old: &Self, id: MessageId) {
        _ = self.apply(id, Event::Failed { count: old.failure_count(id) });
        _ = self.apply(id, Event::Lost { count: old.loss_count(id) });
    }
}

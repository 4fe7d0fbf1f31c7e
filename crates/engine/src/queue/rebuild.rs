//! Makes a queue's contents consistent again after records or bodies were lost.

use leveret_model::{Map, MessageId, MessageState, Time};

use super::contents::Contents;
use crate::journal::record::QueueEvent;

impl Contents {
    /// Keeps the messages that have a size, and counts them anew. Returns how many others there were.
    pub fn rebuild(&mut self, size_of: impl Fn(MessageId) -> Option<u32>) -> u64 {
        let old = std::mem::take(self);
        // The entries come in order, so each message keeps its latest time.
        let dues: Map<MessageId, Time> = old.dues.upcoming().map(|entry| (entry.id, entry.at)).collect();
        let mut lost = 0;
        for state in MessageState::ALL {
            for (id, level) in old.positions_after(state, None).map(|position| (position.id, position.level))
            {
                let Some(size) = size_of(id) else {
                    lost += 1;
                    continue;
                };
                _ = self.apply(id, QueueEvent::Arrived { level, size, flags: old.flags() });
                if state == MessageState::Waiting {
                    let until = dues.get(&id).copied().unwrap_or_default();
                    _ = self.apply(id, QueueEvent::Postponed { level, size, until });
                }
                self.copy_redeliveries(&old, id);
                if old.is_finished_late(id) {
                    _ = self.apply(id, QueueEvent::FinishedLate);
                }
            }
        }
        for id in old.finalizing().ids().filter(|id| old.locate(*id).is_none()) {
            match old.finalizing().action_for(id).zip(size_of(id)) {
                Some((action, _)) => {
                    _ = self.apply(id, QueueEvent::RejectedOnArrival(action));
                    self.copy_redeliveries(&old, id);
                }
                None => lost += 1,
            }
        }
        old.levels().iter().for_each(|level| self.level(level.priority).mark = level.mark);
        (self.expiries, self.features) = (old.expiries, old.features);
        lost
    }

    fn copy_redeliveries(&mut self, old: &Self, id: MessageId) {
        _ = self.apply(id, QueueEvent::Failed { count: old.failure_count(id) });
        _ = self.apply(id, QueueEvent::Lost { count: old.loss_count(id) });
    }
}

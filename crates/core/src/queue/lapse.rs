//! Late answers, to deliveries whose message has gone back to the queue by a timeout.

use super::Queue;
use crate::connection::channel::Verdict;
use crate::ids::{ChannelId, MessageId};
use crate::log::Log;
use crate::record::Event;

impl Queue {
    /// Whether the message is still here, and has been given to nobody since this delivery.
    pub fn awaits_late_answer(&self, id: MessageId, delivery: (ChannelId, u64)) -> bool {
        self.lapsed.get(&id) == Some(&delivery) && self.contents.locate(id).is_some()
    }

    /// Returns whether the answer is to settle the message. Its delivery has then not failed after all.
    pub fn end_lapse(
        &mut self,
        log: &mut Log,
        id: MessageId,
        delivery: (ChannelId, u64),
        verdict: Verdict,
    ) -> bool {
        let settles = self.awaits_late_answer(id, delivery) && !matches!(verdict, Verdict::Requeue(_));
        if self.lapsed.get(&id) == Some(&delivery) {
            self.lapsed.remove(&id);
        }
        if settles {
            self.record(log, id, Event::Failed { count: self.contents.failure_count(id).saturating_sub(1) });
        }
        settles
    }
}

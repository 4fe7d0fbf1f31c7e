//! Late answers, to deliveries whose message has gone back to the queue by a timeout.

use std::ops::RangeInclusive;

use super::Queue;
use super::deduplication::Keys;
use crate::connection::channel::Verdict;
use crate::fate::{Fate, Outcome};
use crate::ids::{ChannelId, MessageId, QueueId};
use crate::log::Log;
use crate::name::Name;
use crate::receipt::ReceiptRequest;
use crate::record::Event;

/// A delivery that has timed out. Its message has gone to nobody since.
#[derive(Debug)]
pub(crate) struct Lapse {
    pub delivery: (ChannelId, u64),
    /// Set once the message has died.
    pub death: Option<Box<Died>>,
}

/// What an ack needs that comes after its message has died.
#[derive(Debug)]
pub(crate) struct Died {
    pub message_id: Option<Name>,
    pub keys: Option<Keys>,
    pub receipt: Option<ReceiptRequest>,
    /// Its dead letters have these sequence numbers, and are in some of these queues.
    pub letters: RangeInclusive<u64>,
    pub queues: Vec<QueueId>,
}

/// What a late answer has to do.
#[derive(Debug)]
pub(crate) enum LateAnswer {
    Nothing,
    /// The delivery has not failed after all, and the answer settles the message as any other would.
    Settles,
    /// It is the ack of a message that has died.
    Finishes(Box<Died>),
}

impl Queue {
    /// Whether the message is still here, and has been given to nobody since this delivery.
    pub fn awaits_late_answer(&self, id: MessageId, delivery: (ChannelId, u64)) -> bool {
        self.lapsed.get(&id).is_some_and(|it| it.delivery == delivery) && self.contents.locate(id).is_some()
    }

    pub fn end_lapse(
        &mut self,
        log: &mut Log,
        id: MessageId,
        delivery: (ChannelId, u64),
        verdict: Verdict,
    ) -> LateAnswer {
        let settles = self.awaits_late_answer(id, delivery) && !matches!(verdict, Verdict::Requeue(_));
        if self.lapsed.get(&id).is_none_or(|lapse| lapse.delivery != delivery) {
            return LateAnswer::Nothing;
        }
        let death = self.lapsed.remove(&id).and_then(|lapse| lapse.death);
        let count = self.contents.failure_count(id).saturating_sub(1);
        if settles {
            self.record(log, id, Event::Failed { count });
            return LateAnswer::Settles;
        }
        if verdict != Verdict::Ack {
            return LateAnswer::Nothing;
        }
        // Its dead letter has not been sent yet, and now need not be.
        if self.contents.leaving().fate_of(id).is_some_and(|it| matches!(it.outcome(), Outcome::Died(_))) {
            self.record(log, id, Event::Failed { count });
            self.record(log, id, Event::Amended(Fate::Ended(Outcome::Acked)));
        }
        death.map_or(LateAnswer::Nothing, LateAnswer::Finishes)
    }
}

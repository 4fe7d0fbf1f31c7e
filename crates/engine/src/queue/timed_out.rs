//! The deliveries whose message has gone back to the queue by a timeout, and to nobody since. Their consumers
//! may still ack.

use std::ops::RangeInclusive;

use leveret_model::{DeliveryTag, Map, MessageId, Name, QueueId, ReceiptRequest, SessionId};
use minicbor::{Decode, Encode};

use super::deduplication::Keys;

/// What an ack needs that comes after its message has died. A cluster journals it with the delivery's connection.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct DeadMessage {
    #[n(0)]
    pub id: MessageId,
    #[n(1)]
    pub message_id: Option<Name>,
    #[n(2)]
    pub keys: Option<Keys>,
    #[n(3)]
    pub receipt: Option<ReceiptRequest>,
    /// Its dead letters have these sequence numbers, and are in some of these queues.
    #[n(4)]
    pub dead_letters: RangeInclusive<u64>,
    #[n(5)]
    pub queues: Vec<QueueId>,
}

#[derive(Debug)]
struct TimedOutDelivery {
    delivery: (SessionId, DeliveryTag),
    dead: Option<Box<DeadMessage>>,
}

#[derive(Debug, Default)]
pub(super) struct TimedOutDeliveries(Map<MessageId, TimedOutDelivery>);

impl TimedOutDeliveries {
    pub fn contains(&self, id: MessageId) -> bool {
        self.0.contains_key(&id)
    }

    pub fn is_latest(&self, id: MessageId, delivery: (SessionId, DeliveryTag)) -> bool {
        self.0.get(&id).is_some_and(|it| it.delivery == delivery)
    }

    pub fn dead(&self, id: MessageId) -> Option<((SessionId, DeliveryTag), &DeadMessage)> {
        self.0.get(&id).and_then(|it| Some((it.delivery, it.dead.as_deref()?)))
    }

    pub fn insert(&mut self, id: MessageId, delivery: (SessionId, DeliveryTag)) {
        self.0.insert(id, TimedOutDelivery { delivery, dead: None });
    }

    pub fn note_death(&mut self, dead: DeadMessage) {
        self.0.entry(dead.id).and_modify(|it| it.dead = Some(Box::new(dead)));
    }

    /// The message is being delivered again.
    #[inline]
    pub fn forget(&mut self, id: MessageId) {
        if !self.0.is_empty() {
            self.0.remove(&id);
        }
    }

    /// `None` unless this delivery is the message's latest. The inner value is there if the message has died.
    pub fn take(
        &mut self,
        id: MessageId,
        delivery: (SessionId, DeliveryTag),
    ) -> Option<Option<Box<DeadMessage>>> {
        self.is_latest(id, delivery).then(|| self.0.remove(&id)?.dead)
    }
}

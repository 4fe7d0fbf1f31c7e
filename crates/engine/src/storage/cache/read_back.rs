//! Messages that were read from disk for a queue that is about to need them.

use std::collections::VecDeque;

use leveret_model::{Map, Message, MessageId};

use super::cost;

const IDLE_CAPACITY: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct ReadBack {
    messages: Map<MessageId, Message>,
    /// Oldest first. It may name messages that have gone.
    order: VecDeque<MessageId>,
    /// How many of `order` the latest read brought.
    latest_count: usize,
    bytes: usize,
}

impl ReadBack {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        self.messages.get(&id)
    }

    /// Makes room by dropping the oldest, whose queues will ask again if they must. What is inserted
    /// outlasts the next call, even if it alone is over the budget: a `basic.get` is offered again only
    /// after the next read has begun, and two of them could take each other's message for ever.
    pub fn insert(&mut self, messages: Vec<(MessageId, Message)>, budget_bytes: usize) {
        let arriving_bytes: usize = messages.iter().map(|(_, message)| cost(message)).sum();
        while let Some(&oldest) = self.order.front()
            && self.order.len() > self.latest_count
            && (self.bytes + arriving_bytes > budget_bytes || !self.messages.contains_key(&oldest))
        {
            self.order.pop_front();
            self.remove(oldest);
        }
        if self.order.len() > 2 * self.messages.len() + IDLE_CAPACITY {
            self.order.retain(|id| self.messages.contains_key(id));
        }
        self.bytes += arriving_bytes;
        let earlier_count = self.order.len();
        for (id, message) in messages {
            match self.messages.insert(id, message) {
                Some(twin) => self.bytes -= cost(&twin),
                None => self.order.push_back(id),
            }
        }
        self.latest_count = self.order.len() - earlier_count;
    }

    #[inline]
    pub fn remove(&mut self, id: MessageId) -> Option<Message> {
        self.messages.remove(&id).inspect(|message| self.bytes -= cost(message))
    }
}

//! The messages that a link has got from its source, and that its destination has not taken yet.

use std::collections::{BTreeMap, VecDeque};

use leveret_model::{DeliveryTag, Message, SourceId};

#[derive(Clone, Debug)]
pub(crate) struct Held {
    /// Tags rise in the order of delivery.
    pub tag: DeliveryTag,
    pub id: SourceId,
    pub redelivered: bool,
    pub message: Message,
}

/// Each message is in one of its lists, except while a caller has it.
#[derive(Default)]
pub(crate) struct Window {
    /// In the order of delivery.
    unsent: VecDeque<Held>,
    /// By the numbers of their publishes.
    unconfirmed: BTreeMap<u64, Held>,
    /// The destination had no room for them. Nothing is sent while there are any.
    refused: Vec<Held>,
    /// The destination had no route for them.
    unroutable: Vec<Held>,
    bytes: usize,
}

impl Window {
    pub fn len(&self) -> usize {
        self.unsent.len() + self.unconfirmed.len() + self.refused.len() + self.unroutable.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed.len()
    }

    pub fn unroutable(&self) -> usize {
        self.unroutable.len()
    }

    pub fn has_refused(&self) -> bool {
        !self.refused.is_empty()
    }

    pub fn oldest(&self) -> Option<&Held> {
        let others = self.unconfirmed.values().chain(&self.refused).chain(&self.unroutable);
        others.chain(self.unsent.front()).min_by_key(|held| held.tag)
    }

    pub fn add(&mut self, held: Held) {
        self.bytes += held.message.encoded_len();
        self.unsent.push_back(held);
    }

    pub fn next_unsent(&mut self) -> Option<Held> {
        self.unsent.pop_front()
    }

    /// For the message that `next_unsent` has just given.
    pub fn put_back(&mut self, held: Held) {
        self.unsent.push_front(held);
    }

    pub fn sent(&mut self, number: u64, held: Held) {
        self.unconfirmed.insert(number, held);
    }

    pub fn answered(&mut self, last: u64, count: u64) -> Vec<Held> {
        let numbers = last.saturating_sub(count.saturating_sub(1))..=last;
        self.unconfirmed.extract_if(numbers, |_, _| true).map(|(_, held)| held).collect()
    }

    pub fn refuse(&mut self, held: Vec<Held>) {
        self.refused.extend(held);
    }

    pub fn hold_unroutable(&mut self, held: impl IntoIterator<Item = Held>) {
        self.unroutable.extend(held);
    }

    /// The message leaves for good.
    pub fn finish(&mut self, held: &Held) {
        self.bytes -= held.message.encoded_len();
    }

    /// Has all messages sent again in their order. No answer to an earlier publish may come afterwards.
    pub fn resend_all(&mut self) {
        self.unsent.extend(std::mem::take(&mut self.unconfirmed).into_values());
        self.unsent.extend(self.refused.drain(..).chain(self.unroutable.drain(..)));
        self.unsent.make_contiguous().sort_by_key(|held| held.tag);
    }
}

//! Messages that were read from disk for a queue that is about to need them.

use std::collections::BTreeMap;

use crate::ids::{Map, MessageId};
use crate::message::Message;

/// What a message costs here beside its own bytes: its place in the map, and in its load.
pub(super) const OVERHEAD_BYTES: usize = 128;

/// The messages of one read. They may share buffers, so all count until the last has gone.
#[derive(Debug)]
struct Load {
    ids: Vec<MessageId>,
    remaining: usize,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct ReadBack {
    messages: Map<MessageId, (Message, u64)>,
    loads: BTreeMap<u64, Load>,
    load_count: u64,
    bytes: usize,
}

impl ReadBack {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn loads(&self) -> usize {
        self.loads.len()
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        self.messages.get(&id).map(|(message, _)| message)
    }

    /// Makes room by dropping the oldest loads, whose queues will ask again if they must.
    pub fn insert(&mut self, mut messages: Vec<(MessageId, Message)>, budget_bytes: usize) {
        let bytes = messages.iter().map(|(_, message)| message.encoded_len() + OVERHEAD_BYTES).sum();
        while self.bytes + bytes > budget_bytes
            && let Some((number, oldest)) = self.loads.pop_first()
        {
            self.bytes -= oldest.bytes;
            for id in oldest.ids {
                if self.messages.get(&id).is_some_and(|(_, load)| *load == number) {
                    self.messages.remove(&id);
                }
            }
        }
        messages.retain(|(id, _)| !self.messages.contains_key(id));
        if messages.is_empty() {
            return;
        }
        self.load_count += 1;
        self.bytes += bytes;
        let ids = messages.iter().map(|(id, _)| *id).collect();
        self.loads.insert(self.load_count, Load { ids, remaining: messages.len(), bytes });
        self.messages.extend(messages.into_iter().map(|(id, message)| (id, (message, self.load_count))));
    }

    pub fn remove(&mut self, id: MessageId) {
        let Some((_, number)) = self.messages.remove(&id) else { return };
        let load = self.loads.get_mut(&number).expect("a load outlives its messages");
        load.remaining -= 1;
        if load.remaining == 0 {
            self.bytes -= load.bytes;
            self.loads.remove(&number);
        }
    }
}

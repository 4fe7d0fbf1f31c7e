//! The streams' chunks that are in memory. They have a budget of their own, so that a replay cannot push out the
//! heads of queues.

use std::collections::VecDeque;

use bytes::BytesMut;
use leveret_model::{Envelope, Message, MessageId, Time};

use super::cost;
use super::read_back::{Allowance, ReadBack};
use super::recent::encode_in;
use crate::journal::batches::PendingBatches;

#[derive(Debug)]
pub(crate) struct ChunkCache {
    /// For the newest chunks, and as much again for those that were read from disk.
    budget_bytes: usize,
    /// In the order of their ids. They leave in that order, so none keeps the memory of an arena for long.
    newest: VecDeque<(MessageId, Message)>,
    newest_bytes: usize,
    arena: BytesMut,
    read_back: ReadBack,
    allowance: Allowance,
}

impl ChunkCache {
    pub fn new(budget_bytes: usize) -> Self {
        let (newest, newest_bytes, arena, read_back, allowance) = Default::default();
        Self { budget_bytes: budget_bytes / 2, newest, newest_bytes, arena, read_back, allowance }
    }

    pub fn bytes(&self) -> usize {
        self.newest_bytes + self.read_back.bytes()
    }

    #[inline]
    pub fn insert(&mut self, id: MessageId, chunk: &Envelope<'_>, arrival: Time) -> &Message {
        let message = encode_in(&mut self.arena, chunk, arrival);
        self.newest_bytes += cost(&message);
        &self.newest.push_back_mut((id, message)).1
    }

    /// Whether the chunk, and each one after it, has been in memory since it arrived.
    #[inline]
    pub fn is_new(&self, id: MessageId) -> bool {
        self.newest.front().is_some_and(|(oldest, _)| *oldest <= id)
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        if !self.is_new(id) {
            return self.read_back.get(id);
        }
        let index = self.newest.binary_search_by_key(&id, |(id, _)| *id).ok()?;
        Some(&self.newest[index].1)
    }

    /// A chunk that is not yet durable stays.
    pub fn trim(&mut self, journal: &PendingBatches) {
        while self.newest_bytes > self.budget_bytes
            && let Some((_, message)) = self.newest.pop_front_if(|(id, _)| journal.has_synced(*id))
        {
            self.newest_bytes -= cost(&message);
        }
    }

    /// How many bytes one of `readers` may have ahead of it, and how many all of them may read at once.
    pub fn read_allowance(&mut self, readers: usize) -> (usize, usize) {
        self.allowance.share(self.budget_bytes, readers)
    }

    pub fn loaded(&mut self, chunks: Vec<(MessageId, Message)>) {
        self.read_back.insert(chunks, self.budget_bytes);
    }
}

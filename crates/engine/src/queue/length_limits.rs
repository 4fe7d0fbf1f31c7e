//! What a queue's `x-max-length`, `x-max-length-bytes` and `x-overflow` mean for its next message.

use super::contents::Contents;
use super::rules::{Overflow, Rules};
use super::tally::Tally;
use crate::journal::record::MessageFlags;

#[derive(Clone, Copy)]
pub(crate) struct LengthLimits<'a> {
    rules: &'a Rules,
    contents: &'a Contents,
}

impl<'a> LengthLimits<'a> {
    #[inline]
    pub(super) fn new(rules: &'a Rules, contents: &'a Contents) -> Self {
        Self { rules, contents }
    }

    #[inline]
    fn are_exceeded(self, counted: Tally, more_messages: u64, more_bytes: u64) -> bool {
        counted.count + more_messages > self.rules.max_length
            || counted.bytes + more_bytes > self.rules.max_length_bytes
    }

    /// Waiting messages count, or an outage of the consumers would lift the limit.
    #[inline]
    pub fn refuse(self, messages: u64, bytes: u64) -> bool {
        self.rules.overflow != Overflow::DropHead && self.are_exceeded(self.contents.idle(), messages, bytes)
    }

    /// Whether the queue would neither take nor dead-letter a message of this size.
    pub fn refuse_outright(self, bytes: u64) -> bool {
        self.refuse(1, bytes) && !self.rules.dead_letters_refusals()
    }

    /// Whether these would neither be refused nor push another message out.
    pub fn have_room_for(self, messages: u64, bytes: u64) -> bool {
        !self.refuse(messages, bytes) && !self.are_exceeded(self.contents.ready(), messages, bytes)
    }

    /// The most messages, and the most bytes, that `have_room_for` allows.
    pub fn room(self) -> (u64, u64) {
        let Rules { max_length, max_length_bytes, overflow, .. } = *self.rules;
        let counted =
            if overflow == Overflow::DropHead { self.contents.ready() } else { self.contents.idle() };
        (max_length.saturating_sub(counted.count), max_length_bytes.saturating_sub(counted.bytes))
    }

    /// Whether a message of this size would push an older one out.
    pub fn push_out_for(self, bytes: u64) -> bool {
        let ready = self.contents.ready();
        self.rules.overflow == Overflow::DropHead && ready.count > 0 && self.are_exceeded(ready, 1, bytes)
    }

    pub fn must_drop_head(self) -> bool {
        self.rules.overflow == Overflow::DropHead
            && self.are_exceeded(self.contents.ready(), 0, 0)
            && !self.contents.flags().has(MessageFlags::IS_RECEIPT)
    }
}

//! What a queue remembers about its dead letters. A restart forgets all of it.

use std::collections::VecDeque;
use std::mem::discriminant;

use leveret_model::{MessageId, Time};

use super::finalizing::Finalizing;
use crate::journal::action::PendingAction;

const IDLE_CAPACITY: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct DeadLetters {
    /// The messages that consumers have given up, so that their dead letters keep that order.
    given_up: VecDeque<MessageId>,
    /// When a dead letter that no queue took is tried again.
    retry_at: Option<Time>,
    is_unroutable: bool,
}

impl DeadLetters {
    pub(super) fn note_given_up(&mut self, id: MessageId) {
        self.given_up.push_back(id);
    }

    pub(super) fn given_up(&self) -> impl Iterator<Item = MessageId> {
        self.given_up.iter().copied()
    }

    /// The next of the finalizing messages to deal with.
    pub(super) fn next_among(&mut self, finalizing: &Finalizing) -> Option<(MessageId, PendingAction)> {
        while self.given_up.pop_front_if(|id| finalizing.action_for(*id).is_none()).is_some() {}
        if self.given_up.is_empty() {
            self.given_up.shrink_to(IDLE_CAPACITY);
        }
        let first = finalizing.first()?;
        let oldest = self.given_up.front().and_then(|&id| Some((id, finalizing.action_for(id)?)));
        // An unguarded dead letter can get stuck, so it must not go before the other kinds.
        Some(oldest.filter(|(_, action)| discriminant(action) == discriminant(&first.1)).unwrap_or(first))
    }

    pub fn retry_at(&self) -> Option<Time> {
        self.retry_at
    }

    pub fn retry_later(&mut self, at: Time) {
        self.retry_at = Some(at);
    }

    /// Returns whether there was one.
    pub(super) fn cancel_retry_delay(&mut self) -> bool {
        self.retry_at.take().is_some()
    }

    /// Returns whether this is the first in a row that no queue took, which is the one to log.
    pub fn note_routing(&mut self, is_unroutable: bool) -> bool {
        !std::mem::replace(&mut self.is_unroutable, is_unroutable) && is_unroutable
    }
}

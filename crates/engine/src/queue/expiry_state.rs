//! What a queue remembers in order to expire its messages, and itself. A restart forgets all of it.

use leveret_model::{MessageId, Set, Time};

#[derive(Debug)]
pub(super) struct Expiry {
    /// `x-expires` counts from here.
    pub last_used: Time,
    /// The latest time at which a message in the queue expires by its own time to live.
    latest: Time,
    /// The unacked messages that have expired out of turn, and so leave if they come back.
    overdue: Set<MessageId>,
}

impl Default for Expiry {
    fn default() -> Self {
        Self { last_used: Time::default(), latest: Time::NEVER, overdue: Set::default() }
    }
}

impl Expiry {
    /// For each arrival. Returns whether it expires sooner than a message before it.
    #[inline]
    pub fn is_out_of_turn(&mut self, expires_at: Time, is_only_message: bool) -> bool {
        let is_in_turn = expires_at >= self.latest || is_only_message;
        if is_in_turn {
            self.latest = expires_at;
        }
        !is_in_turn
    }

    pub fn mark_overdue(&mut self, id: MessageId) {
        self.overdue.insert(id);
    }

    pub fn is_overdue(&self, id: MessageId) -> bool {
        self.overdue.contains(&id)
    }

    #[inline]
    pub fn forget(&mut self, id: MessageId) {
        if !self.overdue.is_empty() {
            self.overdue.remove(&id);
        }
    }

    pub fn shift(&mut self, ms: i64) {
        self.last_used = self.last_used.shifted(ms);
    }
}

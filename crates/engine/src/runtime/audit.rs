//! On whose behalf the engine is working, and the events that are on their way to `amq.rabbitmq.event`.

use std::collections::VecDeque;

use leveret_model::{AuditEvent, Origin};

/// Deleting an exchange makes an event for each of its bindings, in one step. Beyond this, events are dropped.
const MAX_PENDING: usize = 1 << 16;

#[derive(Debug, Default)]
pub(crate) struct Auditing {
    /// Set while a command or a client's request is carried out. Otherwise the broker acts by itself.
    pub origin: Origin,
    /// Whether anything is bound to the exchange. Without that, no event is even made.
    pub has_subscribers: bool,
    pending: VecDeque<(Origin, AuditEvent)>,
    dropped: u64,
}

impl Auditing {
    /// For an event that the trail does not keep, such as a new connection.
    #[inline]
    pub fn publish(&mut self, describe: impl FnOnce(&Origin) -> (Origin, AuditEvent)) {
        if self.has_subscribers && self.pending.len() < MAX_PENDING {
            self.pending.push_back(describe(&self.origin));
        } else {
            self.dropped += u64::from(self.has_subscribers);
        }
    }

    #[inline]
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn next_pending(&mut self) -> Option<(Origin, AuditEvent)> {
        self.pending.pop_front()
    }

    pub fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}

//! Since when a queue has deduplication, groups or a ledger, which apply only to the messages that came since.

use leveret_model::{MessageId, Time};
use minicbor::{Decode, Encode};

use super::id_source::IdSource;

/// The time since a feature was switched on for a queue. It applies to the messages that came within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct EnabledSince {
    #[n(0)]
    pub after_sequence: u64,
    #[n(1)]
    pub since: Time,
}

impl EnabledSince {
    #[inline]
    pub fn covers(self, id: MessageId) -> bool {
        id.sequence() > self.after_sequence
    }

    /// A ledger with this time to live knows of every message that has come since.
    pub fn kept_since(self, ttl_ms: u64, now: Time) -> Time {
        self.since.max(Time(now.0.saturating_sub(ttl_ms)))
    }
}

/// A ledger that has been switched off. It finishes the histories that it has begun.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct LedgerEnd {
    /// The last message that can have a history.
    #[n(0)]
    pub last_sequence: u64,
    #[n(1)]
    pub ttl_ms: u64,
    #[n(2)]
    pub ids: IdSource,
    /// When the last of those messages had left.
    #[n(3)]
    pub drained_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Features {
    #[n(0)]
    pub deduplication: Option<EnabledSince>,
    #[n(1)]
    pub groups: Option<EnabledSince>,
    #[n(2)]
    pub ledger: Option<EnabledSince>,
    #[n(3)]
    pub ledger_end: Option<Box<LedgerEnd>>,
}

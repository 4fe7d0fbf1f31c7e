//! Since when a queue has deduplication, groups or a ledger, which apply only to the messages that came since.

use minicbor::{Decode, Encode};

use super::Queue;
use super::ids::IdSource;
use crate::ids::{MessageId, Time};

/// The time since a feature was switched on for a queue. It applies to the messages that came within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Era {
    #[n(0)]
    pub after_sequence: u64,
    #[n(1)]
    pub since: Time,
}

impl Era {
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
pub(crate) struct Eras {
    #[n(0)]
    pub deduplication: Option<Era>,
    #[n(1)]
    pub groups: Option<Era>,
    #[n(2)]
    pub ledger: Option<Era>,
    #[n(3)]
    pub ledger_end: Option<Box<LedgerEnd>>,
}

impl Queue {
    /// The eras that its rules call for, given the one that would begin now.
    pub fn eras_due(&self, new: Era) -> Eras {
        let (eras, rules) = (&self.contents.eras, &self.rules);
        let (ledger, ledger_end) = self.ledger_era_due(new);
        Eras {
            deduplication: rules.deduplication.as_ref().map(|_| eras.deduplication.unwrap_or(new)),
            groups: rules.group_by.as_ref().map(|_| eras.groups.unwrap_or(new)),
            ledger,
            ledger_end,
        }
    }

    fn ledger_era_due(&self, new: Era) -> (Option<Era>, Option<Box<LedgerEnd>>) {
        let (Eras { ledger: era, ledger_end: end, .. }, now) = (&self.contents.eras, new.since);
        if let Some(ttl_ms) = self.rules.ledger_ttl_ms {
            let since = match &self.ledger {
                _ if end.is_some() => Some(now),
                // A longer time to live brings nothing back.
                Some(ledger) if ledger.ttl_ms < ttl_ms => Some(ledger.kept_since(now)),
                _ => None,
            };
            return (Some(era.map_or(new, |era| Era { since: since.unwrap_or(era.since), ..era })), None);
        }
        let ending = self.ledger.as_ref().map(|ledger| Box::new(ledger.end(new.after_sequence)));
        let Some(mut end) = end.clone().or(ending) else { return (None, None) };
        if !self.holds_any_through(end.last_sequence) {
            end.drained_at.get_or_insert(now);
        }
        let is_over = end.drained_at.is_some_and(|at| at.plus_ms(end.ttl_ms) <= now);
        if is_over { (None, None) } else { (*era, Some(end)) }
    }

    fn holds_any_through(&self, sequence: u64) -> bool {
        self.contents.id_sets().any(|ids| ids.first().is_some_and(|id| id.sequence() <= sequence))
    }

    /// Whether its ledger is switched off, and has finished its last history.
    pub fn has_drained_ledger(&self) -> bool {
        let end = self.contents.eras.ledger_end.as_ref();
        end.is_some_and(|end| end.drained_at.is_none() && !self.holds_any_through(end.last_sequence))
    }
}

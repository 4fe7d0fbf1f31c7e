//! The ids of the messages that had one correlation id, and have left a queue with a ledger.

use std::collections::BTreeSet;

use leveret_model::{Name, Set, Time};

use super::line::{LedgerEvent, Line, Moment};
use crate::journal::row::Row;
use crate::storage::index::key::Key;

/// Any number of messages may share a correlation id, so only the latest to leave are kept.
const MAX_DEPARTURES: usize = 100;

#[derive(Debug)]
pub(super) struct Correlated {
    key: Key,
    departures: BTreeSet<(Moment, Name)>,
}

impl Correlated {
    pub fn new(key: Key) -> Self {
        Self { key, departures: BTreeSet::new() }
    }

    pub fn key(&self) -> u64 {
        self.key.0
    }

    /// Passes over a row that has another key, or has expired.
    pub fn add(&mut self, row: Row<'_>, now: Time, is_readable: impl Fn(&[u8]) -> bool) {
        if Key(row.key, row.scope) == self.key
            && row.until > Some(now.0)
            && let Ok(Line(moment, LedgerEvent::Correlated(subject))) = minicbor::decode(row.value)
            && is_readable(subject.queue)
        {
            self.departures.insert((moment, subject.message_id[..].into()));
            if self.departures.len() > MAX_DEPARTURES {
                self.departures.pop_first();
            }
        }
    }

    /// Latest first, and each once.
    pub fn into_ids(self) -> Vec<Name> {
        let mut seen = Set::default();
        self.departures.into_iter().rev().map(|(_, id)| id).filter(|id| seen.insert(id.clone())).collect()
    }
}

//! From rows back to what happened. The index hands out rows that have expired, that nothing finishes, or
//! that it has twice, so all that reads the ledger goes through here.

use bytes::Bytes;
use leveret_model::{Map, MessageId, Time};

use super::line::{DUPLICATE_OWNERS, LedgerEvent, Line, Subject};
use crate::journal::id_set::IdSet;
use crate::journal::row::Row;

/// About 100,000 events. Only a producer that gives all its messages one id gets there.
const MAX_GATHERED_BYTES: usize = 8 << 20;

/// A copy of what a reader needs from the engine. It must be taken before the index is read.
#[derive(Debug)]
pub(crate) struct ReadView {
    now: Time,
    last_sequence: u64,
    /// The rows that were in memory.
    chunks: Vec<Bytes>,
    /// By scope.
    held: Map<u64, Vec<IdSet>>,
}

impl ReadView {
    pub fn new(now: Time, last_sequence: u64, chunks: Vec<Bytes>) -> Self {
        Self { now, last_sequence, chunks, held: Map::default() }
    }

    /// The queue with this scope holds these messages.
    pub fn include<'a>(&mut self, scope: u64, sets: impl Iterator<Item = &'a IdSet>) {
        self.held.entry(scope).or_default().extend(sets.filter(|ids| !ids.is_empty()).cloned());
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    pub(super) fn chunks(&self) -> Vec<Bytes> {
        self.chunks.clone()
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.chunks.iter().flat_map(|chunk| Row::all_in(chunk))
    }

    pub(super) fn holds(&self, scope: u64, owner: u64) -> bool {
        let has =
            |ids: &IdSet| [true, false].into_iter().any(|stored| ids.contains(MessageId::new(owner, stored)));
        owner > self.last_sequence || self.held.get(&scope).is_some_and(|sets| sets.iter().any(has))
    }
}

/// The history of a message in one queue, or of one duplicate. Its lines are in order.
pub(super) struct History<'a> {
    pub subject: Subject<'a>,
    /// The sequence number of its message.
    pub owner: u64,
    pub lines: Vec<Line<'a>>,
}

/// Copies of the rows under one key.
#[derive(Debug, Default)]
pub(super) struct Gathered(Vec<u8>);

impl Gathered {
    pub fn add(&mut self, row: Row<'_>) {
        if self.0.len() < MAX_GATHERED_BYTES {
            row.write(&mut self.0);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The histories that the ledger still keeps.
    pub fn histories(&self, view: &ReadView) -> Vec<History<'_>> {
        let decoded =
            Row::all_in(&self.0).filter_map(|row| Some((row, minicbor::decode::<Line<'_>>(row.value).ok()?)));
        let mut rows: Vec<_> = decoded.collect();
        rows.sort_by_key(|(row, line)| (row.scope, row.owner, line.rank()));
        rows.dedup_by_key(|(row, line)| (row.scope, row.owner, line.rank()));
        let together = rows.chunk_by(|(one, _), (next, _)| {
            (one.scope, one.owner) == (next.scope, next.owner) && one.owner < DUPLICATE_OWNERS
        });
        let histories = together.filter_map(|rows| {
            let (first, Line(_, LedgerEvent::Published(subject, ..) | LedgerEvent::Duplicate(subject, ..))) =
                &rows[0]
            else {
                return None;
            };
            let is_kept = match rows.iter().filter_map(|(row, _)| row.until).max() {
                Some(until) => until > view.now.0,
                None => view.holds(first.scope, first.owner),
            };
            is_kept.then(|| History {
                subject: *subject,
                owner: first.owner,
                lines: rows.iter().map(|(_, line)| line.clone()).collect(),
            })
        });
        histories.collect()
    }
}

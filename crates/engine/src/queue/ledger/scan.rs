//! The status of each message id in one queue's ledger.

use leveret_model::{Map, Outcome, Set, Time};

use super::history::{Gathered, History, ReadView};
use super::line::{LedgerEvent, UNKNOWN_ORIGINAL};
use crate::journal::row::Row;

/// An id that came several times has the best status among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatusKind {
    Dead,
    Pending,
    Done,
}

impl StatusKind {
    pub fn name(self) -> &'static str {
        ["dead", "pending", "done"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MessageStatus<'a> {
    pub message_id: &'a [u8],
    pub kind: StatusKind,
    pub outcome: Option<Outcome>,
    /// When it first came.
    pub published_at: Time,
    /// From 0 to 1: how far the scan has come. Ids come in the order of their hashes, which are even.
    pub progress: f64,
}

/// A question to the ledger, which takes a scan of the index.
#[derive(Debug)]
pub struct LedgerScan {
    /// The ledger knows of every message that has come since.
    pub kept_since: Time,
    scope: u64,
    view: ReadView,
}

impl LedgerScan {
    pub(crate) fn new(kept_since: Time, scope: u64, view: ReadView) -> Self {
        Self { kept_since, scope, view }
    }

    pub fn scope(&self) -> u64 {
        self.scope
    }

    /// `scan` passes on the index's rows of this scope, in the order of their keys. Each id is given to
    /// `emit` once. Either function ends the scan by returning false.
    ///
    /// An id that came only as a duplicate has its original's status, which takes a second scan to find.
    pub fn run<E>(
        &self,
        mut scan: impl FnMut(&mut dyn FnMut(Row<'_>) -> bool) -> Result<(), E>,
        mut emit: impl FnMut(MessageStatus<'_>) -> bool,
    ) -> Result<(), E> {
        let (mut duplicates, mut goes_on) = (Vec::new(), true);
        self.for_each_id(&mut scan, |histories, progress| {
            let (message_id, published_at) =
                (&histories[0].subject.message_id[..], histories[0].lines[0].0.0);
            let (kind, outcome) = status(histories);
            match original_of(histories) {
                Some(original) => {
                    duplicates.push((original, message_id.to_vec(), published_at, (kind, outcome)))
                }
                None => goes_on = emit(MessageStatus { message_id, kind, outcome, published_at, progress }),
            }
            goes_on
        })?;
        if duplicates.is_empty() || !goes_on {
            return Ok(());
        }

        let mut originals: Map<u64, _> = duplicates.iter().map(|duplicate| (duplicate.0, None)).collect();
        self.for_each_id(&mut scan, |histories, _| {
            let mut found = None;
            for history in histories {
                if let Some(original) = originals.get_mut(&history.owner) {
                    *original = Some(*found.get_or_insert_with(|| status(histories)));
                }
            }
            true
        })?;
        for (original, message_id, published_at, at_arrival) in duplicates {
            // An original without an id has no history. If it has left since, its outcome is unknown.
            let is_known = at_arrival.0 != StatusKind::Pending || self.view.holds(self.scope, original);
            let Some((kind, outcome)) = originals[&original].or(is_known.then_some(at_arrival)) else {
                continue;
            };
            if !emit(MessageStatus { message_id: &message_id, kind, outcome, published_at, progress: 1.0 }) {
                break;
            }
        }
        Ok(())
    }

    /// `visit` gets the histories of one id, oldest first, and how far the scan has come.
    fn for_each_id<E>(
        &self,
        scan: impl FnOnce(&mut dyn FnMut(Row<'_>) -> bool) -> Result<(), E>,
        mut visit: impl FnMut(&[History<'_>], f64) -> bool,
    ) -> Result<(), E> {
        let mut in_memory: Vec<_> = self.view.rows().filter(|row| row.scope == self.scope).collect();
        in_memory.sort_unstable_by_key(|row| row.key);
        let mut in_memory = in_memory.into_iter().peekable();
        let (mut gathered, mut key, mut goes_on) = (Gathered::default(), None, true);
        let mut take = |row: Option<Row<'_>>| {
            let finished = std::mem::replace(&mut key, row.map(|row| row.key));
            if finished != key && goes_on {
                let progress = finished.unwrap_or_default() as f64 / u64::MAX as f64;
                let mut histories = gathered.histories(&self.view);
                // Ids with the same key are very rare, but they are told apart.
                histories.sort_by_key(|history| (history.subject.message_id, history.lines[0].0));
                let mut ids =
                    histories.chunk_by(|one, next| one.subject.message_id == next.subject.message_id);
                goes_on = ids.all(|histories| visit(histories, progress));
                gathered.clear();
            }
            row.filter(|_| goes_on).inspect(|&row| gathered.add(row)).is_some()
        };
        scan(&mut |row| {
            std::iter::from_fn(|| in_memory.next_if(|it| it.key <= row.key)).all(|it| take(Some(it)))
                && take(Some(row))
        })?;
        if in_memory.all(|row| take(Some(row))) {
            take(None);
        }
        Ok(())
    }
}

/// If an id came only as duplicates: the sequence number of the message whose outcome it shares.
fn original_of(histories: &[History<'_>]) -> Option<u64> {
    let mut latest = None;
    for history in histories {
        let LedgerEvent::Duplicate(_, _, original, body_differs) = history.lines[0].1 else { return None };
        latest = original.filter(|_| !body_differs).or(latest);
    }
    latest
}

/// A consumer's copy takes the place of its original, and a duplicate counts only if nothing else is known.
fn status(histories: &[History<'_>]) -> (StatusKind, Option<Outcome>) {
    let original = |history: &History<'_>| match history.lines[0].1 {
        LedgerEvent::Published(.., original, _) => original,
        _ => None,
    };
    let replaced: Set<u64> = histories.iter().filter_map(original).collect();
    let first =
        histories.iter().rposition(|history| original(history) == Some(UNKNOWN_ORIGINAL)).unwrap_or(0);
    let statuses =
        histories[first..].iter().filter(|history| !replaced.contains(&history.owner)).map(|history| {
            let outcome = history.lines.iter().rev().find_map(|line| match line.1 {
                LedgerEvent::Left(action, ..) => Some(action.outcome()),
                LedgerEvent::Duplicate(_, true, _, false) => Some(Outcome::Acked),
                _ => None,
            });
            let kind = match (outcome, &history.lines[0].1) {
                (Some(Outcome::Acked | Outcome::Replayed), _) => StatusKind::Done,
                (Some(Outcome::Retried | Outcome::RetriedLater), _) => StatusKind::Pending,
                (Some(_), _) | (None, LedgerEvent::Duplicate(.., true)) => StatusKind::Dead,
                (None, _) => StatusKind::Pending,
            };
            (matches!(history.lines[0].1, LedgerEvent::Published(..)), kind, outcome)
        });
    let best = statuses.max_by_key(|&(was_queued, kind, _)| (was_queued, kind));
    best.map_or((StatusKind::Pending, None), |(_, kind, outcome)| (kind, outcome))
}

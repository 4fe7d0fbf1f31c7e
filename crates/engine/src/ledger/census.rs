//! Where each message id in one queue's ledger stands.

use super::story::{Gathered, Story, Vantage};
use super::{Happening, UNKNOWN_ORIGINAL};
use crate::fate::Outcome;
use crate::ids::{Map, Set, Time};
use crate::rows::Row;

/// An id that came several times stands as the best of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StandingKind {
    Dead,
    Pending,
    Done,
}

impl StandingKind {
    pub fn name(self) -> &'static str {
        ["dead", "pending", "done"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub message_id: &'a [u8],
    pub kind: StandingKind,
    pub outcome: Option<Outcome>,
    /// When it first came.
    pub published_at: Time,
    /// From 0 to 1: how far the census has come. Ids come in the order of their hashes, which are even.
    pub progress: f64,
}

/// A question to the ledger, which takes a scan of the index.
#[derive(Debug)]
pub struct Census {
    /// The ledger knows of every message that has come since.
    pub kept_since: Time,
    scope: u64,
    vantage: Vantage,
}

impl Census {
    pub(crate) fn new(kept_since: Time, scope: u64, vantage: Vantage) -> Self {
        Self { kept_since, scope, vantage }
    }

    pub fn scope(&self) -> u64 {
        self.scope
    }

    /// `scan` passes on the index's rows of this scope, in the order of their keys. Each id is given to
    /// `emit` once. Either function ends the census by returning false.
    ///
    /// An id that came only as a duplicate stands as its original does, which takes a second scan to find.
    pub fn run<E>(
        &self,
        mut scan: impl FnMut(&mut dyn FnMut(Row<'_>) -> bool) -> Result<(), E>,
        mut emit: impl FnMut(Standing<'_>) -> bool,
    ) -> Result<(), E> {
        let (mut duplicates, mut goes_on) = (Vec::new(), true);
        self.for_each_id(&mut scan, |stories, progress| {
            let (message_id, published_at) = (&stories[0].subject.message_id[..], stories[0].lines[0].0.0);
            let (kind, outcome) = standing(stories);
            match original_of(stories) {
                Some(original) => {
                    duplicates.push((original, message_id.to_vec(), published_at, (kind, outcome)))
                }
                None => goes_on = emit(Standing { message_id, kind, outcome, published_at, progress }),
            }
            goes_on
        })?;
        if duplicates.is_empty() || !goes_on {
            return Ok(());
        }

        let mut originals: Map<u64, _> = duplicates.iter().map(|duplicate| (duplicate.0, None)).collect();
        self.for_each_id(&mut scan, |stories, _| {
            let mut found = None;
            for story in stories {
                if let Some(original) = originals.get_mut(&story.owner) {
                    *original = Some(*found.get_or_insert_with(|| standing(stories)));
                }
            }
            true
        })?;
        for (original, message_id, published_at, at_arrival) in duplicates {
            // An original without an id has no story. If it has left since, its outcome is unknown.
            let is_known = at_arrival.0 != StandingKind::Pending || self.vantage.holds(self.scope, original);
            let Some((kind, outcome)) = originals[&original].or(is_known.then_some(at_arrival)) else {
                continue;
            };
            if !emit(Standing { message_id: &message_id, kind, outcome, published_at, progress: 1.0 }) {
                break;
            }
        }
        Ok(())
    }

    /// `visit` gets the stories of one id, oldest first, and how far the scan has come.
    fn for_each_id<E>(
        &self,
        scan: impl FnOnce(&mut dyn FnMut(Row<'_>) -> bool) -> Result<(), E>,
        mut visit: impl FnMut(&[Story<'_>], f64) -> bool,
    ) -> Result<(), E> {
        let mut in_memory: Vec<_> = self.vantage.rows().filter(|row| row.scope == self.scope).collect();
        in_memory.sort_unstable_by_key(|row| row.key);
        let mut in_memory = in_memory.into_iter().peekable();
        let (mut gathered, mut key, mut goes_on) = (Gathered::default(), None, true);
        let mut take = |row: Option<Row<'_>>| {
            let finished = std::mem::replace(&mut key, row.map(|row| row.key));
            if finished != key && goes_on {
                let progress = finished.unwrap_or_default() as f64 / u64::MAX as f64;
                let mut stories = gathered.stories(&self.vantage);
                // Ids with the same key are very rare, but they are told apart.
                stories.sort_by_key(|story| (story.subject.message_id, story.lines[0].0));
                let mut ids = stories.chunk_by(|one, next| one.subject.message_id == next.subject.message_id);
                goes_on = ids.all(|stories| visit(stories, progress));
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

/// If an id came only as duplicates: the sequence number of the message whose fate it shares.
fn original_of(stories: &[Story<'_>]) -> Option<u64> {
    let mut latest = None;
    for story in stories {
        let Happening::Duplicate(_, _, original, body_differs) = story.lines[0].1 else { return None };
        latest = original.filter(|_| !body_differs).or(latest);
    }
    latest
}

/// A consumer's copy takes the place of its original, and a duplicate counts only if nothing else is known.
fn standing(stories: &[Story<'_>]) -> (StandingKind, Option<Outcome>) {
    let original = |story: &Story<'_>| match story.lines[0].1 {
        Happening::Published(.., original) => original,
        _ => None,
    };
    let replaced: Set<u64> = stories.iter().filter_map(original).collect();
    let first = stories.iter().rposition(|story| original(story) == Some(UNKNOWN_ORIGINAL)).unwrap_or(0);
    let standings = stories[first..].iter().filter(|story| !replaced.contains(&story.owner)).map(|story| {
        let outcome = story.lines.iter().rev().find_map(|line| match line.1 {
            Happening::Left(fate, _) => Some(fate.outcome()),
            Happening::Duplicate(_, true, _, false) => Some(Outcome::Acked),
            _ => None,
        });
        let kind = match (outcome, &story.lines[0].1) {
            (Some(Outcome::Acked | Outcome::Replayed), _) => StandingKind::Done,
            (Some(Outcome::Retried | Outcome::RetriedLater), _) => StandingKind::Pending,
            (Some(_), _) | (None, Happening::Duplicate(.., true)) => StandingKind::Dead,
            (None, _) => StandingKind::Pending,
        };
        (matches!(story.lines[0].1, Happening::Published(..)), kind, outcome)
    });
    let best = standings.max_by_key(|&(was_queued, kind, _)| (was_queued, kind));
    best.map_or((StandingKind::Pending, None), |(_, kind, outcome)| (kind, outcome))
}

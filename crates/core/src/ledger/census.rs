//! Where each message id in one queue's ledger stands.

use super::story::{Gathered, Story, Vantage};
use super::{Happening, Line};
use crate::fate::Outcome;
use crate::ids::Time;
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
    pub fn run<E>(
        &self,
        scan: impl FnOnce(&mut dyn FnMut(Row<'_>) -> bool) -> Result<(), E>,
        mut emit: impl FnMut(Standing<'_>) -> bool,
    ) -> Result<(), E> {
        let mut in_memory: Vec<_> = self.vantage.rows().filter(|row| row.scope == self.scope).collect();
        in_memory.sort_unstable_by_key(|row| row.key);
        let mut in_memory = in_memory.into_iter().peekable();
        let (mut gathered, mut key, mut goes_on) = (Gathered::default(), None, true);
        let mut take = |row: Option<Row<'_>>| {
            let finished = std::mem::replace(&mut key, row.map(|row| row.key));
            if finished != key && goes_on {
                let progress = finished.unwrap_or_default() as f64 / u64::MAX as f64;
                goes_on = standings(&mut gathered.stories(&self.vantage), progress).all(&mut emit);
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

/// Ids with the same key are very rare, but they are told apart.
fn standings<'a>(stories: &mut [Story<'a>], progress: f64) -> impl Iterator<Item = Standing<'a>> {
    stories.sort_by_key(|story| (story.subject.message_id, story.lines[0].0));
    stories.chunk_by(|one, next| one.subject.message_id == next.subject.message_id).map(move |stories| {
        let (message_id, Line(first, _)) = (stories[0].subject.message_id, &stories[0].lines[0]);
        let best = stories.iter().filter_map(standing).max_by_key(|&(kind, _)| kind);
        let (kind, outcome) = best.unwrap_or((StandingKind::Pending, None));
        Standing { message_id, kind, outcome, published_at: first.0, progress }
    })
}

fn standing(story: &Story<'_>) -> Option<(StandingKind, Option<Outcome>)> {
    let outcome = story.lines.iter().find_map(|line| match line.1 {
        Happening::Left(fate) => Some(fate.outcome()),
        Happening::Duplicate(_, true) => Some(Outcome::Acked),
        _ => None,
    });
    let kind = match outcome {
        Some(Outcome::Acked | Outcome::Replayed) => StandingKind::Done,
        Some(_) => StandingKind::Dead,
        // The first copy has a story of its own.
        None if matches!(story.lines[0].1, Happening::Duplicate(..)) => return None,
        None => StandingKind::Pending,
    };
    Some((kind, outcome))
}

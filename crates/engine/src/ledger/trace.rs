//! The history of one message id, in all queues of a virtual host.

use super::story::{Gathered, Vantage};
use super::{Happening, Line, Recipient};
use crate::fate::Outcome;
use crate::ids::Time;
use crate::name::Name;
use crate::pattern::Pattern;
use crate::queue::deduplication::FirstCopy;
use crate::queue::retry::Setback;
use crate::rows::Row;

#[derive(Clone, Debug, Default)]
pub struct TraceEvent {
    pub at: Time,
    pub queue: Name,
    /// `published`, `delivered`, `failed`, `duplicate`, or the name of an outcome.
    pub event: &'static str,
    /// The exchange and the routing key of a publish.
    pub route: Option<(Name, Name)>,
    /// Which delivery was made or has failed, from 1.
    pub attempt: Option<u32>,
    pub recipient: Option<Recipient>,
    pub setback: Option<Setback>,
    pub retry_at: Option<Time>,
    pub first: Option<FirstCopy>,
    /// Of a duplicate: it had another body than the first, and was kept as undelivered.
    pub body_differs: bool,
    /// Of a publish: it is a consumer's copy of an earlier message.
    pub is_copy: bool,
    pub set_aside_in: Option<Name>,
    /// Of an outcome: it corrects the one before.
    pub is_late: bool,
    pub replayed: bool,
}

/// A question to the ledger. Each row that the index has under `key` is passed to `found`.
#[derive(Debug)]
pub struct Trace {
    key: u64,
    message_id: Name,
    /// The queues that the caller may see, if not all.
    readable: Option<Pattern>,
    vantage: Vantage,
    gathered: Gathered,
}

impl Trace {
    pub(crate) fn new(key: u64, message_id: Name, readable: Option<Pattern>, vantage: Vantage) -> Self {
        Self { key, message_id, readable, vantage, gathered: Gathered::default() }
    }

    pub fn key(&self) -> u64 {
        self.key
    }

    pub fn found(&mut self, row: Row<'_>) {
        self.gathered.add(row);
    }

    /// Oldest first. It takes time in proportion to the rows in memory, so not under the core's lock.
    pub fn events(mut self) -> Vec<TraceEvent> {
        self.vantage.rows().filter(|row| row.key == self.key).for_each(|row| self.gathered.add(row));
        let mut events = Vec::new();
        for story in self.gathered.stories(&self.vantage) {
            let (queue, mut deliveries) = (Name::from(&story.subject.queue[..]), 0);
            let is_readable = self.readable.as_ref().is_none_or(|pattern| pattern.permits(&queue));
            if is_readable && story.subject.message_id[..] == self.message_id[..] {
                // A story keeps its own order, even where the clock was set back.
                let (mut latest, mut has_left) = (story.lines[0].0, false);
                for Line(moment, happening) in story.lines {
                    latest = latest.max(moment);
                    deliveries += u32::from(matches!(happening, Happening::Delivered(_)));
                    let is_late =
                        matches!(happening, Happening::Left(..)) && std::mem::replace(&mut has_left, true);
                    let event = TraceEvent {
                        at: moment.0,
                        queue: queue.clone(),
                        is_late,
                        ..describe(happening, deliveries)
                    };
                    events.push((latest, event));
                }
            }
        }
        events.sort_by_key(|&(moment, _)| moment);
        events.into_iter().map(|(_, event)| event).collect()
    }
}

fn describe(happening: Happening<'_>, deliveries: u32) -> TraceEvent {
    let (named, attempt) = (|event| TraceEvent { event, ..TraceEvent::default() }, Some(deliveries));
    match happening {
        Happening::Published(_, exchange, key, original) => TraceEvent {
            route: Some((exchange[..].into(), key[..].into())),
            is_copy: original.is_some(),
            ..named("published")
        },
        Happening::Delivered(to) => TraceEvent { attempt, recipient: Some(to), ..named("delivered") },
        Happening::Failed(setback, retry_at) => {
            TraceEvent { attempt, setback: Some(setback), retry_at, ..named("failed") }
        }
        Happening::Left(fate, set_aside_in) => TraceEvent {
            replayed: fate.outcome() == Outcome::Replayed,
            set_aside_in,
            ..named(fate.outcome().name())
        },
        Happening::Duplicate(_, is_acked, _, body_differs) => {
            let first = if is_acked { FirstCopy::Acked } else { FirstCopy::Pending };
            TraceEvent { first: Some(first), body_differs, ..named("duplicate") }
        }
    }
}

//! The history of one message id, in all queues of a virtual host.

use leveret_model::{FirstCopy, Name, Outcome, Pattern, Set, Time};

use super::history::{Gathered, ReadView};
use super::line::{LedgerEvent, Line, Recipient};
use crate::journal::row::Row;
use crate::queue::retry::RedeliveryCause;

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
    pub cause: Option<RedeliveryCause>,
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
    /// Of an outcome: the message went on as a dead letter, if its queue had a place for those.
    pub is_death: bool,
    /// Of a publish: the id has died in this queue before, as it has when it is replayed.
    pub follows_death: bool,
}

/// A question to the ledger. Each row that the index has under `key` is passed to `found`.
#[derive(Debug)]
pub struct Trace {
    key: u64,
    message_id: Name,
    /// The queues that the caller may see, if not all.
    readable: Option<Pattern>,
    view: ReadView,
    gathered: Gathered,
}

impl Trace {
    pub(crate) fn new(key: u64, message_id: Name, readable: Option<Pattern>, view: ReadView) -> Self {
        Self { key, message_id, readable, view, gathered: Gathered::default() }
    }

    pub fn key(&self) -> u64 {
        self.key
    }

    pub fn found(&mut self, row: Row<'_>) {
        self.gathered.add(row);
    }

    /// Oldest first. It takes time in proportion to the rows in memory, so not under the engine's lock.
    pub fn events(mut self) -> Vec<TraceEvent> {
        self.view.rows().filter(|row| row.key == self.key).for_each(|row| self.gathered.add(row));
        let mut events = Vec::new();
        for history in self.gathered.histories(&self.view) {
            let (queue, mut deliveries) = (Name::from(&history.subject.queue[..]), 0);
            let is_readable = self.readable.as_ref().is_none_or(|pattern| pattern.permits(&queue));
            if is_readable && history.subject.message_id[..] == self.message_id[..] {
                // A history keeps its own order, even where the clock was set back.
                let (mut latest, mut has_left) = (history.lines[0].0, false);
                for Line(moment, event) in history.lines {
                    latest = latest.max(moment);
                    deliveries += u32::from(matches!(event, LedgerEvent::Delivered(_)));
                    let is_late =
                        matches!(event, LedgerEvent::Left(..)) && std::mem::replace(&mut has_left, true);
                    let event = TraceEvent {
                        at: moment.0,
                        queue: queue.clone(),
                        is_late,
                        ..describe(event, deliveries)
                    };
                    events.push((latest, event));
                }
            }
        }
        events.sort_by_key(|&(moment, _)| moment);
        let mut died_in = Set::default();
        for (_, event) in &mut events {
            if event.is_death {
                died_in.insert(event.queue.clone());
            }
            event.follows_death = event.route.is_some() && died_in.remove(&event.queue);
        }
        events.into_iter().map(|(_, event)| event).collect()
    }
}

fn describe(event: LedgerEvent<'_>, deliveries: u32) -> TraceEvent {
    let (named, attempt) = (|event| TraceEvent { event, ..TraceEvent::default() }, Some(deliveries));
    match event {
        LedgerEvent::Published(_, exchange, key, original) => TraceEvent {
            route: Some((exchange[..].into(), key[..].into())),
            is_copy: original.is_some(),
            ..named("published")
        },
        LedgerEvent::Delivered(to) => TraceEvent { attempt, recipient: Some(to), ..named("delivered") },
        LedgerEvent::Failed(cause, retry_at) => {
            TraceEvent { attempt, cause: Some(cause), retry_at, ..named("failed") }
        }
        LedgerEvent::Left(action, set_aside_in) => TraceEvent {
            replayed: action.outcome() == Outcome::Replayed,
            is_death: matches!(action.outcome(), Outcome::Died(_)),
            set_aside_in,
            ..named(action.outcome().name())
        },
        LedgerEvent::Duplicate(_, is_acked, _, body_differs) => {
            let first = if is_acked { FirstCopy::Acked } else { FirstCopy::Pending };
            TraceEvent { first: Some(first), body_differs, ..named("duplicate") }
        }
    }
}

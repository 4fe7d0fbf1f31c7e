//! The history of one message id, in all queues of a virtual host.

use std::collections::BTreeSet;

use leveret_model::{
    Access, Authorization, Decision, DestinationKind, FirstCopy, Name, Outcome, Pattern, Question, Subject,
    Time,
};

use super::correlation::Correlated;
use super::history::{Gathered, History, ReadView};
use super::line::{LedgerEvent, Line, Moment, Recipient, Transfer};
use crate::journal::row::Row;
use crate::queue::retry::RedeliveryCause;
use crate::storage::index::key::Key;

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
    /// Of a death: the queues that took its dead letter.
    pub dead_letter_queues: Vec<Name>,
    /// Of a publish: it was a repair that brought the message, or its death elsewhere.
    pub transfer: Option<Transfer>,
}

/// What the ledgers know of one id.
#[derive(Debug)]
pub struct Traced {
    /// Of the message with that id, oldest first.
    pub events: Vec<TraceEvent>,
    /// The messages that had it as their correlation id, and have left their queue. Latest first.
    pub correlated_ids: Vec<Name>,
}

/// A question to the ledger. Each row that the index has under `keys` is passed to `found`.
#[derive(Debug)]
pub struct Trace {
    key: u64,
    message_id: Name,
    readable: Readable,
    view: ReadView,
    gathered: Gathered,
    correlated: Correlated,
}

/// The queues that the caller may see. The ledger also tells of queues that have been deleted.
#[derive(Debug)]
pub(crate) enum Readable {
    All,
    Matching(Pattern),
    /// In the virtual host of this name.
    Authorized(Authorization, Name),
}

impl Readable {
    fn permits(&self, queue: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Matching(pattern) => pattern.permits(queue),
            Self::Authorized(authorization, vhost) => {
                let subject = Subject::Resource {
                    access: Access::Read,
                    kind: DestinationKind::Queue,
                    name: queue.into(),
                };
                authorization.decide(Question { vhost: vhost.clone(), client_id: None, subject })
                    == Decision::Allowed
            }
        }
    }
}

impl Trace {
    pub(crate) fn new(
        key: u64,
        correlation_key: Key,
        message_id: Name,
        readable: Readable,
        view: ReadView,
    ) -> Self {
        let (gathered, correlated) = (Gathered::default(), Correlated::new(correlation_key));
        Self { key, message_id, readable, view, gathered, correlated }
    }

    pub fn keys(&self) -> [u64; 2] {
        let mut keys = [self.key, self.correlated.key()];
        keys.sort_unstable();
        keys
    }

    pub fn found(&mut self, row: Row<'_>) {
        if row.key == self.key {
            self.gathered.add(row);
        }
        self.correlated.add(row, self.view.now(), |queue| self.readable.permits(queue));
    }

    /// It takes time in proportion to the rows in memory, so not under the engine's lock.
    pub fn finish(mut self) -> Traced {
        let chunks = self.view.chunks();
        chunks.iter().flat_map(|chunk| Row::all_in(chunk)).for_each(|row| self.found(row));
        let mut histories = self.gathered.histories(&self.view);
        histories.retain(|History { subject, .. }| {
            subject.message_id[..] == self.message_id[..] && self.readable.permits(subject.queue)
        });
        Traced { events: merge(histories), correlated_ids: self.correlated.into_ids() }
    }
}

/// The row of a departure is normally written well within this time.
const FINALIZING_MS: u64 = 1000;

/// When repairs have brought the message somewhere, by the queue that they took it from.
fn repairs_in(histories: &[History<'_>]) -> BTreeSet<(Name, Moment)> {
    let repairs = histories.iter().filter_map(|history| match &history.lines[0] {
        Line(moment, LedgerEvent::Published(.., Some(Transfer { repair: Some(action), from })))
            if **action != *b"copy" =>
        {
            Some((from.clone(), *moment))
        }
        _ => None,
    });
    repairs.collect()
}

fn merge(histories: Vec<History<'_>>) -> Vec<TraceEvent> {
    let (repairs, mut events) = (repairs_in(&histories), Vec::new());
    for history in histories {
        let (queue, mut deliveries) = (Name::from(&history.subject.queue[..]), 0);
        // A history keeps its own order, even where the clock was set back.
        let (mut latest, mut has_left) = (history.lines[0].0, false);
        for Line(mut moment, event) in history.lines {
            let outcome =
                if let LedgerEvent::Left(action, ..) = event { Some(action.outcome()) } else { None };
            // A repair takes and puts in one step, but the row of the departure is written just after. An earlier
            // arrival is that of another message with the same id.
            if matches!(outcome, Some(Outcome::Replayed | Outcome::Moved)) && latest < moment {
                let meanwhile = repairs.range((queue.clone(), latest)..(queue.clone(), moment));
                let is_own = |&at: &Moment| at > latest && moment.0 < at.0.plus_ms(FINALIZING_MS);
                moment = meanwhile.map(|&(_, at)| at).next_back().filter(is_own).unwrap_or(moment);
            }
            latest = latest.max(moment);
            deliveries += u32::from(matches!(event, LedgerEvent::Delivered(_)));
            let is_late = outcome.is_some() && std::mem::replace(&mut has_left, true);
            let event = describe(event, deliveries).map(|it| TraceEvent {
                at: moment.0,
                queue: queue.clone(),
                is_late,
                ..it
            });
            events.extend(event.map(|event| (latest, event)));
        }
    }
    events.sort_by_key(|(moment, event)| (*moment, event.transfer.is_some()));
    events.into_iter().map(|(_, event)| event).collect()
}

fn describe(event: LedgerEvent<'_>, deliveries: u32) -> Option<TraceEvent> {
    let (named, attempt) = (|event| TraceEvent { event, ..TraceEvent::default() }, Some(deliveries));
    Some(match event {
        LedgerEvent::Published(_, exchange, key, original, transfer) => TraceEvent {
            route: Some((exchange[..].into(), key[..].into())),
            is_copy: original.is_some(),
            transfer,
            ..named("published")
        },
        LedgerEvent::Delivered(to) => TraceEvent { attempt, recipient: Some(to), ..named("delivered") },
        LedgerEvent::Failed(cause, retry_at) => {
            TraceEvent { attempt, cause: Some(cause), retry_at, ..named("failed") }
        }
        LedgerEvent::Left(action, set_aside_in, dead_letter_queues) => TraceEvent {
            replayed: action.outcome() == Outcome::Replayed,
            dead_letter_queues: dead_letter_queues.unwrap_or_default(),
            set_aside_in,
            ..named(action.outcome().name())
        },
        LedgerEvent::Duplicate(_, is_acked, _, body_differs) => {
            let first = if is_acked { FirstCopy::Acked } else { FirstCopy::Pending };
            TraceEvent { first: Some(first), body_differs, ..named("duplicate") }
        }
        LedgerEvent::Correlated(_) => return None,
    })
}

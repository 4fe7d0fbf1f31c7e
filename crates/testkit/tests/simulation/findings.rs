//! All that a broker holds after a start, read as an operator would read it.

use std::collections::BTreeMap;

use leveret_engine::{
    Actor, MessageState, Peek, PeekedMessage, Progress, Source, StandingKind, UNDELIVERED, Undelivered,
    UndeliveredReason,
};
use serde::Deserialize;

use crate::clients::definitions;
use crate::lanes::{DELAYS, Lane, Place, RECEIPTS, VHOST};
use crate::message::{Number, number_in};
use crate::process::Process;

#[derive(Debug, Deserialize)]
pub struct Receipt {
    pub message_id: String,
    /// `None` for a message that ended in the delayed exchange.
    pub queue: Option<String>,
    pub outcome: String,
}

pub struct Findings {
    /// Each queue's ready messages, in their order.
    pub ready: Vec<(Place, Vec<PeekedMessage>)>,
    /// Those in a pause or a delay.
    pub waiting: Vec<(Place, Vec<PeekedMessage>)>,
    /// In the order in which they were sent.
    pub receipts: Vec<Receipt>,
    /// What the ledgers of `Lane::Work` and `Lane::Retried` say.
    pub census: BTreeMap<Number, StandingKind>,
    pub census_of_retried: BTreeMap<Number, StandingKind>,
    pub definitions: String,
}

impl Findings {
    pub fn of(process: &Process) -> Self {
        process.come_to_rest();
        let in_queue = |name: &str, state| peek(process, Source::Queue(name.into()), state);
        // Whatever is undelivered for another reason counts as a stray, and the verdict objects to it there.
        let at = |place: Place, state| {
            let mut messages = in_queue(place.queue(), state);
            messages.retain(|it| {
                let is_letter = Undelivered::of(&it.message.envelope())
                    .is_some_and(|it| it.reason == UndeliveredReason::DeadLetterUnroutable);
                place.queue() != UNDELIVERED || is_letter == (place.lane == Lane::Broken)
            });
            (place, messages)
        };
        let everywhere = |state| Place::all().map(|place| at(place, state)).collect::<Vec<_>>();
        let mut waiting = everywhere(MessageState::Waiting);
        waiting.push((
            Place::home(Lane::Later),
            peek(process, Source::Exchange(DELAYS.into()), MessageState::Waiting),
        ));
        let receipts = in_queue(RECEIPTS, MessageState::Ready);
        Self {
            ready: everywhere(MessageState::Ready),
            waiting,
            receipts: receipts
                .iter()
                .map(|it| serde_json::from_slice(it.message.envelope().body).unwrap())
                .collect(),
            census: census(process, Lane::Work),
            census_of_retried: census(process, Lane::Retried),
            definitions: definitions::describe(&process.broker.borrow()),
        }
    }
}

/// A queue that does not exist holds nothing.
fn peek(process: &Process, source: Source, state: MessageState) -> Vec<PeekedMessage> {
    let mut page = Peek::new(VHOST, source, state, None, usize::MAX).unwrap();
    for _ in 0..10_000 {
        let progress = process.broker.borrow_mut().peek(Actor::Operator, &mut page);
        if !matches!(progress, Ok(Progress::TryAgain)) {
            return page.messages;
        }
        process.come_to_rest();
    }
    panic!("a peek never ends");
}

fn census(process: &Process, lane: Lane) -> BTreeMap<Number, StandingKind> {
    let mut standings = BTreeMap::new();
    let census = process.broker.borrow().begin_census(Actor::Operator, VHOST, lane.queues()[0]);
    if let Ok(census) = census {
        let counted = process.indexer.census(&census, |standing| {
            standings.insert(number_in(standing.message_id).unwrap_or(Number::MAX), standing.kind);
            true
        });
        promise!(counted.is_ok(), "the ledger cannot be read: {counted:?}");
    }
    standings
}

//! All that a broker holds after a start, read as an operator would read it.

use std::collections::BTreeMap;

use leveret_engine::StatusKind;
use leveret_model::{
    Actor, Command, MessageHolder, MessageState, Page, Peek, PeekedMessage, UNDELIVERED, Undelivered,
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
    pub work_ledger: BTreeMap<Number, StatusKind>,
    pub retried_ledger: BTreeMap<Number, StatusKind>,
    pub definitions: String,
}

impl Findings {
    pub fn of(process: &Process) -> Self {
        process.come_to_rest();
        let in_queue = |name: &str, state| peek(process, MessageHolder::Queue(name.into()), state);
        // Whatever is undelivered for another reason counts as a stray, and the checks object to it there.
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
            peek(process, MessageHolder::Exchange(DELAYS.into()), MessageState::Waiting),
        ));
        let receipts = in_queue(RECEIPTS, MessageState::Ready);
        Self {
            ready: everywhere(MessageState::Ready),
            waiting,
            receipts: receipts
                .iter()
                .map(|it| serde_json::from_slice(it.message.envelope().body).unwrap())
                .collect(),
            work_ledger: scan_ledger(process, Lane::Work),
            retried_ledger: scan_ledger(process, Lane::Retried),
            definitions: definitions::describe(&process.engine.borrow()),
        }
    }
}

/// A queue that does not exist holds nothing.
fn peek(process: &Process, holder: MessageHolder, state: MessageState) -> Vec<PeekedMessage> {
    let peek =
        Peek { vhost: VHOST.into(), holder, state, after: None, limit: usize::MAX, max_bytes: usize::MAX };
    process.complete::<Page>(Command::Peek(peek)).unwrap_or_default().messages
}

fn scan_ledger(process: &Process, lane: Lane) -> BTreeMap<Number, StatusKind> {
    let mut statuses = BTreeMap::new();
    let scan = process.engine.borrow().ledger().begin_scan(&Actor::Operator, VHOST, lane.queues()[0]);
    if let Ok(scan) = scan {
        let counted = process.indexer.scan(&scan, |status| {
            statuses.insert(number_in(status.message_id).unwrap_or(Number::MAX), status.kind);
            true
        });
        promise!(counted.is_ok(), "the ledger cannot be read: {counted:?}");
    }
    statuses
}

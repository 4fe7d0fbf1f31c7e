//! The promises: what a broker holds after a fault must agree with what its clients know.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use leveret_engine::StatusKind;
use leveret_model::PeekedMessage;

use crate::findings::Findings;
use crate::lanes::{Lane, Place};
use crate::memory::{Fact, Memory};
use crate::message::{Number, number_in};

/// What there is of a message in one lane.
#[derive(Default)]
struct Traces<'a> {
    place: Option<Place>,
    /// Where each was sent from, and its outcome.
    receipts: Vec<(Place, &'a str)>,
    /// A transaction that acked it has left this many results.
    results: usize,
}

type AllTraces<'a> = BTreeMap<(Number, Lane), Traces<'a>>;

/// Checks every promise, and turns each doubt that the findings answer into a fact.
pub fn check(memory: &mut Memory, findings: &Findings) {
    memory.turn += 1;
    let traces = gather(memory, findings);
    findings.ready.iter().for_each(|(place, messages)| check_order(memory, *place, messages));
    let nothing = Traces::default();
    for number in 0..memory.records.len() {
        for &lane in memory.records[number].message.route.lanes {
            let traces = traces.get(&(number, lane)).unwrap_or(&nothing);
            check_presence(memory, number, lane, traces);
            check_receipts(memory, number, lane, traces);
        }
    }
    check_ledger(memory, findings, &traces);
    check_retries(memory, findings, &traces);

    let found = &findings.definitions;
    let is_known = memory.definitions.iter().any(|(_, definitions)| definitions == found);
    promise!(is_known, "the definitions are as at no moment since the last answer: {found}");
    memory.definitions = [(0, found.clone())].into();
}

/// Any trace of a message proves its whole publish or transaction, which `check_presence` then asks for.
fn gather<'a>(memory: &mut Memory, findings: &'a Findings) -> AllTraces<'a> {
    let mut traces = AllTraces::new();
    for (place, messages) in findings.ready.iter().chain(&findings.waiting) {
        for peeked in messages {
            let envelope = peeked.message.envelope();
            let number = memory.recognise(envelope.properties, envelope.body);
            memory.check_offer(number, *place, peeked.redelivered);
            let other = traces.entry((number, place.lane)).or_default().place.replace(*place);
            // A crash between a copy and its ack leaves both.
            promise!(
                other.is_none() || place.lane == Lane::Retried,
                "message {number} is there twice: in {place:?} and in {other:?}"
            );
            if let Some(cause) = memory.records[number].cause {
                traces.entry(cause).or_default().results += 1;
            }
        }
    }
    for receipt in &findings.receipts {
        let number = number_in(receipt.message_id.as_bytes()).unwrap_or(Number::MAX);
        memory.witness(number);
        let queue = receipt.queue.as_deref().unwrap_or(Lane::Later.queues()[0]);
        let place = Place::all().find(|place| place.queue() == queue).unwrap();
        if receipt.outcome != "duplicate" {
            traces.entry((number, place.lane)).or_default().receipts.push((place, &receipt.outcome));
        }
    }
    traces
}

fn check_presence(memory: &mut Memory, number: Number, lane: Lane, traces: &Traces<'_>) {
    let (sending, may_vanish) =
        (memory.records[number].sending, memory.records[number].message.may_vanish_from(lane));
    let (has_arrived, is_gone) = (memory.has_arrived(sending), &mut memory.copy(number, lane).is_gone);
    promise!(traces.results <= 1, "message {number} of {lane:?} has taken effect twice");
    if traces.place.is_some() {
        promise!(*is_gone != Fact::Yes, "message {number} is back in {lane:?} after it was settled");
        promise!(
            traces.results == 0,
            "half a transaction: message {number} of {lane:?} has a result and no ack"
        );
        if !may_vanish {
            *is_gone = Fact::No;
        }
    } else if *is_gone != Fact::No || traces.results > 0 {
        *is_gone = Fact::Yes;
    } else {
        promise!(
            has_arrived != Fact::Yes,
            "message {number} is lost from {lane:?}: {:?}",
            memory.records[number]
        );
        memory.set_arrived(sending, Fact::No);
    }
}

/// A message's receipts must lead, without a gap or a repeat, to where it is.
fn check_receipts(memory: &Memory, number: Number, lane: Lane, Traces { place, receipts, .. }: &Traces<'_>) {
    let record = &memory.records[number];
    if !record.message.wants_receipts || memory.has_arrived(record.sending) != Fact::Yes {
        promise!(receipts.is_empty(), "message {number} has receipts that nobody asked for: {receipts:?}");
        return;
    }
    // A replay or a move sends no receipt.
    let leads_to = |from: Option<Place>, to: Option<Place>| {
        from == to || (lane == Lane::Jobs && from.is_some() && to == Some(Place::home(lane)))
    };
    let mut reached = Some(Place::home(lane));
    for &(from, outcome) in receipts {
        promise!(
            leads_to(reached, Some(from)),
            "message {number} has a receipt too many or too few: {receipts:?}"
        );
        reached = from.next().filter(|_| !matches!(outcome, "acked" | "purged" | "deleted"));
    }
    promise!(
        leads_to(reached, *place),
        "message {number} is in {place:?}, and its receipts say {receipts:?}"
    );
}

fn check_order(memory: &Memory, place: Place, ready: &[PeekedMessage]) {
    // Delays, replays and deaths make an order of their own.
    if place.stage > 0
        || matches!(place.lane, Lane::Later | Lane::Jobs | Lane::Stray | Lane::Broken | Lane::Retried)
    {
        return;
    }
    let has_priorities = matches!(place.lane, Lane::Ranked | Lane::Work);
    let mut last_of_sender = BTreeMap::new();
    for peeked in ready {
        let record = &memory.records[number_in(peeked.message.envelope().body).unwrap()];
        let rank = (Reverse(if has_priorities { record.message.priority } else { 0 }), record.message.number);
        let before = record.sender.and_then(|sender| last_of_sender.insert(sender, rank));
        promise!(before < Some(rank), "{place:?} is out of order: {rank:?} is behind {before:?}");
    }
}

/// An ack that follows a copy finishes nothing.
fn check_retries(memory: &Memory, findings: &Findings, traces: &AllTraces<'_>) {
    for number in memory.sent_to(Lane::Retried) {
        let record = &memory.records[number];
        let is_there = traces.get(&(number, Lane::Retried)).is_some_and(|traces| traces.place.is_some());
        let found = findings.retried_ledger.get(&number).copied();
        let is_right = match (memory.has_arrived(record.sending), is_there) {
            (Fact::Yes, true) => found == Some(StatusKind::Pending) || record.copies[0].was_settled,
            (Fact::Yes, false) => found == Some(StatusKind::Done),
            _ => found.is_none(),
        };
        promise!(is_right, "the ledger has the retried message {number} as {found:?}");
    }
}

fn check_ledger(memory: &Memory, findings: &Findings, traces: &AllTraces<'_>) {
    let sent = memory.sent_to(Lane::Work);
    for number in sent.iter().chain(findings.work_ledger.keys()).copied().collect::<BTreeSet<_>>() {
        let record = memory.records.get(number).filter(|record| record.message.route.lanes == [Lane::Work]);
        let arrived = record.filter(|record| memory.has_arrived(record.sending) == Fact::Yes);
        let place = traces.get(&(number, Lane::Work)).and_then(|traces| traces.place);
        let expected =
            arrived.map(|record| match (place.map(|place| place.stage), record.copies[0].heard_in_turn) {
                (Some(0), _) => StatusKind::Pending,
                (Some(_), _) | (None, [_, Some(_), _]) => StatusKind::Dead,
                (None, _) => StatusKind::Done,
            });
        let found = findings.work_ledger.get(&number).copied();
        promise!(found == expected, "the ledger has message {number} as {found:?}, and it is {expected:?}");
    }
}

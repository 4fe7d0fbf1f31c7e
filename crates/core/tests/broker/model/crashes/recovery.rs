//! What must hold after any power cut.

use std::collections::BTreeMap;

use leveret_core::{MessageState, Source, StandingKind};

use super::super::looks::{number_in, peek, receipts};
use super::DELAYS;
use super::clients::{Memory, is_delayed};
use crate::harness::*;

/// Where a message is, or has left a mark: queues, and the outcomes of its receipts.
fn traces(node: &Node, memory: &Memory) -> BTreeMap<u64, Vec<String>> {
    let mut traces = BTreeMap::<_, Vec<_>>::new();
    for name in [DELAYS, "later", "work", "work.dead", "results"] {
        let source = if name == DELAYS { Source::Exchange(name.into()) } else { Source::Queue(name.into()) };
        let found = [MessageState::Ready, MessageState::Waiting].map(|state| peek(node, &source, state));
        for peeked in found.iter().flatten() {
            let number = number_in(peeked.message.envelope().body);
            let passes_as_new = name == "work" && !peeked.redelivered && memory.heard.contains(&number);
            assert!(!passes_as_new, "{number} has been delivered, and is back as new");
            traces.entry(number).or_default().push(name.into());
        }
    }
    for receipt in receipts(node).iter().filter(|receipt| receipt["outcome"] != "duplicate") {
        let [id, outcome] = ["message_id", "outcome"].map(|field| receipt[field].as_str().unwrap());
        traces.entry(id.parse().unwrap()).or_default().push(outcome.into());
    }
    traces
}

pub fn check(node: &Node, memory: &Memory) {
    let (traces, census) = (traces(node, memory), node.census("work"));
    for number in 1..=memory.last_number {
        let trace: Vec<_> = traces.get(&number).into_iter().flatten().map(String::as_str).collect();
        let standing = match trace[..] {
            [] if !memory.confirmed.contains(&number) && !memory.heard.contains(&number) => None,
            [DELAYS | "later" | "expired" | "purged"] if is_delayed(number) => None,
            ["work"] if !memory.has_group_moved_past(number) => Some(StandingKind::Pending),
            ["work.dead", "rejected"] => Some(StandingKind::Dead),
            ["results", "acked"] => Some(StandingKind::Done),
            ["acked"] if memory.acked_plainly.contains(&number) => Some(StandingKind::Done),
            _ => panic!("message {number} has come to {trace:?}"),
        };
        assert_eq!(census.get(&number.to_string()), standing.as_ref(), "the ledger on {number}");
        assert!(!memory.committed.contains(&number) || trace[0] == "results", "{number} is undone");
    }
}

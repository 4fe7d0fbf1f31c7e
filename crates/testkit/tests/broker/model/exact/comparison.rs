//! Comparing all that the broker holds with the reference.

use leveret_model::MessageHolder;
use leveret_model::{MessageState, PeekedMessage, UNDELIVERED};

use super::super::looks::{number_in, peek, receipts};
use super::history::History;
use super::message::DELAYS;
use super::queue::{EITHER, Queue, State};
use super::reference::FALLBACKS;
use super::rules::{FAILED, WORK_QUEUES};
use crate::harness::*;

/// Its number, and the queue that it last died in.
pub fn identity(peeked: &PeekedMessage) -> (u64, Option<String>) {
    let envelope = peeked.message.envelope();
    let died_in = envelope.header("x-last-death-queue").and_then(Value::as_text);
    (number_in(envelope.body), died_in.map(|name| String::from_utf8_lossy(name).into()))
}

impl History {
    pub fn compare(&mut self) {
        for name in WORK_QUEUES.into_iter().chain([FAILED]).chain(FALLBACKS) {
            self.compare_queue(name, self.reference.queues.get(name).unwrap_or(&Queue::default()));
        }
        let delayed = peek(&self.node, &MessageHolder::Exchange(DELAYS.into()), MessageState::Waiting);
        let found: Vec<_> = delayed.iter().map(|it| (it.due_at.unwrap().0, identity(it).0)).collect();
        let expected: Vec<_> = self.reference.delayed.iter().map(|(at, it)| (*at, it.number)).collect();
        assert_eq!(found, expected, "the delayed messages");
        self.compare_receipts();
        self.compare_undelivered();
    }

    fn compare_undelivered(&mut self) {
        let kept = peek(&self.node, &MessageHolder::Queue(UNDELIVERED.into()), MessageState::Ready);
        let found = kept.iter().map(|it| identity(it).0).collect();
        let [found, expected] =
            [found, std::mem::take(&mut self.reference.undelivered)].map(|mut numbers: Vec<_>| {
                numbers.retain(|number| !self.reference.maybe_undelivered.contains(number));
                numbers.sort_unstable();
                numbers
            });
        assert_eq!(found, expected, "the undelivered messages");
        self.operator.purge(UNDELIVERED);
    }

    fn compare_queue(&self, name: &str, queue: &Queue) {
        for state in [MessageState::Ready, MessageState::Waiting, MessageState::Unacked] {
            let found = peek(&self.node, &MessageHolder::Queue(name.into()), state);
            let stays = queue.in_order().filter(|stay| match stay.state {
                State::Ready => state == MessageState::Ready,
                State::Waiting(_) => state == MessageState::Waiting,
                State::Unacked => state == MessageState::Unacked,
            });
            let stays: Vec<_> = stays.collect();
            assert_eq!(
                Vec::from_iter(found.iter().map(identity)),
                Vec::from_iter(stays.iter().map(|it| (it.message.number, it.died_in.map(String::from)))),
                "the {state:?} messages of {name}, with {:?}",
                queue.rules
            );
            for (found, stay) in found.iter().zip(stays) {
                let agrees = found.priority == stay.level
                    && found.due_at.is_none_or(|at| stay.state == State::Waiting(at.0))
                    && found.is_finished_late == stay.is_finished_late
                    && found.is_blocked == queue.is_blocked(stay)
                    && found.held_by.is_some() == (stay.state == State::Unacked)
                    && stay.redelivered.is_none_or(|flag| flag == found.redelivered)
                    && (found.failure_count == stay.failures || !queue.rules.counts_failures());
                assert!(agrees, "{name} has {found:?} for {stay:?}");
            }
        }
    }

    fn compare_receipts(&mut self) {
        let (mut missing, mut surplus) = (self.reference.receipts.clone(), Vec::new());
        for mut receipt in receipts(&self.node) {
            let published_at = receipt.as_object_mut().unwrap().remove("published_at").unwrap();
            assert!(published_at.as_str() <= receipt["settled_at"].as_str());
            // What the reference leaves open is `EITHER`, or null.
            let fits = |expected: &serde_json::Value| {
                let mut found = receipt.clone();
                if expected["first"] == EITHER {
                    found["first"] = EITHER.into();
                }
                if expected.get("body_differs").is_some_and(|it| it.is_null()) {
                    found["body_differs"].take();
                }
                found == *expected
            };
            match missing.iter().position(|it| *it == receipt).or_else(|| missing.iter().position(fits)) {
                Some(index) => drop(missing.remove(index)),
                None => surplus.push(receipt.to_string()),
            }
        }
        assert!(
            missing.is_empty() && surplus.is_empty(),
            "receipts: missing {missing:?}, surplus {surplus:?}"
        );
        if self.reference.receipts.len() > 5 {
            self.operator.purge("receipts");
            self.reference.receipts.clear();
        }
    }

    pub fn compare_ledger(&self) {
        let (ledger, now) = (&self.reference.ledger, self.reference.now);
        for (id, expected) in
            ledger.traces(now).into_iter().filter(|(id, _)| !self.reference.revived_ids.contains(*id))
        {
            let events = self.node.trace(id).into_iter();
            let mut found: Vec<_> = events.map(|it| (it.at.0, it.queue.to_string(), it.event)).collect();
            assert!(found.is_sorted_by_key(|(at, ..)| at), "the trace of {id} is out of order");
            found.sort();
            assert_eq!(found, expected, "the trace of {id}");
        }
        for (name, _) in self.reference.queues.iter().filter(|(_, it)| it.rules.ledger_ttl_ms.is_some()) {
            let [found, expected] =
                [self.node.statuses(name), ledger.statuses(name, now)].map(|mut statuses| {
                    statuses.retain(|id, _| {
                        !self.reference.doubtful_ids.contains(id) && !self.reference.revived_ids.contains(id)
                    });
                    statuses
                });
            assert_eq!(found, expected, "the statuses of {name}");
        }
    }
}

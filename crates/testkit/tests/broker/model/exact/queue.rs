//! One queue of the reference: a list, which is searched for every answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::message::Message;
use super::rules::{Overflow, Rules};

pub const EITHER: &str = "acked or pending";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Until this time.
    Waiting(u64),
    Unacked,
}

/// What a queue knows of the first copy of a duplicate.
#[derive(Clone, Copy, Debug)]
pub struct FirstCopy {
    pub state: &'static str,
    /// `None` if several messages hold the key, and either answer is true.
    pub body_differs: Option<bool>,
}

/// One stay of a message in a queue.
#[derive(Clone, Debug)]
pub struct Stay {
    /// Unique over all queues, and rising.
    pub serial: u64,
    pub message: Message,
    pub died_in: Option<&'static str>,
    /// Of a dead letter: the stay that has died, and whether that has been acked since.
    pub died_as: Option<u64>,
    pub is_finished_late: bool,
    pub state: State,
    pub arrived_at: u64,
    // These three follow from the rules at its arrival.
    pub level: u8,
    pub key: Option<String>,
    pub group: Option<String>,
    pub failures: u32,
    pub losses: u32,
    pub attempts: u32,
    /// The serial of its latest delivery.
    pub delivery: u64,
    /// `None` where a restart has left either answer right.
    pub redelivered: Option<bool>,
}

#[derive(Debug, Default)]
pub struct Queue {
    pub rules: Rules,
    /// In the order of arrival.
    pub stays: Vec<Stay>,
    /// For each acked key: when its windows end, and the numbers of their messages.
    pub windows: BTreeMap<String, Vec<(u64, u64)>>,
    /// The stays that have died, for their late acks.
    pub dead: BTreeMap<u64, Stay>,
    /// Since it was last empty.
    pub has_had_receipts: bool,
    pub takes_delayed: bool,
    pub is_paused: bool,
}

impl Queue {
    pub fn find(&mut self, serial: u64) -> Option<&mut Stay> {
        self.stays.iter_mut().find(|stay| stay.serial == serial)
    }

    pub fn serials(&self, wanted: impl Fn(&Stay) -> bool) -> Vec<u64> {
        self.in_order().filter(|stay| wanted(stay)).map(|stay| stay.serial).collect()
    }

    pub fn in_order(&self) -> impl Iterator<Item = &Stay> {
        let mut stays: Vec<_> = self.stays.iter().collect();
        stays.sort_by_key(|stay| Reverse(stay.level));
        stays.into_iter()
    }

    pub fn is_blocked(&self, stay: &Stay) -> bool {
        stay.group.is_some() && self.stays.iter().any(|it| it.serial < stay.serial && it.group == stay.group)
    }

    pub fn deliverable(&self) -> impl Iterator<Item = &Stay> {
        self.in_order().filter(|stay| stay.state == State::Ready && !self.is_blocked(stay) && !self.is_paused)
    }

    pub fn has_expired(&self, stay: &Stay, now: u64) -> bool {
        let ttl_ms = stay.message.ttl_ms.into_iter().chain(self.rules.message_ttl_ms).min();
        stay.state != State::Unacked && ttl_ms.is_some_and(|ms| stay.arrived_at + ms <= now)
    }

    pub fn refuses(&self, more: usize) -> bool {
        let idle = self.stays.iter().filter(|stay| stay.state != State::Unacked).count();
        self.rules
            .max_length
            .is_some_and(|(max, overflow)| overflow != Overflow::DropHead && idle + more > max)
    }

    pub fn would_drop_head(&self) -> bool {
        let ready = self.stays.iter().filter(|stay| stay.state == State::Ready).count();
        matches!(self.rules.max_length, Some((max, Overflow::DropHead)) if ready >= max)
    }

    /// What has become of the first copy, if this is a duplicate. With one copy acked and another in the
    /// queue, either answer is true.
    pub fn first_copy(&self, message: &Message, now: u64) -> Option<FirstCopy> {
        let key = self.rules.key_of(message)?;
        let pending = self.stays.iter().filter(|stay| stay.key.as_ref() == Some(&key));
        let pending: Vec<_> = pending.map(|stay| stay.message.number).collect();
        let windows = self.windows.get(&key).into_iter().flatten().filter(|(end, _)| *end > now);
        let acked: Vec<_> = windows.map(|&(_, number)| number).collect();
        let state = match (acked.is_empty(), pending.is_empty()) {
            (true, true) => return None,
            (true, false) => "pending",
            (false, true) => "acked",
            (false, false) => EITHER,
        };
        let differing: Vec<_> =
            acked.iter().chain(&pending).map(|&number| number != message.number).collect();
        Some(FirstCopy { state, body_differs: Some(differing[0]).filter(|it| !differing.contains(&!it)) })
    }

    pub fn is_guarded(&self) -> bool {
        self.rules.uses_a_guarantee() || self.has_had_receipts
    }
}

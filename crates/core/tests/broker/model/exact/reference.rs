//! What the guarantees promise, in the plainest terms: how messages come to queues, and how they leave.

use std::collections::{BTreeMap, BTreeSet};

use leveret_core::{StandingKind, Time};
use serde_json::json;

use super::ledger::Ledger;
use super::message::Message;
use super::queue::{EITHER, Queue, State, Stay};
use super::rules::{FAILED, Overflow, WORK_QUEUES};

const LOSS_LIMIT: u32 = 20;
pub const REFUGES: [&str; 3] = ["a.dead", "b.dead", "c.dead"];

pub fn refuge_of(queue: &str) -> &'static str {
    REFUGES.into_iter().find(|refuge| refuge.starts_with(queue)).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    Failure,
    Loss,
}

/// A dead letter that has yet to find its place.
#[derive(Debug)]
pub struct Letter {
    pub message: Message,
    pub died_in: &'static str,
    is_guarded: bool,
}

#[derive(Debug, Default)]
pub struct Reference {
    pub now: u64,
    pub queues: BTreeMap<&'static str, Queue>,
    pub nacks_unroutable: bool,
    /// With the times at which they are due.
    pub delayed: Vec<(u64, Message)>,
    pub letters: Vec<Letter>,
    /// Without `published_at`.
    pub receipts: Vec<serde_json::Value>,
    pub ledger: Ledger,
    /// Their standing depends on which first copy a duplicate was told of.
    pub doubtful_ids: BTreeSet<String>,
    /// Whether several things have happened at once, with deliveries allowed between them.
    pub is_order_open: bool,
    last_serial: u64,
}

/// Arrivals.
impl Reference {
    pub fn queue(&mut self, name: &str) -> &mut Queue {
        self.queues.get_mut(name).unwrap()
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn targets(message: &Message) -> Vec<&'static str> {
        WORK_QUEUES.into_iter().filter(|queue| message.is_for(queue)).collect()
    }

    /// Returns whether it is confirmed.
    pub fn publish(&mut self, message: &Message) -> bool {
        if message.receipt_to == Some("missing") {
            return false;
        }
        if let Some(delay_ms) = message.delay_ms {
            self.delayed.push((self.now + delay_ms, message.clone()));
            return true;
        }
        let (targets, mut is_taken) = (Self::targets(message), true);
        if targets.is_empty() {
            self.report(message, None, "unroutable", 0);
            return !self.nacks_unroutable;
        }
        for name in targets {
            let queue = &self.queues[name];
            if let Some(first) = queue.first_copy(message, self.now) {
                self.drop_duplicate(name, message, first);
            } else if !queue.refuses(1) {
                self.add(name, message, None);
            } else {
                is_taken = false;
                if matches!(queue.rules.max_length, Some((_, Overflow::RejectAndDeadLetter))) {
                    let is_guarded = queue.is_guarded() || message.receipt_to.is_some();
                    self.letters.push(Letter { message: message.clone(), died_in: name, is_guarded });
                    self.report(message, Some(name), "maxlen", 0);
                }
            }
        }
        is_taken
    }

    /// Whether all of them would be confirmed.
    pub fn takes_all(&self, messages: &[Message]) -> bool {
        let prompt = || messages.iter().filter(|message| message.delay_ms.is_none());
        let has_room = |name| {
            let (queue, mut keys) = (&self.queues[name], Vec::new());
            for message in prompt().filter(|it| it.is_for(name) && queue.first_copy(it, self.now).is_none()) {
                let key = queue.rules.key_of(message);
                keys.extend((key.is_none() || !keys.contains(&key)).then_some(key));
            }
            keys.is_empty() || !queue.refuses(keys.len())
        };
        messages.iter().all(|message| message.receipt_to != Some("missing"))
            && !(self.nacks_unroutable && prompt().any(|message| Self::targets(message).is_empty()))
            && WORK_QUEUES.into_iter().all(has_room)
    }

    pub fn add(&mut self, name: &'static str, message: &Message, died_in: Option<&'static str>) {
        let (serial, now) = (self.next_serial(), self.now);
        let queue = self.queues.entry(name).or_default();
        queue.has_had_receipts &= !queue.stays.is_empty();
        queue.has_had_receipts |= message.receipt_to.is_some();
        queue.stays.push(Stay {
            serial,
            message: message.clone(),
            died_in,
            state: State::Ready,
            arrived_at: now,
            level: message.priority.min(queue.rules.max_priority.unwrap_or(0)),
            key: queue.rules.key_of(message),
            group: queue.rules.group_of(message),
            failures: 0,
            losses: 0,
            attempts: 0,
            delivery: 0,
            redelivered: Some(false),
        });
        if let (Some(id), Some(_)) = (&message.id, queue.rules.ledger_ttl_ms) {
            self.ledger.begin(serial, id, name);
            self.ledger.note(serial, now, "published");
        }
    }

    pub fn drop_duplicate(&mut self, name: &'static str, message: &Message, first: &'static str) {
        if let Some(receipt) = self.report(message, Some(name), "duplicate", 0) {
            receipt["first"] = first.into();
        }
        if let (Some(id), Some(ttl_ms)) = (&message.id, self.queues[name].rules.ledger_ttl_ms) {
            let serial = self.next_serial();
            self.ledger.begin(serial, id, name);
            self.ledger.note(serial, self.now, "duplicate");
            self.doubtful_ids.extend((first == EITHER).then(|| id.clone()));
            self.ledger.end(serial, (first == "acked").then_some(StandingKind::Done), self.now + ttl_ms);
        }
    }

    /// Gives the letters their places, in the order that they are in.
    pub fn bury_letters(&mut self) {
        for Letter { message, died_in, is_guarded } in std::mem::take(&mut self.letters) {
            let message = Message { ttl_ms: None, ..message };
            if self.queues[died_in].rules.dead_letter_exchange == Some("") && !self.queues[FAILED].refuses(1)
            {
                self.add(FAILED, &message, Some(died_in));
            } else if is_guarded {
                self.add(refuge_of(died_in), &message, Some(died_in));
            }
        }
    }
}

/// Departures.
impl Reference {
    pub fn report(
        &mut self,
        message: &Message,
        queue: Option<&str>,
        outcome: &str,
        attempts: u32,
    ) -> Option<&mut serde_json::Value> {
        message.receipt_to?;
        let now = Time(self.now).to_string();
        let mut receipt =
            json!({"message_id": message.id, "outcome": outcome, "attempts": attempts, "settled_at": now});
        queue.into_iter().for_each(|queue| receipt["queue"] = queue.into());
        self.receipts.push(receipt);
        self.receipts.last_mut()
    }

    /// With no receipt and no window, which is how a replayed message leaves.
    pub fn take_out(&mut self, name: &str, serial: u64, outcome: &'static str) -> Stay {
        let queue = self.queue(name);
        let stay = queue.stays.extract_if(.., |stay| stay.serial == serial).next().unwrap();
        let kept_ms = queue.rules.ledger_ttl_ms.unwrap_or(0);
        let standing = if outcome == "acked" { StandingKind::Done } else { StandingKind::Dead };
        self.ledger.note(serial, self.now, outcome);
        self.ledger.end(serial, Some(standing), self.now + kept_ms);
        stay
    }

    pub fn leave(&mut self, name: &'static str, serial: u64, outcome: &'static str) {
        let Stay { message, key, attempts, .. } = self.take_out(name, serial, outcome);
        self.report(&message, Some(name), outcome, attempts);
        let queue = self.queues.get_mut(name).unwrap();
        if let (Some(key), Some((_, window_ms)), "acked") = (key, queue.rules.deduplication, outcome) {
            queue.windows.insert(key, self.now + window_ms);
        }
        let (rules, is_guarded) = (&queue.rules, queue.is_guarded());
        let is_kept_anyway = match outcome {
            "rejected" => rules.pauses.is_some(),
            "delivery_limit" => rules.pauses.is_some() || rules.delivery_limit.is_none(),
            "expired" | "maxlen" => false,
            _ => return,
        };
        if is_kept_anyway || rules.dead_letter_exchange.is_some() {
            self.letters.push(Letter { message, died_in: name, is_guarded });
        }
    }

    pub fn leave_all(&mut self, name: &'static str, outcome: &'static str, wanted: impl Fn(&Stay) -> bool) {
        self.queues[name].serials(wanted).into_iter().for_each(|serial| self.leave(name, serial, outcome));
    }

    pub fn take_back(&mut self, name: &'static str, serial: u64, setback: Setback) {
        self.ledger.note(serial, self.now, "failed");
        let queue = self.queues.get_mut(name).unwrap();
        let rules = queue.rules.clone();
        let stay = queue.find(serial).unwrap();
        stay.state = State::Ready;
        if setback == Setback::Loss && rules.pauses.is_some() {
            stay.losses += 1;
        } else {
            stay.failures += 1;
            if let Some(pauses) = &rules.pauses {
                stay.state = State::Waiting(self.now + pauses.after_ms(stay.failures));
            }
        }
        if stay.losses > LOSS_LIMIT || stay.failures > rules.failures_retried() {
            self.leave(name, serial, "delivery_limit");
        }
    }
}

/// What the broker does unasked.
impl Reference {
    pub fn catch_up(&mut self) {
        let now = self.now;
        let mut due: Vec<_> = self.delayed.extract_if(.., |(at, _)| *at <= now).collect();
        due.sort_by_key(|(at, _)| *at);
        for (_, message) in due {
            let mut targets = Self::targets(&message);
            targets.retain(|name| self.queues[name].takes_delayed);
            if targets.is_empty() {
                self.report(&message, None, "unroutable", 0);
            }
            targets.into_iter().for_each(|name| self.add(name, &message, None));
            self.is_order_open = true;
        }
        for name in WORK_QUEUES {
            for stay in &mut self.queue(name).stays {
                if matches!(stay.state, State::Waiting(until) if until <= now) {
                    stay.state = State::Ready;
                }
            }
            let queue = &self.queues[name];
            for serial in queue.serials(|stay| queue.has_expired(stay, now)) {
                self.leave(name, serial, "expired");
                self.is_order_open |= self.queues[name].rules.group_by.is_some();
            }
            if let Some((max, Overflow::DropHead)) = self.queues[name].rules.max_length {
                let ready = self.queues[name].serials(|stay| stay.state == State::Ready);
                let excess = &ready[..ready.len().saturating_sub(max)];
                excess.iter().for_each(|&serial| self.leave(name, serial, "maxlen"));
            }
        }
    }

    pub fn restart(&mut self, is_clean: bool) {
        for queue in self.queues.values_mut() {
            for stay in &mut queue.stays {
                if stay.state == State::Unacked {
                    (stay.state, stay.attempts) = (State::Ready, stay.attempts - 1);
                }
                if !is_clean || queue.rules.group_by.is_some() {
                    stay.redelivered.take_if(|redelivered| !*redelivered);
                }
            }
        }
    }
}

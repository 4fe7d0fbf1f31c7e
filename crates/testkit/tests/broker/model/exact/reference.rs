//! What the guarantees promise, in the plainest terms: how messages come to queues, and how they leave.

use std::collections::{BTreeMap, BTreeSet};

use leveret_engine::StatusKind;
use leveret_model::Time;
use serde_json::json;

use super::ledger::Ledger;
use super::message::Message;
use super::queue::{FirstCopy, Queue, State, Stay};
use super::rules::{FAILED, Overflow, WORK_QUEUES};

const LOSS_LIMIT: u32 = 20;
pub const FALLBACKS: [&str; 3] = ["a.dead", "b.dead", "c.dead"];

pub fn fallback_of(queue: &str) -> &'static str {
    FALLBACKS.into_iter().find(|fallback| fallback.starts_with(queue)).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedeliveryCause {
    Failure,
    Loss,
}

/// A dead letter that has yet to find its place.
#[derive(Debug)]
pub struct Letter {
    pub message: Message,
    pub died_in: &'static str,
    died_as: Option<u64>,
    uses_fallback: bool,
    has_expired: bool,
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
    /// Their status depends on which first copy a duplicate was told of.
    pub doubtful_ids: BTreeSet<String>,
    /// Their scenario may have been dropped before a late ack prolonged it.
    pub revived_ids: BTreeSet<String>,
    /// The numbers of the messages that are kept as undelivered, and of those that may be.
    pub undelivered: Vec<u64>,
    pub maybe_undelivered: BTreeSet<u64>,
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
            self.undelivered
                .extend((message.is_persistent && !self.nacks_unroutable).then_some(message.number));
            return !self.nacks_unroutable;
        }
        for name in self.screen(targets, message) {
            let queue = &self.queues[name];
            if !queue.refuses(1) {
                self.add(name, message, None);
            } else {
                is_taken = false;
                if matches!(queue.rules.max_length, Some((_, Overflow::RejectAndDeadLetter))) {
                    let uses_fallback = queue.is_guarded() || message.receipt_to.is_some();
                    self.letters.push(Letter {
                        message: message.clone(),
                        died_in: name,
                        died_as: None,
                        has_expired: false,
                        uses_fallback,
                    });
                    self.report(message, Some(name), "maxlen", 0);
                }
            }
        }
        is_taken
    }

    /// Drops the message from the queues that have its key, and returns the others.
    fn screen(&mut self, mut targets: Vec<&'static str>, message: &Message) -> Vec<&'static str> {
        let mut differing = Vec::new();
        targets.retain(|name| {
            let first = self.queues[name].first_copy(message, self.now);
            first.into_iter().for_each(|first| self.drop_duplicate(name, message, first));
            differing.extend(first.map(|first| first.body_differs));
            first.is_none()
        });
        if differing.contains(&Some(true)) {
            self.undelivered.push(message.number);
        } else if differing.contains(&None) {
            self.maybe_undelivered.insert(message.number);
        }
        targets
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

    pub fn add(&mut self, name: &'static str, message: &Message, letter: Option<&Letter>) {
        let (serial, now) = (self.next_serial(), self.now);
        let queue = self.queues.entry(name).or_default();
        queue.has_had_receipts &= !queue.stays.is_empty();
        queue.has_had_receipts |= message.receipt_to.is_some();
        queue.stays.push(Stay {
            serial,
            message: message.clone(),
            died_in: letter.map(|letter| letter.died_in),
            died_as: letter.and_then(|letter| letter.died_as),
            is_finished_late: false,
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
        if let (Some(id), Some(_)) = (&queue.rules.id_of(message), queue.rules.ledger_ttl_ms) {
            self.ledger.begin(serial, id, name);
            self.ledger.note(serial, now, "published");
        }
    }

    pub fn drop_duplicate(&mut self, name: &'static str, message: &Message, first: FirstCopy) {
        if let Some(receipt) = self.report(message, Some(name), "duplicate", 0) {
            receipt["first"] = first.state.into();
            if first.body_differs != Some(false) {
                receipt["body_differs"] = json!(first.body_differs);
            }
        }
        let rules = &self.queues[name].rules;
        if let (Some(id), Some(ttl_ms)) = (&rules.id_of(message), rules.ledger_ttl_ms) {
            let serial = self.next_serial();
            self.ledger.begin(serial, id, name);
            self.ledger.note(serial, self.now, "duplicate");
            self.doubtful_ids.extend((first.body_differs != Some(true)).then(|| id.clone()));
            self.ledger.end(serial, None, self.now + ttl_ms);
        }
    }

    /// Gives the letters their places, in the order that they are in. `is_in_failed` says whether the broker has
    /// one there or in a fallback queue, if it has it at all.
    pub fn bury_letters(&mut self, is_in_failed: impl Fn(&Letter) -> Option<bool>) {
        for letter in std::mem::take(&mut self.letters) {
            let (message, died_in) = (Message { ttl_ms: None, ..letter.message.clone() }, letter.died_in);
            if self.queues[died_in].rules.dead_letter_exchange == Some("") && !self.queues[FAILED].refuses(1)
            {
                // An expired letter is a duplicate if it is older than some message that holds its key.
                let may_be_dropped = letter.has_expired && is_in_failed(&letter) != Some(true);
                if !(may_be_dropped && self.screen(vec![FAILED], &message).is_empty()) {
                    self.add(FAILED, &message, Some(&letter));
                } else if Self::targets(&message).len() > 1 {
                    // The key may be held by another queue's copy of the same publish, and then it is kept aside.
                    match is_in_failed(&letter) {
                        Some(_) => self.add(fallback_of(died_in), &message, Some(&letter)),
                        None => {
                            self.maybe_undelivered.extend((!letter.uses_fallback).then_some(message.number))
                        }
                    }
                }
            } else if letter.uses_fallback {
                self.add(fallback_of(died_in), &message, Some(&letter));
            } else {
                self.undelivered.push(message.number);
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
        let id = queue.map_or(message.id.clone(), |name| self.queues[name].rules.id_of(message));
        let mut receipt =
            json!({"message_id": id, "outcome": outcome, "attempts": attempts, "settled_at": now});
        queue.into_iter().for_each(|queue| receipt["queue"] = queue.into());
        self.receipts.push(receipt);
        self.receipts.last_mut()
    }

    /// With no receipt and no window, which is how a replayed message leaves.
    pub fn take_out(&mut self, name: &str, serial: u64, outcome: &'static str) -> Stay {
        let queue = self.queue(name);
        let stay = queue.stays.extract_if(.., |stay| stay.serial == serial).next().unwrap();
        let kept_ms = queue.rules.ledger_ttl_ms.unwrap_or(0);
        let status = if outcome == "acked" { StatusKind::Done } else { StatusKind::Dead };
        self.ledger.note(serial, self.now, outcome);
        self.ledger.end(serial, Some(status), self.now + kept_ms);
        stay
    }

    pub fn leave(&mut self, name: &'static str, serial: u64, outcome: &'static str) {
        let stay = self.take_out(name, serial, outcome);
        self.report(&stay.message, Some(name), outcome, stay.attempts);
        if outcome == "acked" {
            self.open_window(name, &stay);
        }
        let queue = self.queues.get_mut(name).unwrap();
        let (rules, is_guarded) = (&queue.rules, queue.is_guarded());
        let has_exchange = rules.dead_letter_exchange.is_some();
        let (is_kept, uses_fallback) = match outcome {
            "rejected" | "delivery_limit" | "expired" | "maxlen" if has_exchange => (true, is_guarded),
            "rejected" => (rules.pauses.is_some(), true),
            "delivery_limit" => {
                (true, rules.pauses.is_some() || (is_guarded && rules.delivery_limit.is_none()))
            }
            "expired" | "maxlen" => (false, false),
            _ => return,
        };
        if is_kept {
            let message = stay.message.clone();
            self.letters.push(Letter {
                message,
                died_in: name,
                died_as: Some(serial),
                has_expired: outcome == "expired",
                uses_fallback,
            });
        }
        queue.dead.insert(serial, stay);
    }

    fn open_window(&mut self, name: &str, stay: &Stay) {
        let queue = self.queues.get_mut(name).unwrap();
        if let (Some(key), Some((_, window_ms))) = (&stay.key, queue.rules.deduplication) {
            queue.windows.entry(key.clone()).or_default().push((self.now + window_ms, stay.message.number));
        }
    }

    /// The ack of this delivery comes after its timeout, and the message is no longer there for it.
    pub fn ack_late(&mut self, name: &'static str, serial: u64, delivery: u64) {
        let Some(stay) = self.queue(name).dead.get(&serial).filter(|it| it.delivery == delivery).cloned()
        else {
            return;
        };
        let letters = self.queues.values_mut().flat_map(|queue| &mut queue.stays);
        letters.for_each(|letter| letter.is_finished_late |= letter.died_as == Some(serial));
        self.open_window(name, &stay);
        let kept_until = self.now + self.queues[name].rules.ledger_ttl_ms.unwrap_or(0);
        self.revived_ids.extend(self.ledger.correct(serial, self.now, kept_until));
        if let Some(receipt) = self.report(&stay.message, Some(name), "acked", stay.attempts) {
            receipt["late"] = true.into();
        }
    }

    pub fn leave_all(&mut self, name: &'static str, outcome: &'static str, wanted: impl Fn(&Stay) -> bool) {
        self.queues[name].serials(wanted).into_iter().for_each(|serial| self.leave(name, serial, outcome));
    }

    pub fn take_back(&mut self, name: &'static str, serial: u64, cause: RedeliveryCause) {
        self.ledger.note(serial, self.now, "failed");
        let queue = self.queues.get_mut(name).unwrap();
        let rules = queue.rules.clone();
        let stay = queue.find(serial).unwrap();
        stay.state = State::Ready;
        if cause == RedeliveryCause::Loss && rules.pauses.is_some() {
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
    /// `has_arrived` says whether the broker has the message with this number in this queue.
    pub fn catch_up(&mut self, has_arrived: impl Fn(&str, u64) -> bool) {
        let now = self.now;
        let mut due: Vec<_> = self.delayed.extract_if(.., |(at, _)| *at <= now).collect();
        due.sort_by_key(|(at, _)| *at);
        for (_, message) in due {
            let mut targets = Self::targets(&message);
            targets.retain(|name| self.queues[name].takes_delayed);
            if targets.is_empty() {
                self.report(&message, None, "unroutable", 0);
                self.undelivered.push(message.number);
            }
            // The message that has its key may be due to leave in the same tick, and either may come first.
            for &name in &targets {
                if self.queues[name].first_copy(&message, now).is_some() && has_arrived(name, message.number)
                {
                    self.catch_up_in(name);
                }
            }
            self.screen(targets, &message).into_iter().for_each(|name| self.add(name, &message, None));
            self.is_order_open = true;
        }
        WORK_QUEUES.into_iter().for_each(|name| self.catch_up_in(name));
    }

    fn catch_up_in(&mut self, name: &'static str) {
        let now = self.now;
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

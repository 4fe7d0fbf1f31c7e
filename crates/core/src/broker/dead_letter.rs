//! Sending on the messages that a queue has condemned, with their history in `x-death`.
//!
//! A dead letter leaves its queue and enters the next in one batch, so no crash loses or doubles it.

use leveret_amqp::{ArrayBuf, Properties, Table, TableBuf, Value, frame};

use super::Broker;
use super::dispatch::SLICE;
use super::publish::{CC, Limits};
use crate::ids::{MessageId, QueueId, Time};
use crate::message::{DEATH_TRAIL, Envelope, MORE_KEYS, Message};
use crate::notice::Notice;
use crate::queue::rules::DeadLetterTarget;
use crate::record::{DeathReason, Event};
use crate::timers::Timer;

const DEATHS: &str = "x-death";
const FIRST_DEATH: &str = "x-first-death-";
const LAST_DEATH: &str = "x-last-death-";
/// How often a letter that must not be dropped looks for a queue again.
const RETRY_MS: u64 = 1000;

/// One death of one message.
struct Death<'a> {
    message: Envelope<'a>,
    queue: &'a [u8],
    reason: DeathReason,
    time: Time,
    target: &'a DeadLetterTarget,
}

impl Death<'_> {
    /// What the broker has written before. A publisher's own `x-death` is no history.
    fn earlier_headers(&self) -> Table<'_> {
        if self.message.note(DEATH_TRAIL).is_some() { self.message.headers() } else { Table::default() }
    }

    /// The entries of `x-death`, latest first. There is one for each queue and reason.
    fn history(&self) -> Vec<TableBuf> {
        let (queue, reason) = (Value::Text(self.queue), Value::text(self.reason.name()));
        let earlier = self.earlier_headers().get(DEATHS).and_then(Value::as_array).unwrap_or_default();
        let (same, others): (Vec<_>, Vec<_>) = (earlier.values().filter_map(Value::as_table))
            .partition(|death| death.get("queue") == Some(queue) && death.get("reason") == Some(reason));
        let latest = match same.first() {
            Some(death) => {
                let count = death.get("count").and_then(Value::as_integer).unwrap_or(0).saturating_add(1);
                let unchanged = death.entries().filter(|entry| entry.name != b"count");
                unchanged.collect::<TableBuf>().with("count", Value::Integer(count))
            }
            None => self.first_entry(),
        };
        std::iter::once(latest).chain(others.into_iter().map(Table::to_buf)).collect()
    }

    fn first_entry(&self) -> TableBuf {
        let copies = self.message.headers().get(CC).and_then(Value::as_array).unwrap_or_default();
        let keys: ArrayBuf =
            std::iter::once(self.message.routing_key).chain(copies.texts()).map(Value::Text).collect();
        let mut entry = TableBuf::default()
            .with("count", Value::Integer(1))
            .with("reason", Value::text(self.reason.name()))
            .with("queue", Value::Text(self.queue))
            .with("time", Value::Timestamp(self.time.0 / 1000))
            .with("exchange", Value::Text(self.message.exchange))
            .with("routing-keys", keys.as_value());
        if let Some(expiration) = Properties::trusted(self.message.properties).expiration {
            entry.push("original-expiration", Value::Text(expiration));
        }
        entry
    }

    /// The publisher's headers, and the summaries of the first and the last death.
    fn headers_beside_history(&self) -> TableBuf {
        let is_replaced = |name: &[u8]| {
            name == DEATHS.as_bytes()
                || [FIRST_DEATH, LAST_DEATH].iter().any(|prefix| name.starts_with(prefix.as_bytes()))
                || (name == CC.as_bytes() && self.target.routing_key.is_some())
        };
        let mut headers: TableBuf =
            self.message.headers().entries().filter(|entry| !is_replaced(entry.name)).collect();
        let reason = self.reason.name().as_bytes();
        for (part, latest) in [("queue", self.queue), ("reason", reason), ("exchange", self.message.exchange)]
        {
            let first = format!("{FIRST_DEATH}{part}");
            headers.push(&first, self.earlier_headers().get(&first).unwrap_or(Value::Text(latest)));
            headers.push(format!("{LAST_DEATH}{part}"), Value::Text(latest));
        }
        headers
    }

    /// Leaves out the oldest deaths, and in the end all, until the header frame fits.
    fn properties(&self, frame_max: u32) -> Vec<u8> {
        let original = Properties { expiration: None, ..Properties::trusted(self.message.properties) };
        let (headers, history) = (self.headers_beside_history(), self.history());
        let candidates = (1..=history.len()).rev().map(|kept| {
            let deaths: ArrayBuf =
                history[..kept].iter().map(|death| Value::Table(death.as_table())).collect();
            let headers = headers.clone().with(DEATHS, deaths.as_value());
            Properties { headers: Some(headers.as_table()), ..original }.encode()
        });
        let mut fitting =
            candidates.filter(|bytes| bytes.len() + frame::CONTENT_HEADER_OVERHEAD <= frame_max as usize);
        fitting.next().unwrap_or_else(|| original.encode())
    }

    /// A letter may not come back to a queue on its trail, or it would circle with no consumer's doing.
    fn notes(&self) -> TableBuf {
        let mut trail = ArrayBuf::default();
        if matches!(self.reason, DeathReason::Expired | DeathReason::MaxLength) {
            trail = self.message.note(DEATH_TRAIL).unwrap_or_default().values().collect();
            trail.push(Value::Text(self.queue));
        }
        let mut notes = TableBuf::default().with(DEATH_TRAIL, trail.as_value());
        if let (Some(keys), None) = (self.message.note(MORE_KEYS), &self.target.routing_key) {
            notes.push(MORE_KEYS, Value::Array(keys));
        }
        notes
    }
}

enum Burial {
    Done,
    /// No queue took it, and it is dropped.
    Stray,
    /// No queue took it, and it stays.
    Kept,
    Congested,
}

impl Broker {
    /// Sends on one slice of the queue's condemned messages, and returns how many.
    pub(super) fn bury(&mut self, id: QueueId) -> usize {
        // To read a kept letter at every visit could push the queue's head out of memory, again and again.
        if let Some(queue) = self.state.queues.get(&id).filter(|queue| self.now < queue.retries_letter_at) {
            self.timers.fire_by(Timer::MessageExpiry(id), queue.retries_letter_at);
            return 0;
        }
        for done in 0..SLICE {
            let queue = self.state.holder(id).expect("the caller has found the queue");
            let Some((message_id, reason)) = queue.contents.condemned().next() else {
                self.state.remains.remove(&id);
                return done;
            };
            let message = self.agenda.message_at_head(queue, &self.storage.bodies, message_id).cloned();
            let Some(message) = message else { return done };
            let burial = self.send_dead_letter(id, message_id, &message, reason);
            let queue = self.state.holder(id).expect("a dead letter deletes no queue");
            let is_stray = matches!(burial, Burial::Stray | Burial::Kept);
            if !std::mem::replace(&mut queue.reported_stray_letters, is_stray) && is_stray {
                let (vhost, name) = (queue.definition.vhost, queue.definition.name.clone());
                let vhost = self.state.vhosts[&vhost].definition.name.clone();
                let kept = matches!(burial, Burial::Kept);
                self.notices.push(Notice::StrayDeadLetters { vhost, queue: name, reason, kept });
            }
            let queue = self.state.holder(id).expect("a dead letter deletes no queue");
            match burial {
                Burial::Done | Burial::Stray => {
                    queue.record(&mut self.storage.log, message_id, Event::Buried(reason));
                    self.storage.bodies.release(message_id, message.envelope().body.len() as u32);
                    self.storage.log.seal_if_full();
                }
                Burial::Kept => {
                    queue.retries_letter_at = self.now.plus_ms(RETRY_MS);
                    self.timers.fire_by(Timer::MessageExpiry(id), queue.retries_letter_at);
                    return done;
                }
                Burial::Congested => {
                    if self.agenda.stalled.last() != Some(&id) {
                        self.agenda.stalled.push(id);
                    }
                    return done;
                }
            }
        }
        self.revisit(id);
        SLICE
    }

    fn send_dead_letter(
        &mut self,
        id: QueueId,
        message_id: MessageId,
        message: &Message,
        reason: DeathReason,
    ) -> Burial {
        let is_deleted = !self.state.queues.contains_key(&id);
        let queue = self.state.holder(id).expect("the caller has found the queue");
        let Some(target) = queue.rules.dead_letters.clone() else { return Burial::Stray };
        let (vhost, name, message) =
            (queue.definition.vhost, queue.definition.name.clone(), message.envelope());
        // Nobody could see or remove the letters of a deleted queue, so they do not wait for a route.
        let untaken = if target.at_least_once && !is_deleted { Burial::Kept } else { Burial::Stray };
        let Some(exchange) = self.find_exchange(vhost, &target.exchange) else { return untaken };

        let death = Death { message, queue: &name, reason, time: self.now, target: &target };
        let (properties, notes) = (death.properties(self.settings.frame_max), death.notes());
        let letter = Envelope {
            exchange: &target.exchange,
            routing_key: target.routing_key.as_deref().unwrap_or(message.routing_key),
            properties: &properties,
            notes: notes.as_table(),
            ttl_ms: None,
            persistent: message.persistent || message_id.is_stored(),
            ..message
        };
        self.route(exchange, &letter);
        if self.targets.is_empty() {
            return untaken;
        }
        let (queues, trail) = (&self.state.queues, letter.note(DEATH_TRAIL).unwrap_or_default());
        self.targets.retain(|id| trail.texts().all(|left| *left != *queues[id].definition.name));
        let prospect = self.prospect(&letter);
        if prospect.refused && target.at_least_once {
            return Burial::Kept;
        }
        if self.is_congested(prospect.stored) {
            return Burial::Congested;
        }
        self.enqueue(&letter, prospect.stored, Limits::Apply);
        if prospect.refused || self.targets.is_empty() { Burial::Stray } else { Burial::Done }
    }
}

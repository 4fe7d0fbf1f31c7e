//! A client, and what the reference knows of its channel: consumers, deliveries and their leases.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::super::looks::number_in;
use super::super::reference::Disposition;
use super::message::Message;
use super::queue::State;
use super::reference::{RedeliveryCause, Reference};
use crate::harness::*;

#[derive(Clone, Copy, Debug)]
pub struct Consumer {
    pub serial: u64,
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    serial: u64,
    pub queue: &'static str,
    pub stay: u64,
    /// That of its message.
    number: u64,
    consumer: Option<Consumer>,
    delivered_at: u64,
    pub renewed_at: u64,
    pub is_late: bool,
}

impl Delivery {
    fn is_overdue(&self, reference: &Reference) -> bool {
        let rules = &reference.queues[self.queue].rules;
        let Some(ms) = self.consumer.and_then(|it| it.timeout_ms).or(rules.timeout_ms) else { return false };
        let cap = rules.longest_lease_ms.map_or(u64::MAX, |longest| self.delivered_at + longest.max(ms));
        !self.is_late && (self.renewed_at + ms).min(cap) < reference.now
    }

    /// Whether its message has left, or has been given to someone else.
    pub fn is_stale(&self, reference: &mut Reference) -> bool {
        reference.queue(self.queue).find(self.stay).is_none_or(|stay| stay.delivery != self.serial)
    }

    pub fn settle(&self, reference: &mut Reference, disposition: Disposition) {
        match disposition {
            Disposition::Requeue => self.requeue(reference, RedeliveryCause::Failure),
            Disposition::Ack if self.is_stale(reference) => {
                reference.ack_late(self.queue, self.stay, self.serial)
            }
            _ if self.is_stale(reference) => {}
            Disposition::Ack => reference.leave(self.queue, self.stay, "acked"),
            Disposition::Reject => reference.leave(self.queue, self.stay, "rejected"),
        }
    }

    fn requeue(&self, reference: &mut Reference, cause: RedeliveryCause) {
        if !self.is_late && !self.is_stale(reference) {
            reference.take_back(self.queue, self.stay, cause);
        }
    }
}

#[derive(Default)]
pub struct Transaction {
    pub publishes: Vec<Message>,
    pub answers: Vec<(u64, Delivery, Disposition)>,
}

pub struct Channel {
    pub client: Client,
    /// Without one, it uses confirms.
    pub transaction: Option<Transaction>,
    pub held: BTreeMap<u64, Delivery>,
    pub consumers: BTreeMap<&'static str, Consumer>,
    /// Whether the broker should have closed it with 406.
    pub has_failed: bool,
    prefetch: u16,
}

impl Channel {
    pub fn open(node: &Node, random: &mut Rng) -> Self {
        let (client, transaction) = (node.connect(), (random.u8(0..3) == 0).then(Transaction::default));
        match transaction {
            Some(_) => client.call(TxSelect {}),
            None => client.call(ConfirmSelect::default()),
        };
        let prefetch = random.u16(1..4);
        client.set_prefetch(prefetch);
        let (held, consumers) = Default::default();
        Self { client, transaction, held, consumers, has_failed: false, prefetch }
    }

    fn unsettled(&self) -> impl Iterator<Item = &Delivery> {
        self.held.values().chain(self.transaction.iter().flat_map(|it| &it.answers).map(|it| &it.1))
    }

    /// The numbers of the messages that it holds.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.unsettled().map(|delivery| delivery.number)
    }

    pub fn uses(&self, queue: &str) -> bool {
        self.consumers.contains_key(queue) || self.unsettled().any(|delivery| delivery.queue == queue)
    }

    pub fn has_room_for(&self, queue: &str) -> bool {
        self.consumers.get(queue).is_some_and(|consumer| {
            let its =
                self.unsettled().filter(|it| it.consumer.is_some_and(|it| it.serial == consumer.serial));
            its.count() < self.prefetch.into()
        })
    }

    /// Checks what the client got for this stay, and notes that it holds it.
    pub fn receive(&mut self, reference: &mut Reference, queue: &'static str, stay: u64, got: &Received) {
        let (serial, now) = (reference.next_serial(), reference.now);
        let consumer = (got.name() == "basic.deliver").then(|| {
            assert!(self.has_room_for(queue), "{got:?} exceeds the prefetch");
            self.consumers[queue]
        });
        reference.ledger.note(stay, now, "delivered");
        let counts_failures = reference.queues[queue].rules.counts_failures();
        let it = reference.queue(queue).find(stay).unwrap();
        assert_eq!(number_in(&got.body), it.message.number, "{queue} has given the wrong message");
        assert!(got.body == it.message.body(), "{got:?} is altered");
        assert!(it.redelivered.is_none_or(|flag| flag == got.redelivered()), "{got:?} for {it:?}");
        let count = got.header("x-delivery-count").and_then(Value::as_integer).unwrap_or(0);
        assert_eq!(count, if counts_failures { it.failures.into() } else { 0 }, "the count of {it:?}");
        (it.state, it.delivery, it.redelivered) = (State::Unacked, serial, Some(true));
        it.attempts += 1;
        let delivery = Delivery {
            serial,
            queue,
            stay,
            number: it.message.number,
            consumer,
            delivered_at: now,
            renewed_at: now,
            is_late: false,
        };
        self.held.insert(got.tag(), delivery);
    }

    pub fn time_out(&mut self, reference: &mut Reference) {
        for delivery in self.held.values_mut() {
            if delivery.is_overdue(reference) {
                delivery.requeue(reference, RedeliveryCause::Failure);
                delivery.is_late = true;
                self.has_failed |= !reference.queues[delivery.queue].rules.requeues_late;
            }
        }
        if self.has_failed {
            self.close(reference);
        }
    }

    pub fn roll_back(&mut self) {
        let answers = self.transaction.as_mut().map(std::mem::take).unwrap_or_default().answers;
        self.held.extend(answers.into_iter().map(|(tag, delivery, _)| (tag, delivery)));
    }

    pub fn lose_held(&mut self, reference: &mut Reference) {
        std::mem::take(&mut self.held).values().for_each(|it| it.requeue(reference, RedeliveryCause::Loss));
    }

    pub fn close(&mut self, reference: &mut Reference) {
        self.roll_back();
        self.lose_held(reference);
        self.consumers.clear();
    }
}

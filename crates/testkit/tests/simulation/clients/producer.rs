//! Producers: with confirms, or with transactions.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use leveret_amqp091::Method;
use leveret_amqp091::method::{ConfirmSelect, QueueDeclare, QueueDelete, QueuePurge};
use leveret_testkit::Received;

use super::Client;
use super::connection::Connection;
use super::transactions::Transactions;
use crate::lanes::{Lane, Route};
use crate::memory::{Fact, Memory, Sending};
use crate::message::{Number, Sender};

pub fn any_route(random: &mut Rng) -> Route {
    let lanes =
        [Lane::Plain, Lane::Ranked, Lane::Jobs, Lane::Brief, Lane::Small, Lane::Hooks, Lane::Careless];
    match random.u8(..26) {
        0..6 => Route::straight_to(Lane::Work),
        6..8 => Route::FANOUT,
        8 => Route::ALTERNATE,
        9..11 => Route::DELAYED,
        11..13 => Route::FLAKY,
        13..15 => Route::straight_to(Lane::Broken),
        15..17 => Route::straight_to(Lane::Retried),
        _ => Route::straight_to(random.choice(lanes).unwrap()),
    }
}

pub struct Producer {
    sender: Sender,
    published: u64,
    /// By the number that their confirm will have.
    unanswered: BTreeMap<u64, Sending>,
    /// What each purge or deletion that is under way removes.
    removals: VecDeque<Vec<Number>>,
}

impl Producer {
    pub fn new(connection: &mut Connection, sender: Sender) -> Self {
        connection.send(ConfirmSelect { no_wait: true });
        let producer = Self { sender, published: 0, unanswered: BTreeMap::new(), removals: VecDeque::new() };
        // A crash may have come between a deletion and the declaration after it.
        if producer.owns_scratch() {
            declare_scratch(connection);
        }
        producer
    }

    /// With one owner, a purge follows exactly the messages that were sent before it.
    fn owns_scratch(&self) -> bool {
        self.sender == Sender::Confirmed
    }

    fn publish(&mut self, connection: &mut Connection, memory: &Memory, number: Number) {
        let record = &memory.records[number];
        connection.publish(&record.message);
        self.published += 1;
        self.unanswered.insert(self.published, record.sending);
    }

    fn publish_new(
        &mut self,
        connection: &mut Connection,
        memory: &mut Memory,
        route: Route,
        random: &mut Rng,
    ) {
        let sending = memory.begin_sending(Fact::Maybe);
        let number = memory.compose(route, sending, Some(self.sender), random).message.number;
        self.publish(connection, memory, number);
    }

    /// As a producer does that is in doubt, or has forgotten. The first copy may be another producer's.
    fn publish_again(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        let sent = memory.sent_to(Lane::Work);
        let age = if random.bool() { random.usize(..3) } else { random.usize(..=sent.len()) };
        let Some(&number) = sent.iter().rev().nth(age) else { return };
        let record = &memory.records[number];
        if record.message.is_poison || !record.may_be_repeated {
            return;
        }
        let sending = record.sending;
        if memory.has_arrived(sending) != Fact::Yes {
            memory.set_arrived(sending, Fact::Maybe);
            memory.records[number].sender = None;
        }
        self.publish(connection, memory, number);
    }

    fn clear_scratch(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        let (queue, doomed) = (Lane::Scratch.queues()[0].as_bytes(), memory.sent_to(Lane::Scratch));
        doomed.iter().for_each(|&number| memory.note_gone(number, Lane::Scratch, Fact::Maybe));
        self.removals.push_back(doomed);
        if random.bool() {
            connection.send(QueuePurge { queue, ..Default::default() });
        } else {
            connection.send(QueueDelete { queue, ..Default::default() });
            declare_scratch(connection);
        }
    }

    fn take_answered(&mut self, tag: u64, multiple: bool) -> impl Iterator<Item = Sending> {
        self.unanswered
            .extract_if(if multiple { 0 } else { tag }..=tag, |_, _| true)
            .map(|(_, sending)| sending)
    }
}

fn declare_scratch(connection: &mut Connection) {
    let queue = Lane::Scratch.queues()[0].as_bytes();
    connection.send(QueueDeclare { queue, durable: true, no_wait: true, ..Default::default() });
}

impl Client for Producer {
    fn act(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        match random.u8(..16) {
            0..3 if self.owns_scratch() => {
                self.publish_new(connection, memory, Route::straight_to(Lane::Scratch), random)
            }
            3 if self.owns_scratch() => self.clear_scratch(connection, memory, random),
            0..7 => self.publish_again(connection, memory, random),
            _ => self.publish_new(connection, memory, any_route(random), random),
        }
    }

    fn hear(&mut self, _: &mut Connection, memory: &mut Memory, received: &Received) {
        match received.method() {
            Method::BasicAck(ack) => {
                self.take_answered(ack.delivery_tag, ack.multiple)
                    .for_each(|it| memory.set_arrived(it, Fact::Yes));
            }
            Method::BasicNack(nack) => {
                self.take_answered(nack.delivery_tag, nack.multiple).for_each(|it| memory.refuse(it))
            }
            Method::QueuePurgeOk(_) | Method::QueueDeleteOk(_) => {
                let removed = self.removals.pop_front().unwrap();
                removed.into_iter().for_each(|number| memory.note_gone(number, Lane::Scratch, Fact::Yes));
            }
            _ => {}
        }
    }
}

pub struct TransactedProducer(Transactions);

impl TransactedProducer {
    pub fn new(connection: &mut Connection) -> Self {
        Self(Transactions::select(connection))
    }
}

impl Client for TransactedProducer {
    fn act(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        let sending = self.0.open(memory);
        for _ in 0..random.u8(..3) {
            let record = memory.compose(any_route(random), sending, Some(Sender::Transacted), random);
            record.may_be_repeated = false;
            connection.publish(&record.message);
        }
        match random.u8(..10) {
            0 => self.0.roll_back(connection),
            1..7 => self.0.commit(connection, memory),
            _ => {}
        }
    }

    fn hear(&mut self, _: &mut Connection, memory: &mut Memory, received: &Received) {
        self.0.hear(memory, received);
    }
}

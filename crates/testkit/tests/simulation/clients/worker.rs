//! Consumers, which ack, requeue, reject, retry by a copy, renew their leases, or let them run out.

use std::collections::VecDeque;

use fastrand::Rng;
use leveret_amqp091::Method;
use leveret_amqp091::method::{
    BasicAck, BasicConsume, BasicGet, BasicNack, BasicQos, BasicReject, QueueDeclare,
};
use leveret_model::Properties;
use leveret_testkit::Received;

use super::Client;
use super::connection::Connection;
use super::transactions::Transactions;
use crate::lanes::{Lane, Place, Route};
use crate::memory::{Fact, Memory};
use crate::message::Number;

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Consuming,
    Getting,
    /// It publishes a result with each ack, in one transaction.
    Transacted,
    WithoutAcks,
    /// It acks whatever comes, at once.
    Draining,
}

impl Manner {
    pub fn chosen(place: Place, random: &mut Rng) -> Self {
        match random.u8(..6) {
            _ if place.lane == Lane::Careless => Self::WithoutAcks,
            0 if place.lane != Lane::Jobs => Self::Getting,
            _ if place.lane == Lane::Retried => Self::Consuming,
            0..4 => Self::Consuming,
            _ => Self::Transacted,
        }
    }
}

pub struct Worker {
    place: Place,
    manner: Manner,
    transactions: Option<Transactions>,
    /// Delivery tags, numbers and properties.
    held: VecDeque<(u64, Number, Vec<u8>)>,
    /// Settled since the last question.
    settled: Vec<Number>,
    /// An answer to a question shows that what was settled before it is durable.
    questions: VecDeque<Vec<Number>>,
}

impl Worker {
    pub fn new(connection: &mut Connection, place: Place, manner: Manner) -> Self {
        let transactions = (manner == Manner::Transacted).then(|| Transactions::select(connection));
        if manner != Manner::Getting {
            let (queue, no_ack) = (place.queue().as_bytes(), manner == Manner::WithoutAcks);
            connection.send(BasicQos { prefetch_count: 3, ..Default::default() });
            connection.send(BasicConsume { queue, no_ack, ..Default::default() });
        }
        Self {
            place,
            manner,
            transactions,
            held: VecDeque::new(),
            settled: Vec::new(),
            questions: VecDeque::new(),
        }
    }

    fn note_settled(&mut self, memory: &mut Memory, number: Number) {
        memory.note_gone(number, self.place.lane, Fact::Maybe);
        // Under a lease the answer may come too late, and a retried message may have a second copy.
        if !matches!(self.place.lane, Lane::Work | Lane::Retried) && self.transactions.is_none() {
            self.settled.push(number);
        }
    }

    fn answer(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        let Some((delivery_tag, number, properties)) =
            self.held.remove(random.usize(..self.held.len().max(1)))
        else {
            return;
        };
        if self.place.lane == Lane::Retried && random.bool() {
            // Without the stamp, only the channel says that it is a copy.
            let message = &memory.records[number].message;
            match random.bool() {
                true => connection.publish_bytes("", self.place.queue(), &properties, &message.body),
                false => connection.publish(message),
            }
            return connection.send(BasicAck { delivery_tag, multiple: false });
        }
        let rejects = match self.place.lane {
            Lane::Retried => false,
            Lane::Broken => random.bool(),
            Lane::Work => memory.records[number].message.is_poison,
            _ => random.u8(..6) == 0,
        };
        let mut is_acked = false;
        if random.u8(..5) == 0 {
            connection.send(BasicNack { delivery_tag, multiple: false, requeue: true });
        } else if rejects {
            connection.send(BasicReject { delivery_tag, requeue: false });
            if self.place.next().is_none() {
                self.note_settled(memory, number);
            }
        } else {
            connection.send(BasicAck { delivery_tag, multiple: false });
            is_acked = true;
        }

        let Some(transactions) = &mut self.transactions else {
            return if is_acked {
                self.note_settled(memory, number)
            };
        };
        if is_acked {
            let sending = transactions.open(memory);
            let result = memory.compose(Route::straight_to(Lane::Results), sending, None, random);
            result.cause = Some((number, self.place.lane));
            connection.publish(&result.message);
        }
        if random.u8(..8) == 0 {
            transactions.roll_back(connection);
            self.held.push_back((delivery_tag, number, properties));
        } else {
            transactions.commit(connection, memory);
        }
    }
}

impl Client for Worker {
    fn act(&mut self, connection: &mut Connection, memory: &mut Memory, random: &mut Rng) {
        let queue = self.place.queue().as_bytes();
        (0..random.u8(1..4)).for_each(|_| self.answer(connection, memory, random));
        if self.manner == Manner::Getting {
            connection.send(BasicGet { queue, ..Default::default() });
        }
        match random.u8(..6) {
            0 => {
                connection.send(QueueDeclare { queue, passive: true, ..Default::default() });
                self.questions.push_back(std::mem::take(&mut self.settled));
            }
            1 => connection.publish_bytes("amq.leveret.lease", "*", &Properties::default().encode(), b""),
            _ => {}
        }
    }

    fn hear(&mut self, connection: &mut Connection, memory: &mut Memory, received: &Received) {
        self.transactions.iter_mut().for_each(|transactions| transactions.hear(memory, received));
        match received.method() {
            Method::BasicDeliver(_) | Method::BasicGetOk(_) => {
                let number = memory.recognise(&received.properties, &received.body);
                memory.hear(number, self.place, received.redelivered());
                match self.manner {
                    Manner::WithoutAcks => {}
                    Manner::Draining => {
                        connection.send(BasicAck { delivery_tag: received.tag(), multiple: true });
                        self.note_settled(memory, number);
                    }
                    _ => self.held.push_back((received.tag(), number, received.properties.clone())),
                }
            }
            Method::QueueDeclareOk(_) => {
                let durable = self.questions.pop_front().unwrap();
                durable.into_iter().for_each(|number| memory.note_gone(number, self.place.lane, Fact::Yes));
            }
            _ => {}
        }
    }
}

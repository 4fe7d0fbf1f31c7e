//! The clients, and what they remember over their connections. A message's number is its id and its body.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::super::looks::number_in;
use super::DELAYS;
use crate::harness::*;

const GROUPS: u64 = 7;

/// These go to `later`, which keeps no keys, so they are sent only once.
pub fn is_delayed(number: u64) -> bool {
    number.is_multiple_of(4)
}

/// These are rejected in the end, which frees their key, so they are not sent again once confirmed.
fn is_doomed(number: u64) -> bool {
    number.is_multiple_of(5)
}

#[derive(Default)]
pub struct Memory {
    pub last_number: u64,
    pub confirmed: BTreeSet<u64>,
    /// Those that a worker has been sent.
    pub heard: BTreeSet<u64>,
    heard_as_new: BTreeSet<u64>,
    /// The newest message of each group that a worker has seen.
    newest: BTreeMap<u64, u64>,
    /// Those that a worker has acked, or tried to, outside a transaction.
    pub acked_plainly: BTreeSet<u64>,
    /// Those whose ack and result a worker has seen committed.
    pub committed: BTreeSet<u64>,
}

impl Memory {
    pub fn has_group_moved_past(&self, number: u64) -> bool {
        self.newest.get(&(number % GROUPS)).is_some_and(|&newest| newest > number)
    }
}

pub struct Producer {
    client: Client,
    unanswered: VecDeque<u64>,
    answers: u64,
}

impl Producer {
    pub fn connect(node: &Node) -> Self {
        let client = node.connect();
        client.call(ConfirmSelect::default());
        Self { client, unanswered: VecDeque::new(), answers: 0 }
    }

    pub fn is_held_up(&self) -> bool {
        self.client.is_held_up()
    }

    pub fn send_unconfirmed(&mut self, memory: &Memory) {
        let doubtful = (1..=memory.last_number).filter(|it| !memory.confirmed.contains(it));
        doubtful.filter(|&it| !is_delayed(it)).for_each(|number| self.write(number, 0));
    }

    fn write(&mut self, number: u64, priority: u8) {
        let headers = arguments(&[
            ("group", Value::Integer((number % GROUPS).cast_signed())),
            ("x-delay", Value::Integer(900)),
            ("x-receipt-to", Value::text("receipts")),
        ]);
        let id = number.to_string();
        let properties = Properties {
            headers: Some(headers.as_table()),
            message_id: Some(id.as_bytes()),
            priority: Some(priority),
            ..*PERSISTENT
        };
        let exchange = if is_delayed(number) { DELAYS } else { "" }.as_bytes();
        let publish = BasicPublish { exchange, routing_key: b"work", ..Default::default() };
        self.client.write_message(publish, &properties.encode(), id.as_bytes());
        self.unanswered.push_back(number);
    }

    pub fn publish(&mut self, memory: &mut Memory, random: &mut Rng) {
        memory.last_number += 1;
        self.write(memory.last_number, random.u8(0..3));
    }

    pub fn repeat(&mut self, memory: &Memory, random: &mut Rng) {
        let number = memory.last_number.saturating_sub(random.choice([0, 0, 1, 2, 7, 30]).unwrap());
        if !is_delayed(number) && !is_doomed(number) {
            self.write(number, 0);
        }
    }

    pub fn listen(&mut self, memory: &mut Memory) {
        for received in self.client.take(|_| true) {
            let Method::BasicAck(ack) = received.method() else { panic!("unexpected {received:?}") };
            memory.confirmed.extend(self.unanswered.drain(..(ack.delivery_tag - self.answers) as usize));
            self.answers = ack.delivery_tag;
        }
    }
}

pub struct Worker {
    client: Client,
    is_transacted: bool,
    /// Delivery tags and numbers.
    held: VecDeque<(u64, u64)>,
    /// For each commit that is under way, the message that it acks.
    commits: VecDeque<Option<u64>>,
}

impl Worker {
    /// It waits for no answer, since the disk may be slow.
    pub fn connect(node: &Node, is_transacted: bool) -> Self {
        let client = node.connect();
        if is_transacted {
            client.write(TxSelect {});
        }
        client.write(BasicQos { prefetch_count: 3, ..Default::default() });
        client.send(BasicConsume { queue: b"work", consumer_tag: b"work", ..Default::default() });
        Self { client, is_transacted, held: VecDeque::new(), commits: VecDeque::new() }
    }

    pub fn reconnect(&mut self, node: &Node) {
        self.client.vanish();
        *self = Self::connect(node, self.is_transacted);
    }

    pub fn work(&mut self, memory: &mut Memory, random: &mut Rng) {
        let Some((delivery_tag, number)) = self.held.pop_front() else { return };
        let requeue = random.u8(0..5) == 0 || (is_doomed(number) && !memory.confirmed.contains(&number));
        let acked = (!requeue && !is_doomed(number)).then_some(number);
        match acked {
            Some(_) => self.client.write(BasicAck { delivery_tag, multiple: false }),
            None => self.client.write(BasicReject { delivery_tag, requeue }),
        }
        if !self.is_transacted {
            return memory.acked_plainly.extend(acked);
        }
        if acked.is_some() {
            let publish = BasicPublish { routing_key: b"results", ..Default::default() };
            self.client.write_message(publish, &PERSISTENT.encode(), number.to_string().as_bytes());
        }
        self.client.write(TxCommit {});
        self.commits.push_back(acked);
    }

    pub fn listen(&mut self, node: &Node, memory: &mut Memory) {
        for received in self.client.take(|_| true) {
            match received.name() {
                "basic.deliver" => self.receive(memory, &received),
                "tx.commit-ok" => memory.committed.extend(self.commits.pop_front().unwrap()),
                "channel.close" => {
                    assert!(received.refusal().unwrap().1.contains("timed out"), "{received:?}");
                    return self.reconnect(node);
                }
                _ => {}
            }
        }
    }

    fn receive(&mut self, memory: &mut Memory, delivery: &Received) {
        let number = number_in(&delivery.body);
        assert!(
            delivery.redelivered() || memory.heard_as_new.insert(number),
            "{number} has come twice as new"
        );
        memory.heard.insert(number);
        let newest = memory.newest.entry(number % GROUPS).or_default();
        *newest = number.max(*newest);
        self.held.push_back((delivery.tag(), number));
    }
}

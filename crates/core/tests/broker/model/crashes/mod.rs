//! Producers and workers that run ahead of the disk, and power cuts that lose what was not synced.
//!
//! There is no reference here. The clients behave as the manual advises and remember what they were
//! told, and after each cut the broker must agree with that memory and with itself.

mod clients;
mod recovery;

use fastrand::Rng;

use self::clients::{Memory, Producer, Worker};
use crate::harness::*;

const DELAYS: &str = "delays";
const DAY: Value<'_> = Value::Text(b"1d");

fn furnish(client: &Client, random: &mut Rng) {
    let rules = [
        ("x-deduplication-window", DAY),
        ("x-ledger-ttl", DAY),
        ("x-group-by", Value::text("header:group")),
        ("x-max-priority", Value::Integer(random.i64(0..3))),
        ("x-delayed-retry-intervals", Value::text("0ms,300ms")),
        ("x-delivery-limit", Value::Integer(-1)),
        ("x-consumer-timeout", Value::text("1s")),
        ("x-consumer-timeout-action", Value::text("requeue")),
    ];
    client.declare_with("work", &rules);
    client.declare_with("later", &[("x-message-ttl", Value::Integer(3000))]);
    client.declare("results");
    client.declare("receipts");
    client.call(ExchangeDeclare {
        exchange: DELAYS.as_bytes(),
        kind: b"x-delayed-message",
        durable: true,
        arguments: arguments(&[("x-delayed-type", Value::text("fanout"))]).as_table(),
        ..Default::default()
    });
    client.bind("later", DELAYS, "");
}

/// From one start to the next.
fn run(node: &Node, random: &mut Rng, memory: &mut Memory) {
    // On the connection of its first copy, a duplicate's confirm could not come too early.
    let (mut producer, mut repeater) = (Producer::connect(node), Producer::connect(node));
    let operator = node.connect();
    let mut workers = [false, true, true].map(|is_transacted| Worker::connect(node, is_transacted));
    node.set_syncing(false);
    producer.send_unconfirmed(memory);
    for steps_left in (0..random.u8(10..70)).rev() {
        let worker = &mut workers[random.usize(..3)];
        // The last steps leave work for the cut to find.
        match random.u8(0..if steps_left < 6 { 22 } else { 40 }) {
            0..6 => (0..random.u8(1..4)).for_each(|_| producer.publish(memory, random)),
            6..10 => {
                node.run();
                // It must not overtake a message of its group.
                if !producer.is_held_up() {
                    repeater.repeat(memory, random);
                }
            }
            10..22 => worker.work(memory, random),
            22..31 => node.sync(),
            31..34 => node.advance(random.u64(1..700)),
            34..36 => node.set_paging(random.u8(0..3) > 0),
            36 => worker.reconnect(node),
            37 => operator.write(QueuePurge { queue: b"later", no_wait: true, ticket: 0 }),
            38 => node.checkpoint(),
            _ => node.reclaim(),
        }
        // A cut may come between any two steps.
        if random.bool() {
            node.step();
        } else {
            node.run();
        }
        producer.listen(memory);
        repeater.listen(memory);
        workers.iter_mut().for_each(|worker| worker.listen(node, memory));
    }
    node.leap(1);
    match random.u8(0..4) {
        0 => node.power_cut(),
        1 | 2 => node.power_cut_after(random.u64(0..4)),
        _ => node.power_cut_after(random.u64(0..80)),
    }
}

#[test]
fn no_power_cut_breaks_a_guarantee() {
    for_each_seed(0..12, |seed| {
        let mut random = Rng::with_seed(seed);
        let message_memory_bytes = random.choice([0, 1 << 20]).unwrap();
        let node = Node::seeded(seed, Settings { message_memory_bytes, ..Settings::default() });
        furnish(&node.connect(), &mut random);
        let mut memory = Memory::default();
        for _ in 0..10 {
            run(&node, &mut random, &mut memory);
            recovery::check(&node, &memory);
        }
    });
}

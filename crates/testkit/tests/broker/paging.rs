//! Backlogs that are many times the memory budget.

use crate::harness::*;

const BUDGET: usize = 128 << 10;
/// Beyond the budget: one read of a socket that is not yet synced, and one write to the spill.
const SLACK: usize = 1 << 20;
const COUNT: u32 = 1200;
const SIZE: usize = 2500;

fn backlog(entries: &[(&str, Value<'_>)], properties: impl Fn(u32) -> Properties<'static>) -> (Node, Client) {
    let node = Node::with_message_memory(BUDGET);
    let client = node.connect();
    client.declare("failed");
    client.declare_with("backlog", entries);
    for number in 0..COUNT {
        let publish = BasicPublish { routing_key: b"backlog", ..Default::default() };
        client.write_message(publish, &properties(number).encode(), &padded(number, SIZE));
    }
    node.run();
    (node, client)
}

fn mixed(number: u32) -> Properties<'static> {
    if number.is_multiple_of(3) { *PERSISTENT } else { *TRANSIENT }
}

/// Drains the queue of a broker that has stayed within its budget.
#[track_caller]
fn expect(node: &Node, queue: &str, expected: impl IntoIterator<Item = u32>) {
    let client = node.connect();
    client.consume(queue);
    assert_eq!(client.delivered(), numbers(expected));
    client.ack_all();
    let peak = node.peak_memory_bytes();
    assert!(peak <= BUDGET + SLACK, "messages took {peak} bytes");
}

#[test]
fn stored_transient_and_mixed_backlogs_drain_in_order() {
    for properties in [|_| *PERSISTENT, |_| *TRANSIENT, mixed] {
        let (node, _) = backlog(&[], properties);
        node.reclaim();
        expect(&node, "backlog", 0..COUNT);
        node.reclaim();
        assert!(node.disk.used_bytes() < 1_500_000, "{} bytes stay on disk", node.disk.used_bytes());
    }
}

#[test]
fn a_restart_keeps_only_the_stored_part_of_a_backlog() {
    let (node, _) = backlog(&[], mixed);
    node.power_cut();
    expect(&node, "backlog", (0..COUNT).step_by(3));
}

#[test]
fn priorities_hold_on_disk() {
    let properties = |number| Properties { priority: Some((number % 4) as u8), ..mixed(number) };
    let (node, _) = backlog(&[("x-max-priority", Value::Integer(3))], properties);
    expect(&node, "backlog", (0..4).rev().flat_map(|priority| (priority..COUNT).step_by(4)));
}

#[test]
fn get_waits_for_the_disk_and_later_commands_wait_for_it() {
    let (node, client) = backlog(&[], mixed);
    node.set_paging(false);
    client.write(BasicGet { queue: b"backlog", ..Default::default() });
    client.send(BasicQos::default());
    assert!(client.heard().is_empty());
    node.set_paging(true);
    assert_eq!(client.heard(), ["basic.get-ok", "basic.qos-ok"]);
    assert!((1..100).all(|number| client.get("backlog").unwrap().text() == number.to_string()));
    client.vanish();
    expect(&node, "backlog", 0..COUNT);
}

#[test]
fn a_get_is_answered_if_its_queue_empties_during_the_read() {
    for (empty, answer) in
        [(Client::purge as fn(&Client, &str), "basic.get-empty"), (Client::delete, "channel.close")]
    {
        let (node, client) = backlog(&[], mixed);
        node.set_paging(false);
        client.send(BasicGet { queue: b"backlog", ..Default::default() });
        let request = node.act(|broker| broker.disk().take_read()).unwrap();
        empty(&node.connect(), "backlog");
        node.reclaim();
        node.answer_read(request);
        assert_eq!(client.heard(), [answer]);
        assert!(
            node.log_events()
                .iter()
                .all(|event| !matches!(event, leveret_engine::LogEvent::MessageLost { .. }))
        );
    }
}

#[test]
fn expired_messages_are_dead_lettered_from_disk() {
    let (node, _) = backlog(&dead_letters_to("failed", &[("x-message-ttl", Value::Integer(1000))]), mixed);
    node.advance(1000);
    expect(&node, "failed", 0..COUNT);
}

#[test]
fn the_head_of_a_long_queue_is_dropped_from_disk() {
    let (node, _) = backlog(&dead_letters_to("failed", &[("x-max-length", Value::Integer(700))]), mixed);
    expect(&node, "failed", 0..COUNT - 700);
    expect(&node, "backlog", COUNT - 700..COUNT);
}

#[test]
fn unacked_messages_leave_memory_and_come_back_when_requeued() {
    let (node, client) = backlog(&[], mixed);
    client.consume("backlog");
    assert_eq!(client.deliveries().len(), COUNT as usize);
    node.reclaim();
    client.vanish();
    expect(&node, "backlog", 0..COUNT);
}

#[test]
fn many_queues_drain_at_once_within_one_budget() {
    let node = Node::with_message_memory(BUDGET);
    let client = node.connect();
    let queues = numbers(0..60);
    queues.iter().for_each(|queue| client.declare(queue));
    for number in 0..COUNT {
        let publish =
            BasicPublish { routing_key: queues[number as usize % 60].as_bytes(), ..Default::default() };
        client.write_message(publish, &mixed(number / 60).encode(), &padded(number, SIZE));
    }
    for queue in &queues {
        client.write(BasicConsume { queue: queue.as_bytes(), no_wait: true, ..Default::default() });
    }
    node.run();
    let mut delivered: Vec<u32> = client.delivered().iter().map(|text| text.parse().unwrap()).collect();
    delivered.sort_by_key(|number| number % 60);
    assert!(delivered.into_iter().eq((0..60).flat_map(|queue| (queue..COUNT).step_by(60))));
    assert!(node.peak_memory_bytes() <= BUDGET + SLACK);
}

#[test]
fn a_body_stays_readable_for_the_slowest_of_its_queues() {
    let node = Node::with_message_memory(BUDGET);
    let client = node.connect();
    client.declare("durable");
    client.call(QueueDeclare { queue: b"transient", ..Default::default() });
    ["durable", "transient"].into_iter().for_each(|queue| client.bind(queue, "amq.fanout", ""));
    client.publish_all("amq.fanout", "", *PERSISTENT, numbered(0..300, SIZE));
    expect(&node, "durable", 0..300);
    node.reclaim();
    expect(&node, "transient", 0..300);
}

#[test]
fn messages_larger_than_the_budget_reach_clients_that_get_at_the_same_time() {
    let node = Node::with_message_memory(BUDGET);
    let clients = ["left", "right"].map(|queue| (queue, node.connect()));
    for (queue, client) in &clients {
        client.declare(queue);
        client.publish(queue, padded(queue, 2 * BUDGET));
    }
    for (queue, client) in &clients {
        client.write(BasicGet { queue: queue.as_bytes(), ..Default::default() });
    }
    node.run();
    assert_eq!(clients.map(|(_, client)| client.reply().text()), ["left", "right"]);
}

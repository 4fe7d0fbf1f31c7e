//! One budget bounds what connections hold, and those who hold the most for the longest give way.

use leveret_amqp091::frame;

use crate::harness::*;

const MIB: usize = 1 << 20;

fn node() -> Node {
    Node::with(Settings { client_memory_bytes: 4 * MIB, ..Settings::default() })
}

fn held_bytes(node: &Node) -> usize {
    node.act(|broker| broker.status().client_memory_bytes())
}

/// A client that has announced a message of this size, and sent none of its body.
fn half_sending(node: &Node, body_bytes: usize) -> Client {
    let (client, mut header) = (node.connect(), Vec::new());
    client.write(BasicPublish { routing_key: b"orders", ..Default::default() });
    frame::write_content_header(&mut header, client.channel, &TRANSIENT.encode(), body_bytes);
    client.write_bytes(&header);
    node.run();
    client
}

fn staging(node: &Node, messages: u32) -> Client {
    let client = node.connect();
    client.declare("orders");
    client.call(TxSelect {});
    client.publish_all("", "orders", *PERSISTENT, numbered(0..messages, 100_000));
    client
}

#[test]
fn the_silent_give_way_before_a_larger_one_that_is_heard() {
    let node = node();
    let (tiny, silent) = (staging(&node, 1), half_sending(&node, 3 * MIB / 2));
    node.advance(2000);
    let busy = half_sending(&node, 3 * MIB);
    assert_eq!([&tiny, &silent, &busy].map(Client::is_connected), [true, false, true]);
    assert_eq!(silent.reply().refusal().unwrap().0, 506);
    tiny.call(TxCommit {});
    busy.vanish();
    assert_eq!(held_bytes(&node), 0);
}

#[test]
fn open_transactions_count_together_and_one_that_is_closed_commits_nothing() {
    let node = node();
    let clients = [15, 19, 10].map(|messages| staging(&node, messages));
    assert_eq!(clients.each_ref().map(Client::is_connected), [true, false, true]);
    clients[0].call(TxCommit {});
    clients[2].call(TxRollback {});
    assert_eq!((clients[0].count("orders"), held_bytes(&node)), (15, 0));
}

#[test]
fn one_transaction_may_take_half() {
    let node = node();
    let (code, text) = staging(&node, 21).reply().refusal().unwrap();
    assert!(code == 406 && text.contains("larger than 2097152 bytes"), "{text}");
    assert_eq!(held_bytes(&node), 0);
}

#[test]
fn time_under_an_alarm_is_not_held_against_a_publisher() {
    let node = node();
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    let blocked = node.connect();
    blocked.publish("orders", vec![0; MIB]);
    node.advance(60_000);
    let greedy = half_sending(&node, 7 * MIB / 2);
    assert!(blocked.is_held_up() && blocked.is_connected() && !greedy.is_connected());
}

#[test]
fn large_deliveries_wait_for_unread_output_in_turn_and_small_ones_pass() {
    let node = node();
    let publisher = node.connect();
    let [first, second, third] = ["first", "second", "third"].map(|queue| {
        let consumer = node.connect();
        consumer.declare(queue);
        consumer.consume(queue);
        consumer.set_reading(false);
        publisher.publish_all("", queue, *TRANSIENT, numbered(0..2, MIB));
        consumer
    });
    let has_output = || [&first, &second, &third].map(|consumer| consumer.unread_bytes() > 0);
    assert_eq!(has_output(), [true, false, false]);
    publisher.declare("small");
    publisher.publish("small", "passes");
    assert_eq!(publisher.drain("small"), ["passes"]);

    first.set_reading(true);
    assert_eq!((first.delivered(), has_output()), (numbers(0..2), [false, true, false]));
    second.vanish();
    assert!(third.unread_bytes() > 0);

    publisher.send(BasicGet { queue: b"second", ..Default::default() });
    assert!(publisher.is_held_up());
    third.set_reading(true);
    assert_eq!((third.delivered(), publisher.reply().text()), (numbers(0..2), "0".into()));
}

#[test]
fn unread_output_counts_against_its_client_only_while_a_delivery_waits_for_it() {
    let node = node();
    let output_wait_ms = || node.act(|broker| broker.status().output_wait_ms());
    let (busy, other) = (node.connect(), node.connect());
    for (client, queue) in [(&busy, "long jobs"), (&other, "other")] {
        client.declare(queue);
        client.consume(queue);
    }
    busy.set_reading(false);
    other.publish("long jobs", vec![b' '; MIB]);
    node.advance(60_000);
    assert_eq!(output_wait_ms(), 0);
    other.publish("other", vec![b' '; MIB]);
    node.advance(5000);
    assert_eq!(output_wait_ms(), 5000);
    busy.set_reading(true);
    assert_eq!((other.delivered().len(), output_wait_ms()), (1, 0));
}

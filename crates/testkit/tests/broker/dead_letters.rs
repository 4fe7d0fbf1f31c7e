//! Dead letters: their history, their bodies on disk, and those that no queue takes.

use crate::harness::*;

const AT_LEAST_ONCE: (&str, Value<'_>) = ("x-dead-letter-strategy", Value::Text(b"at-least-once"));

fn live_messages(node: &Node) -> u64 {
    node.act(|broker| broker.disk().snapshot().live_in_journal().len() - broker.status().audit().entries)
}

#[test]
fn a_dead_letter_is_a_new_arrival_and_its_expiration_moves_into_its_history() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("late", &[("x-message-ttl", Value::Integer(1000))]);
    client.declare_with("orders", &dead_letters_to("late", &[]));
    client.publish_all("", "orders", Properties { expiration: Some(b"800"), ..*PERSISTENT }, ["slow"]);
    node.advance(1799);

    let letter = client.get("late").unwrap();
    assert_eq!(Properties::parse(&letter.properties).unwrap().expiration, None);
    let deaths = letter.header("x-death").and_then(Value::as_array).unwrap();
    let death = deaths.values().next().and_then(Value::as_table).unwrap();
    assert_eq!(death.get("original-expiration"), Some(Value::text("800")));
    assert_eq!(death.get("reason"), Some(Value::text("expired")));
}

#[test]
fn a_long_history_is_cut_to_fit_a_frame() {
    let node = Node::with_frame_max(4096);
    let client = node.log_in(Login { frame_max: 4096, ..Login::default() }).unwrap();
    let name = |level: u32| format!("{level:x>200}");
    for level in 0..28 {
        client.declare_with(
            &name(level),
            &dead_letters_to(&name(level + 1), &[("x-message-ttl", Value::Integer(0))]),
        );
    }
    client.declare(&name(28));
    client.publish(&name(0), "travelled");
    let letter = client.get(&name(28)).unwrap();
    assert_eq!(letter.header("x-first-death-queue"), Some(Value::text(&name(0))));
    assert!((2..28).contains(&letter.header("x-death").and_then(Value::as_array).unwrap().values().count()));
}

#[test]
fn letters_that_would_circle_for_ever_end_as_undelivered() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("ping", &dead_letters_to("pong", &[("x-message-ttl", Value::Integer(0))]));
    client.declare_with("pong", &dead_letters_to("ping", &[("x-max-length", Value::Integer(0))]));
    client.publish("ping", "ball");
    assert_eq!(client.drain(leveret_model::UNDELIVERED), ["ball"]);
    assert_eq!(live_messages(&node), 0);
}

#[test]
fn a_power_cut_neither_loses_nor_doubles_a_dead_letter() {
    for operations in 0..8 {
        let node = Node::seeded(operations, Settings::default());
        let client = node.connect();
        client.declare("failed");
        client.declare_with("orders", &dead_letters_to("failed", &[]));
        client.publish("orders", "bad");
        let tag = client.get("orders").unwrap().tag();
        node.set_syncing(false);
        client.reject(tag);
        node.power_cut_after(operations);
        let client = node.connect();
        assert_eq!([client.drain("orders"), client.drain("failed")].concat(), ["bad"]);
    }
}

#[test]
fn letters_that_wait_for_their_bodies_outlive_their_queue_and_a_restart() {
    for restart in [Node::run, Node::power_cut, Node::restart] {
        let node = Node::with_message_memory(0);
        let client = node.connect();
        client.declare("failed");
        client.declare_with("orders", &dead_letters_to("failed", &[]));
        client.consume("orders");
        client.publish_all("", "orders", *PERSISTENT, numbered(0..50, 3000));
        node.set_paging(false);
        client.send(BasicNack { delivery_tag: 0, multiple: true, requeue: false });
        client.delete("orders");
        assert_eq!(client.count("failed"), 0);
        node.reclaim();
        restart(&node);
        node.set_paging(true);
        assert_eq!(node.connect().drain("failed"), numbers(0..50));
        assert_eq!(live_messages(&node), 0);
    }
}

#[test]
fn a_deleted_queue_whose_last_letter_is_damaged_is_forgotten() {
    let node = Node::with_message_memory(0);
    let client = node.connect();
    client.declare_with("short-lived", &dead_letters_to("failed", &[]));
    client.consume("short-lived");
    client.publish("short-lived", "the damaged one");
    node.damage(b"the damaged one");
    node.set_paging(false);
    client.reject(1);
    client.delete("short-lived");
    node.set_paging(true);
    let checkpoint = node.act(|broker| broker.disk().snapshot().encode());
    assert!(!String::from_utf8_lossy(&checkpoint).contains("short-lived"));
}

#[test]
fn an_at_least_once_letter_waits_until_a_queue_takes_it() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &dead_letters_to("failed", &[AT_LEAST_ONCE]));
    client.publish("orders", "bad");
    client.reject(client.get("orders").unwrap().tag());
    node.advance(5000);
    node.power_cut();
    let client = node.connect();
    client.declare("failed");
    node.advance(1000);
    assert_eq!(client.drain("failed"), ["bad"]);
}

#[test]
fn a_waiting_letter_does_not_keep_the_head_of_its_queue_out_of_memory() {
    let node = Node::with_message_memory(100_000);
    let client = node.connect();
    client.declare_with("orders", &dead_letters_to("missing", &[AT_LEAST_ONCE]));
    client.publish_all("", "orders", *PERSISTENT, numbered(0..2, 120_000));
    client.reject(client.get("orders").unwrap().tag());
    assert_eq!(client.get("orders").unwrap().text(), "1");
}

#[test]
fn letters_that_wait_for_a_route_end_as_undelivered_when_their_queue_is_deleted() {
    let node = Node::unaudited();
    let client = node.connect();
    client.declare_with("orders", &dead_letters_to("missing", &[AT_LEAST_ONCE]));
    client.publish("orders", "bad");
    client.reject(client.get("orders").unwrap().tag());
    client.delete("orders");
    assert_eq!(client.drain(leveret_model::UNDELIVERED), ["bad"]);
    client.vanish();
    node.advance(7 * 86_400_000);
    assert_eq!((live_messages(&node), node.act(|broker| broker.next_deadline())), (0, None));
}

#[test]
fn large_letters_that_wait_do_not_starve_the_queues_consumer() {
    let node = Node::with_message_memory(256 << 10);
    let client = node.connect();
    client.declare_with("orders", &dead_letters_to("missing", &[AT_LEAST_ONCE]));
    client.publish_all("", "orders", *PERSISTENT, numbered(0..10, 50_000));
    (0..10).for_each(|_| client.reject(client.get("orders").unwrap().tag()));
    client.publish_all("", "orders", *PERSISTENT, numbered(10..20, 0));
    node.restart();
    assert_eq!(node.connect().drain("orders"), numbers(10..20));
}

#[test]
fn letters_keep_the_order_of_their_rejects() {
    for message_memory_bytes in [32 << 20, 16 << 10] {
        let node = Node::with_message_memory(message_memory_bytes);
        let client = node.connect();
        client.declare("dead");
        client.declare_with("orders", &dead_letters_to("dead", &[]));
        client.publish_all("", "orders", *PERSISTENT, numbered(0..20, 4000));
        client.consume("orders");
        client
            .deliveries()
            .iter()
            .rev()
            .for_each(|it| client.write(BasicReject { delivery_tag: it.tag(), requeue: false }));
        node.run();
        assert_eq!(client.drain("dead"), (0..20).rev().map(|number| number.to_string()).collect::<Vec<_>>());
    }
}

//! The priorities of messages and consumers in a quorum queue.

use crate::harness::*;

const QUORUM: (&str, Value<'_>) = ("x-queue-type", Value::Text(b"quorum"));

#[test]
fn normal_messages_get_every_third_turn_even_from_disk() {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    client.declare_with("jobs", &[QUORUM]);
    for (priority, bodies) in [(4, 0..200), (5, 200..400), (9, 400..600)] {
        let properties = Properties { priority: Some(priority), ..*PERSISTENT };
        client.publish_all("", "jobs", properties, numbered(bodies, 2000));
    }
    node.restart();
    let expected = (0..200).flat_map(|round| [200 + 2 * round, 201 + 2 * round, round]);
    assert_eq!(node.connect().drain("jobs"), expected.map(|it| it.to_string()).collect::<Vec<_>>());
}

#[test]
fn an_older_high_message_does_not_give_up_its_turn() {
    let client = Node::start().connect();
    client.declare_with("jobs", &[QUORUM]);
    client.publish_all("", "jobs", Properties { priority: Some(5), ..*PERSISTENT }, numbers(0..5));
    client.publish("jobs", "5");
    assert_eq!(client.drain("jobs"), numbers(0..6));
}

#[test]
fn an_active_consumer_goes_on_if_the_one_that_was_to_take_over_leaves() {
    let node = Node::start();
    let (active, preferred) = (node.connect(), node.connect());
    active.declare_with("jobs", &[QUORUM, ("x-single-active-consumer", Value::Bool(true))]);
    active.consume("jobs");
    active.publish("jobs", "first");
    let table = arguments(&[("x-priority", Value::Integer(5))]);
    preferred.call(BasicConsume { queue: b"jobs", arguments: table.as_table(), ..Default::default() });
    active.publish("jobs", "second");
    assert_eq!((active.delivered(), preferred.delivered()), (vec!["first".into()], vec![]));
    preferred.vanish();
    assert_eq!(active.delivered(), ["second"]);
}

#[test]
fn a_quorum_queue_with_an_unacked_message_is_not_empty() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("payments", &[("x-queue-type", Value::text("quorum"))]);
    client.publish("payments", "m");
    let held = client.get("payments").unwrap();
    let delete = QueueDelete { queue: b"payments", if_empty: true, ..Default::default() };
    assert_eq!(client.open_channel(2).try_call(delete).unwrap_err().0, 406);
    client.ack(held.tag());
    assert!(client.try_call(delete).is_ok());
}

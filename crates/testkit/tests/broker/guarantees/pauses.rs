//! Pausing a queue, forgetting a deduplication key, and declaring a queue as an override has made it.

use leveret_model::{Error, ErrorKind};

use super::*;

fn set_paused(node: &Node, is_paused: bool) {
    node.execute::<()>(
        Actor::Operator,
        Command::SetPaused { vhost: "/".into(), queue: "work".into(), is_paused },
    )
    .unwrap();
}

#[test]
fn a_paused_queue_takes_messages_and_acks_and_gives_out_none_until_it_is_resumed() {
    for has_checkpoint in [false, true] {
        let node = Node::start();
        let client = node.connect();
        client.declare("work");
        client.consume("work");
        client.publish("work", "before");
        set_paused(&node, true);
        client.publish("work", "meanwhile");
        assert_eq!(client.delivered(), ["before"]);
        client.ack_all();
        assert!(client.get("work").is_none());

        has_checkpoint.then(|| node.checkpoint());
        node.power_cut();
        let client = node.connect();
        client.consume("work");
        assert_eq!((client.delivered().len(), client.count("work")), (0, 1));
        set_paused(&node, false);
        assert_eq!(client.delivered(), ["meanwhile"]);
    }
}

#[test]
fn a_forgotten_key_can_be_used_once_more_wherever_it_was_kept() {
    let forget = |node: &Node, key: &str| -> Result<(), Error> {
        node.execute(
            Actor::Operator,
            Command::ForgetKey { vhost: "/".into(), queue: "work".into(), key: key.into() },
        )
    };
    for checkpoints in 0..8 {
        let node = Node::start();
        let maybe_checkpoint = |bit: u8| (checkpoints & bit != 0).then(|| node.checkpoint());
        let client = node.connect();
        client.declare_with("work", &[("x-deduplication-window", text("1h"))]);
        ["a", "b"].into_iter().for_each(|id| send(&client, "work", id));
        assert!(forget(&node, "a").unwrap_err().reason.contains("still has the message"));
        client.drain("work");
        maybe_checkpoint(1);
        forget(&node, "a").unwrap();
        maybe_checkpoint(2);
        node.power_cut();
        assert_eq!(forget(&node, "a").unwrap_err().kind, ErrorKind::NotFound);

        let client = node.connect();
        ["a", "b"].into_iter().for_each(|id| send(&client, "work", id));
        assert_eq!(client.drain("work"), ["a"]);
        maybe_checkpoint(4);
        send(&client, "work", "a");
        assert_eq!(client.count("work"), 0);
    }
}

#[test]
fn a_client_may_declare_a_queue_with_its_old_arguments_or_with_those_of_an_override() {
    let node = Node::start();
    let (number, length, ttl) = (Value::Integer, "x-max-length", "x-message-ttl");
    let formula = [("x-delayed-retry-type", text("all")), ("x-delayed-retry-min", number(5))];
    let old = [&[(length, number(5)), (ttl, number(1000))], &formula[..]].concat();
    node.connect().declare_with("work", &old);
    let overrides = arguments(&[
        ("max-length", number(9)),
        ("message-ttl", Value::Void),
        ("delayed-retry-intervals", text("1s,1m")),
    ]);
    node.call(|broker| broker.set_overrides(Actor::Operator, "/", "work", &overrides.as_table().into()))
        .unwrap();
    let accepts = |entries: &[(&str, Value<'_>)]| {
        let table = arguments(entries);
        let declare =
            QueueDeclare { queue: b"work", durable: true, arguments: table.as_table(), ..Default::default() };
        node.connect().try_call(declare).is_ok()
    };
    let intervals = ("x-delayed-retry-intervals", text("1000ms,60s"));
    assert!(accepts(&old));
    assert!(accepts(&[(length, number(9)), intervals]));
    assert!(accepts(&[(length, number(9)), (ttl, number(1000)), intervals]));
    assert!(!accepts(&[(length, number(7)), intervals]));
    assert!(!accepts(&[intervals]));
}

#[test]
fn a_paused_queue_expires_only_after_it_is_resumed() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("work", &[("x-expires", Value::Integer(1000))]);
    send(&client, "work", "m");
    set_paused(&node, true);
    node.advance(5000);
    node.restart();
    node.advance(5000);
    set_paused(&node, false);
    node.advance(999);
    assert_eq!(peek_ready(&node, "work").len(), 1);
    node.advance(1);
    let command = Command::SetPaused { vhost: "/".into(), queue: "work".into(), is_paused: true };
    assert_eq!(node.execute::<()>(Actor::Operator, command).unwrap_err().kind, ErrorKind::NotFound);
}

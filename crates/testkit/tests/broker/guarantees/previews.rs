//! What is foretold of a change, against what the change then does.

use leveret_engine::{OverridesPreview, Risk};
use leveret_model::Actor;

use super::overrides::{Entries, set_overrides, table};
use super::*;

fn foretell(node: &Node, entries: &Entries<'_>) -> OverridesPreview {
    node.call(|broker| broker.previews().preview_overrides(&Actor::Operator, "/", "jobs", &table(entries)))
        .unwrap()
}

#[test]
fn the_messages_at_risk_are_never_fewer_than_those_that_leave() {
    let limit = |key, value| (key, Value::Integer(value));
    let cases: [(&Entries<'_>, u64, u32); 8] = [
        (&[limit("max-length", 4)], 6, 6),
        (&[limit("max-length", 10)], 0, 0),
        (&[limit("max-length", 4), ("overflow", text("reject-publish"))], 0, 0),
        (&[limit("max-length-bytes", 30)], 10, 7),
        (&[limit("message-ttl", 5000)], 10, 10),
        (&[limit("message-ttl", 605_000)], 10, 0),
        (&[limit("message-ttl", 605_001)], 0, 0),
        (&[limit("max-priority", 3)], 0, 0),
    ];
    for (entries, at_risk, lost) in cases {
        let node = Node::start();
        let client = node.connect();
        client.declare("jobs");
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..10, 10));
        node.advance(5000);
        let preview = foretell(&node, entries);
        assert_eq!((preview.messages_at_risk(), client.count("jobs")), (at_risk, 10), "{entries:?}");
        set_overrides(&node, "jobs", entries);
        assert_eq!(client.count("jobs"), 10 - lost, "{entries:?}");
        assert_eq!(foretell(&node, &[]).settings.before, preview.settings.after);
    }
}

#[test]
fn an_expiry_risks_all_that_a_queue_without_consumers_holds() {
    let node = Node::start();
    let client = node.connect();
    client.declare("jobs");
    client.publish_all("", "jobs", *PERSISTENT, numbered(0..3, 10));
    client.get("jobs").unwrap();
    let expiry = [("expires", Value::Integer(1000))];
    assert_eq!(foretell(&node, &expiry).messages_at_risk(), 3);
    let consumer = node.connect();
    consumer.consume("jobs");
    assert_eq!(foretell(&node, &expiry).messages_at_risk(), 0);
    assert!(foretell(&node, &expiry).risks[0].may_expire);
    consumer.vanish();
    set_overrides(&node, "jobs", &expiry);
    node.advance(1000);
    assert!(!exists(&node, "jobs"));
}

#[test]
fn a_preview_has_the_defaults_that_would_come_into_force() {
    let node = Node::start();
    node.connect().declare("jobs");
    let after =
        foretell(&node, &[("delayed-retry-intervals", text("1s,2s")), ("consumer-timeout", Value::Void)])
            .settings
            .after;
    assert_eq!(after.table().get("delivery-limit"), Some(Value::Integer(2)));
    assert_eq!(after.table().get("consumer-timeout"), Some(Value::Integer(1_800_000)));
}

#[test]
fn a_length_limit_risks_the_messages_that_wait_for_a_retry() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[("x-delayed-retry-intervals", text("1m"))]);
    client.publish_all("", "jobs", *PERSISTENT, numbered(0..10, 10));
    for tag in 1..=10 {
        client.get("jobs").unwrap();
        client.requeue(tag);
    }
    let limit = [("max-length", Value::Integer(2))];
    assert_eq!(foretell(&node, &limit).messages_at_risk(), 8);
    set_overrides(&node, "jobs", &limit);
    assert_eq!(foretell(&node, &limit).messages_at_risk(), 0, "the same limit again adds no risk");
    node.advance(60_000);
    assert_eq!(client.count("jobs"), 2);
}

#[test]
fn a_delivery_limit_risks_the_messages_that_have_failed() {
    for arguments in [&[][..], &[("x-delivery-limit", Value::Integer(100))]] {
        let node = Node::start();
        let client = node.connect();
        client.declare_with("jobs", arguments);
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..5, 10));
        let limit = [("delivery-limit", Value::Integer(0))];
        assert_eq!(foretell(&node, &limit).messages_at_risk(), 0);
        for tag in 1..=2 {
            client.get("jobs").unwrap();
            client.requeue(tag);
        }
        assert_eq!(foretell(&node, &limit).messages_at_risk(), 1);
        client.get("jobs").unwrap();
        assert_eq!(foretell(&node, &limit).messages_at_risk(), 1);
        set_overrides(&node, "jobs", &limit);
        client.requeue(3);
        assert_eq!(client.count("jobs"), 4);
    }
}

fn risk(queue: &str, messages: u64, dead_letters: u64, dead_letters_without_room: u64) -> Risk {
    Risk { queue: queue.into(), messages, may_expire: false, dead_letters, dead_letters_without_room }
}

#[test]
fn dead_letters_are_followed_through_the_queues_that_they_overfill() {
    let node = Node::start();
    let (client, five) = (node.connect(), ("x-max-length", Value::Integer(5)));
    client.declare_with("jobs", &dead_letters_to("second", &[]));
    client.declare_with("second", &dead_letters_to("third", &[five]));
    client.declare_with("third", &[five, ("x-overflow", text("reject-publish"))]);
    for (queue, count) in [("jobs", 10), ("second", 3), ("third", 1)] {
        client.publish_all("", queue, *PERSISTENT, numbered(0..count, 10));
    }
    let limit = [("max-length", Value::Integer(2))];
    assert_eq!(
        foretell(&node, &limit).risks,
        [risk("jobs", 8, 0, 0), risk("second", 3, 8, 3), risk("third", 0, 6, 2)]
    );
    set_overrides(&node, "jobs", &limit);
    assert_eq!(["jobs", "second", "third"].map(|queue| client.count(queue)), [2, 5, 5]);
}

#[test]
fn a_cycle_of_dead_letters_risks_no_more_than_its_queues_hold() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &dead_letters_to("other", &[]));
    client.declare_with("other", &dead_letters_to("jobs", &[("x-max-length", Value::Integer(3))]));
    for queue in ["jobs", "other"] {
        client.publish_all("", queue, *PERSISTENT, numbered(0..3, 10));
    }
    assert_eq!(foretell(&node, &[("max-length", Value::Integer(1))]).messages_at_risk(), 6);
}

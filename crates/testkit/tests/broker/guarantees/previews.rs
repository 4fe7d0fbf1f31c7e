//! What is foretold of a change, against what the change then does.

use leveret_engine::PolicyPreview;
use leveret_model::Actor;

use super::overrides::{Entries, set_overrides, table};
use super::*;

fn foretell(node: &Node, entries: &Entries<'_>) -> PolicyPreview {
    node.call(|broker| broker.previews().preview_overrides(&Actor::Operator, "/", "jobs", &table(entries)))
        .unwrap()
}

#[test]
fn the_messages_at_risk_are_never_fewer_than_those_that_leave() {
    let limit = |key, value| (key, Value::Integer(value));
    let cases: [(&Entries<'_>, u64, u32); 7] = [
        (&[limit("max-length", 4)], 6, 6),
        (&[limit("max-length", 10)], 0, 0),
        (&[limit("max-length", 4), ("overflow", text("reject-publish"))], 0, 0),
        (&[limit("max-length-bytes", 30)], 10, 7),
        (&[limit("message-ttl", 5000)], 10, 10),
        (&[limit("message-ttl", 5001)], 0, 0),
        (&[limit("max-priority", 3)], 0, 0),
    ];
    for (entries, at_risk, lost) in cases {
        let node = Node::start();
        let client = node.connect();
        client.declare("jobs");
        client.publish_all("", "jobs", *PERSISTENT, numbered(0..10, 10));
        node.advance(5000);
        let preview = foretell(&node, entries);
        assert_eq!((preview.messages_at_risk, client.count("jobs")), (at_risk, 10), "{entries:?}");
        set_overrides(&node, "jobs", entries);
        assert_eq!(client.count("jobs"), 10 - lost, "{entries:?}");
        assert_eq!(foretell(&node, &[]).before, preview.after);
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
    assert_eq!(foretell(&node, &expiry).messages_at_risk, 3);
    let consumer = node.connect();
    consumer.consume("jobs");
    assert_eq!(foretell(&node, &expiry).messages_at_risk, 0);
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
            .after;
    assert_eq!(after.table().get("delivery-limit"), Some(Value::Integer(2)));
    assert_eq!(after.table().get("consumer-timeout"), Some(Value::Integer(1_800_000)));
}

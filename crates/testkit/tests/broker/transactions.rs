//! A transaction happens whole or not at all.

use std::collections::BTreeSet;

use crate::harness::*;

#[test]
fn a_power_cut_at_any_point_of_a_commit_leaves_all_of_it_or_nothing() {
    let mut outcomes = BTreeSet::new();
    for operations in 0..10 {
        let node = Node::seeded(operations, Settings::default());
        let client = node.connect();
        ["inbox", "debits", "credits"].into_iter().for_each(|queue| client.declare(queue));
        client.publish("inbox", "transfer");
        client.call(TxSelect {});
        client.ack(client.get("inbox").unwrap().tag());
        // More than a batch usually holds.
        client.publish_all("", "debits", *PERSISTENT, numbered(0..3, 400_000));
        client.publish("credits", "credit");
        node.set_syncing(false);
        client.send(TxCommit {});
        node.power_cut_after(operations);

        let client = node.connect();
        outcomes.insert(["inbox", "debits", "credits"].map(|queue| client.drain(queue).len()));
    }
    assert_eq!(outcomes, [[1, 0, 0], [0, 3, 1]].into());
}

#[test]
fn a_rollback_drops_the_publishes_and_leaves_the_deliveries_ackable() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish("orders", "held");
    client.call(TxSelect {});
    let tag = client.get("orders").unwrap().tag();
    client.ack(tag);
    client.publish("orders", "dropped");
    client.call(TxRollback {});
    assert_eq!(client.count("orders"), 0);
    client.requeue(tag);
    client.call(TxCommit {});
    assert_eq!(client.drain("orders"), ["held"]);
}

#[test]
fn a_full_queue_refuses_the_whole_transaction() {
    let node = Node::start();
    let client = node.connect();
    let limit = [("x-max-length", Value::Integer(1)), ("x-overflow", Value::text("reject-publish"))];
    client.declare_with("small", &limit);
    client.declare("roomy");
    client.publish("roomy", "held");
    client.call(TxSelect {});
    client.ack(client.get("roomy").unwrap().tag());
    client.publish("roomy", "dropped");
    client.publish_all("", "small", *PERSISTENT, ["one", "two"]);
    assert_eq!(client.try_call(TxCommit {}).unwrap_err().0, 406);

    let client = node.connect();
    assert_eq!((client.count("small"), client.drain("roomy")), (0, vec!["held".into()]));
}

#[test]
fn a_client_that_vanishes_commits_nothing() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish("orders", "held");
    client.call(TxSelect {});
    client.ack(client.get("orders").unwrap().tag());
    client.publish("orders", "dropped");
    client.vanish();
    assert_eq!(node.connect().drain("orders"), ["held"]);
}

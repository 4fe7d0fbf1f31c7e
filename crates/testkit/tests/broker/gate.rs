//! No client hears of anything that a power cut could take back.

use crate::harness::*;

#[test]
fn a_confirm_waits_for_its_sync() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.call(ConfirmSelect::default());
    node.set_syncing(false);

    client.publish("orders", "confirmed");
    assert!(client.heard().is_empty());
    node.sync();
    assert_eq!(client.heard(), ["basic.ack"]);

    client.publish("orders", "never confirmed");
    node.power_cut();
    assert!(client.heard().is_empty());
    assert_eq!(node.connect().drain("orders"), ["confirmed"]);
}

#[test]
fn a_declare_ok_waits_for_its_sync_and_nothing_overtakes_it() {
    let node = Node::start();
    let client = node.connect();
    node.set_syncing(false);
    client.send(QueueDeclare { queue: b"orders", durable: true, ..Default::default() });
    client.send(BasicQos::default());
    assert!(client.heard().is_empty());
    node.sync();
    assert_eq!(client.heard(), ["queue.declare-ok", "basic.qos-ok"]);
    node.power_cut();
    assert_eq!(node.connect().count("orders"), 0);
}

#[test]
fn a_commit_ok_waits_for_its_sync() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.call(TxSelect {});
    node.set_syncing(false);
    client.publish("orders", "one");
    client.send(TxCommit {});
    assert!(client.heard().is_empty());
    node.sync();
    assert_eq!(client.heard(), ["tx.commit-ok"]);
}

#[test]
fn a_persistent_message_is_delivered_only_once_it_is_synced() {
    let node = Node::start();
    let (publisher, consumer, getter) = (node.connect(), node.connect(), node.connect());
    publisher.declare("pushed");
    publisher.declare("pulled");
    consumer.consume("pushed");
    node.set_syncing(false);
    // The second round finds the queues' marks already in the journal.
    for _ in 0..2 {
        publisher.publish("pushed", "one");
        publisher.publish("pulled", "two");
        getter.send(BasicGet { queue: b"pulled", ..Default::default() });
        assert!(consumer.heard().is_empty() && getter.heard().is_empty());
        node.sync();
        assert_eq!((consumer.heard(), getter.heard()), (vec!["basic.deliver"], vec!["basic.get-ok"]));
    }
}

#[test]
fn a_delivery_does_not_wait_for_later_messages() {
    let node = Node::start();
    let (publisher, consumer) = (node.connect(), node.connect());
    publisher.declare("orders");
    consumer.set_prefetch(1);
    consumer.consume("orders");
    publisher.publish_all("", "orders", *PERSISTENT, ["one", "two"]);
    node.set_syncing(false);
    publisher.publish("orders", "three");
    consumer.ack(1);
    assert_eq!(consumer.delivered(), ["one", "two"]);
}

#[test]
fn transient_traffic_does_not_wait_for_the_disk() {
    let node = Node::start();
    let (careful, hasty, consumer) = (node.connect(), node.connect(), node.connect());
    careful.declare("orders");
    careful.declare("prices");
    hasty.call(ConfirmSelect::default());
    consumer.consume("prices");
    node.set_syncing(false);
    careful.publish("orders", "unsynced");
    hasty.publish_all("", "prices", *TRANSIENT, ["now"]);
    assert_eq!(hasty.heard(), ["basic.ack"]);
    assert_eq!(consumer.delivered(), ["now"]);
}

#[test]
fn a_quorum_queue_syncs_transient_messages_too() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[("x-queue-type", Value::text("quorum"))]);
    client.call(ConfirmSelect::default());
    node.set_syncing(false);
    client.publish_all("", "orders", *TRANSIENT, ["one"]);
    assert!(client.heard().is_empty());
    node.sync();
    node.power_cut();
    assert_eq!(node.connect().drain("orders"), ["one"]);
}

#[test]
fn a_clean_close_waits_for_the_acks_before_it() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish("orders", "done");
    let tag = client.get("orders").unwrap().tag();
    node.set_syncing(false);
    client.ack(tag);
    client.send(ChannelClose::default());
    assert!(client.heard().is_empty());
    node.sync();
    assert_eq!(client.heard(), ["channel.close-ok"]);
}

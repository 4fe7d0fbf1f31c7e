//! Delayed messages, and expiry in the middle of a queue.

use leveret_model::{Actor, Error, ErrorKind, TopicPermission};

use super::*;

fn cancel(node: &Node, actor: Actor, message_id: Option<&str>) -> Result<u64, Error> {
    cancel_delayed(node, actor, "later", message_id)
}

fn start() -> (Node, Client) {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    declare_exchange(&client, "later", "x-delayed-message", &[("x-delayed-type", text("topic"))]);
    client.declare("reminders");
    client.bind("reminders", "later", "remind.*");
    (node, client)
}

fn delay(client: &Client, id: &str, ms: i64) {
    send_with(client, "later", "remind.me", id, &[("x-delay", Value::Integer(ms))]);
}

#[test]
fn delayed_messages_come_in_the_order_of_their_times_across_a_crash() {
    for checkpoints in [false, true] {
        let (node, client) = start();
        [("last", 3000), ("second", 2000), ("first", 1000), ("at once", 0)]
            .into_iter()
            .for_each(|(id, ms)| delay(&client, id, ms));
        node.advance(1000);
        assert_eq!(client.drain("reminders"), ["at once", "first"]);
        checkpoints.then(|| node.checkpoint());
        node.power_cut();
        let client = node.connect();
        node.advance(999);
        assert_eq!(client.count("reminders"), 0);
        node.advance(1001);
        assert_eq!(client.get("reminders").unwrap().header("x-delay"), Some(Value::Integer(-2000)));
        assert_eq!(client.drain("reminders"), ["last"]);
    }
}

#[test]
fn a_waiting_message_can_be_cancelled_by_its_id() {
    let (node, client) = start();
    ["kept", "cancelled"].into_iter().for_each(|id| delay(&client, id, 1000));
    crowd_memory(&client);
    let cancelled = cancel(&node, Actor::Operator, Some("cancelled")).unwrap();
    node.advance(1000);
    assert_eq!((cancelled, client.drain("reminders")), (1, vec!["kept".into()]));
}

#[test]
fn a_delayed_message_that_is_dropped_has_a_receipt() {
    let (node, client) = start();
    client.declare("receipts");
    for ms in [1000, 5000] {
        send_with(
            &client,
            "later",
            "typo",
            "m",
            &[("x-delay", Value::Integer(ms)), ("x-receipt-to", text("receipts"))],
        );
    }
    node.advance(1000);
    client.call(ExchangeDelete { exchange: b"later", ..Default::default() });
    node.power_cut();
    let receipts = node.connect().drain("receipts");
    assert!(receipts.len() == 2 && receipts[0].contains("unroutable") && receipts[1].contains("deleted"));
}

#[test]
fn a_message_expires_on_time_behind_one_that_never_does() {
    let node = Node::start();
    let client = node.connect();
    client.declare("expired");
    client.declare_with("orders", &dead_letters_to("expired", &[]));
    client.publish("orders", "lasting");
    for ttl in ["3000", "1000", "2000"] {
        client.publish_all(
            "",
            "orders",
            Properties { expiration: Some(ttl.as_bytes()), ..*PERSISTENT },
            [ttl],
        );
    }
    for ttl in ["1000", "2000", "3000"] {
        node.advance(999);
        if ttl == "2000" {
            node.power_cut()
        } else {
            node.restart()
        }
        assert_eq!(node.connect().count("expired"), 0);
        node.advance(1);
        assert_eq!(node.connect().drain("expired"), [ttl]);
    }
}

#[test]
fn a_message_expires_while_it_waits_for_a_retry() {
    let node = Node::start();
    let client = node.connect();
    client.declare("expired");
    let entries = [("x-message-ttl", Value::Integer(1000)), ("x-delayed-retry-intervals", text("1h"))];
    client.declare_with("orders", &dead_letters_to("expired", &entries));
    send(&client, "orders", "m");
    client.requeue(client.get("orders").unwrap().tag());
    node.advance(1000);
    assert_eq!(client.drain("expired"), ["m"]);
}

#[test]
fn a_user_who_may_read_only_some_topics_cannot_cancel() {
    let (node, _) = start();
    let permission = TopicPermission::new("/", "guest", "later", ".*", "^remind").unwrap();
    node.call(|broker| broker.put_topic_permission(&permission)).unwrap();
    let refusal = cancel(&node, Actor::User("guest".into()), None).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::AccessRefused);
}

#[test]
fn a_user_who_only_subscribes_cannot_cancel() {
    let (node, _) = start();
    let permission = leveret_model::Permission::new("/", "guest", "", "", ".*").unwrap();
    node.call(|broker| broker.put_permission(&permission)).unwrap();
    let refusal = cancel(&node, Actor::User("guest".into()), None).unwrap_err();
    assert!(refusal.reason.starts_with("write access"), "{refusal:?}");
}

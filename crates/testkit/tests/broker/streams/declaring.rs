//! What a stream takes and refuses, and how messages get into one.

use super::*;

#[test]
fn a_declaration_that_a_stream_cannot_keep_is_refused_with_the_cause() {
    let node = Node::start();
    let refusal = |declare: QueueDeclare<'_>, entry: (&str, Value<'_>)| {
        let table = arguments(&[STREAM, entry]);
        node.connect().try_call(QueueDeclare { arguments: table.as_table(), ..declare }).unwrap_err()
    };
    let (plain, harmless) =
        (QueueDeclare { queue: b"log", durable: true, ..Default::default() }, ("a", Value::Void));
    for ((code, text), cause) in [
        (refusal(QueueDeclare { durable: false, ..plain }, harmless), "'non-durable'"),
        (refusal(QueueDeclare { exclusive: true, ..plain }, harmless), "'exclusive-owner'"),
        (refusal(QueueDeclare { auto_delete: true, ..plain }, harmless), "'auto-delete'"),
        (refusal(QueueDeclare { queue: b"", ..plain }, harmless), "server-named"),
        (refusal(plain, ("x-message-ttl", Value::Integer(1))), "'x-message-ttl'"),
        (refusal(plain, ("x-ledger-ttl", Value::text("1h"))), "'x-ledger-ttl'"),
        (refusal(plain, ("x-max-age", Value::text("soon"))), "invalid_max_age"),
        (refusal(plain, ("x-max-age", Value::Integer(7))), "unacceptable_type"),
        (refusal(plain, ("x-initial-cluster-size", Value::Integer(0))), "value_zero"),
        (refusal(plain, ("x-queue-leader-locator", Value::text("near"))), "invalid_queue_locator_arg"),
        (refusal(plain, ("x-stream-filter-size-bytes", Value::Integer(256))), "16 to 255"),
    ] {
        assert!(code == 406 && text.contains(cause), "{code} {text}");
    }
    node.connect().declare_with("log", &[STREAM, ("x-max-age", Value::text("7D"))]);
    assert!(refusal(plain, ("x-max-age", Value::text("8D"))).1.contains("inequivalent arg 'x-max-age'"));
}

#[test]
fn nothing_takes_a_message_out_of_a_stream() {
    let (node, client) = with_stream(Node::start(), &[]);
    client.publish("log", "kept");
    assert_eq!(node.connect().try_call(BasicGet { queue: b"log", ..Default::default() }).unwrap_err().0, 540);
    assert_eq!(
        node.connect().try_call(QueuePurge { queue: b"log", ..Default::default() }).unwrap_err().0,
        540
    );
    assert!(node.call(|broker| broker.purge(leveret_model::Actor::Operator, "/", "log")).is_err());
    let delete = QueueDelete { queue: b"log", if_empty: true, ..Default::default() };
    assert_eq!(node.connect().try_call(delete).unwrap_err().0, 406);
    assert_eq!(client.count("log"), 1);
}

#[test]
fn a_consumer_that_a_stream_cannot_serve_is_refused_with_the_cause() {
    let (node, _) = with_stream(Node::start(), &[]);
    assert!(node.connect().try_read("log", &[]).unwrap_err().1.contains("prefetch count is not set"));
    let no_ack = BasicConsume { queue: b"log", no_ack: true, ..Default::default() };
    assert_eq!(node.connect().try_call(no_ack).unwrap_err().0, 540);
    for entry in [
        ("x-stream-offset", Value::text("soon")),
        ("x-stream-offset", Value::Float(1.5)),
        ("x-stream-filter", Value::Integer(1)),
        ("x-stream-match-unfiltered", Value::text("yes")),
        ("x-stream-consumer-name", Value::text("")),
        ("x-priority", Value::Integer(1)),
    ] {
        let client = node.connect();
        client.set_prefetch(1);
        let (code, text) = client.try_read("log", &[entry]).unwrap_err();
        assert!(code == 406 && text.contains(entry.0), "{code} {text}");
    }
}

#[test]
fn neither_a_confirm_nor_a_delivery_leaves_before_the_sync_even_of_a_transient_message() {
    let (node, client) = with_stream(Node::start(), &[]);
    let reader = node.connect();
    reader.read("log", 10, &[]);
    client.call(ConfirmSelect::default());
    node.set_syncing(false);
    client.publish_all("", "log", *TRANSIENT, ["one"]);
    assert!(client.heard().is_empty() && reader.heard().is_empty());
    node.sync();
    assert_eq!((client.heard(), reader.delivered()), (vec!["basic.ack"], vec!["one".into()]));
    node.power_cut();
    assert_eq!(stream_contents(&node, "/", "log"), [(0, "one".into())]);
}

#[test]
fn a_transaction_writes_to_a_queue_and_a_stream_or_to_neither() {
    let mut outcomes = std::collections::BTreeSet::new();
    for operations in 0..8 {
        let (node, client) = with_stream(Node::seeded(operations, Settings::default()), &[]);
        client.declare("work");
        client.call(TxSelect::default());
        node.set_syncing(false);
        ["work", "log"].into_iter().for_each(|queue| client.publish(queue, "order"));
        client.send(TxCommit::default());
        node.power_cut_after(operations);
        outcomes.insert(["work", "log"].map(|queue| node.connect().count(queue)));
    }
    assert_eq!(outcomes, [[0, 0], [1, 1]].into());
}

#[test]
fn a_message_stays_in_a_stream_when_a_queue_that_shares_it_is_done_with_it() {
    let (node, client) = with_stream(Node::with_message_memory(0), &[]);
    client.declare_with("work", &dead_letters_to("log", &[]));
    ["work", "log"].into_iter().for_each(|queue| client.bind(queue, "amq.fanout", ""));
    client.publish_all("amq.fanout", "", *PERSISTENT, ["acked", "rejected"]);
    client.ack(client.get("work").unwrap().tag());
    client.reject(client.get("work").unwrap().tag());
    node.reclaim();
    client.read("log", 10, &[FIRST]);
    let deliveries = client.deliveries();
    assert_eq!(texts(&deliveries), ["acked", "rejected", "rejected"]);
    assert_eq!(deliveries[2].header("x-first-death-queue"), Some(Value::text("work")));
}

#[test]
fn a_receipt_says_that_the_message_is_in_the_stream() {
    let (_node, client) = with_stream(Node::start(), &[]);
    client.declare("receipts");
    let headers = arguments(&[("x-receipt-to", Value::text("receipts"))]);
    client.publish_all("", "log", Properties { headers: Some(headers.as_table()), ..*PERSISTENT }, ["order"]);
    let receipts = client.drain("receipts");
    assert!(receipts.len() == 1 && receipts[0].contains(r#""outcome":"appended""#), "{receipts:?}");
}

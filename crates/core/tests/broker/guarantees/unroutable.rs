//! Nothing is confirmed and then dropped.

use super::*;

const NACK: [(&str, Value<'_>); 1] = [("x-on-unroutable", Value::Text(b"nack"))];

#[test]
fn an_unroutable_publish_is_returned_and_then_nacked() {
    let node = Node::start();
    let client = node.connect();
    declare_exchange(&client, "strict", "direct", &NACK);
    client.call(ConfirmSelect::default());
    let publish =
        BasicPublish { exchange: b"strict", routing_key: b"typo", mandatory: true, ..Default::default() };
    client.write_message(publish, &PERSISTENT.encode(), b"lost");
    send_with(&client, "amq.direct", "typo", "m", &[]);
    assert_eq!(client.heard(), ["basic.return", "basic.nack", "basic.ack"]);
    let view = node.act(|broker| broker.exchange_view(broker.exchange_id("/", "strict").unwrap())).unwrap();
    assert_eq!((view.unroutable.count, view.unroutable.latest[0].0.to_string()), (1, "typo".into()));
}

#[test]
fn the_nodes_setting_reaches_the_nameless_exchange_and_fails_a_commit() {
    let client = Node::with(Settings { nacks_unroutable: true, ..Settings::default() }).connect();
    client.declare("orders");
    client.call(TxSelect {});
    send(&client, "orders", "a");
    send(&client, "typo", "b");
    assert_eq!(client.try_call(TxCommit {}).unwrap_err().0, 406);
    assert_eq!(client.open_channel(2).count("orders"), 0);
}

#[test]
fn a_dead_letter_with_no_place_goes_to_the_refuge() {
    let client = Node::start().connect();
    client
        .declare_with("full", &[("x-max-length", Value::Integer(0)), ("x-overflow", text("reject-publish"))]);
    for (queue, target) in [("a", "full"), ("b", "missing"), (&"é".repeat(127), "missing")] {
        client.declare_with(queue, &dead_letters_to(target, &[("x-ledger-ttl", text("1h"))]));
        send(&client, queue, "m");
        client.reject(client.get(queue).unwrap().tag());
    }
    assert_eq!([client.drain("a.dead"), client.drain("b.dead")], [["m"], ["m"]]);
    let long = format!("{}~{:08x}.dead", "é".repeat(120), crc32fast::hash("é".repeat(127).as_bytes()));
    assert_eq!(client.drain(&long), ["m"]);
}

#[test]
fn a_policy_drops_nothing_from_the_refuge() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    set_policy(
        &node,
        &[
            ("message-ttl", Value::Integer(10)),
            ("dead-letter-exchange", text("missing")),
            ("ledger-ttl", text("1h")),
        ],
    );
    send(&client, "orders", "m");
    node.advance(60_000);
    node.restart();
    assert_eq!(node.connect().drain("orders.dead"), ["m"]);
}

#[test]
fn the_default_limit_of_a_quorum_queue_drops_only_without_guarantees() {
    let node = Node::start();
    let (client, quorum) = (node.connect(), ("x-queue-type", text("quorum")));
    client.declare_with("plain", &[quorum]);
    client.declare_with("guarded", &[quorum, ("x-group-by", text("routing-key"))]);
    for queue in ["plain", "guarded"] {
        send(&client, queue, "m");
        (0..21).for_each(|_| client.requeue(client.get(queue).unwrap().tag()));
        assert_eq!(client.count(queue), 0);
    }
    assert_eq!((exists(&node, "plain.dead"), client.count("guarded.dead")), (false, 1));
}

#[test]
fn a_queue_that_does_not_last_is_no_refuge() {
    let node = Node::start();
    let client = node.connect();
    client.call(QueueDeclare { queue: b"jobs.dead", ..Default::default() });
    client.declare_with("jobs", &[("x-delayed-retry-intervals", text("1s"))]);
    send(&client, "jobs", "m");
    client.reject(client.get("jobs").unwrap().tag());
    node.restart();
    assert_eq!(node.connect().drain("jobs.dead.dead"), ["m"]);
}

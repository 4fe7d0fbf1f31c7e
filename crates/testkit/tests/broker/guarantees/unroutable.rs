//! Nothing is confirmed and then dropped.

use leveret_engine::OnUnroutable;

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
    let view = node
        .act(|broker| broker.topology().exchange_view(broker.topology().exchange_id("/", "strict").unwrap()))
        .unwrap();
    assert_eq!((view.unroutable.count, view.unroutable.latest[0].0.to_string()), (1, "typo".into()));
}

#[test]
fn the_nodes_setting_reaches_the_nameless_exchange_and_fails_a_commit() {
    let client = Node::with(Settings { on_unroutable: OnUnroutable::Nack, ..Settings::default() }).connect();
    client.declare("orders");
    client.call(TxSelect {});
    send(&client, "orders", "a");
    send(&client, "typo", "b");
    assert_eq!(client.try_call(TxCommit {}).unwrap_err().0, 406);
    assert_eq!(client.open_channel(2).count("orders"), 0);
}

#[test]
fn a_dead_letter_with_no_place_goes_to_the_fallback() {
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
fn a_policy_drops_nothing_from_the_fallback() {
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
fn the_default_limit_of_a_quorum_queue_uses_a_fallback_only_with_guarantees() {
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

/// Cut, given its checksum and `.dead`, this name is itself again.
#[test]
fn a_queue_whose_name_is_that_of_its_own_fallback_keeps_its_letters_as_undelivered() {
    let name = format!("{:a<241}~00000000.dead", "cacacccaaaaccacaaaacaccccaacacac");
    assert_eq!(crc32fast::hash(name.as_bytes()), 0);
    for auto_delete in [true, false] {
        let node = Node::start();
        let (client, guarded) =
            (node.connect(), [("x-ledger-ttl", text("1h")), ("x-message-ttl", Value::Integer(0))]);
        let table = arguments(&dead_letters_to("missing", &guarded));
        let (queue, arguments) = (name.as_bytes(), table.as_table());
        client.call(QueueDeclare { queue, durable: true, auto_delete, arguments, ..Default::default() });
        send(&client, &name, "m");
        node.advance(10);
        node.restart();
        assert_eq!(undelivered(&node), ["dead_letter_unroutable m"]);
    }
}

#[test]
fn the_fallback_of_a_temporary_queue_goes_with_it_and_loses_nothing() {
    let endings: [fn(&Node, &Client); 3] =
        [|_, client| client.vanish(), |_, client| client.delete("anonymous"), |node, _| node.power_cut()];
    for end in endings {
        let node = Node::start();
        set_policy(&node, &[("delayed-retry-intervals", text("1s"))]);
        let client = node.connect();
        client.call(QueueDeclare {
            queue: b"anonymous",
            exclusive: true,
            auto_delete: true,
            ..Default::default()
        });
        send(&client, "anonymous", "m");
        client.reject(client.get("anonymous").unwrap().tag());
        assert_eq!(client.count("anonymous.dead"), 1);
        end(&node, &client);
        assert!(!exists(&node, "anonymous.dead"));
        assert_eq!(undelivered(&node), ["queue_deleted m"]);
    }
}

#[test]
fn a_full_target_that_dead_letters_what_it_refuses_makes_one_copy() {
    let node = Node::start();
    let client = node.connect();
    client.declare("overflow");
    let full = [("x-max-length", Value::Integer(0)), ("x-overflow", text("reject-publish-dlx"))];
    client.declare_with("full", &dead_letters_to("overflow", &full));
    client.declare_with("orders", &dead_letters_to("full", &[("x-ledger-ttl", text("1h"))]));
    send(&client, "orders", "m");
    client.reject(client.get("orders").unwrap().tag());
    assert_eq!(client.drain("overflow"), ["m"]);
    assert_eq!((exists(&node, "orders.dead"), undelivered(&node).len()), (false, 0));
}

#[test]
fn a_queue_that_does_not_last_is_no_fallback() {
    let node = Node::start();
    let client = node.connect();
    client.call(QueueDeclare { queue: b"jobs.dead", ..Default::default() });
    client.declare_with("jobs", &[("x-delayed-retry-intervals", text("1s"))]);
    send(&client, "jobs", "m");
    client.reject(client.get("jobs").unwrap().tag());
    node.restart();
    assert_eq!(node.connect().drain("jobs.dead.dead"), ["m"]);
}

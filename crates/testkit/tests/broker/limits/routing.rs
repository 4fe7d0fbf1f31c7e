//! The limits on what one publish may cause.

use leveret_engine::TURN_STEPS;

use super::*;

/// Binds 5,000 exchanges to `source` with the empty key, and `sink` to the first.
fn bind_many_exchanges(client: &Client, source: &str) {
    for name in numbers(0..5000) {
        client.write(exchange(&name, "direct"));
        client.write(exchange_binding(source, &name, ""));
    }
    client.declare("sink");
    client.bind("sink", "0", "");
}

fn declare_delayed(client: &Client, name: &str) {
    let table = arguments(&[("x-delayed-type", Value::text("direct"))]);
    client.write(ExchangeDeclare { arguments: table.as_table(), ..exchange(name, "x-delayed-message") });
}

#[test]
fn many_keys_are_refused_and_so_are_fewer_against_many_exchanges() {
    let node = Node::start();
    bind_many_exchanges(&node.connect(), "amq.direct");
    for (keys, words) in
        [(25_000, "publish.max_cc_keys (10000)"), (10_000, "publish.max_routing_steps (2000000)")]
    {
        let client = node.connect();
        assert!(cost(&node, || publish_with(&client, "amq.direct", "", &cc(vec![""; keys]))) < 2_001_000);
        expect_refusal(&client, 406, words);
    }
    let client = node.connect();
    publish_with(&client, "amq.direct", "", &cc(["", "other"]));
    assert_eq!(client.count("sink"), 1);
}

#[test]
fn a_stored_message_beyond_the_limits_does_not_stop_a_start() {
    let node = node_with(Quotas { max_cc_keys: u32::MAX, ..Quotas::default() });
    let client = node.connect();
    declare_delayed(&client, "later");
    bind_many_exchanges(&client, "later");
    publish_with(&client, "later", "", &cc(vec![""; 25_000]).with("x-delay", Value::Integer(1000)));
    publish_with(&client, "later", "", &arguments(&[("x-delay", Value::Integer(2000))]));
    node.configure(|settings| settings.quotas = Quotas::default());
    node.restart();
    let heap = allocation_counter::measure(|| assert!(cost(&node, || node.advance(2000)) < 2_200_000));
    assert!(heap.bytes_max < 32 << 20, "{heap:?}");
    assert_eq!(node.connect().count("sink"), 1);
}

#[test]
fn a_message_may_reach_only_so_many_queues_and_delayed_exchanges() {
    let node = node_with(Quotas { max_copies: 40, ..Quotas::default() });
    let client = node.connect();
    for name in numbers(0..41) {
        client.write(queue(&name));
        client.write(binding(&name, "amq.fanout", ""));
        declare_delayed(&client, &name);
        client.write(exchange_binding("amq.direct", &name, ""));
    }
    publish_with(&client, "amq.fanout", "", &entries(0));
    expect_refusal(&client, 406, "more queues than publish.max_copies (40)");
    let client = node.connect();
    client.delete("40");
    publish_with(&client, "amq.fanout", "", &entries(0));
    assert_eq!(client.count("0"), 1);
    publish_with(&client, "amq.direct", "", &arguments(&[("x-delay", Value::Integer(1000))]));
    expect_refusal(&client, 406, "more than 32 delayed exchanges");
}

#[test]
fn headers_and_conditions_cost_their_sum() {
    let [usual, tenfold] = [1000, 10_000].map(|count| {
        let (node, table) =
            (node_with(Quotas { max_arguments: 10_000, ..Quotas::default() }), entries(count));
        let client = node.connect();
        client.declare("all");
        client.send(QueueBind { arguments: table.as_table(), ..binding("all", "amq.headers", "") });
        let steps = cost(&node, || publish_with(&client, "amq.headers", "", &table));
        publish_with(&client, "amq.headers", "", &entries(count - 1));
        assert_eq!(client.count("all"), 1);
        steps
    });
    assert!(tenfold < 11 * usual, "{usual} and {tenfold}");
}

#[test]
fn a_binding_full_of_hashes_costs_its_words_once_for_each_key() {
    let node = Node::start();
    let client = node.connect();
    client.declare("logs");
    for number in 0..100 {
        client.write(binding("logs", "amq.topic", &format!("#.{number}.{}z", "#.a.#.".repeat(40))));
    }
    let key = |end| format!("{}.{}{end}", numbers(0..50).join("."), "a.".repeat(50));
    node.run();
    for (end, count) in [("y", 0), ("z", 1)] {
        let steps = cost(&node, || publish_with(&client, "amq.topic", "", &cc(vec![key(end); 50])));
        assert!(steps < 50 * 100 * 128, "{steps}");
        assert_eq!(client.count("logs"), count);
    }
    publish_with(&client, "amq.topic", "", &cc([".".repeat(256)]));
    expect_refusal(&client, 406, "more than 256 words");
}

/// Each publish to `amq.direct` with these headers then takes about 100,000 steps.
fn costly_headers(client: &Client) -> TableBuf {
    for name in numbers(0..100) {
        client.write(exchange(&name, "direct"));
        client.write(exchange_binding("amq.direct", &name, ""));
    }
    client.declare("sink");
    client.bind("sink", "0", "");
    cc(vec!["x"; 1000])
}

#[test]
fn costly_publishes_give_way_to_other_clients_and_keep_their_order() {
    let node = Node::start();
    let (busy, other) = (node.connect(), node.connect());
    let headers = costly_headers(&busy);
    let properties = Properties { headers: Some(headers.as_table()), ..*TRANSIENT }.encode();
    let publish = BasicPublish { exchange: b"amq.direct", ..Default::default() };
    numbers(0..40).iter().for_each(|body| busy.write_message(publish, &properties, body.as_bytes()));
    other.write(BasicQos::default());
    assert!(cost(&node, || _ = node.step()) < TURN_STEPS + 200_000);
    assert_eq!(other.heard(), ["basic.qos-ok"]);
    node.run();
    assert_eq!(other.drain("sink"), numbers(0..40));
}

#[test]
fn costly_dead_letters_give_way_too() {
    let node = Node::start();
    let client = node.connect();
    let headers = costly_headers(&client);
    let settings =
        [("x-dead-letter-exchange", Value::text("amq.direct")), ("x-message-ttl", Value::Integer(1000))];
    client.declare_with("doomed", &settings);
    client.bind("doomed", "amq.fanout", "");
    (0..40).for_each(|_| publish_with(&client, "amq.fanout", "", &headers));
    node.leap(1000);
    let mut is_busy = true;
    while is_busy {
        assert!(cost(&node, || is_busy = node.step()) < TURN_STEPS + 200_000);
    }
    assert_eq!(client.count("sink"), 40);
}

#[test]
fn a_transaction_has_a_limit_on_its_routing_and_commits_nothing_beyond_it() {
    let node = node_with(Quotas { max_routing_steps: 110_000, ..Quotas::default() });
    let client = node.connect();
    let headers = costly_headers(&client);
    client.call(TxSelect {});
    (0..30).for_each(|_| publish_with(&client, "amq.direct", "", &headers));
    client.send(TxCommit {});
    expect_refusal(&client, 406, "more than 550000 routing steps; commit more often");
    assert_eq!(node.connect().count("sink"), 0);
}

#[test]
fn a_transaction_through_a_random_exchange_goes_where_it_was_checked() {
    let (node, names) = (Node::start(), numbers(0..8));
    let client = node.connect();
    client.write(exchange("dice", "x-random"));
    for name in &names {
        client.declare_with(name, &[("x-deduplication-window", Value::text("1h"))]);
        client.bind(name, "dice", "");
    }
    node.restart();
    let client = node.connect();
    client.call(TxSelect {});
    for id in numbers(0..200) {
        client.publish_all("dice", "", Properties { message_id: Some(id.as_bytes()), ..*PERSISTENT }, [&id]);
    }
    client.call(TxCommit {});
    let counts: Vec<_> = names.iter().map(|name| client.count(name)).collect();
    assert!(counts.iter().sum::<u32>() == 200 && counts.iter().all(|&count| count > 5), "{counts:?}");
}

#[test]
fn the_search_for_a_retrys_way_back_counts_towards_a_transactions_limit() {
    let node = node_with(Quotas { max_routing_steps: 2000, ..Quotas::default() });
    let client = node.connect();
    client.declare_with("work", &[("x-ledger-ttl", Value::text("1h"))]);
    let waits =
        [("x-dead-letter-exchange", Value::text("amq.fanout")), ("x-message-ttl", Value::Integer(1000))];
    client.declare_with("wait", &waits);
    numbers(0..1000).iter().for_each(|key| client.write(binding("wait", "amq.fanout", key)));
    for name in numbers(0..500) {
        client.write(exchange(&name, "direct"));
        client.write(exchange_binding("amq.fanout", &name, ""));
    }
    client.publish("work", "m");
    let delivery = client.get("work").unwrap();
    client.call(TxSelect {});
    client.publish_all("", "wait", Properties::trusted(&delivery.properties), vec!["copy"; 100]);
    client.send(TxCommit {});
    expect_refusal(&client, 406, "routing steps; commit more often");
}

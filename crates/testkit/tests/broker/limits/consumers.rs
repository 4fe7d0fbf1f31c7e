//! The limits on consumers and channels, and the cost of having many.

use super::*;

#[test]
fn consumers_are_limited_on_a_channel_and_in_all() {
    let limits =
        Quotas { consumer_max_per_channel: Some(2), cluster_consumer_limit: Some(3), ..Quotas::default() };
    let node = node_with(limits);
    let (first, second) = (node.connect(), node.connect());
    first.declare("jobs");
    [&first, &first, &second, &second].iter().for_each(|client| client.send(consumer("jobs")));
    expect_refusal(&second, 406, "cluster_consumer_limit (3) is reached");
    first.send(consumer("jobs"));
    expect_refusal(&first, 530, "reached maximum (2) of consumers per channel");
    node.connect().consume("jobs");
}

#[test]
fn the_connection_whose_consumers_or_channels_fill_the_memory_is_closed() {
    let node = Node::with(Settings { client_memory_bytes: 1 << 20, ..Settings::default() });
    let (modest, padding) = (node.connect(), arguments(&[("padding", Value::Bytes(&[0; 100_000]))]));
    modest.declare("jobs");
    modest.consume("jobs");
    let held = || node.act(|broker| broker.status().connection_bytes());
    let before = held();

    let greedy = node.connect();
    (0..11).for_each(|_| greedy.send(BasicConsume { arguments: padding.as_table(), ..consumer("jobs") }));
    expect_refusal(&greedy, 506, "channels and consumers");
    let greedy = node.connect();
    (2..2000).for_each(|number| greedy.on(number).write(ChannelOpen::default()));
    node.run();
    expect_refusal(&greedy, 506, "channels and consumers");
    assert_eq!((modest.is_connected(), held()), (true, before));
}

#[test]
fn thirty_thousand_consumers_of_a_single_active_queue_close_in_one_pass() {
    for kind in ["classic", "quorum"] {
        let node = Node::start();
        let (crowd, last) = (node.connect(), node.connect());
        let settings = [("x-queue-type", Value::text(kind)), ("x-single-active-consumer", Value::Bool(true))];
        crowd.declare_with("jobs", &settings);
        for number in 0..30_000 {
            // In the order of their tags, so that each that goes is the active one.
            let (tag, table) =
                (format!("{number:05}"), arguments(&[("x-priority", Value::Integer(30_000 - number))]));
            crowd.write(BasicConsume {
                consumer_tag: tag.as_bytes(),
                arguments: table.as_table(),
                ..consumer("jobs")
            });
        }
        node.run();
        last.consume("jobs");
        last.publish("jobs", "job");
        assert!(cost(&node, || crowd.vanish()) < 30_000 * 20);
        assert_eq!(last.delivered(), ["job"]);
    }
}

#[test]
fn under_a_shared_prefetch_all_get_their_turn_and_an_ack_wakes_only_a_few() {
    let [usual, tenfold] = [70, 700].map(|count| {
        let (node, names) = (Node::start(), numbers(0..count));
        let client = node.connect();
        client.call(BasicQos { prefetch_count: 1, global: true, ..Default::default() });
        for name in &names {
            let publish = BasicPublish { routing_key: name.as_bytes(), ..Default::default() };
            client.write(queue(name));
            (0..2).for_each(|_| client.write_message(publish, &TRANSIENT.encode(), name.as_bytes()));
            client.write(consumer(name));
        }
        node.run();
        let steps = cost(&node, || (1..u64::from(count)).for_each(|tag| client.ack(tag)));
        assert_eq!(client.delivered(), names);
        steps
    });
    assert!(tenfold < 11 * usual, "{usual} and {tenfold}");
}

#[test]
fn all_that_wait_are_served_when_there_is_room_for_all() {
    let (node, names) = (Node::start(), numbers(0..300));
    let client = node.connect();
    let limit = |prefetch_count| client.call(BasicQos { prefetch_count, global: true, ..Default::default() });
    limit(1);
    for name in &names {
        client.write(queue(name));
        client.write(binding(name, "amq.fanout", ""));
        client.write(consumer(name));
    }
    client.publish_all("amq.fanout", "", *TRANSIENT, ["small"]);
    limit(0);
    assert_eq!(client.delivered().len(), 300);
    client.set_reading(false);
    client.publish_all("amq.fanout", "", *TRANSIENT, numbered(0..1, 20_000));
    client.set_reading(true);
    assert_eq!(client.delivered().len(), 300);
}

#[test]
fn a_channel_that_deletes_its_queue_is_answered_before_its_consumer_is_cancelled() {
    let client = Node::start().connect();
    client.declare("jobs");
    client.consume("jobs");
    client.send(QueueDelete { queue: b"jobs", ..Default::default() });
    assert_eq!(client.heard(), ["queue.delete-ok", "basic.cancel"]);
}

#[test]
fn a_purge_is_charged_for_the_groups_that_are_held() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("q", &[("x-group-by", Value::text("routing-key"))]);
    client.bind("q", "amq.fanout", "");
    numbers(0..1000).iter().for_each(|key| client.publish_all("amq.fanout", key, *PERSISTENT, ["held"]));
    client.consume("q");
    client.publish_all("amq.fanout", "0", *PERSISTENT, ["blocked"]);
    assert!(cost(&node, || client.purge("q")) > 10_000);
}

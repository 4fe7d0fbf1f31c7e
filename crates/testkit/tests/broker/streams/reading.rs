//! Where a consumer of AMQP 0-9-1 starts, and what it gets.

use leveret_engine::LogEvent;

use super::*;

#[test]
fn a_consumer_starts_where_it_asks_to() {
    let (node, client) = with_stream(Node::start(), &[]);
    let second = node.now().0 / 1000;
    for first in [0, 10, 20] {
        client.publish_all("", "log", *PERSISTENT, numbered(first..first + 10, 10));
        node.advance(60_000);
    }
    for restarts in [false, true] {
        restarts.then(|| node.restart());
        for (start, first) in [
            (Value::text("first"), 0),
            (Value::text("last"), 20),
            (Value::text("next"), 30),
            (Value::Integer(13), 13),
            (Value::Integer(-5), 0),
            (Value::Integer(i64::MAX), 30),
            (Value::Timestamp(second), 0),
            (Value::Timestamp(second + 1), 10),
            (Value::Timestamp(u64::MAX), 30),
            (Value::text("90s"), 20),
            (Value::text("99Y"), 0),
        ] {
            let reader = node.connect();
            reader.read("log", 7, &[("x-stream-offset", start)]);
            let deliveries = reader.read_to_end();
            assert_eq!(texts(&deliveries), numbers(first..30), "{start}");
            assert!(offsets(&deliveries).into_iter().eq(u64::from(first)..30));
        }
    }
}

#[test]
fn the_prefetch_is_credit_that_any_settlement_gives_back() {
    let (node, client) = with_stream(Node::start(), &[]);
    client.publish_all("", "log", *PERSISTENT, numbered(0..6, 10));
    client.read("log", 3, &[FIRST]);
    assert_eq!((client.delivered(), cursor(&node).lag.messages), (numbers(0..3), 3));
    client.requeue(1);
    client.reject(3);
    assert_eq!(client.delivered(), numbers(3..5));
    assert_eq!(client.count("log"), 6);
}

#[test]
fn a_filter_gives_exactly_what_matches() {
    let (node, client) = with_stream(Node::start(), &[]);
    let values = [Some("eu"), Some("us"), None, Some("eu"), Some("eu"), Some("asia"), None];
    for value in values {
        let headers = TableBuf::of_present([("x-stream-filter-value", value.map(Value::text))]);
        let properties = Properties { headers: Some(headers.as_table()), ..*PERSISTENT }.encode();
        client.write_message(BasicPublish { routing_key: b"log", ..Default::default() }, &properties, b"");
    }
    node.run();
    let read = |entries: &[(&str, Value<'_>)]| {
        let reader = node.connect();
        reader.read("log", 1, &[&[FIRST], entries].concat());
        offsets(&reader.read_to_end())
    };
    let eu = ("x-stream-filter", Value::text("eu"));
    assert_eq!(read(&[eu]), [0, 3, 4]);
    assert_eq!(read(&[eu, ("x-stream-match-unfiltered", Value::Bool(true))]), [0, 2, 3, 4, 6]);
    assert_eq!(read(&[("x-stream-filter", Value::text("mars"))]), [0; 0]);
}

#[test]
fn readers_at_different_places_get_all_from_disk_within_the_memory_budget() {
    const BUDGET: usize = 256 << 10;
    let (node, client) = with_stream(Node::with_message_memory(BUDGET), &[]);
    for first in (0..4000).step_by(20) {
        client.publish_all("", "log", *PERSISTENT, numbered(first..first + 20, 500));
    }
    node.restart();
    node.peak_memory_bytes();
    let readers = [0, 1000, 2000, 3000].map(|first| {
        let reader = node.connect();
        reader.read("log", 50, &[("x-stream-offset", Value::Integer(first.into()))]);
        (reader, first)
    });
    for (reader, first) in readers {
        assert_eq!(texts(&reader.read_to_end()), numbers(first..4000));
    }
    assert!(node.peak_memory_bytes() < BUDGET);
}

#[test]
fn a_replay_leaves_a_queue_its_messages_in_memory() {
    let (node, client) = with_stream(Node::with_message_memory(256 << 10), &[]);
    client.publish_all("", "log", *PERSISTENT, numbered(0..2000, 1000));
    client.declare("work");
    client.publish_all("", "work", *PERSISTENT, numbered(0..100, 1000));
    client.read("log", 100, &[FIRST]);
    assert_eq!(client.read_to_end().len(), 2000);
    node.set_paging(false);
    assert_eq!(node.connect().drain("work"), numbers(0..100));
}

#[test]
fn a_damaged_chunk_is_reported_once_and_passed_over() {
    let (node, client) = with_stream(Node::start(), &[]);
    ["early", "unlucky", "late"].into_iter().for_each(|body| client.publish("log", body));
    node.restart();
    node.damage(b"unlucky");
    for reader in [node.connect(), node.connect()] {
        reader.read("log", 10, &[FIRST]);
        assert_eq!(offsets(&reader.deliveries()), [0, 2]);
    }
    let is_reported =
        |it: &&LogEvent| matches!(it, LogEvent::ChunkUnreadable { first_offset: 1, last_offset: 1, .. });
    assert_eq!(node.log_events().iter().filter(is_reported).count(), 1);
    assert_eq!(view(&node).misses.unwrap().messages, 2);
    assert_eq!(cursor(&node).lag.missed, 1);
}

#[test]
fn a_pause_holds_deliveries_back_and_a_deletion_cancels_the_consumer() {
    let (node, client) = with_stream(Node::start(), &[]);
    let pause = |is_paused| {
        let command = leveret_model::Command::SetPaused { vhost: "/".into(), queue: "log".into(), is_paused };
        node.execute::<()>(leveret_model::Actor::Operator, command).unwrap();
    };
    client.read("log", 10, &[]);
    pause(true);
    client.publish("log", "one");
    assert!(client.delivered().is_empty());
    pause(false);
    assert_eq!(client.delivered(), ["one"]);
    node.connect().delete("log");
    client.ack(1);
    assert_eq!(client.heard(), ["basic.cancel"]);
}

#[test]
fn a_consumer_waits_for_an_offset_that_is_still_to_come() {
    let (_node, client) = with_stream(Node::start(), &[]);
    client.read("log", 10, &[("x-stream-offset", Value::Integer(6))]);
    for first in [0, 4] {
        client.publish_all("", "log", *PERSISTENT, numbered(first..first + 4, 10));
    }
    assert_eq!(client.delivered(), numbers(6..8));
}

#[test]
fn a_replay_pauses_only_while_somebody_publishes_a_few_messages_at_a_time() {
    let (node, client) = with_stream(Node::start(), &[]);
    client.publish_all("", "log", *PERSISTENT, numbered(0..2000, 1000));
    client.declare("work");
    node.restart();
    node.connect().publish("work", "live");
    let reader = node.connect();
    reader.read("log", 2000, &[FIRST]);
    let at_once = reader.deliveries().len();
    assert!((100..1000).contains(&at_once), "{at_once}");
    node.advance(20);
    assert_eq!(at_once + reader.deliveries().len(), 2000);
    node.restart();
    let reader = node.connect();
    reader.read("log", 2000, &[FIRST]);
    assert_eq!(reader.deliveries().len(), 2000);
}

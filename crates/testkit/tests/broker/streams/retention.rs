//! What a stream drops, and when.

use leveret_model::{ApplyTo, Pattern, Policy};

use super::*;
use crate::model::policy;

const SMALL_BLOCKS: (&str, Value<'_>) = ("x-stream-max-segment-size-bytes", Value::Integer(5000));

fn publish_singly(client: &Client, numbers: std::ops::Range<u32>) {
    numbered(numbers, 1000).for_each(|body| client.publish("log", body));
}

#[test]
fn a_stream_keeps_at_least_its_size_and_less_than_a_block_more() {
    let (node, client) =
        with_stream(Node::start(), &[("x-max-length-bytes", Value::Integer(20_000)), SMALL_BLOCKS]);
    for number in 0..100 {
        publish_singly(&client, number..number + 1);
        assert!(number < 20 || (20_000..26_000).contains(&view(&node).bytes));
    }
    let before = stream_contents(&node, "/", "log");
    node.checkpoint();
    node.power_cut();
    assert_eq!(stream_contents(&node, "/", "log"), before);
    assert_eq!(before.last(), Some(&(99, "99".into())));
}

#[test]
fn age_takes_old_blocks_from_an_idle_stream_but_never_the_newest() {
    let (node, client) = with_stream(Node::start(), &[("x-max-age", Value::text("1h"))]);
    for number in 0..3 {
        publish_singly(&client, number..number + 1);
        node.advance(20 * 60_000 - 1);
    }
    assert_eq!(view(&node).messages, 3);
    node.restart();
    node.advance(3);
    assert_eq!(view(&node).messages, 2);
    node.advance(24 * 3_600_000);
    assert_eq!(stream_contents(&node, "/", "log"), [(2, "2".into())]);
}

#[test]
fn a_policy_beats_the_argument_unless_it_has_a_key_for_queues() {
    let (node, client) = with_stream(Node::start(), &[("x-max-length-bytes", Value::Integer(1000))]);
    let set = |entries: &[(&str, Value<'_>)]| {
        let (pattern, apply_to) = (Pattern::everything(), ApplyTo::Streams);
        node.call(|it| it.put_policy(&Policy { pattern, apply_to, ..policy("keep", &arguments(entries)) }))
    };
    let more = ("max-length-bytes", Value::Integer(1 << 30));
    set(&[more, ("max-age", Value::text("7D"))]).unwrap();
    assert_eq!((view(&node).max_bytes, view(&node).max_age_ms), (Some(1 << 30), Some(7 * 86_400_000)));
    set(&[more, ("message-ttl", Value::Integer(1))]).unwrap();
    assert_eq!(view(&node).max_bytes, Some(1000));
    assert!(set(&[("max-age", Value::text("a week"))]).unwrap_err().reason.contains("invalid_max_age"));
    assert_eq!(client.count("log"), 0);
}

#[test]
fn a_consumer_that_is_overtaken_goes_on_at_the_first_offset_and_the_gap_is_counted() {
    let (node, client) =
        with_stream(Node::start(), &[("x-max-length-bytes", Value::Integer(10_000)), SMALL_BLOCKS]);
    let reader = node.connect();
    reader.read("log", 1, &[]);
    publish_singly(&client, 0..50);
    let first = view(&node).range.unwrap().first;
    assert_eq!(cursor(&node).lag.missed, first - 1);
    assert!(offsets(&reader.read_to_end()).into_iter().eq([0].into_iter().chain(first..50)));
    assert_eq!((cursor(&node).lag.missed, cursor(&node).lag.messages), (first - 1, 0));
}

#[test]
fn retention_gives_the_disk_back() {
    let limit = ("x-max-length-bytes", Value::Integer(100_000));
    let (node, client) = with_stream(Node::unaudited(), &[limit, SMALL_BLOCKS]);
    let publish = |numbers| {
        numbered(numbers, 20_000).for_each(|body| client.publish("log", body));
        node.reclaim();
        node.files().len()
    };
    let files_at_first = publish(0..100);
    assert!(publish(100..600) <= files_at_first + 2);
}

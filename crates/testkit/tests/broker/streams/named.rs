//! Consumers of AMQP 0-9-1 whose acks store their offset.

use leveret_model::{Actor, Command, OffsetSpec, StreamRequest};

use super::*;

const NAMED: (&str, Value<'_>) = ("x-stream-consumer-name", Value::Text(b"billing"));

fn with_ten() -> Node {
    let (node, client) = with_stream(Node::start(), &[]);
    client.publish_all("", "log", *PERSISTENT, numbered(0..10, 10));
    node
}

fn named(node: &Node, prefetch: u16) -> Client {
    let client = node.connect();
    client.read("log", prefetch, &[FIRST, NAMED]);
    client
}

#[test]
fn it_resumes_at_the_first_message_that_it_has_not_acked() {
    let node = with_ten();
    let client = named(&node, 5);
    [1, 2, 4].into_iter().for_each(|tag| client.ack(tag));
    assert_eq!(StreamClient::new(&node).stored_offset("log", "billing"), Some(1));
    node.power_cut();
    assert_eq!(texts(&named(&node, 5).read_to_end()), numbers(2..10));
    node.restart();
    assert!(named(&node, 5).delivered().is_empty());
}

#[test]
fn it_misses_nothing_that_comes_while_it_is_away_before_its_first_ack() {
    let node = with_ten();
    node.connect().read("log", 5, &[NAMED]);
    node.power_cut();
    let client = node.connect();
    client.publish("log", "meanwhile");
    client.read("log", 5, &[NAMED]);
    assert_eq!(client.delivered(), ["meanwhile"]);
}

#[test]
fn a_requeued_message_comes_again_and_a_rejected_one_is_done() {
    let node = with_ten();
    let client = named(&node, 2);
    assert_eq!(client.delivered(), numbers(0..2));
    client.requeue(2);
    let again = client.deliveries();
    assert_eq!((offsets(&again), again[0].redelivered()), (vec![1], true));
    client.reject(1);
    assert_eq!(client.delivered(), ["2"]);
    assert_eq!(StreamClient::new(&node).stored_offset("log", "billing"), Some(0));
}

#[test]
fn one_of_a_name_is_served_and_the_next_gets_only_what_is_left() {
    let node = with_ten();
    let (first, second) = (named(&node, 3), named(&node, 100));
    first.ack(2);
    assert_eq!((first.delivered(), second.delivered()), (numbers(0..4), vec![]));
    first.call(BasicCancel { consumer_tag: b"reader", no_wait: false });
    assert_eq!(second.delivered(), numbers(4..10));
    first.ack(1);
    first.vanish();
    assert_eq!(second.delivered(), numbers(2..4));
    second.ack_all();
    assert_eq!(StreamClient::new(&node).stored_offset("log", "billing"), Some(9));
}

#[test]
fn its_ack_in_a_transaction_is_stored_with_what_it_publishes() {
    let node = with_ten();
    let client = named(&node, 1);
    client.declare("out");
    client.call(TxSelect::default());
    for (tag, commits) in [(1, true), (2, false)] {
        client.publish("out", "result");
        client.ack(tag);
        commits.then(|| client.call(TxCommit::default()));
    }
    node.power_cut();
    assert_eq!((node.connect().count("out"), named(&node, 1).delivered()), (1, numbers([1])));
}

#[test]
fn an_operator_can_move_or_forget_an_offset_that_is_not_in_use() {
    let node = with_ten();
    let set = |next_offset| {
        let (vhost, stream, name) = ("/".into(), "log".into(), "billing".into());
        node.execute::<()>(Actor::Operator, Command::SetStreamOffset { vhost, stream, name, next_offset })
    };
    for (next_offset, first) in [(Some(7), 7), (None, 0)] {
        let client = named(&node, 10);
        client.read_to_end();
        assert!(set(next_offset).unwrap_err().reason.contains("stop it first"));
        client.vanish();
        set(next_offset).unwrap();
        let client = named(&node, 10);
        assert_eq!(client.delivered(), numbers(first..10));
        client.vanish();
    }
}

#[test]
fn it_waits_for_a_first_offset_that_is_still_to_come() {
    let client = with_ten().connect();
    client.read("log", 10, &[("x-stream-offset", Value::Integer(12)), NAMED]);
    client.publish_all("", "log", *PERSISTENT, numbered(10..14, 10));
    assert_eq!(client.delivered(), numbers(12..14));
}

#[test]
fn an_offset_that_a_stream_client_has_stored_stands_against_the_consumers_before_it() {
    let node = with_ten();
    let (first, native) = (named(&node, 2), StreamClient::new(&node));
    native
        .subscribe(
            (0, "log"),
            (OffsetSpec::Next, 1),
            &[("single-active-consumer", "true"), ("name", "billing")],
        )
        .unwrap();
    let last = named(&node, 10);
    first.call(BasicCancel { consumer_tag: b"reader", no_wait: false });
    native
        .ask(StreamRequest::StoreOffset { reference: "billing".into(), stream: "log".into(), offset: 7 })
        .unwrap();
    first.ack_all();
    native.ask(StreamRequest::Unsubscribe(0)).unwrap();
    assert_eq!(last.delivered(), numbers(8..10));
}

#[test]
fn what_it_has_missed_is_known_after_it_has_gone() {
    let limits = ["x-max-length-bytes", "x-stream-max-segment-size-bytes"].map(|it| (it, Value::Integer(1)));
    let (node, client) = with_stream(Node::start(), &limits);
    named(&node, 1).vanish();
    ["a", "b", "c"].into_iter().for_each(|body| client.publish("log", body));
    named(&node, 1).vanish();
    let misses = view(&node).misses.unwrap();
    assert_eq!((misses.messages, misses.name), (2, Some("billing".into())));
}

//! Single active consumers of the stream protocol, and super streams.

use leveret_model::{Name, OffsetSpec, StreamRefusal, StreamReply, StreamRequest};

use super::*;

const SINGLE: [(&str, &str); 3] =
    [("single-active-consumer", "true"), ("name", "app"), ("super-stream", "orders")];

fn answer(client: &StreamClient, subscription: u8, start: Option<OffsetSpec>) {
    client.ask(StreamRequest::ConsumerUpdated { subscription, start }).unwrap();
}

fn create_super_stream(
    client: &StreamClient,
    keys: &[&str],
    entries: &[(&str, Value<'_>)],
) -> Result<(), StreamRefusal> {
    let partitions = keys.iter().map(|&key| (format!("orders-{key}").as_str().into(), key.into())).collect();
    let arguments = arguments(entries).as_table().into();
    client.ask(StreamRequest::CreateSuperStream { name: "orders".into(), partitions, arguments }).map(drop)
}

fn names(names: &[&str]) -> Result<Option<StreamReply>, StreamRefusal> {
    Ok(Some(StreamReply::Names(names.iter().copied().map(Name::from).collect())))
}

#[test]
fn the_next_of_a_name_is_asked_where_to_start_when_the_first_has_gone() {
    let (node, publisher) = with_stream(Node::start(), &[]);
    ["a", "b"].into_iter().for_each(|body| publisher.publish("log", body));
    let [first, second] = [(); 2].map(|()| StreamClient::new(&node));
    [&first, &second]
        .iter()
        .for_each(|it| it.subscribe((0, "log"), (OffsetSpec::First, 9), &SINGLE[..2]).unwrap());
    assert_eq!(first.heard(), ["0 active true"]);
    answer(&second, 0, None);
    answer(&first, 0, None);
    assert_eq!((first.heard(), second.heard()), (vec!["0:a".into(), "1:b".into()], vec![]));
    first.ask(StreamRequest::Unsubscribe(0)).unwrap();
    answer(&second, 0, Some(OffsetSpec::Offset(1)));
    assert_eq!(second.heard(), ["0 active true", "1:b"]);
    assert!(first.subscribe((0, "log"), (OffsetSpec::First, 9), &SINGLE[..1]).is_err(), "it needs a name");
}

#[test]
fn one_that_does_not_answer_makes_way() {
    let (node, _) = with_stream(Node::start(), &[]);
    let [silent, second] = [(); 2].map(|()| StreamClient::new(&node));
    [&silent, &second]
        .iter()
        .for_each(|it| it.subscribe((0, "log"), (OffsetSpec::First, 9), &SINGLE[..2]).unwrap());
    node.advance(59_000);
    assert!(second.heard().is_empty());
    node.advance(1000);
    assert_eq!(second.heard(), ["0 active true"]);
}

#[test]
fn a_partition_moves_to_a_new_member_only_when_the_old_one_has_answered() {
    let node = Node::start();
    let [first, second] = [(); 2].map(|()| StreamClient::new(&node));
    create_super_stream(&first, &["0", "1"], &[]).unwrap();
    for client in [&first, &second] {
        for (number, stream) in [(0, "orders-0"), (1, "orders-1")] {
            client.subscribe((number, stream), (OffsetSpec::First, 9), &SINGLE).unwrap();
            answer(client, number, None);
        }
    }
    node.connect().publish_all("orders", "1", *PERSISTENT, ["a"]);
    assert_eq!(first.heard(), ["0 active true", "1 active true", "1 active false"]);
    assert!(second.heard().is_empty());
    answer(&first, 1, None);
    answer(&second, 1, None);
    assert_eq!(second.heard(), ["1 active true", "0:a"]);
}

#[test]
fn a_super_stream_is_created_and_deleted_as_a_whole() {
    let node = Node::start();
    let (client, partitions) = (StreamClient::new(&node), StreamRequest::Partitions("orders".into()));
    assert!(create_super_stream(&client, &["us", "us"], &[]).is_err());
    assert!(create_super_stream(&client, &["us", "eu"], &[("x-max-age", Value::text("soon"))]).is_err());
    assert!(client.ask(partitions.clone()).is_err());
    create_super_stream(&client, &["us", "eu", "asia"], &[]).unwrap();
    assert_eq!(create_super_stream(&client, &["mars"], &[]), Err(StreamRefusal::StreamExists));
    assert_eq!(client.ask(partitions), names(&["orders-us", "orders-eu", "orders-asia"]));
    let route = |key: &str| {
        client.ask(StreamRequest::Route { super_stream: "orders".into(), routing_key: key.into() })
    };
    assert_eq!((route("eu"), route("mars")), (names(&["orders-eu"]), names(&[])));
    client.ask(StreamRequest::DeleteSuperStream("orders".into())).unwrap();
    assert!(node.act(|broker| broker.topology().queue_ids(None)).is_empty());
}

#[test]
fn an_ordinary_exchange_is_not_deleted_with_its_streams() {
    let (node, client) = with_stream(Node::start(), &[]);
    client.call(ExchangeDeclare { exchange: b"events", kind: b"fanout", ..Default::default() });
    client.bind("log", "events", "");
    assert!(StreamClient::new(&node).ask(StreamRequest::DeleteSuperStream("events".into())).is_err());
    assert_eq!(client.count("log"), 0);
}

#[test]
fn a_stream_that_is_bound_without_an_order_comes_last_and_outlasts_the_super_stream() {
    let (node, client) = with_stream(Node::start(), &[]);
    let native = StreamClient::new(&node);
    create_super_stream(&native, &["0", "1"], &[]).unwrap();
    client.bind("log", "orders", "0");
    assert_eq!(
        native.ask(StreamRequest::Partitions("orders".into())),
        names(&["orders-0", "orders-1", "log"])
    );
    native.ask(StreamRequest::DeleteSuperStream("orders".into())).unwrap();
    assert_eq!((node.act(|broker| broker.topology().queue_ids(None)).len(), client.count("log")), (1, 0));
}

//! What AMQP 1.0 and STOMP ask of the engine: requests that fail alone, grants, annotations and whole transactions.

use leveret_model::{
    Delivery, DeliveryTag, Disposition, ErrorKind, Event, Grant, Operation, Protocol, PublishOutcome,
    QueueRef, Reply, SessionRequest, Subscription, Transaction,
};

use crate::harness::*;

fn subscription(queue: &str, no_ack: bool, entries: &[(&str, Value<'_>)]) -> SessionRequest {
    let (queue, tag, arguments) =
        (QueueRef::Named(queue.into()), Some("link".into()), arguments(entries).as_table().into());
    SessionRequest::Subscribe(
        Subscription { queue, tag, no_ack, exclusive: false, arguments, has_grants: true }.into(),
    )
}

fn link_to(node: &Node, queue: &str, no_ack: bool) -> Direct {
    let link = Direct::open(node, Protocol::Amqp10);
    link.call(subscription(queue, no_ack, &[("x-stream-offset", Value::text("first"))])).unwrap();
    link
}

/// Gives what is used and available, and whether that ends a drain, if the answer has come.
fn grant(link: &Direct, limit: u64, drains: bool) -> Option<(u64, u64, bool)> {
    link.send(0, Operation::Session(SessionRequest::Grant("link".into(), Grant { limit, drains })));
    credit_of(link)
}

fn credit_of(link: &Direct) -> Option<(u64, u64, bool)> {
    match link.local.take(|event| matches!(event, Event::Credit { .. })).pop()? {
        Event::Credit { used, available, is_drained, .. } => Some((used, available, is_drained)),
        _ => None,
    }
}

fn annotate(
    link: &Direct,
    delivery: &Delivery,
    name: &str,
    value: &str,
) -> Result<Reply, leveret_model::Error> {
    link.call(SessionRequest::Annotate(
        delivery.tag,
        arguments(&[(name, Value::text(value))]).as_table().into(),
    ))
}

fn take_one(link: &Direct, limit: u64) -> Delivery {
    grant(link, limit, false);
    link.deliveries().pop().unwrap()
}

#[test]
fn a_request_that_fails_alone_leaves_its_session_and_the_count_of_confirms_intact() {
    let node = Node::start();
    node.connect().declare("q");
    let link = Direct::open(&node, Protocol::Amqp10);
    assert_eq!(link.call(subscription("missing", false, &[])).unwrap_err().kind, ErrorKind::NotFound);
    for exchange in ["", "missing", ""] {
        link.send(0, Operation::Publish(stored_publish(exchange, "q", "m").publish()));
    }
    assert_eq!(link.confirmed(), [PublishOutcome::Routed, PublishOutcome::Refused, PublishOutcome::Routed]);
    assert_eq!(node.connect().count("q"), 2);
}

#[test]
fn a_target_may_be_the_exclusive_queue_of_another_connection() {
    let (node, queue) = (Node::start(), &b"replies"[..]);
    let owner = node.connect();
    owner.call(QueueDeclare { queue, exclusive: true, ..Default::default() });
    let link = Direct::open(&node, Protocol::Amqp10);
    let find = |exchange: &str, key: &str| {
        link.call(SessionRequest::FindTarget { exchange: exchange.into(), routing_key: Some(key.into()) })
            .map(drop)
            .map_err(|it| it.kind)
    };
    assert_eq!([find("", "replies"), find("amq.topic", "any")], [Ok(()), Ok(())]);
    assert_eq!([find("", "missing"), find("missing", "")], [Err(ErrorKind::NotFound); 2]);
}

#[test]
fn settling_gives_no_granted_credit_back() {
    for no_ack in [false, true] {
        let node = Node::start();
        let client = node.connect();
        client.declare("q");
        client.publish_all("", "q", *PERSISTENT, numbered(0..10, 1));
        let link = link_to(&node, "q", no_ack);
        assert!(link.deliveries().is_empty());
        grant(&link, 3, false);
        let deliveries = link.deliveries();
        assert_eq!(deliveries.len(), 3);
        deliveries.iter().filter(|_| !no_ack).for_each(|it| link.settle(it, Disposition::Accepted));
        assert_eq!((grant(&link, 2, false), link.deliveries().len()), (Some((3, 7, false)), 0));
        assert_eq!((grant(&link, 100, true), link.deliveries().len()), (Some((100, 0, true)), 7));
        client.publish("q", "after the drain");
        assert!(link.deliveries().is_empty());
    }
}

#[test]
fn a_drain_waits_for_messages_that_are_read_from_disk() {
    for entries in [&[][..], &[STREAM]] {
        let node = Node::start();
        node.connect().declare_with("q", entries);
        node.connect().publish_all("", "q", *PERSISTENT, numbered(0..5, 10));
        node.restart();
        node.set_paging(false);
        let link = link_to(&node, "q", false);
        assert_eq!(grant(&link, 10, true), None);
        node.set_paging(true);
        let count = |event: &Event| match event {
            Event::StreamDelivery { delivery, .. } => delivery.slice.count,
            other => matches!(other, Event::Deliver { .. }).into(),
        };
        let events = link.local.take(|_| true);
        assert_eq!(events.iter().map(count).sum::<u32>(), 5);
        assert!(matches!(events.last(), Some(Event::Credit { used: 10, is_drained: true, .. })));
    }
}

#[test]
fn annotations_follow_a_message_through_restarts_and_into_its_dead_letter_but_not_into_other_queues() {
    let node = Node::start();
    let client = node.connect();
    ["dead", "other"].iter().for_each(|queue| client.declare(queue));
    client.declare_with("work", &dead_letters_to("dead", &[]));
    ["work", "other"].iter().for_each(|queue| client.bind(queue, "amq.fanout", ""));
    let headers = arguments(&[("x-opt-reason", Value::text("none"))]);
    client.publish_all(
        "amq.fanout",
        "",
        Properties { headers: Some(headers.as_table()), ..*PERSISTENT },
        ["m"],
    );
    for (name, takes_checkpoint) in [("x-opt-first", true), ("x-opt-reason", false)] {
        let link = link_to(&node, "work", false);
        let delivery = take_one(&link, 1);
        annotate(&link, &delivery, name, "busy").unwrap();
        link.settle(&delivery, Disposition::Failed);
        takes_checkpoint.then(|| node.checkpoint());
        node.power_cut();
    }
    let client = node.connect();
    let again = client.get("work").unwrap();
    assert_eq!(["x-opt-first", "x-opt-reason"].map(|it| again.header(it)), [Some(Value::text("busy")); 2]);
    client.reject(again.tag());
    let dead = client.get("dead").unwrap();
    assert_eq!(["x-opt-first", "x-opt-reason"].map(|it| dead.header(it)), [Some(Value::text("busy")); 2]);
    assert_eq!(client.get("other").unwrap().header("x-opt-reason"), Some(Value::text("none")));
}

#[test]
fn a_consumer_cannot_forge_what_the_broker_acts_on_or_add_without_limit() {
    let node = Node::start();
    node.connect().declare("q");
    node.connect().publish("q", "m");
    let link = link_to(&node, "q", false);
    let delivery = take_one(&link, 1);
    for name in ["x-death", "x-first-death-queue", "x-receipt-to", "x-leveret-delivery", "plain"] {
        assert!(annotate(&link, &delivery, name, "v").unwrap_err().reason.contains(name));
    }
    annotate(&link, &delivery, "x-one", &"v".repeat(10_000)).unwrap();
    assert!(
        annotate(&link, &delivery, "x-two", &"v".repeat(10_000))
            .unwrap_err()
            .reason
            .contains("at most 16384")
    );
}

#[test]
fn a_whole_transaction_is_committed_across_sessions_or_changes_nothing() {
    let node = Node::start();
    let client = node.connect();
    ["in", "out"].iter().for_each(|queue| client.declare(queue));
    client.declare_with(
        "full",
        &[("x-max-length", Value::Integer(0)), ("x-overflow", Value::text("reject-publish"))],
    );
    client.publish("in", "order");
    let link = link_to(&node, "in", false);
    let ack = (0, take_one(&link, 1).tag, Disposition::Accepted);
    link.call_on(1, SessionRequest::Open).unwrap();
    let commit = |targets: &[(&str, &str)], settlements: &[_]| {
        let publishes =
            targets.iter().map(|(exchange, key)| stored_publish(exchange, key, "invoice")).collect();
        link.call_on(
            1,
            SessionRequest::CommitWhole(
                Transaction { publishes, settlements: settlements.into(), ..Default::default() }.into(),
            ),
        )
    };
    let out = ("", "out");
    assert!(commit(&[out, ("missing", "")], &[ack]).is_err());
    assert!(commit(&[out, ("", "full")], &[ack]).is_err());
    assert!(commit(&[out], &[ack, ack]).is_err());
    assert!(commit(&[out], &[(0, DeliveryTag(9), Disposition::Accepted)]).is_err());
    assert_eq!(client.count("out"), 0);
    commit(&[out, out], &[ack]).unwrap();
    assert!(link.confirmed().is_empty());
    node.power_cut();
    assert_eq!(["in", "out"].map(|queue| node.connect().count(queue)), [0, 2]);
}

#[test]
fn ack_timeouts_stand_still_while_an_alarm_has_shut_the_window() {
    let node = Node::start();
    node.connect().declare_with("q", &[("x-consumer-timeout", Value::Integer(10_000))]);
    node.connect().publish("q", "m");
    let link = link_to(&node, "q", false);
    take_one(&link, 1);
    let is_closed = || !link.local.take(|event| matches!(event, Event::SessionClosed { .. })).is_empty();
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    grant(&link, 2, false);
    node.advance(60_000);
    node.call(|broker| broker.set_alarm(None));
    node.advance(9000);
    assert!(!is_closed());
    node.advance(3000);
    assert!(is_closed());
}

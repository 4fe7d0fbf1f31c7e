//! What the engine does for shovels and federation links: it takes each of their messages once.

use leveret_model::{
    Delivery, Event, LinkRequest, LinkSource, LocalKind, Operation, Password, Protocol, PublishOutcome,
    QueueRef, SessionRequest, SourceId, Subscription,
};

use crate::harness::*;

const DUPLICATE: PublishOutcome = PublishOutcome::Duplicate { is_kept_as_undelivered: false };

fn link(request: LinkRequest) -> SessionRequest {
    SessionRequest::Link(request.into())
}

pub fn id(number: u64) -> SourceId {
    SourceId { arrival_ms: 1, number }
}

pub fn claimed_as(node: &Node, login: (&str, &str), vhost: &str) -> Direct {
    let end = Direct::open_as(node, Protocol::Amqp091, login, vhost);
    end.call(link(LinkRequest::Claim("dig".into()))).unwrap();
    end
}

fn claimed(node: &Node) -> Direct {
    claimed_as(node, ("guest", "guest"), "/")
}

/// The body is the number.
pub fn forward(end: &Direct, queue: &str, number: u64) -> Option<PublishOutcome> {
    let publish = stored_publish("", queue, &number.to_string());
    end.send(0, Operation::Session(link(LinkRequest::Forward(publish, LinkSource::Remote(id(number))))));
    end.confirmed().pop()
}

fn subscription(queue: &str) -> SessionRequest {
    let (queue, arguments) = (QueueRef::Named(queue.into()), Default::default());
    let subscription =
        Subscription { queue, tag: None, no_ack: false, exclusive: false, arguments, has_grants: false };
    SessionRequest::Subscribe(subscription.into())
}

#[test]
fn an_id_makes_duplicates_through_restarts_until_it_is_forgotten() {
    let node = Node::start();
    node.connect().declare("b");
    assert_eq!(forward(&claimed(&node), "b", 1), Some(PublishOutcome::Routed));
    for restart in [Node::power_cut, Node::restart] {
        restart(&node);
        assert_eq!(forward(&claimed(&node), "b", 1), Some(DUPLICATE));
    }
    let end = claimed(&node);
    end.send(0, Operation::Session(link(LinkRequest::Forget(vec![id(1)]))));
    assert_eq!(forward(&end, "b", 1), Some(PublishOutcome::Routed));
    assert_eq!(node.connect().drain("b"), ["1", "1"]);
}

#[test]
fn a_power_cut_keeps_a_message_and_its_id_or_neither() {
    for operations in 0..12 {
        let node = Node::seeded(operations, Default::default());
        node.connect().declare("b");
        let end = claimed(&node);
        node.set_syncing(false);
        (1..=3).for_each(|number| assert_eq!(forward(&end, "b", number), None));
        node.power_cut_after(operations);
        let end = claimed(&node);
        (1..=3).for_each(|number| assert!(forward(&end, "b", number).unwrap().is_accepted()));
        assert_eq!(node.connect().drain("b"), ["1", "2", "3"], "after {operations} operations");
    }
}

#[test]
fn a_claim_ends_the_earlier_connection_whose_messages_come_back_without_a_failure() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with(
        "a",
        &[("x-queue-type", Value::text("quorum")), ("x-delivery-limit", Value::Integer(0))],
    );
    client.publish("a", "held");
    let old = claimed(&node);
    old.call(subscription("a")).unwrap();
    node.advance(24 * 3_600_000);
    assert_eq!((old.delivered(), client.count("a")), (vec!["held".into()], 0));

    claimed(&node);
    assert_eq!(forward(&old, "a", 1), None);
    assert_eq!(old.local.take(|event| matches!(event, Event::ConnectionClosed { .. })).len(), 1);
    assert_eq!(client.drain("a"), ["held"]);
}

#[test]
fn another_user_has_a_link_of_its_own_under_the_same_name() {
    let node = Node::start();
    node.connect().declare("b");
    crate::accounts::add_user(&node, "ann", Password::Plain("secret".into(), None));
    let own = claimed(&node);
    assert_eq!(forward(&claimed_as(&node, ("ann", "secret"), "/"), "b", 1), Some(PublishOutcome::Routed));
    assert_eq!(forward(&own, "b", 1), Some(PublishOutcome::Routed));
}

#[test]
fn nothing_overtakes_a_message_that_a_full_queue_has_refused() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with(
        "b",
        &[("x-max-length", Value::Integer(1)), ("x-overflow", Value::text("reject-publish"))],
    );
    let end = claimed(&node);
    forward(&end, "b", 1);
    assert_eq!(forward(&end, "b", 2), Some(PublishOutcome::QueueFull));
    assert_eq!(client.drain("b"), ["1"]);
    assert_eq!(
        [forward(&end, "b", 1), forward(&end, "b", 3)],
        [Some(DUPLICATE), Some(PublishOutcome::Refused)]
    );
    end.call(link(LinkRequest::Claim("dig".into()))).unwrap();
    assert_eq!(forward(&end, "b", 2), Some(PublishOutcome::Routed));
}

#[test]
fn within_the_broker_a_message_is_in_one_queue_whenever_the_power_is_cut() {
    let mut moved = Vec::new();
    for operations in 0..12 {
        let node = Node::seeded(operations, Default::default());
        let client = node.connect();
        ["a", "b"].into_iter().for_each(|queue| client.declare(queue));
        client.publish("a", "1");
        let (source, destination) = (node.open_local(LocalKind::Link), node.open_local(LocalKind::Link));
        source.ask(subscription("a"));
        destination.ask(link(LinkRequest::Claim("dig".into())));
        destination.ask(SessionRequest::EnableConfirms);
        let Some(Event::Deliver { delivery: Delivery { tag, .. }, .. }) = source.take(|_| true).pop() else {
            panic!()
        };
        node.set_syncing(false);
        for _ in 0..2 {
            destination.ask(link(LinkRequest::Forward(
                stored_publish("", "b", "1"),
                LinkSource::Local(source.id(), tag),
            )));
        }
        node.power_cut_after(operations);
        let counts = ["a", "b"].map(|queue| node.connect().count(queue));
        assert_eq!(counts[0] + counts[1], 1, "after {operations} operations");
        moved.push(counts[1]);
    }
    assert!(moved.contains(&0) && moved.contains(&1));
}

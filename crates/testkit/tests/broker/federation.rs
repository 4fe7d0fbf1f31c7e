//! What the engine tells federation's links, and the bounds of an exchange's recent history.

use leveret_model::{ApplyTo, Destination, Pattern, Policy, PolicyKind};

use crate::harness::*;
use crate::limits::exchange;

fn federate_everything(node: &Node) {
    let policy = Policy {
        vhost: "/".into(),
        kind: PolicyKind::Ordinary,
        name: "federated".into(),
        pattern: Pattern::new("^[a-z]$").unwrap(),
        apply_to: ApplyTo::All,
        priority: 0,
        definition: arguments(&[("federation-upstream", Value::text("up"))]).as_table().into(),
    };
    node.call(|broker| broker.put_policy(&policy)).unwrap();
}

fn changes(node: &Node) -> Vec<Destination> {
    node.act(|broker| broker.take_federation_changes()).into_iter().collect()
}

#[test]
fn links_hear_of_an_exchange_when_its_bindings_change_and_after_a_start() {
    let node = Node::start();
    let client = node.connect();
    client.send(exchange("x", "topic"));
    client.send(ExchangeDeclare { internal: true, ..exchange("y", "topic") });
    client.declare_with("d", &[("x-internal-purpose", Value::text("federation"))]);
    client.declare_with("s", &[("x-queue-type", Value::text("stream"))]);
    federate_everything(&node);
    let only = [Destination::Exchange(node.act(|it| it.topology().exchange_id("/", "x")).unwrap())];
    assert_eq!(changes(&node), only);

    client.bind("d", "amq.topic", "k");
    assert_eq!(changes(&node), []);
    client.bind("d", "x", "k");
    assert_eq!(changes(&node), only);
    client.delete("d");
    assert_eq!(changes(&node), only);
    node.restart();
    assert_eq!(changes(&node), only);
    node.call(|broker| broker.remove_policy(PolicyKind::Ordinary, "/", "federated")).unwrap();
    assert_eq!(changes(&node), only);
    assert_eq!(node.act(|it| it.federation().view(only[0])).unwrap().upstreams, None);
}

#[test]
fn a_queue_wants_messages_while_it_is_empty_and_a_consumer_has_credit() {
    let node = Node::start();
    let client = node.connect();
    client.declare("q");
    federate_everything(&node);
    let [id] = changes(&node)[..] else { panic!("one queue is federated") };
    let wants_messages = || node.act(|it| it.federation().view(id)).unwrap().wants_messages;
    assert!(!wants_messages());

    client.set_prefetch(1);
    client.consume("q");
    assert!(wants_messages());
    client.publish("q", "takes the credit");
    assert!(!wants_messages());
    client.ack_all();
    assert!(wants_messages());
    client.vanish();
    assert!(!wants_messages());
    assert_eq!(changes(&node), [id]);
}

#[test]
fn a_history_keeps_what_fits_through_checkpoints_and_nothing_older_than_a_message_that_does_not() {
    let node = Node::start();
    let client = node.connect();
    client.send(exchange("x", "x-recent-history"));
    let publish = |client: &Client, letter: &str, mebibytes: usize| {
        client.publish_all("x", "", Properties::default(), [letter.repeat(mebibytes << 20)]);
    };
    let replayed = |client: &Client, queue: &str| {
        client.declare(queue);
        client.bind(queue, "x", "");
        let letters: String = client.drain(queue).iter().map(|body| &body[..1]).collect();
        client.delete(queue);
        letters
    };
    ["a", "b", "c"].into_iter().for_each(|letter| publish(&client, letter, 6));
    node.checkpoint();
    publish(&client, "d", 1);
    node.sync();
    node.power_cut();
    let client = node.connect();
    assert_eq!(replayed(&client, "first"), "bcd");

    publish(&client, "e", 16);
    assert_eq!(replayed(&client, "second"), "");
}

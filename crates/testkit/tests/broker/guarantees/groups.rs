//! Order per key, with many consumers.

use super::*;

const BY_KEY: (&str, Value<'_>) = ("x-group-by", Value::Text(b"header:key"));

/// The first letter of each id is its key.
fn send_keyed(client: &Client, ids: &[&str]) {
    ids.iter().for_each(|id| send_with(client, "", "moves", id, &[("key", text(&id[..1]))]));
}

#[test]
fn one_message_of_a_key_is_out_at_a_time_also_through_a_retry() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("moves", &[BY_KEY, ("x-delayed-retry-intervals", text("1s"))]);
    send_keyed(&client, &["a1", "a2", "b1", "b2"]);
    ["no key", "none"].into_iter().for_each(|id| send(&client, "moves", id));
    client.consume("moves");
    assert_eq!(client.delivered(), ["a1", "b1", "no key", "none"]);
    client.requeue(1);
    client.ack(2);
    let next = client.deliveries();
    assert_eq!((next.len(), next[0].text(), next[0].redelivered()), (1, "b2".into(), false));
    node.advance(1000);
    let again = &client.deliveries()[0];
    assert_eq!((again.text(), again.redelivered()), ("a1".into(), true));
    client.reject(again.tag());
    assert_eq!(client.delivered(), ["a2"]);
}

#[test]
fn the_next_of_a_group_waits_until_the_ack_before_it_is_durable() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("moves", &[BY_KEY]);
    send_keyed(&client, &["a1", "a2"]);
    client.consume("moves");
    node.set_syncing(false);
    client.ack(1);
    assert_eq!(client.delivered(), ["a1"]);
    node.sync();
    assert_eq!(client.delivered(), ["a2"]);
}

#[test]
fn priority_chooses_between_groups_and_never_within_one() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("moves", &[BY_KEY, ("x-max-priority", Value::Integer(9))]);
    for (id, priority) in [("a1", 1), ("a2", 9), ("b1", 5), ("c1", 0)] {
        let headers = arguments(&[("key", text(&id[..1]))]);
        let properties =
            Properties { headers: Some(headers.as_table()), priority: Some(priority), ..*PERSISTENT };
        client.publish_all("", "moves", properties, [id]);
    }
    node.power_cut();
    assert_eq!(node.connect().drain("moves"), ["b1", "a1", "a2", "c1"]);
}

#[test]
fn a_long_blocked_group_holds_up_no_other_after_a_restart() {
    let node = Node::with_message_memory(64 << 10);
    let client = node.connect();
    client.declare_with("moves", &[BY_KEY]);
    let headers = arguments(&[("key", text("a"))]);
    client.publish_all(
        "",
        "moves",
        Properties { headers: Some(headers.as_table()), ..*PERSISTENT },
        numbered(0..2500, 100),
    );
    send_keyed(&client, &["b1"]);
    node.restart();
    let client = node.connect();
    client.consume("moves");
    assert_eq!(client.delivered(), ["0", "b1"]);
}

#[test]
fn a_purge_leaves_the_group_of_an_unacked_message_blocked() {
    let client = Node::start().connect();
    client.declare_with("moves", &[BY_KEY]);
    send_keyed(&client, &["a1", "a2", "b1"]);
    let first = client.get("moves").unwrap();
    client.purge("moves");
    send_keyed(&client, &["a3", "b2"]);
    assert_eq!(client.drain("moves"), ["b2"]);
    client.ack(first.tag());
    assert_eq!(client.drain("moves"), ["a3"]);
}

#[test]
fn a_policy_groups_only_later_messages() {
    let node = Node::start();
    let client = node.connect();
    client.declare("moves");
    send_keyed(&client, &["a1", "a2"]);
    set_policy(&node, &[("group-by", BY_KEY.1)]);
    send_keyed(&client, &["a3", "a4"]);
    node.power_cut();
    let client = node.connect();
    client.consume("moves");
    assert_eq!(client.delivered(), ["a1", "a2", "a3"]);
}

#[test]
fn a_start_finds_the_groups_without_reading_what_the_checkpoint_covers() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("moves", &[BY_KEY]);
    send_keyed(&client, &["a1", "a2", "b1", "c1"]);
    let headers = arguments(&[("key", text("a"))]);
    client.publish_all(
        "",
        "moves",
        Properties { headers: Some(headers.as_table()), ..*PERSISTENT },
        numbered(0..1, 100_000),
    );
    let [a1, b1] = [(); 2].map(|()| client.get("moves").unwrap().tag());
    node.checkpoint();
    [a1, b1].into_iter().for_each(|tag| client.ack(tag));
    send_keyed(&client, &["c2", "b2"]);
    node.power_cut();
    let view = node
        .act(|broker| broker.topology().queue_view(broker.topology().queue_id("/", "moves").unwrap()))
        .unwrap();
    assert_eq!(view.groups.map(|groups| (groups.count, groups.blocked_messages)), Some((3, 2)));
    assert!(node.act(|broker| broker.status().message_memory_bytes()) < 100_000);
    assert_eq!(node.connect().drain("moves").len(), 5);
}

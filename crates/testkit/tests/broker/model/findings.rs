//! Histories that a model has found, cut down to what matters.

use crate::harness::*;

fn send(client: &Client, queue: &str, id: &str, expiration: Option<&str>) {
    let (message_id, expiration) = (Some(id.as_bytes()), expiration.map(str::as_bytes));
    client.publish_all("", queue, Properties { message_id, expiration, ..*PERSISTENT }, [id]);
}

#[test]
fn a_message_that_has_expired_while_unacked_leaves_when_it_comes_back() {
    let node = Node::start();
    let client = node.connect();
    client.declare("jobs");
    send(&client, "jobs", "lasting", None);
    send(&client, "jobs", "brief", Some("100"));
    assert_eq!([(); 2].map(|()| client.get("jobs").unwrap().text()), ["lasting", "brief"]);
    node.advance(200);
    client.call(BasicRecover { requeue: true });
    assert_eq!(client.count("jobs"), 1);
}

#[test]
fn a_get_passes_over_an_expired_message_behind_a_blocked_one() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[("x-group-by", Value::text("routing-key"))]);
    client.bind("jobs", "amq.fanout", "");
    ["first", "blocked"].into_iter().for_each(|id| send(&client, "jobs", id, None));
    client.publish_all("amq.fanout", "", Properties { expiration: Some(b"100"), ..*PERSISTENT }, ["brief"]);
    assert_eq!([(); 2].map(|()| client.get("jobs").unwrap().text()), ["first", "brief"]);
    node.advance(200);
    node.restart();
    let client = node.connect();
    assert_eq!(client.get("jobs").unwrap().text(), "first");
    assert!(client.get("jobs").is_none());
}

#[test]
fn a_key_is_held_while_any_of_its_copies_is_in_the_queue() {
    for checkpoints in [false, true] {
        let node = Node::start();
        let client = node.connect();
        client.declare_with("jobs", &[("x-deduplication-window", Value::Integer(0))]);
        client.declare_with("side", &dead_letters_to("jobs", &[]));
        ["jobs", "side"].into_iter().for_each(|queue| send(&client, queue, "m", None));
        client.reject(client.get("side").unwrap().tag());
        let [_, letter] = [(); 2].map(|()| client.get("jobs").unwrap());
        client.ack(letter.tag());
        checkpoints.then(|| node.reclaim());
        send(&client.open_channel(2), "jobs", "m", None);
        assert_eq!(client.count("jobs"), 0);
    }
}

#[test]
fn a_duplicate_within_a_transaction_needs_no_room() {
    let client = Node::start().connect();
    let limit = [("x-max-length", Value::Integer(1)), ("x-overflow", Value::text("reject-publish"))];
    client.declare_with("jobs", &[&limit[..], &[("x-deduplication-window", Value::Integer(0))]].concat());
    client.call(TxSelect {});
    (0..2).for_each(|_| send(&client, "jobs", "m", None));
    client.call(TxCommit {});
    assert_eq!(client.count("jobs"), 1);
}

#[test]
fn gets_that_wait_for_the_disk_do_not_take_each_others_room() {
    let node = Node::with_message_memory(0);
    let clients = ["a", "b"].map(|queue| (queue, node.connect()));
    for (queue, client) in &clients {
        client.declare(queue);
        client.publish(queue, queue);
    }
    for (queue, client) in &clients {
        client.write(BasicGet { queue: queue.as_bytes(), ..Default::default() });
    }
    node.run();
    assert_eq!(clients.map(|(_, client)| client.reply().text()), ["a", "b"]);
}

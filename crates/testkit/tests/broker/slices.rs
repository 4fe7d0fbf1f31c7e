//! Snapshots and overviews are taken in slices, while clients change the queues.

use crate::harness::*;

const QUEUES: u32 = 2500;

fn name(number: u32) -> String {
    format!("q{number}")
}

/// Each queue is bound, and has had one message.
fn many_queues() -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    for queue in (0..QUEUES).map(name) {
        let queue = queue.as_bytes();
        client.write(QueueDeclare { queue, durable: true, no_wait: true, ..Default::default() });
        client.write(QueueBind { queue, exchange: b"amq.fanout", no_wait: true, ..Default::default() });
    }
    client.publish_all("amq.fanout", "", *PERSISTENT, ["first"]);
    (node, client)
}

#[test]
fn a_snapshot_shows_the_moment_at_which_it_began() {
    let (node, client) = many_queues();
    let expected = node.act(|broker| broker.disk().snapshot().encode());
    let mut pending = node.act(|broker| broker.disk().begin_snapshot());
    let (mut random, mut slices) = (fastrand::Rng::with_seed(1), 0);
    while !node.act(|broker| broker.disk().continue_snapshot(&mut pending)) {
        slices += 1;
        let mut queue = |remainder| name(random.u32(..QUEUES / 4) * 4 + remainder);
        client.publish(&queue(0), "later");
        client.purge(&queue(1));
        client.delete(&queue(2));
        client.drain(&queue(3));
        let new = name(QUEUES + slices);
        client.declare(&new);
        client.bind(&new, "amq.fanout", "");
    }
    assert!(slices > 5 && pending.finish().encode() == expected);
    assert!(node.act(|broker| broker.disk().snapshot().encode()) != expected);
}

#[test]
fn an_overview_counts_the_traffic_of_a_queue_once_although_it_is_deleted_meanwhile() {
    let (node, client) = many_queues();
    let expected = node.act(|broker| broker.status().overview().totals.traffic);
    let mut scan = node.act(|broker| broker.status().begin_overview());
    assert!(!node.act(|broker| broker.status().continue_overview(&mut scan)));
    [0, 1, 1500, QUEUES - 1].into_iter().for_each(|number| client.delete(&name(number)));
    while !node.act(|broker| broker.status().continue_overview(&mut scan)) {}
    assert_eq!(scan.finish().totals.traffic, expected);
    assert_eq!(node.act(|broker| broker.status().overview().totals.traffic), expected);
}

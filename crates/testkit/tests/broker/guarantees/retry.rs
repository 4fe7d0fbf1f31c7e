//! Retry with growing pauses.

use super::*;

/// Fails the one message after each pause, and checks that it comes neither early nor late.
fn expect_pauses(entries: &[(&str, Value<'_>)], pauses_ms: &[u64]) -> (Node, Client) {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", entries);
    send(&client, "jobs", "m");
    let mut delivery = client.get("jobs").unwrap();
    for (failures, &pause_ms) in (1..).zip(pauses_ms) {
        client.requeue(delivery.tag());
        node.advance(pause_ms - 1);
        assert!(client.get("jobs").is_none(), "early after failure {failures}");
        node.advance(1);
        delivery = client.get("jobs").unwrap();
        assert_eq!(delivery.header("x-delivery-count"), Some(Value::Integer(failures)));
    }
    client.requeue(delivery.tag());
    (node, client)
}

#[test]
fn a_list_gives_the_pauses_and_the_limit() {
    let (_, client) =
        expect_pauses(&[("x-delayed-retry-intervals", text("1m,2m,5m"))], &[60_000, 120_000, 300_000]);
    let letter = client.get("jobs.dead").unwrap();
    assert_eq!(letter.header("x-last-death-reason"), Some(text("delivery_limit")));
}

#[test]
fn the_last_pause_repeats_without_a_limit() {
    let entries = [("x-delayed-retry-intervals", text("1s,2s")), ("x-delivery-limit", Value::Integer(-1))];
    assert!(!exists(&expect_pauses(&entries, &[1000, 2000, 2000, 2000]).0, "jobs.dead"));
}

#[test]
fn the_formula_is_linear_or_with_a_multiplier_exponential() {
    let bounds = [("x-delayed-retry-min", text("1s")), ("x-delayed-retry-max", text("5s"))];
    expect_pauses(&bounds, &[1000, 2000, 3000, 4000, 5000, 5000]);
    expect_pauses(
        &[bounds[0], bounds[1], ("x-delayed-retry-multiplier", Value::Integer(2))],
        &[1000, 2000, 4000, 5000],
    );
}

#[test]
fn a_waiting_message_takes_no_slot_and_outlasts_a_power_cut() {
    for checkpoints in [false, true] {
        let node = Node::start();
        let client = node.connect();
        client.declare_with("jobs", &[("x-delayed-retry-intervals", text("1m"))]);
        client.set_prefetch(1);
        client.consume("jobs");
        ["a", "b"].into_iter().for_each(|id| send(&client, "jobs", id));
        client.requeue(1);
        client.ack(2);
        assert_eq!(client.delivered(), ["a", "b"]);
        checkpoints.then(|| node.checkpoint());
        node.advance(59_000);
        node.power_cut();
        let client = node.connect();
        client.consume("jobs");
        assert!(client.delivered().is_empty());
        node.advance(1000);
        assert_eq!(client.deliveries()[0].header("x-delivery-count"), Some(Value::Integer(1)));
    }
}

#[test]
fn a_closed_channel_delays_nothing_and_has_a_limit_of_its_own() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("jobs", &[("x-delayed-retry-intervals", text("1m"))]);
    send(&client, "jobs", "m");
    for _ in 0..21 {
        let consumer = node.connect();
        assert_eq!(consumer.get("jobs").unwrap().header("x-delivery-count"), None);
        consumer.vanish();
    }
    assert_eq!((client.count("jobs"), client.count("jobs.dead")), (0, 1));
}

#[test]
fn a_dead_queue_that_expires_gets_no_letters() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("transfers", &[("x-delayed-retry-intervals", text("1s"))]);
    client.declare_with("transfers.dead", &[("x-expires", Value::Integer(2000))]);
    send(&client, "transfers", "m");
    client.reject(client.get("transfers").unwrap().tag());
    node.advance(3000);
    assert_eq!(client.drain("transfers.dead.dead"), ["m"]);
}

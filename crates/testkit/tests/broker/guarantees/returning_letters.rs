//! A message that waits for a TTL and comes back to a queue that deduplicates.

use super::copies::{ASK, EVERYTHING, SPRING, start};
use super::failed_copies::{declare_fanout, declare_wait, pass, pass_through};
use super::undelivered::log_in_as_app;
use super::*;

const TTL: (&str, Value<'_>) = ("x-message-ttl", Value::Integer(100));
const FEEDERS: [&str; 2] = ["billing", "shipping"];

fn start_rejecting_into(queue: &str) -> (Node, [Client; 3]) {
    start(&[&EVERYTHING[..], &dead_letters_to(queue, &[])].concat())
}

/// Each of the `FEEDERS` gets one message, and fails with it into `queue`.
fn fail_twice_into(client: &Client, queue: &str, is_rejected: bool) {
    let arguments = [&EVERYTHING[..], &dead_letters_to(queue, &[])].concat();
    FEEDERS.into_iter().for_each(|feeder| client.declare_with(feeder, &arguments));
    declare_fanout(client, "orders", &FEEDERS);
    send_with(client, "orders", "", "m", &[]);
    for feeder in FEEDERS {
        match is_rejected {
            true => client.reject(client.get(feeder).unwrap().tag()),
            false => pass(client, feeder, queue, &SPRING),
        }
    }
}

#[test]
fn a_retry_without_a_stamp_comes_back_after_it_is_rejected() {
    let (node, [producer, worker, publisher]) = start_rejecting_into("wait");
    declare_wait(&producer);
    send(&producer, "work", "m");
    let tag = worker.get("work").unwrap().tag();
    send(&publisher, "wait", "m");
    worker.ack(tag);
    for _ in 0..3 {
        node.advance(100);
        worker.reject(worker.get("work").unwrap().tag());
        node.checkpoint();
    }
    node.advance(100);
    assert_eq!(producer.drain("work"), ["m"]);
}

#[test]
fn each_queues_failure_comes_back_to_a_shared_error_queue() {
    let ways = [[true, true], [true, false], [false, true], [false, false]];
    for ([was_rejected, is_rejected], retried) in ways.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let (node, [producer, worker, _]) = start_rejecting_into("wait");
        declare_wait(&producer);
        fail_twice_into(&producer, "work", was_rejected);
        for _ in 0..retried {
            match is_rejected {
                true => worker.reject(worker.get("work").unwrap().tag()),
                false => pass(&worker, "work", "wait", &[]),
            }
        }
        node.advance(100);
        assert_eq!(producer.count("work"), 2, "{was_rejected} {is_rejected} {retried}");
    }
}

#[test]
fn each_queues_failure_reaches_a_shared_error_queue_by_a_ttl_or_a_replay() {
    for is_rejected in [false, true] {
        let (node, [producer, worker, _]) = start_rejecting_into("errors");
        declare_wait(&producer);
        fail_twice_into(&producer, "wait", is_rejected);
        node.advance(100);
        (0..2).for_each(|_| worker.reject(worker.get("work").unwrap().tag()));
        assert_eq!((replay_all(&node, "errors").done, producer.count("work")), (2, 2));
    }
}

#[test]
fn queues_can_share_a_wait_of_two_steps() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    producer.declare_with("other", &EVERYTHING);
    for (wait, onward) in [("first", "next"), ("second", "")] {
        let route = [("x-dead-letter-exchange", text(onward)), TTL];
        producer.declare_with(wait, &[EVERYTHING, route].concat());
    }
    declare_fanout(&producer, "orders", &["work", "other"]);
    declare_fanout(&producer, "retry", &["first"]);
    declare_fanout(&producer, "next", &["second"]);
    send_with(&producer, "orders", "", "m", &[]);
    ["work", "other"].into_iter().for_each(|queue| pass_through(&worker, queue, "retry"));
    (0..2).for_each(|_| node.advance(100));
    assert_eq!([producer.drain("work"), producer.drain("other")], [["m"], ["m"]]);
}

#[test]
fn a_duplicate_that_an_audit_queue_has_too_is_not_kept_for_a_replay() {
    for is_rejected in [false, true] {
        let (node, [producer, worker, _]) =
            start(&[EVERYTHING[0], ("x-dead-letter-exchange", text("later"))]);
        declare_wait(&producer);
        producer.declare("audit");
        declare_fanout(&producer, "later", &["wait", "audit"]);
        if is_rejected {
            send(&producer, "work", "m");
            worker.reject(worker.get("work").unwrap().tag());
            send(&producer, "work", "m");
        } else {
            (0..2).for_each(|_| send_with(&producer, "later", "", "m", &[]));
        }
        node.advance(100);
        assert_eq!((producer.count("work"), undelivered(&node)), (1, vec![]));
    }
}

#[test]
fn a_failure_that_comes_back_through_the_first_exchange_is_nothing_new_to_the_other_queues() {
    for is_rejected in [false, true] {
        let (node, [producer, worker, _]) = start_rejecting_into("wait");
        producer.declare_with("other", &EVERYTHING);
        producer.declare_with("wait", &[("x-dead-letter-exchange", text("orders")), TTL]);
        declare_fanout(&producer, "orders", &["work", "other"]);
        send_with(&producer, "orders", "", "m", &[]);
        assert_eq!(producer.drain("other"), ["m"]);
        match is_rejected {
            true => worker.reject(worker.get("work").unwrap().tag()),
            false => pass(&worker, "work", "wait", &SPRING),
        }
        node.advance(100);
        assert_eq!([producer.count("work"), producer.count("other")], [1, 0]);
    }
}

#[test]
fn a_dead_letter_that_a_restricted_user_sends_back_has_a_receipt_at_its_end() {
    let (node, [producer, worker, _]) = start_rejecting_into("errors");
    declare_fanout(&producer, "orders", &["work"]);
    send_with(&producer, "orders", "", "m", &[ASK]);
    worker.reject(worker.get("work").unwrap().tag());
    pass_through(&log_in_as_app(&node, "^(errors|orders)$"), "errors", "orders");
    producer.purge("receipts");
    assert_eq!(producer.drain("work"), ["m"]);
    assert!(producer.drain("receipts")[0].contains(r#""queue":"work","outcome":"acked""#));
}

#[test]
fn failures_that_are_sent_back_through_the_first_exchange_reach_each_queue_once() {
    for is_rejected in [false, true] {
        let (node, [producer, worker, _]) = start(&EVERYTHING);
        producer.declare_with("wait", &[("x-dead-letter-exchange", text("orders")), TTL]);
        fail_twice_into(&producer, if is_rejected { "wait" } else { "errors" }, is_rejected);
        (0..producer.count("errors")).for_each(|_| pass_through(&worker, "errors", "orders"));
        node.advance(100);
        assert_eq!(FEEDERS.map(|queue| producer.count(queue)), [1, 1]);
    }
}

#[test]
fn a_client_can_move_each_queues_failure_to_a_shared_queue() {
    for (is_rejected, stamps) in [(false, 0), (false, 2), (true, 0), (true, 2)] {
        let (node, [producer, worker, _]) = start_rejecting_into("wait");
        declare_wait(&producer);
        producer.declare_with("first", &EVERYTHING[..stamps]);
        fail_twice_into(&producer, "first", is_rejected);
        for delivery in [(); 2].map(|()| worker.get("first").unwrap()) {
            (0..2).for_each(|_| republish(&worker, &delivery, "work", &[]));
        }
        assert_eq!(producer.count("work"), 2, "{is_rejected} {stamps}");
        worker.reject(worker.get("work").unwrap().tag());
        node.checkpoint();
        node.advance(100);
        assert_eq!(producer.count("work"), 2, "{is_rejected} {stamps}");
    }
}

#[test]
fn a_message_that_has_also_failed_elsewhere_is_a_duplicate_once_it_was_sent_again() {
    let (node, [producer, worker, _]) = start_rejecting_into("review");
    declare_wait(&producer);
    producer.declare_with("review", &dead_letters_to("wait", &[]));
    let reject = |queue| worker.reject(worker.get(queue).unwrap().tag());
    send(&producer, "work", "m");
    ["work", "review"].into_iter().for_each(reject);
    node.advance(100);
    reject("work");
    send(&producer, "work", "m");
    reject("work");
    send(&producer, "work", "m");
    assert_eq!(producer.drain("work"), ["m"]);
    reject("review");
    node.advance(100);
    assert_eq!(producer.count("work"), 0);
    assert_eq!(replay_all(&node, "review").duplicates, 1);
}

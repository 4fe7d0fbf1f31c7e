//! A consumer's copy that fails, is refused, or comes back after the producer has sent the message again.

use leveret_engine::StatusKind::{Dead, Done};
use serde_json::json;

use super::copies::{ASK, EVERYTHING, SPRING, receipts, start};
use super::*;

pub(super) fn declare_wait(client: &Client) {
    client.declare_with("wait", &dead_letters_to("work", &[("x-message-ttl", Value::Integer(100))]));
}

/// Takes the next message of `from`, and acks it after publishing a copy.
pub(super) fn pass(client: &Client, from: &str, to: &str, more: &[(&str, Value<'_>)]) {
    let delivery = client.get(from).unwrap();
    republish(client, &delivery, to, more);
    client.ack(delivery.tag());
}

#[test]
fn a_message_can_be_sent_again_once_its_retry_has_failed() {
    let cases = [("wait", false, &[][..]), ("work", true, &[]), ("errors", true, &SPRING)];
    for ((to, acks_first, more), entries) in cases.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let (node, [producer, worker, _]) = start(&EVERYTHING[..entries]);
        declare_wait(&producer);
        send(&producer, "work", "m");
        let delivery = worker.get("work").unwrap();
        acks_first.then(|| worker.ack(delivery.tag()));
        (entries == 1).then(|| node.checkpoint());
        republish(&worker, &delivery, to, more);
        (!acks_first).then(|| worker.ack(delivery.tag()));
        node.advance(100);
        worker.get("work").into_iter().for_each(|retry| worker.reject(retry.tag()));
        acks_first.then(|| node.restart());

        let producer = node.connect();
        send(&producer, "work", "m");
        assert_eq!(producer.drain("work"), ["m"], "after a copy to {to}");
        send(&producer, "work", "m");
        assert_eq!(producer.count("work"), 0);
    }
}

#[test]
fn an_old_copy_is_a_duplicate_once_the_message_has_been_sent_again() {
    let (node, [producer, worker, _]) = start(&[&EVERYTHING[..], &dead_letters_to("dead", &[])].concat());
    producer.declare("dead");
    send(&producer, "work", "m");
    pass(&worker, "work", "work", &[]);
    worker.reject(worker.get("work").unwrap().tag());
    for _ in 0..2 {
        send(&producer, "work", "m");
        pass(&worker, "work", "errors", &SPRING);
    }
    (0..2).for_each(|_| pass(&worker, "errors", "work", &[]));
    assert_eq!(producer.drain("work"), ["m"]);
    node.restart();
    assert_eq!((replay_all(&node, "dead").duplicates, node.statuses("work")["m"]), (1, Done));
}

#[test]
fn an_error_queue_that_deduplicates_takes_a_later_failure() {
    let (_, [producer, worker, _]) = start(&EVERYTHING);
    producer.declare_with("guarded", &EVERYTHING);
    for _ in 0..2 {
        send(&producer, "work", "m");
        pass(&worker, "work", "guarded", &SPRING);
        assert_eq!(producer.drain("guarded"), ["m"]);
    }
}

#[test]
fn a_copy_that_a_full_queue_refuses_unheard_is_kept() {
    let full = |length| [("x-max-length", Value::Integer(length)), ("x-overflow", text("reject-publish"))];
    for (to, more) in [("full", &SPRING[..]), ("work", &[])] {
        let (node, [producer, worker, _]) = start(&[EVERYTHING, full(1)].concat());
        producer.declare_with("full", &full(0));
        send_with(&producer, "", "work", "m", &[ASK]);
        let delivery = worker.get("work").unwrap();
        send(&producer, "work", "next");
        republish(&worker, &delivery, to, more);
        worker.ack(delivery.tag());
        assert_eq!((undelivered(&node), node.statuses("work")["m"]), (vec!["copy_refused m".into()], Dead));
        assert_eq!(receipts(&producer), [json!(["set_aside", 1, UNDELIVERED])]);
        producer.purge("work");
        assert_eq!(replay_all(&node, UNDELIVERED).done, u64::from(to == "work"));
    }
}

#[test]
fn a_copy_without_a_delivery_mode_is_stored_as_its_original_was() {
    let (node, [producer, worker, _]) = start(&EVERYTHING[1..]);
    send(&producer, "work", "m");
    let tag = worker.get("work").unwrap().tag();
    worker.publish_all("", "work", Properties { message_id: Some(b"m"), ..*TRANSIENT }, ["m"]);
    worker.ack(tag);
    node.power_cut();
    assert_eq!(node.connect().drain("work"), ["m"]);
}

#[test]
fn the_same_error_counts_on_the_way_to_a_queue_that_is_named_for_errors() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    producer.declare("Parking-Lot");
    send(&producer, "work", "m");
    ["work", "Parking-Lot"].into_iter().for_each(|to| pass(&worker, "work", to, &SPRING));
    assert_eq!(node.statuses("work")["m"], Dead);
}

#[test]
fn a_retry_that_is_purged_while_it_waits_ends_its_message() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    declare_wait(&producer);
    send_with(&producer, "", "work", "m", &[ASK]);
    pass(&worker, "work", "wait", &[]);
    producer.purge("wait");
    assert_eq!((receipts(&producer), node.statuses("work")["m"]), (vec![json!(["purged", 1, null])], Dead));
    send(&producer, "work", "m");
    assert_eq!(producer.count("work"), 1);
}

#[test]
fn one_transaction_can_set_a_message_aside_and_send_it_again() {
    let (_, [producer, worker, publisher]) = start(&EVERYTHING);
    send(&producer, "work", "m");
    let delivery = worker.get("work").unwrap();
    worker.ack(delivery.tag());
    publisher.call(TxSelect {});
    republish(&publisher, &delivery, "errors", &SPRING);
    send(&publisher, "work", "m");
    publisher.call(TxCommit {});
    assert_eq!([producer.count("errors"), producer.count("work")], [1, 1]);
}

pub(super) fn declare_fanout(client: &Client, name: &str, queues: &[&str]) {
    declare_exchange(client, name, "fanout", &[]);
    queues.iter().for_each(|queue| client.bind(queue, name, ""));
}

/// As `pass`, through an exchange. The routing key is the name of the queue that the message came from.
pub(super) fn pass_through(client: &Client, from: &str, exchange: &str) {
    let delivery = client.get(from).unwrap();
    client.publish_all(exchange, from, Properties::trusted(&delivery.properties), [&delivery.body]);
    client.ack(delivery.tag());
}

#[test]
fn queues_can_share_a_wait_and_an_error_queue_that_deduplicate() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    let waits = [("x-dead-letter-exchange", text("")), ("x-message-ttl", Value::Integer(100))];
    producer.declare_with("wait", &[EVERYTHING, waits].concat());
    ["other", "guarded"].into_iter().for_each(|queue| producer.declare_with(queue, &EVERYTHING));
    declare_fanout(&producer, "orders", &["work", "other"]);
    declare_fanout(&producer, "retry", &["wait"]);
    send_with(&producer, "orders", "", "m", &[]);
    ["work", "other"].into_iter().for_each(|queue| pass_through(&worker, queue, "retry"));
    node.advance(100);
    for queue in ["work", "other"] {
        let delivery = worker.get(queue).unwrap();
        (0..2).for_each(|_| republish(&worker, &delivery, "guarded", &SPRING));
        node.checkpoint();
    }
    assert_eq!(producer.count("guarded"), 2);
}

#[test]
fn a_retry_through_the_first_exchange_is_nothing_new_to_the_other_queues() {
    for is_delayed in [false, true] {
        let (node, [producer, worker, _]) = start(&EVERYTHING);
        producer.declare_with("other", &EVERYTHING);
        producer.declare("tap");
        let waits = [("x-dead-letter-exchange", text("orders")), ("x-message-ttl", Value::Integer(100))];
        producer.declare_with("wait", &waits);
        declare_fanout(&producer, "orders", &["work", "other", "tap"]);
        declare_fanout(&producer, "retry", &["wait"]);
        send_with(&producer, "orders", "", "m", &[ASK]);
        assert_eq!([producer.drain("other"), producer.drain("tap")], [["m"], ["m"]]);
        producer.purge("receipts");

        pass_through(&worker, "work", if is_delayed { "retry" } else { "orders" });
        node.advance(100);
        assert_eq!(
            (producer.count("other"), producer.drain("tap").len(), producer.count("receipts")),
            (0, 1, 0)
        );
        assert_eq!(producer.drain("work"), ["m"]);
        assert_eq!(receipts(&producer), [json!(["acked", 2, null])]);
    }
}

#[test]
fn only_the_copy_that_leads_back_decides_a_retrys_outcome() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    declare_wait(&producer);
    producer.declare("audit");
    declare_fanout(&producer, "retry", &["wait", "audit"]);
    send_with(&producer, "", "work", "m", &[ASK]);
    pass_through(&worker, "work", "retry");
    node.advance(100);
    assert_eq!(producer.drain("work"), ["m"]);
    producer.purge("audit");
    send(&producer, "work", "m");
    assert_eq!((producer.count("work"), receipts(&producer)), (0, vec![json!(["acked", 2, null])]));
}

#[test]
fn a_retry_is_pending_while_it_waits_and_fails_if_its_queue_is_full() {
    for has_tap in [false, true] {
        let full = [("x-max-length", Value::Integer(1)), ("x-overflow", text("reject-publish"))];
        let (node, [producer, worker, _]) = start(&[EVERYTHING, full].concat());
        if has_tap {
            producer.declare("tap");
            declare_fanout(&producer, "orders", &["work", "tap"]);
            producer.declare_with(
                "wait",
                &[("x-dead-letter-exchange", text("orders")), ("x-message-ttl", Value::Integer(100))],
            );
        } else {
            declare_wait(&producer);
        }
        send_with(&producer, "", "work", "m", &[ASK]);
        pass(&worker, "work", "wait", &[]);
        node.checkpoint();
        send_with(&producer, "", "work", "m", &[ASK]);
        let receipt = producer.drain("receipts").concat();
        assert!(receipt.contains(r#""first":"pending""#), "{receipt}");

        send(&producer, "work", "next");
        node.advance(100);
        assert_eq!(
            (receipts(&producer), node.statuses("work")["m"]),
            (vec![json!(["expired", 1, null])], Dead)
        );
        producer.purge("work");
        send(&producer, "work", "m");
        assert_eq!(producer.drain("work"), ["m"]);
        producer.purge(UNDELIVERED);
        assert_eq!((producer.count("receipts"), node.statuses("work")["m"]), (0, Done));
    }
}

#[test]
fn a_retry_that_a_full_wait_refuses_unheard_is_set_aside() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    let limits = [
        ("x-max-length", Value::Integer(0)),
        ("x-overflow", text("reject-publish")),
        ("x-message-ttl", Value::Integer(100)),
    ];
    producer.declare_with("wait", &dead_letters_to("work", &limits));
    send_with(&producer, "", "work", "m", &[ASK]);
    pass(&worker, "work", "wait", &[]);
    assert_eq!(
        (receipts(&producer), node.statuses("work")["m"]),
        (vec![json!(["set_aside", 1, UNDELIVERED])], Dead)
    );
}

#[test]
fn a_rejected_message_that_comes_back_is_dropped_only_if_it_was_sent_again() {
    let (node, [producer, worker, _]) = start(&[&EVERYTHING[..], &dead_letters_to("wait", &[])].concat());
    declare_wait(&producer);
    send(&producer, "work", "m");
    for _ in 0..3 {
        worker.reject(worker.get("work").unwrap().tag());
        node.advance(100);
    }
    worker.reject(worker.get("work").unwrap().tag());
    send(&producer, "work", "m");
    assert_eq!(producer.drain("work"), ["m"]);
    node.advance(100);
    assert_eq!((producer.count("work"), node.statuses("work")["m"]), (0, Done));
}

#[test]
fn a_dead_letter_that_a_client_sends_back_has_a_receipt_at_its_end() {
    let (_, [producer, worker, _]) = start(&[&EVERYTHING[..], &dead_letters_to("errors", &[])].concat());
    send_with(&producer, "", "work", "m", &[ASK]);
    worker.reject(worker.get("work").unwrap().tag());
    pass(&worker, "errors", "work", &[]);
    producer.purge("receipts");
    assert_eq!(producer.drain("work"), ["m"]);
    assert!(producer.drain("receipts")[0].contains(r#""queue":"work","outcome":"acked""#));
}

#[test]
fn a_celery_task_that_has_failed_makes_its_attempts_anew() {
    let (node, [producer, worker, _]) = start(&[EVERYTHING[0], ("x-deduplication-header", text("id"))]);
    let send_task = |nesting| {
        let headers = [
            ("task", text("pay")),
            ("id", text("t-1")),
            ("retries", Value::Integer(0)),
            ("replaced_task_nesting", Value::Integer(nesting)),
        ];
        send_with(&producer, "", "work", "m", &headers);
    };
    for fails in [true, false] {
        for nesting in 0..4 {
            send_task(nesting);
            let tag = worker.get("work").unwrap().tag();
            if fails && nesting == 3 {
                worker.reject(tag)
            } else {
                worker.ack(tag)
            }
            node.advance(1);
        }
        node.checkpoint();
    }
    (0..4).for_each(send_task);
    assert_eq!(producer.count("work"), 0);
}

#[test]
fn a_retry_that_waits_again_and_again_has_one_receipt() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    declare_wait(&producer);
    send_with(&producer, "", "work", "m", &[ASK]);
    for _ in 0..3 {
        pass(&worker, "work", "wait", &[]);
        node.advance(100);
    }
    assert_eq!(producer.drain("work"), ["m"]);
    assert_eq!(receipts(&producer), [json!(["acked", 4, null])]);
}

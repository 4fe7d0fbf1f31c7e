//! Frameworks retry, give up and re-drive by publishing a copy and then acking.

use leveret_engine::StatusKind::{Dead, Done, Pending};
use leveret_model::{LocalKind, PublishOutcome};
use serde_json::json;

use super::*;

pub(super) const EVERYTHING: [(&str, Value<'_>); 2] =
    [("x-deduplication-window", Value::Text(b"1h")), ("x-ledger-ttl", Value::Text(b"1h"))];
pub(super) const ASK: (&str, Value<'_>) = ("x-receipt-to", Value::Text(b"receipts"));
pub(super) const SPRING: [(&str, Value<'_>); 1] = [("x-exception-message", Value::Text(b"card declined"))];

/// A producer, a consumer, and the consumer's connection for publishing.
pub(super) fn start(entries: &[(&str, Value<'_>)]) -> (Node, [Client; 3]) {
    let node = Node::start();
    let clients = [(); 3].map(|()| node.connect());
    ["receipts", "errors"].into_iter().for_each(|queue| clients[0].declare(queue));
    clients[0].declare_with("work", entries);
    (node, clients)
}

/// The outcome, the attempts and the error queue of each.
pub(super) fn receipts(client: &Client) -> Vec<serde_json::Value> {
    let parsed = client.drain("receipts").into_iter().map(|body| serde_json::from_str(&body).unwrap());
    parsed.map(|it: serde_json::Value| json!([it["outcome"], it["attempts"], it["set_aside_in"]])).collect()
}

#[test]
fn a_retry_is_queued_once_for_each_delivery_and_reports_only_its_end() {
    let (node, [producer, worker, publisher]) = start(&EVERYTHING);
    send_with(&producer, "", "work", "m", &[ASK]);
    for _ in 0..2 {
        let delivery = worker.get("work").unwrap();
        let resent = [&publisher, &publisher, &worker];
        resent.into_iter().for_each(|client| republish(client, &delivery, "work", &[]));
        worker.ack(delivery.tag());
        send(&producer, "work", "m");
        assert_eq!((producer.count("work"), node.statuses("work")["m"]), (1, Pending));
        node.checkpoint();
    }
    assert_eq!(producer.count("receipts"), 0);
    node.advance(1);
    node.power_cut();
    let client = node.connect();
    assert_eq!(client.drain("work"), ["m"]);
    assert_eq!(receipts(&client), [json!(["acked", 3, null])]);
    send(&client, "work", "m");
    assert_eq!((client.count("work"), node.statuses("work")["m"]), (0, Done));
    let events: Vec<_> = node.trace("m").iter().map(|it| it.event).filter(|it| *it != "duplicate").collect();
    let retry = ["delivered", "published", "retried"];
    assert_eq!(events, [&["published"][..], &retry, &retry, &["delivered", "acked"]].concat());
}

/// Celery acks before it runs a task, and has its id in a header.
#[test]
fn a_retry_after_the_ack_is_queued_too_even_after_a_restart() {
    let entries = [EVERYTHING[0], EVERYTHING[1], ("x-deduplication-header", text("id"))];
    let (node, [producer, worker, _]) = start(&entries);
    let headers = arguments(&[("id", text("task-1")), ASK]);
    producer.publish_all("", "work", Properties { headers: Some(headers.as_table()), ..*PERSISTENT }, ["m"]);
    let delivery = worker.get("work").unwrap();
    worker.ack(delivery.tag());
    node.restart();
    let client = node.connect();
    republish(&client, &delivery, "work", &[("retries", Value::Integer(1))]);
    assert_eq!(node.statuses("work")["task-1"], Pending);
    client.reject(client.get("work").unwrap().tag());
    assert_eq!(node.statuses("work")["task-1"], Dead);
    let last = client.drain("receipts").pop().unwrap();
    assert!(
        last.starts_with(r#"{"message_id":"task-1","queue":"work","outcome":"rejected","attempts":2"#),
        "{last}"
    );
}

#[test]
fn celerys_count_of_retries_tells_a_copy_that_has_lost_its_stamp() {
    let entries = [("x-deduplication-header", text("id")), ("x-delayed-retry-intervals", text("1s"))];
    let (node, [producer, worker, _]) = start(&[EVERYTHING, entries].concat());
    let send_task = |retries| {
        let headers =
            arguments(&[("task", text("pay")), ("id", text("t-1")), ("retries", Value::Integer(retries))]);
        producer.publish_all(
            "",
            "work",
            Properties { headers: Some(headers.as_table()), ..*PERSISTENT },
            ["m"],
        );
    };
    send_task(0);
    worker.ack(worker.get("work").unwrap().tag());
    [0, 1, 1].into_iter().for_each(send_task);
    assert_eq!((producer.count("work"), node.statuses("work")["t-1"]), (1, Pending));

    worker.reject(worker.get("work").unwrap().tag());
    assert_eq!(peek_ready(&node, "work.dead")[0].message_id, Some("t-1".into()));
    let mut replay = replay_of("work.dead");
    replay.selection.ids = Some(vec!["t-1".into()]);
    run_repair(&node, replay);
    assert_eq!((producer.drain("work").len(), node.statuses("work")["t-1"]), (1, Done));
}

#[test]
fn a_copy_without_headers_counts_on_the_channel_that_holds_the_original_and_on_no_other() {
    for is_transacted in [false, true] {
        let (node, [producer, worker, _]) = start(&EVERYTHING);
        send_with(&producer, "", "work", "m", &[ASK]);
        is_transacted.then(|| worker.call(TxSelect {}));
        let tag = worker.get("work").unwrap().tag();
        send(&worker.open_channel(2), "work", "m");
        assert_eq!(producer.count("work"), 0);
        (0..2).for_each(|_| send(&worker, "work", "m"));
        worker.ack(tag);
        is_transacted.then(|| worker.call(TxCommit {}));
        assert_eq!((node.statuses("work")["m"], producer.drain("work")), (Pending, vec!["m".into()]));
        assert_eq!(receipts(&producer), [json!(["acked", 2, null])]);
    }
}

/// As Celery does for a countdown in a quorum queue, and NServiceBus and MassTransit for theirs.
#[test]
fn a_retry_that_waits_in_other_queues_is_pending_meanwhile() {
    for acks_first in [false, true] {
        let (node, [producer, worker, publisher]) = start(&EVERYTHING);
        let ttl = [("x-message-ttl", Value::Integer(100))];
        for (queue, next) in [("wait 2", "wait 1"), ("wait 1", "work"), ("wait elsewhere", "errors")] {
            producer.declare_with(queue, &dead_letters_to(next, &ttl));
        }
        send_with(&producer, "", "work", "m", &[ASK]);
        for (to, status, attempts) in [("wait 2", Pending, 1), ("wait elsewhere", Done, 2)] {
            let delivery = worker.get("work").unwrap();
            acks_first.then(|| worker.ack(delivery.tag()));
            republish(&publisher, &delivery, to, &[]);
            (!acks_first).then(|| worker.ack(delivery.tag()));
            send(&producer, "work", "m");
            assert_eq!((node.statuses("work")["m"], producer.count("work")), (status, 0));
            let expected = (acks_first || status == Done).then(|| json!(["acked", attempts, null]));
            assert_eq!(receipts(&producer), Vec::from_iter(expected));
            node.advance(200);
        }
    }
}

#[test]
fn a_message_that_is_sent_twice_through_an_expiring_queue_arrives_once() {
    let (node, [producer, ..]) = start(&EVERYTHING);
    for (queue, next) in [("wait 2", "wait 1"), ("wait 1", "work")] {
        producer.declare_with(queue, &dead_letters_to(next, &[("x-message-ttl", Value::Integer(100))]));
    }
    let task = [("task", text("pay")), ("retries", Value::Integer(0))];
    let send_both = || {
        [("plain", &[][..]), ("task", &task)]
            .map(|(id, headers)| send_with(&producer, "", "wait 2", id, headers))
    };
    send_both();
    send_both();
    node.advance(200);
    assert_eq!(producer.drain("work"), ["plain", "task"]);

    // By now the plain one could be a retry, from a consumer that left out the headers.
    send_both();
    node.advance(200);
    assert_eq!(producer.drain("work"), ["plain"]);
}

#[test]
fn a_producers_second_attempt_is_compared_with_its_first_and_not_with_a_retry() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    send(&producer, "work", "m");
    for body in ["second", "third"] {
        let delivery = worker.get("work").unwrap();
        republish(&worker, &Received { body: body.into(), ..delivery.clone() }, "work", &[]);
        worker.ack(delivery.tag());
        send(&producer, "work", "m");
    }
    assert_eq!(producer.drain("work"), ["third"]);
    send(&producer, "work", "m");
    assert_eq!((producer.count("work"), undelivered(&node).len()), (0, 0));
}

#[test]
fn a_retry_under_another_id_has_a_history_of_its_own() {
    let (node, [producer, worker, _]) = start(&[EVERYTHING[1], ("x-deduplication-header", text("key"))]);
    let send_as = |client: &Client, id| send_with(client, "", "work", id, &[("key", text("1"))]);
    send_as(&producer, "first");
    let tag = worker.get("work").unwrap().tag();
    send_as(&worker, "second");
    worker.ack(tag);
    assert_eq!(node.statuses("work"), [("first".into(), Done), ("second".into(), Pending)].into());
}

#[test]
fn a_stamp_is_good_only_for_its_own_message_and_queue() {
    let (node, [producer, worker, publisher]) = start(&EVERYTHING);
    producer.declare_with("next", &EVERYTHING);
    ["other", "m"].into_iter().for_each(|id| send(&producer, "work", id));
    worker.get("work").unwrap();
    let first = worker.get("work").unwrap();
    let Some(Value::Text(stamp)) = first.header("x-leveret-delivery") else { panic!("{first:?}") };
    let mut forged = stamp.to_vec();
    forged[10] ^= 1;
    send_with(&publisher, "", "work", "other", &[("x-leveret-delivery", Value::Text(stamp))]);
    send_with(&publisher, "", "work", "m", &[("x-leveret-delivery", Value::Text(&forged))]);
    assert_eq!(producer.count("work"), 0);

    // The consumer forwards the message, dies before its ack, and forwards it again.
    republish(&publisher, &first, "next", &[]);
    worker.requeue(first.tag());
    let second = worker.get("work").unwrap();
    republish(&worker, &second, "next", &[]);
    worker.ack(second.tag());
    assert_eq!((producer.count("next"), node.statuses("work")["m"]), (1, Done));
}

#[test]
fn a_message_that_is_set_aside_is_dead_until_it_is_re_driven() {
    let frameworks = [SPRING[0], ("MT-Reason", text("fault")), ("NServiceBus.FailedQ", text("work"))];
    for (error, error_queue) in frameworks.into_iter().zip(["errors", "guarded", "guarded"]) {
        let (node, [producer, worker, publisher]) = start(&EVERYTHING);
        producer.declare_with("guarded", &EVERYTHING);
        producer.declare("next");
        send_with(&producer, "", "work", "m", &[ASK]);
        let pass = |from, to, more: &[_]| {
            let delivery = worker.get(from).unwrap();
            republish(&publisher, &delivery, to, more);
            worker.ack(delivery.tag());
            node.statuses("work")["m"]
        };
        for attempt in 1..=2 {
            assert_eq!(pass("work", error_queue, &[error]), Dead);
            assert_eq!(receipts(&producer), [json!(["set_aside", attempt, error_queue])]);
            assert_eq!(pass(error_queue, "work", &[]), Pending);
        }
        // It succeeds at last, and is passed on with the old error headers.
        assert_eq!(pass("work", "next", &[]), Done);
        assert_eq!(pass("next", "errors", &[("x-exception-message", text("another"))]), Done);
        assert_eq!(receipts(&producer), [json!(["acked", 3, null])]);
        let named =
            node.trace("m").into_iter().filter(|it| *it.queue == *b"work").filter_map(|it| it.set_aside_in);
        assert_eq!(named.collect::<Vec<_>>(), [error_queue.into(), error_queue.into()]);
    }
}

#[test]
fn an_error_copy_that_comes_after_the_ack_corrects_the_outcome() {
    let (node, [producer, worker, publisher]) = start(&EVERYTHING);
    send_with(&producer, "", "work", "m", &[ASK]);
    let delivery = worker.get("work").unwrap();
    worker.ack(delivery.tag());
    republish(&publisher, &delivery, "errors", &SPRING);
    assert_eq!(receipts(&producer), [json!(["acked", 1, null]), json!(["set_aside", 1, "errors"])]);
    node.restart();
    assert_eq!(node.statuses("work")["m"], Dead);
}

#[test]
fn an_error_copy_counts_only_for_its_own_delivery() {
    let (node, [producer, worker, publisher]) = start(&EVERYTHING);
    producer.declare_with("guarded", &EVERYTHING);
    for (id, gives_up_again, status) in [("a", false, Done), ("b", true, Dead)] {
        send(&producer, "work", id);
        let first = worker.get("work").unwrap();
        republish(&publisher, &first, "guarded", &SPRING);
        worker.requeue(first.tag());
        let second = worker.get("work").unwrap();
        gives_up_again.then(|| republish(&publisher, &second, "guarded", &SPRING));
        worker.ack(second.tag());
        assert_eq!(node.statuses("work")[id], status);
    }
    assert_eq!(producer.count("guarded"), 2);
}

#[test]
fn receipts_alone_follow_a_retry() {
    let (_, [producer, worker, publisher]) = start(&[]);
    send_with(&producer, "", "work", "m", &[ASK]);
    for (to, more) in [("work", &[][..]), ("errors", &SPRING)] {
        let delivery = worker.get("work").unwrap();
        republish(&publisher, &delivery, to, more);
        worker.ack(delivery.tag());
    }
    assert_eq!(receipts(&producer), [json!(["set_aside", 2, "errors"])]);
}

#[test]
fn a_plain_queue_adds_no_header() {
    let (_, [producer, worker, _]) = start(&[]);
    producer.publish("work", "m");
    assert_eq!(worker.get("work").unwrap().properties, PERSISTENT.encode());
}

#[test]
fn the_same_key_with_another_body_is_kept_as_undelivered() {
    let (node, [producer, ..]) = start(&EVERYTHING);
    let publish = |body: &str| {
        let properties = Properties { message_id: Some(b"m"), ..*PERSISTENT };
        node.open_local(LocalKind::Http).publish("work", properties, body)
    };
    let duplicate = |is_kept_as_undelivered| PublishOutcome::Duplicate { is_kept_as_undelivered };
    assert_eq!(
        ["10 EUR", "10 EUR", "20 EUR"].map(publish),
        [PublishOutcome::Routed, duplicate(false), duplicate(true)]
    );
    assert_eq!(producer.drain("work"), ["10 EUR"]);
    node.restart();
    assert_eq!(["10 EUR", "30 EUR"].map(publish), [duplicate(false), duplicate(true)]);
    assert_eq!(undelivered(&node), ["duplicate 20 EUR", "duplicate 30 EUR"]);

    let skipped = ("queue 'work' holds its key for another body".into(), 2);
    assert_eq!(replay_all(&node, UNDELIVERED).skipped, [skipped].into());
    node.advance(3_600_000);
    assert_eq!((replay_all(&node, UNDELIVERED).done, undelivered(&node).len()), (1, 1));
}

#[test]
fn a_delayed_message_that_is_sent_twice_arrives_once_and_its_retry_arrives_too() {
    let (node, [producer, worker, _]) = start(&EVERYTHING);
    declare_exchange(&producer, "later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
    producer.bind("work", "later", "");
    let delay =
        |client: &Client, id: &str| send_with(client, "later", "", id, &[("x-delay", Value::Integer(100))]);
    ["a", "b", "a", "b"].into_iter().for_each(|id| delay(&producer, id));
    node.advance(100);
    assert_eq!(producer.count("work"), 2);
    let tag = worker.get("work").unwrap().tag();
    delay(&worker, "a");
    worker.ack(tag);
    assert_eq!(node.statuses("work")["a"], Pending);
    node.advance(100);
    assert_eq!(producer.drain("work"), ["b", "a"]);
}

#[test]
fn an_id_that_came_only_as_a_duplicate_shares_its_originals_fate() {
    let (node, [producer, worker, _]) = start(&[EVERYTHING[1], ("x-deduplication-header", text("key"))]);
    for (id, key, body) in
        [("a", "1", "x"), ("a2", "1", "x"), ("b", "2", "x"), ("b2", "2", "x"), ("b3", "2", "y")]
    {
        let headers = arguments(&[("key", text(key))]);
        let properties =
            Properties { message_id: Some(id.as_bytes()), headers: Some(headers.as_table()), ..*PERSISTENT };
        producer.publish_all("", "work", properties, [body]);
    }
    let statuses = || node.statuses("work").into_values().collect::<Vec<_>>();
    assert_eq!(statuses(), [Pending, Pending, Pending, Pending, Dead]);
    node.checkpoint();
    worker.ack(worker.get("work").unwrap().tag());
    worker.reject(worker.get("work").unwrap().tag());
    assert_eq!(statuses(), [Done, Done, Dead, Dead, Dead]);
}

#[test]
fn the_ledger_takes_its_id_from_a_header_and_counts_messages_without_one() {
    let (node, [producer, ..]) = start(&[EVERYTHING[0], EVERYTHING[1], ("x-ledger-header", text("id"))]);
    let headers = arguments(&[("id", Value::Integer(4711))]);
    producer.publish_all("", "work", Properties { headers: Some(headers.as_table()), ..*PERSISTENT }, ["m"]);
    producer.publish("work", "nameless");
    producer.drain("work");
    assert_eq!(node.statuses("work"), [("4711".into(), Done)].into());
    let counts = node
        .act(|it| it.topology().queue_view(it.topology().queue_id("/", "work").unwrap()))
        .unwrap()
        .counts
        .guarantees;
    assert_eq!((counts.without_key, counts.without_id), (2, 1));
}

#[test]
fn an_ack_after_the_last_timeout_marks_the_dead_letter_as_finished_late() {
    let leased = [
        ("x-consumer-timeout", text("1s")),
        ("x-consumer-timeout-action", text("requeue")),
        ("x-delivery-limit", Value::Integer(0)),
    ];
    for (more, dead) in [(dead_letters_to("errors", &[]), "errors"), (Vec::new(), UNDELIVERED)] {
        let (node, [producer, worker, _]) = start(&[&EVERYTHING[..], &leased, &more].concat());
        send_with(&producer, "", "work", "late", &[ASK]);
        send(&producer, "work", "abandoned");
        let tags = [(); 2].map(|()| worker.get("work").unwrap().tag());
        node.advance(2000);
        worker.ack(tags[0]);
        worker.requeue(tags[1]);
        assert_eq!(receipts(&producer), [json!(["delivery_limit", 1, null]), json!(["acked", 1, null])]);
        node.power_cut();
        assert_eq!(
            peek_ready(&node, dead).iter().map(|it| it.is_finished_late).collect::<Vec<_>>(),
            [true, false]
        );
        assert_eq!(node.statuses("work").into_values().collect::<Vec<_>>(), [Dead, Done]);
        replay_all(&node, dead);
        let client = node.connect();
        send(&client, "work", "late");
        assert_eq!(client.drain("work"), ["abandoned"]);
        assert_eq!(client.get(dead).unwrap().header("x-finished-late"), Some(Value::Bool(true)));
    }
}

#[test]
fn histories_last_until_their_time_to_live_after_the_ledger_is_switched_off() {
    let (node, [producer, ..]) = start(&[]);
    set_policy(&node, &[("ledger-ttl", text("1h"))]);
    send(&producer, "work", "done");
    producer.drain("work");
    send(&producer, "work", "queued");
    set_policy(&node, &[("max-length", Value::Integer(10))]);
    send(&producer, "work", "afterwards");
    node.restart();
    assert_eq!(node.statuses("work"), [("done".into(), Done), ("queued".into(), Pending)].into());
    node.advance(2 * 3_600_000);
    node.connect().drain("work");
    node.restart();
    assert_eq!(node.statuses("work"), [("queued".into(), Done)].into());
    node.advance(3_600_000);
    assert!(node.trace("queued").is_empty());
    assert!(node.act(|broker| broker.ledger().begin_scan(&Actor::Operator, "/", "work")).is_err());
}

//! What a stop, a power cut and a damaged directory leave of the queues.

use leveret_engine::LogEvent;

use crate::harness::*;

/// The ways back to a state: by replay, from a checkpoint, and after a clean stop.
const RESTARTS: [fn(&Node); 3] = [
    Node::power_cut,
    |node| {
        node.checkpoint();
        node.power_cut();
    },
    Node::restart,
];

fn flags(client: &Client, queue: &str) -> Vec<(String, bool)> {
    std::iter::from_fn(|| client.get(queue)).map(|message| (message.text(), message.redelivered())).collect()
}

#[test]
fn durable_things_survive_and_transient_ones_do_not() {
    for restart in RESTARTS {
        let node = Node::start();
        let client = node.connect();
        client.call(ExchangeDeclare {
            exchange: b"events",
            kind: b"topic",
            durable: true,
            ..Default::default()
        });
        client.declare("orders");
        client.bind("orders", "events", "order.#");
        client.call(QueueDeclare { queue: b"scratch", ..Default::default() });
        client.bind("scratch", "events", "#");
        client.publish_all("events", "order", *PERSISTENT, ["kept"]);
        client.publish_all("events", "order", *TRANSIENT, ["lost"]);
        restart(&node);

        let client = node.connect();
        client.publish_all("events", "order.new", *PERSISTENT, ["later"]);
        assert_eq!(client.drain("orders"), ["kept", "later"]);
        assert_eq!(client.try_call(BasicGet { queue: b"scratch", ..Default::default() }).unwrap_err().0, 404);
    }
}

#[test]
fn a_crash_at_any_point_of_a_write_and_then_another_loses_nothing_confirmed() {
    for operations in 0..12 {
        let node = Node::seeded(operations, Settings::default());
        node.connect().declare("orders");
        for round in 0..3 {
            let client = node.connect();
            client.publish("orders", round.to_string());
            node.set_syncing(false);
            client.publish("orders", padded("doubtful", 20_000));
            node.power_cut_after(operations);
        }
        let mut found = node.connect().drain("orders");
        found.retain(|text| text != "doubtful");
        assert_eq!(found, numbers(0..3), "after {operations} operations");
    }
}

#[test]
fn an_ack_from_before_a_crash_never_takes_a_later_message() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.call(BasicConsume { queue: b"orders", no_ack: true, ..Default::default() });
    client.publish_all("", "orders", *TRANSIENT, numbered(0..5, 0));
    client.publish("orders", "acked");
    node.set_syncing(false);
    client.publish("orders", "lost with its ack");
    node.power_cut();
    node.connect().publish_all("", "orders", *PERSISTENT, numbered(0..10, 0));
    node.power_cut();
    assert_eq!(node.connect().drain("orders"), numbers(0..10));
}

#[test]
fn a_cut_checkpoint_or_table_does_not_stop_a_start() {
    for (kind, keeps) in [("checkpoint", 0), ("checkpoint", 30), ("table", 0), ("table", 30)] {
        let node = Node::start();
        let client = node.connect();
        client.declare("orders");
        for first in (0..200).step_by(20) {
            client.publish_all("", "orders", *PERSISTENT, numbered(first..first + 20, 1000));
        }
        node.reclaim();
        let file = node.files().into_iter().rfind(|file| file.to_string_lossy().contains(kind)).unwrap();
        node.restart_after(|disk| disk.alter(&file, |bytes| bytes.truncate(keeps)).unwrap());
        assert_eq!(node.connect().drain("orders"), numbers(0..200), "{file:?} cut to {keeps}");
    }
}

#[test]
fn what_was_delivered_before_a_restart_comes_back_marked() {
    for restart in RESTARTS {
        let node = Node::start();
        let client = node.connect();
        client.declare("orders");
        client.publish("orders", "seen");
        client.get("orders").unwrap();
        restart(&node);
        node.connect().publish("orders", "new");
        restart(&node);
        assert_eq!(flags(&node.connect(), "orders"), [("seen".into(), true), ("new".into(), false)]);
    }
}

#[test]
fn a_clean_stop_marks_only_what_was_delivered() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish_all("", "orders", *PERSISTENT, ["seen", "unseen"]);
    client.get("orders").unwrap();
    node.restart();
    assert_eq!(flags(&node.connect(), "orders"), [("seen".into(), true), ("unseen".into(), false)]);
}

#[test]
fn failures_count_on_across_a_restart() {
    for restart in RESTARTS {
        let node = Node::start();
        let client = node.connect();
        client.declare("failed");
        client.declare_with("orders", &dead_letters_to("failed", &[("x-delivery-limit", Value::Integer(2))]));
        client.publish("orders", "poison");
        (0..2).for_each(|_| client.requeue(client.get("orders").unwrap().tag()));
        restart(&node);

        let client = node.connect();
        let third = client.get("orders").unwrap();
        assert_eq!((third.redelivered(), third.header("x-delivery-count")), (true, Some(Value::Integer(2))));
        client.requeue(third.tag());
        assert_eq!((client.count("orders"), client.drain("failed")), (0, vec!["poison".into()]));
    }
}

#[test]
fn a_purge_spares_the_unacked_messages_in_replay_too() {
    for restart in RESTARTS {
        for checkpoints_first in [false, true] {
            let node = Node::start();
            let client = node.connect();
            client.declare("orders");
            client.publish_all("", "orders", *PERSISTENT, ["acked", "held", "requeued", "purged"]);
            let [acked, _, requeued] = [(); 3].map(|()| client.get("orders").unwrap().tag());
            if checkpoints_first {
                node.checkpoint();
            }
            client.purge("orders");
            client.ack(acked);
            client.requeue(requeued);
            client.publish("orders", "later");
            restart(&node);
            assert_eq!(node.connect().drain("orders"), ["held", "requeued", "later"]);
        }
    }
}

#[test]
fn a_few_old_messages_do_not_pin_their_segments() {
    let node = Node::start();
    let client = node.connect();
    client.declare("slow");
    client.declare("busy");
    client.call(BasicConsume { queue: b"busy", no_ack: true, ..Default::default() });
    for number in 0..100 {
        client.publish("slow", padded(number, 1000));
        client.publish_all("", "busy", *PERSISTENT, numbered(0..5, 10_000));
    }
    assert!(node.disk.used_bytes() > 5_000_000);
    node.reclaim();
    assert!(node.disk.used_bytes() < 1_000_000, "{} bytes", node.disk.used_bytes());
    node.power_cut();
    assert_eq!(node.connect().drain("slow"), numbers(0..100));
}

#[test]
fn a_message_outlives_the_deletion_of_one_of_its_queues() {
    let node = Node::start();
    let (publisher, janitor) = (node.connect(), node.connect());
    for queue in ["kept", "deleted"] {
        publisher.declare(queue);
        publisher.bind(queue, "amq.fanout", "");
    }
    publisher.call(ConfirmSelect::default());
    node.set_syncing(false);
    publisher.publish_all("amq.fanout", "", *PERSISTENT, ["both"]);
    janitor.send(QueueDelete { queue: b"deleted", ..Default::default() });
    let too_late = BasicPublish { routing_key: b"deleted", mandatory: true, ..Default::default() };
    publisher.write_message(too_late, &PERSISTENT.encode(), b"too late");
    node.sync();
    assert_eq!(publisher.heard(), ["basic.ack", "basic.return", "basic.ack"]);
    node.reclaim();
    node.power_cut();
    assert_eq!(node.connect().drain("kept"), ["both"]);
}

#[test]
fn odd_arguments_do_not_stop_a_start() {
    for restart in RESTARTS {
        let node = Node::start();
        let inner = arguments(&[("", Value::Void), ("", Value::Float(f64::NAN))]);
        let odd = [
            ("x-unknown", Value::Table(inner.as_table())),
            ("x-queue-mode", Value::Text(b"\xff\xfe")),
            ("x-max-length", Value::Integer(i64::MAX)),
            ("x-max-length", Value::Integer(-1)),
        ];
        node.connect().declare_with("odd", &odd);
        node.connect().publish("odd", "one");
        restart(&node);
        node.connect().declare_with("odd", &odd);
        assert_eq!(node.connect().drain("odd"), ["one"]);
    }
}

#[test]
fn a_stop_while_a_consumer_is_behind_with_reading_keeps_its_messages() {
    let node = Node::start();
    let (publisher, consumer) = (node.connect(), node.connect());
    publisher.declare("orders");
    consumer.consume("orders");
    consumer.set_reading(false);
    publisher.publish_all("", "orders", *PERSISTENT, numbered(0..30, 100_000));
    node.stop();
    consumer.set_reading(true);
    assert_eq!(consumer.reply().refusal().unwrap().0, 320);
    node.restart();
    assert_eq!(node.connect().drain("orders"), numbers(0..30));
}

#[test]
fn a_damaged_body_is_reported_and_never_delivered() {
    let node = Node::with_message_memory(0);
    let client = node.connect();
    client.declare("orders");
    client.publish_all("", "orders", *PERSISTENT, ["before", "the damaged one", "after"]);
    node.reclaim();
    node.damage(b"the damaged one");
    assert_eq!(client.drain("orders"), ["before", "after"]);
    assert_eq!(node.log_events().iter().filter(|it| matches!(it, LogEvent::MessageLost { .. })).count(), 1);
    node.restart();
    assert_eq!(node.connect().count("orders"), 0);
}

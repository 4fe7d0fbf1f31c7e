//! The system's clock is set while the broker runs.

use super::*;

const HOUR_MS: u64 = 3_600_000;
const STEPS_MS: [i64; 2] = [7_200_000, -7_200_000];

#[test]
fn what_is_stored_after_a_step_means_the_same_after_a_restart() {
    for step_ms in STEPS_MS {
        let node = Node::start();
        let client = node.connect();
        let hour = Value::Integer(HOUR_MS.cast_signed());
        client.declare_with("expiring", &[("x-message-ttl", hour)]);
        client.declare_with("unique", &[("x-deduplication-window", hour)]);
        client.declare("delayed");
        declare_exchange(&client, "later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
        client.bind("delayed", "later", "");

        node.set_clock(step_ms);
        send(&client, "expiring", "m");
        send_with(&client, "later", "", "m", &[("x-delay", hour)]);
        send(&client, "unique", "m");
        client.drain("unique");
        node.restart();

        let counts_after = |ms| {
            node.advance(ms);
            let client = node.connect();
            send(&client, "unique", "m");
            ["expiring", "delayed", "unique"].map(|queue| client.count(queue))
        };
        assert_eq!(counts_after(HOUR_MS - 1), [1, 0, 0]);
        assert_eq!(counts_after(1), [0, 1, 1]);
    }
}

#[test]
fn a_delay_ends_at_its_time_of_day() {
    let node = Node::start();
    let client = node.connect();
    client.declare("delayed");
    declare_exchange(&client, "later", "x-delayed-message", &[("x-delayed-type", text("fanout"))]);
    client.bind("delayed", "later", "");
    send_with(&client, "later", "", "m", &[("x-delay", Value::Integer(1000))]);
    node.set_clock(-5000);
    node.advance(5000);
    assert_eq!(client.count("delayed"), 0);
    node.set_clock(1000);
    assert_eq!(client.count("delayed"), 1);
}

#[test]
fn timeouts_keep_the_time_that_they_have_left() {
    for step_ms in STEPS_MS {
        let node = Node::start();
        let (consumer, opening) = (node.connect(), node.accept(Login::default().peer));
        consumer.declare_with("unused", &[("x-expires", Value::Integer(10_000))]);
        consumer.declare_with("orders", &[("x-consumer-timeout", Value::Integer(10_000))]);
        consumer.consume("orders");
        consumer.publish("orders", "slow");
        let queues = || node.act(|broker| broker.topology().queue_ids(None).len());

        node.advance(4000);
        node.set_clock(step_ms);
        node.advance(5999);
        assert_eq!((consumer.heard(), opening.is_connected(), queues()), (vec!["basic.deliver"], true, 2));
        node.advance(1000);
        assert_eq!((consumer.heard(), opening.is_connected(), queues()), (vec!["channel.close"], false, 1));
    }
}

#[test]
fn a_confirm_that_waits_for_the_disk_comes_after_a_step_back() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.call(ConfirmSelect::default());
    node.set_syncing(false);
    client.publish("orders", "m");
    node.set_clock(-5000);
    node.sync();
    assert_eq!(client.heard(), ["basic.ack"]);
}

#[test]
fn a_step_back_locks_nobody_out_for_an_earlier_failed_login() {
    let node = Node::start();
    assert!(node.log_in(Login { password: "wrong", ..Login::default() }).is_err());
    node.set_clock(STEPS_MS[1]);
    assert!(node.log_in(Login::default()).is_ok());
}

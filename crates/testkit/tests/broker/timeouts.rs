//! What happens when time passes: ack timeouts, expiry, and handshakes that never end.

use crate::harness::*;

fn ms(value: i64) -> Value<'static> {
    Value::Integer(value)
}

#[test]
fn an_ack_timeout_closes_the_channel_within_a_second_and_requeues() {
    let node = Node::with(Settings { consumer_timeout_ms: Some(120_000), ..Settings::default() });
    let client = node.connect();
    client.declare("orders");
    client.consume("orders");
    client.publish("orders", "slow");
    node.advance(120_000);
    assert_eq!(client.heard(), ["basic.deliver"]);

    node.advance(1000);
    let text = "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: \
                120000 ms. This timeout value can be configured, see consumers doc guide to learn more";
    let close = ChannelClose { reply_code: 406, reply_text: text.as_bytes(), class_id: 0, method_id: 0 };
    assert_eq!(client.reply().method(), Method::ChannelClose(close));
    assert!(client.open_channel(2).get("orders").unwrap().redelivered());
}

#[test]
fn each_delivery_has_its_own_timeout() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[("x-consumer-timeout", ms(10_000))]);
    client.consume("orders");
    client.publish("orders", "first");
    node.advance(9000);
    client.publish("orders", "second");
    client.ack(1);
    node.advance(9000);
    assert_eq!(client.heard(), ["basic.deliver"; 2]);
    node.advance(2000);
    assert_eq!(client.heard(), ["channel.close"]);
}

#[test]
fn a_consumers_timeout_wins_over_its_queues() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[("x-consumer-timeout", ms(1000))]);
    let patient = arguments(&[("x-consumer-timeout", ms(60_000))]);
    client.call(BasicConsume { queue: b"orders", arguments: patient.as_table(), ..Default::default() });
    client.publish("orders", "slow");
    node.advance(60_000);
    assert_eq!(client.heard(), ["basic.deliver"]);
    node.advance(1000);
    assert!(client.reply().refusal().unwrap().1.contains("60000 ms"));
}

#[test]
fn a_time_to_live_counts_on_while_the_broker_is_down() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &[("x-message-ttl", ms(1000))]);
    client.publish("orders", "brief");
    node.advance(600);
    node.power_cut();
    node.advance(399);
    assert_eq!(node.connect().count("orders"), 1);
    node.advance(1);
    assert_eq!(node.connect().count("orders"), 0);
}

#[test]
fn a_waiting_consumer_gets_a_message_without_time_to_live_although_the_clock_ticks() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("by queue", &[("x-message-ttl", ms(0))]);
    client.declare("by message");
    client.consume("by queue");
    client.consume("by message");
    node.set_lag_ms(1);
    client.publish("by queue", "one");
    client.publish_all("", "by message", Properties { expiration: Some(b"0"), ..*TRANSIENT }, ["two"]);
    assert_eq!(client.delivered(), ["one", "two"]);
}

#[test]
fn a_queue_expires_only_while_it_is_unused() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("session", &[("x-expires", ms(1000))]);
    client.consume("session");
    node.advance(5000);
    client.call(BasicCancel { consumer_tag: b"session", no_wait: false });
    node.advance(999);
    assert_eq!(client.count("session"), 0);
    node.advance(1000);
    assert_eq!(client.try_call(BasicGet { queue: b"session", ..Default::default() }).unwrap_err().0, 404);
}

#[test]
fn a_client_that_does_not_finish_opening_or_closing_is_dropped() {
    let node = Node::start();
    let (opening, closing, idle) = (node.accept(Login::default().peer), node.connect(), node.connect());
    assert_eq!(closing.try_call(ChannelOpen::default()).unwrap_err().0, 504);
    node.advance(30_000);
    assert_eq!([opening, closing, idle].map(|client| client.is_connected()), [false, false, true]);
}

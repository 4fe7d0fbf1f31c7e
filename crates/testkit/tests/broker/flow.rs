//! Whatever is faster than the disk or a reader is slowed, and holds up nobody else.

use crate::harness::*;

const MIB: usize = 1 << 20;
const SIZE: usize = 100_000;

#[test]
fn a_publisher_that_outruns_the_journal_waits_and_others_go_on() {
    let node = Node::start();
    let (publisher, other) = (node.connect(), node.connect());
    publisher.declare("orders");
    other.declare("prices");
    other.consume("prices");
    node.set_syncing(false);
    publisher.publish_all("", "orders", *PERSISTENT, numbered(0..100, SIZE));
    assert!(publisher.is_held_up() && node.peak_memory_bytes() < 6 * MIB);
    other.publish_all("", "prices", *TRANSIENT, ["now"]);
    assert_eq!(other.delivered(), ["now"]);
    node.set_syncing(true);
    assert_eq!(publisher.drain("orders"), numbers(0..100));
}

#[test]
fn a_publisher_that_outruns_the_spill_waits() {
    let node = Node::with_message_memory(MIB);
    let publisher = node.connect();
    publisher.declare("prices");
    node.set_paging(false);
    publisher.publish_all("", "prices", *TRANSIENT, numbered(0..100, SIZE));
    assert!(publisher.is_held_up() && node.peak_memory_bytes() < 6 * MIB);
    node.set_paging(true);
    assert_eq!(publisher.count("prices"), 100);
}

#[test]
fn transient_messages_do_not_pile_up_behind_one_that_waits_for_a_sync() {
    let node = Node::with_message_memory(MIB);
    let publisher = node.connect();
    publisher.declare("prices");
    node.set_syncing(false);
    publisher.publish("prices", "unsynced");
    publisher.publish_all("", "prices", *TRANSIENT, numbered(0..150, SIZE));
    assert!(publisher.is_held_up() && node.peak_memory_bytes() < 10 * MIB);
    node.set_syncing(true);
    assert_eq!(publisher.count("prices"), 151);
}

#[test]
fn declarations_that_outrun_the_journal_wait() {
    let node = Node::start();
    let client = node.connect();
    let padding = arguments(&[("padding", Value::Bytes(&[0; SIZE]))]);
    node.set_syncing(false);
    for _ in 0..200 {
        let (queue, arguments) = (b"churned", padding.as_table());
        client.write(QueueDeclare { queue, durable: true, no_wait: true, arguments, ..Default::default() });
        client.send(QueueDelete { queue, no_wait: true, ..Default::default() });
    }
    assert!(client.is_held_up());
    node.set_syncing(true);
    assert_eq!(client.call(BasicQos::default()).name(), "basic.qos-ok");
}

#[test]
fn a_consumer_that_does_not_read_is_given_a_bounded_amount() {
    let node = Node::start();
    let (publisher, stuck) = (node.connect(), node.connect());
    publisher.declare("orders");
    stuck.consume("orders");
    stuck.set_reading(false);
    publisher.publish_all("", "orders", *TRANSIENT, numbered(0..60, SIZE));
    assert!(stuck.unread_bytes() < 3 * MIB && publisher.count("orders") > 30);
    stuck.set_reading(true);
    assert_eq!(stuck.delivered(), numbers(0..60));
}

#[test]
fn a_client_that_does_not_read_its_returns_is_not_read() {
    let node = Node::with(Settings { max_message_size: SIZE as u64, ..Settings::default() });
    let client = node.connect();
    client.set_reading(false);
    for body in numbered(0..200, SIZE) {
        let unroutable = BasicPublish { routing_key: b"nowhere", mandatory: true, ..Default::default() };
        client.write_message(unroutable, &TRANSIENT.encode(), &body);
        node.run();
    }
    assert!(client.is_held_up() && client.unread_bytes() < 17 * MIB);
    client.set_reading(true);
    assert_eq!(client.heard(), ["basic.return"; 200]);
}

#[test]
fn an_alarm_blocks_publishers_and_no_consumer() {
    let node = Node::start();
    let (publisher, consumer) = (node.connect(), node.connect());
    publisher.declare("orders");
    publisher.publish("orders", "before");
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    publisher.publish("orders", "during");
    assert_eq!(consumer.drain("orders"), ["before"]);
    assert_eq!((publisher.on(0).heard(), consumer.on(0).heard()), (vec!["connection.blocked"], vec![]));

    node.call(|broker| broker.set_alarm(None));
    assert_eq!(publisher.on(0).heard(), ["connection.unblocked"]);
    assert_eq!(consumer.drain("orders"), ["during"]);
}

#[test]
fn a_blocked_client_that_vanishes_gives_back_what_it_held() {
    let node = Node::start();
    let client = node.connect();
    client.declare("orders");
    client.publish("orders", "held");
    client.consume("orders");
    node.call(|broker| broker.set_alarm(Some("low on memory".into())));
    client.publish("orders", "blocked");
    client.vanish();
    node.call(|broker| broker.set_alarm(None));
    assert_eq!(node.connect().drain("orders"), ["held"]);
}

#[test]
fn a_long_backlog_expires_in_slices_between_other_traffic() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("backlog", &[("x-message-ttl", Value::Integer(1000))]);
    client.declare("prices");
    client.consume("prices");
    client.publish_all("", "backlog", *TRANSIENT, numbered(0..20_000, 0));
    let later = node.now().plus_ms(1000);
    node.act(|broker| broker.set_time(later));
    client.write_message(
        BasicPublish { routing_key: b"prices", ..Default::default() },
        &TRANSIENT.encode(),
        b"now",
    );
    node.step();
    assert_eq!(client.delivered(), ["now"]);
    assert_eq!(node.act(|broker| broker.next_deadline()), Some(later), "more should be left to do");
    node.advance(1000);
    assert_eq!(client.count("backlog"), 0);
}

#[test]
fn a_bulk_publisher_gets_a_share_of_each_sync_only_while_a_light_one_is_about() {
    let node = Node::start();
    let (bulk, light) = (node.connect(), node.connect());
    bulk.declare("q");
    node.set_syncing(false);
    let is_held_after_burst = || {
        bulk.publish_all("", "q", *PERSISTENT, numbered(0..100, 1024));
        let is_held_up = bulk.is_held_up();
        light.publish("q", "light");
        assert!(!light.is_held_up());
        node.sync();
        assert!(!bulk.is_held_up());
        is_held_up
    };
    assert!(!is_held_after_burst());
    assert!(is_held_after_burst());
    node.advance(1000);
    assert!(!is_held_after_burst());
    node.power_cut();
    assert_eq!(node.connect().count("q"), 303);
}

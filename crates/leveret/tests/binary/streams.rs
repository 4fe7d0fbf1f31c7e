//! The stream protocol.

use serde_json::json;

use crate::metrics;
use crate::support::*;

fn start(lines: &[&str]) -> Broker {
    Broker::configured(&[STREAM_LISTENER, &lines.join("\n")])
}

#[test]
fn the_listener_is_off_by_default_and_listed_when_it_is_on() {
    let protocols =
        |broker: &Broker| column(&broker.api().get("overview")["listeners"], "protocol").to_string();
    assert!(!protocols(&Broker::start()).contains("stream"));
    let broker = start(&[]);
    assert!(protocols(&broker).contains("\"stream\""));
    assert_has(&broker.api().get("health/checks/protocol-listener/stream"), json!({"status": "ok"}));
}

#[test]
fn a_client_is_told_an_address_that_it_can_dial() {
    let properties = |host: &str, port: &str| {
        let texts = ["advertised_host", host, "advertised_port", port].map(string);
        [&[0, 0, 0, 2], &texts.concat()[..]].concat()
    };
    let broker = start(&[]);
    let port = broker.address("streams").port().to_string();
    assert_eq!(broker.stream_client().advertised, properties("localhost", &port));
    let broker = start(&["stream.advertised_host = mq.example", "stream.advertised_port = 7"]);
    assert_eq!(broker.stream_client().advertised, properties("mq.example", "7"));
}

#[test]
fn logins_virtual_hosts_and_the_limit_on_connections_are_checked() {
    let broker = start(&["connection_max = 1"]);
    let refusal =
        |secret, vhost| StreamClient::log_in(broker.address("streams"), "PLAIN", secret, vhost, 0).err();
    assert_eq!(refusal("\0guest\0wrong", "/"), Some(0x08));
    assert_eq!(refusal("\0guest\0guest", "none"), Some(0x0c));
    let _only = broker.stream_client();
    assert_eq!(refusal("\0guest\0guest", "/"), Some(0x0c));
}

#[test]
fn a_new_secret_is_checked() {
    let broker = start(&[]);
    let mut client = broker.stream_client();
    let mut update = |secret: &str| client.call(0x13, &[&string("PLAIN"), &[0, 0], &string(secret)]).err();
    assert_eq!([update("\0guest\0guest"), update("\0guest\0wrong")], [None, Some(0x08)]);
    assert_eq!(client.rest(), b"");
    broker.wait_for_log("its new secret is wrong");
}

#[test]
fn a_silent_client_is_dropped_before_its_login_and_after_it() {
    let broker = start(&["handshake_timeout = 100"]);
    assert_eq!(StreamClient::connect(broker.address("streams")).rest(), b"");
    broker.wait_for_log("the handshake timed out");

    let broker = start(&[]);
    let client = StreamClient::log_in(broker.address("streams"), "PLAIN", "\0guest\0guest", "/", 1).unwrap();
    assert!(client.rest().ends_with(&[0, 0, 0, 4, 0, 0x17, 0, 1]));
    broker.wait_for_log("missed heartbeats from the client, timeout: 1s");
}

#[test]
fn a_bad_frame_ends_only_its_own_connection() {
    let broker = start(&[]);
    let (mut bystander, mut unknown, mut huge) =
        (broker.stream_client(), broker.stream_client(), broker.stream_client());
    unknown.send(0x7f, &[]);
    assert_eq!(unknown.receive(0x16)[4..6], [0, 0x0d]);
    unknown.send(0x8016, &[&[0, 0, 0, 1, 0, 1]]);
    assert_eq!(unknown.rest(), b"");
    huge.write(&[0x7f; 4]);
    assert_eq!(huge.receive(0x16)[4..6], [0, 0x0e]);
    assert_eq!(huge.rest(), b"");

    let mut foreign = StreamClient::connect(broker.address("streams"));
    foreign.write(b"AMQP\0\0\x09\x01");
    assert_eq!(foreign.rest(), b"");
    broker.wait_for_log("does not speak the stream protocol");
    assert_eq!(bystander.call(0x16, &[&[0, 1], &string("OK")]), Ok(vec![]));
}

#[test]
fn a_drain_and_a_stop_end_sockets_without_a_frame() {
    let mut broker = start(&[]);
    let client = broker.stream_client();
    broker.ctl("drain").succeeds();
    assert_eq!(client.rest(), b"");
    assert!(!broker.api().get("overview")["listeners"].to_string().contains("stream"));

    broker.restart();
    let client = broker.stream_client();
    assert!(broker.terminate().success());
    assert_eq!(client.rest(), b"");
}

fn numbered(numbers: std::ops::Range<u32>) -> Vec<Vec<u8>> {
    numbers.map(|number| data_message(number.to_string())).collect()
}

/// It is publisher 1 of a new stream called `s`, under the reference `app`.
pub fn with_stream(mut client: StreamClient) -> StreamClient {
    client.create("s").unwrap();
    client.declare_publisher("app", "s");
    client
}

pub fn publish_and_read_every_size(client: StreamClient) {
    let sizes = (0..300).chain([8192, 131_072, 300_000, 5_000_000, 5]);
    let messages: Vec<_> =
        sizes.map(|size| data_message(Vec::from_iter((0..size).map(|at: u32| (at % 251) as u8)))).collect();
    let mut client = with_stream(client);
    client.publish(1, &messages);
    client.subscribe("s", 0);
    assert!(client.consume(0, messages.len()) == messages);
}

#[test]
fn messages_of_every_size_come_back_intact() {
    let broker = start(&[]);
    publish_and_read_every_size(broker.stream_client());
}

#[test]
fn messages_sequences_and_offsets_outlive_a_crash() {
    let mut broker = start(&[]);
    let mut client = with_stream(broker.stream_client());
    client.send(0x0a, &[&string("reader"), &string("s"), &7_u64.to_be_bytes()]);
    client.publish(1, &numbered(0..100));
    broker.kill();
    broker.start_again();

    let mut client = broker.stream_client();
    assert_eq!(client.create("s"), Err(0x05));
    assert_eq!((client.query(0x05, "app", "s"), client.query(0x0b, "reader", "s")), (Ok(100), Ok(7)));
    assert_eq!(client.query(0x0b, "nobody", "s"), Err(0x13));
    client.declare_publisher("app", "s");
    client.publish(91, &numbered(90..110));
    client.subscribe("s", 0);
    assert_eq!(client.consume(0, 110), numbered(0..110));
}

#[test]
fn a_message_over_the_limit_is_refused_and_the_others_are_appended() {
    let broker = start(&["max_message_size = 100"]);
    let mut client = with_stream(broker.stream_client());
    client.send_messages(1, &[data_message("a"), data_message([0; 100]), data_message("b")]);
    assert_eq!(client.receive(0x04), [1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0x0e]);
    assert_eq!(client.confirms(2), [1, 3]);
    assert_eq!(client.create(&"n".repeat(1000)), Err(0x11));
}

#[test]
fn a_deletion_is_announced_and_ends_the_publisher() {
    let broker = start(&[]);
    let mut client = with_stream(broker.stream_client());
    broker.stream_client().call(0x0e, &[&string("s")]).unwrap();
    assert_eq!(client.receive(0x10), b"\0\x06\0\x01s");
    client.send_messages(1, &numbered(0..1));
    assert!(client.receive(0x04).ends_with(&[0, 0x12]));
    client.send(0x09, &[&[5, 0, 1]]);
    assert_eq!(client.receive(0x8009), [0, 0x04, 5]);
}

#[tokio::test]
async fn a_message_of_amqp_091_arrives_in_amqp_10() {
    let broker = start(&[]);
    let mut client = with_stream(broker.stream_client());
    broker.connect().await.publish("s", persistent(), ["one", "two"]).await;
    client.subscribe("s", 0);
    let messages = client.consume(0, 2);
    assert!(messages[0].ends_with(b"\0\x53\x75\xa0\x03one") && messages[1].ends_with(b"two"));
}

#[test]
fn an_alarm_holds_a_publish_back_and_no_subscription() {
    let broker = start(&[]);
    let (mut publisher, mut reader) = (with_stream(broker.stream_client()), broker.stream_client());
    publisher.publish(1, &numbered(0..1));
    broker.says("set_disk_free_limit 900PB");
    publisher.send_messages(2, &numbered(1..2));
    let states = || column(&broker.api().get("connections"), "state").to_string();
    wait_until("the publisher is blocked", || states().contains("blocked"));
    reader.subscribe("s", 0);
    assert_eq!(reader.consume(0, 1), numbered(0..1));
    assert_eq!(reader.query(0x05, "app", "s"), Ok(1));

    broker.says("set_disk_free_limit 1MB");
    assert_eq!(publisher.confirms(1), [2]);
    assert_eq!(reader.consume(1, 1), numbered(1..2));
}

#[test]
fn clients_of_followers_go_on_through_the_loss_of_the_leader() {
    let mut cluster = Cluster::start(&[STREAM_LISTENER]);
    let (mut publisher, mut reader) = (with_stream(cluster[1].stream_client()), cluster[2].stream_client());
    reader.send(0x0f, &[&[0, 0, 0, 9, 0, 0, 0, 1], &string("s")]);
    let own =
        [&string("localhost")[..], &[0, 0], &cluster[2].address("streams").port().to_be_bytes()].concat();
    assert!(reader.receive(0x800f)[10..].starts_with(&own));

    // Without a reference, only the gateway keeps a message from being appended twice.
    publisher.call(0x06, &[&[1]]).unwrap();
    publisher.declare_publisher("", "s");
    reader.subscribe("s", 0);
    publisher.publish(0, &numbered(0..100));
    assert_eq!(reader.consume(0, 100), numbered(0..100));
    (100..200).for_each(|id| publisher.send_messages(id.into(), &numbered(id..id + 1)));
    cluster[0].kill();
    publisher.send_messages(200, &numbered(200..300));
    assert_eq!(publisher.confirms(200), Vec::from_iter(100..300));
    assert_eq!(reader.consume(100, 200), numbered(100..300));
}

#[test]
fn its_traffic_is_counted_under_its_own_protocol() {
    let broker = start(&[metrics::LISTENER]);
    let mut client = broker.stream_client();
    client.create("log").unwrap();
    client.declare_publisher("", "log");
    client.publish(1, &[data_message("a"), data_message("b")]);
    client.subscribe("log", 0);
    client.receive(0x08);
    let page = metrics::Page::scrape(&broker, "/metrics");
    for line in [
        r#"rabbitmq_global_consumers{protocol="stream"} 1"#,
        r#"rabbitmq_global_messages_confirmed_total{protocol="stream"} 2"#,
        r#"rabbitmq_global_messages_confirmed_total{protocol="amqp091"} 0"#,
        r#"rabbitmq_global_messages_delivered_total{protocol="stream",queue_type="rabbit_stream_queue"} 2"#,
        r#"rabbitmq_global_messages_delivered_total{protocol="amqp091",queue_type="rabbit_stream_queue"} 0"#,
    ] {
        assert!(page.text().contains(line), "{line}");
    }
}

//! The stream protocol.

use serde_json::json;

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

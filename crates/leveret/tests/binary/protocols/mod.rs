//! The listeners of AMQP 1.0, MQTT and STOMP, and what the event loop does for them.

mod operating;
mod websockets;

use std::net::Shutdown;

use crate::support::{Broker, Cluster, EVERY_LISTENER, RawClient, mqtt_connect, mqtt_packet};

const SASL_HEADER: &[u8] = b"AMQP\x03\x01\0\0";

#[test]
fn the_header_chooses_amqp_1_0_even_if_it_comes_in_pieces() {
    let broker = Broker::start();
    let mut client = RawClient::open(broker.address("AMQP"));
    for byte in SASL_HEADER {
        client.send([*byte]);
        // A round trip, so that the broker reads each byte alone.
        broker.api().get("whoami");
    }
    client.expect_bytes(SASL_HEADER);
}

#[test]
fn all_that_a_client_sends_before_it_ends_its_stream_is_carried_out() {
    let cluster = Cluster::start(&[EVERY_LISTENER]);
    let single = Broker::configured(&[EVERY_LISTENER]);
    for broker in [&single, &cluster[1]] {
        let api = broker.api();
        api.declare("q", serde_json::json!({}));
        api.send("POST", "bindings/%2F/e/amq.topic/q/q", serde_json::json!({"routing_key": "t"})).json();
        let stomp = format!("CONNECT\n\n\0{}", "SEND\ndestination:/topic/t\n\nm\0".repeat(3)).into_bytes();
        let mqtt = [mqtt_connect("c", 0), mqtt_packet(0x30, &[b"\0\x01tm"]).repeat(4)].concat();
        for (listener, bytes) in [("STOMP", stomp), ("MQTT", mqtt)] {
            let mut client = RawClient::open(broker.address(listener));
            client.send(bytes);
            client.0.get_ref().shutdown(Shutdown::Write).unwrap();
            client.rest();
        }
        api.wait_for_messages("q", 7);
    }
}

#[test]
fn each_half_of_the_heartbeats_works_without_the_other() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let mut listening = RawClient::stomp(broker.address("STOMP"), "heart-beat:0,1000\n");
    let silent = RawClient::mqtt(broker.address("MQTT"), "silent", 1);
    assert_eq!(silent.rest(), b"");
    listening.expect_bytes(b"\n\n\n\n");
    listening.send("DISCONNECT\nreceipt:1\n\n\0");
    listening.expect_frame("RECEIPT");
}

#[test]
fn a_large_frame_without_a_length_arrives_whole() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let mut client = RawClient::stomp(broker.address("STOMP"), "");
    let body: String = (0..200_000).map(|number| format!("{number},")).collect();
    let frames = format!("SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0SEND\ndestination:/queue/q\n\n{body}\0");
    frames.as_bytes().chunks(3001).for_each(|piece| client.send(piece));
    assert!(client.expect_frame("MESSAGE").ends_with(&format!("\n\n{body}\0")));
}

#[test]
fn without_an_anonymous_user_a_client_needs_a_login() {
    let broker = Broker::configured(&[EVERY_LISTENER, "anonymous_login_user = none"]);
    let [mut mqtt, mut stomp] = ["MQTT", "STOMP"].map(|listener| RawClient::open(broker.address(listener)));
    mqtt.send(mqtt_connect("c", 0));
    assert_eq!(mqtt.rest(), b"\x20\x02\0\x04");
    stomp.send("CONNECT\n\n\0");
    stomp.expect_frame("ERROR");
    RawClient::stomp(broker.address("STOMP"), "login:guest\npasscode:guest\n");
}

#[test]
fn clients_of_a_follower_outlast_a_change_of_leader_and_go_when_their_node_is_drained() {
    let cluster = Cluster::start(&[EVERY_LISTENER]);
    let mut device = RawClient::mqtt(cluster[1].address("MQTT"), "device", 0);
    device.send(mqtt_packet(0x82, &[b"\0\x01\0\x01t\0"]));
    device.expect_bytes(b"\x90\x03\0\x01\0");
    let mut page = RawClient::stomp(cluster[1].address("STOMP"), "");
    cluster.lead_from(2);
    page.send("SEND\ndestination:/topic/t\n\nm\0");
    device.expect_bytes(b"\x30\x04\0\x01tm");

    cluster[1].ctl("drain").succeeds();
    page.expect_frame("ERROR");
    assert_eq!(device.rest(), b"");
    cluster[1].ctl("check_protocol_listener mqtt").fails(69, "No active listener");
    cluster[1].ctl("revive").succeeds();
    cluster[1].ctl("check_protocol_listener mqtt").succeeds();
}

//! What operators see of these clients.

use std::io::Read;

use serde_json::json;

use super::websockets::{expect_stream, stomp};
use crate::metrics::{self, Page};
use crate::support::{
    Broker, EVERY_LISTENER, RawClient, assert_has, column, mqtt_connect, mqtt_packet, upgrade, wait_until,
};

fn subscribed_device(broker: &Broker) -> RawClient {
    let mut device = RawClient::mqtt(broker.address("MQTT"), "device", 0);
    device.send(mqtt_packet(0x82, &[b"\0\x01\0\x03t/#\x01"]));
    device.expect_bytes(b"\x90\x03\0\x01\x01");
    device
}

#[test]
fn only_the_listeners_that_are_asked_for_are_open() {
    let broker = Broker::configured(&["web_mqtt.tcp.listener = 127.0.0.1:0"]);
    let status = broker.api().get("control/status");
    assert_eq!(
        column(&status["listeners"], "protocol").as_array().unwrap()[..3],
        ["http/web-mqtt", "amqp", "http"]
    );
    let plugins = &status["active_plugins"].as_array().unwrap()[leveret_config::PERMANENT_PLUGINS.len()..];
    assert_eq!(plugins, ["rabbitmq_mqtt", "rabbitmq_web_mqtt"]);
    assert!(broker.says("status").contains(" * rabbitmq_web_mqtt"));
    for name in ["web-mqtt", "WebMQTT", "http/web-mqtt", "amqp1.0"] {
        broker.ctl(&format!("check_protocol_listener {name}")).succeeds();
    }
    for name in ["mqtt", "web-mqtt+tls", "web-stomp"] {
        broker.ctl(&format!("check_protocol_listener {name}")).fails(69, "No active listener");
    }
}

#[test]
fn each_connection_shows_its_protocol() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let (api, _device) = (broker.api(), subscribed_device(&broker));
    let mut tab = upgrade(broker.address("Web MQTT"), "/ws", "mqtt", None).unwrap();
    tab.send(mqtt_connect("tab", 0).into()).unwrap();
    expect_stream(&mut tab, b"\x20\x02\0\0");
    let _others = (RawClient::stomp(broker.address("STOMP"), ""), stomp(&broker, None, ""));

    let protocols = json!(["MQTT 3-1-1", "Web MQTT 3-1-1", "STOMP 1.2", "Web STOMP 1.2"]);
    assert_eq!(column(&api.get("connections"), "protocol"), protocols);
    assert_eq!(broker.says("list_mqtt_connections client_id user"), "device\tguest\n");
    assert_eq!(broker.says("list_web_mqtt_connections client_id"), "tab\n");
    assert_eq!(broker.says("list_stomp_connections protocol"), "STOMP 1.2\nWeb STOMP 1.2\n");
    wait_until("only STOMP has channels", || {
        column(&api.get("connections"), "channels") == json!([0, 0, 1, 1])
    });
    assert_eq!(api.get("channels").as_array().unwrap().len(), 2);
    assert_eq!(api.get("overview")["object_totals"]["channels"], 2);
}

#[test]
fn the_metrics_and_the_audit_trail_name_the_protocol() {
    let broker = Broker::configured(&[EVERY_LISTENER, metrics::LISTENER]);
    let mut device = subscribed_device(&broker);
    let mut page = RawClient::stomp(broker.address("STOMP"), "");
    page.send(
        "SEND\ndestination:/topic/t.a\npersistent:true\n\nm\0SEND\ndestination:/queue/q\nreceipt:1\n\n\0",
    );
    page.expect_frame("RECEIPT");
    device.expect_bytes(b"\x32\x08\0\x03t/a");
    let mut packet_id = [0; 2];
    device.0.read_exact(&mut packet_id).unwrap();
    device.expect_bytes(b"m");
    device.send([mqtt_packet(0x40, &[&packet_id]), mqtt_packet(0x33, &[b"\0\x01r\0\x02kept"])].concat());
    device.expect_bytes(b"\x40\x02\0\x02");

    let metrics = Page::scrape(&broker, "/metrics");
    let classic = r#"queue_type="rabbit_classic_queue""#;
    for (series, value) in [
        (r#"rabbitmq_global_messages_received_total{protocol="stomp"}"#.into(), 2),
        (r#"rabbitmq_global_messages_received_total{protocol="mqtt311"}"#.into(), 1),
        (format!(r#"rabbitmq_global_messages_delivered_total{{protocol="mqtt311",{classic}}}"#), 1),
        (format!(r#"rabbitmq_global_messages_acknowledged_total{{protocol="mqtt311",{classic}}}"#), 1),
        (format!(r#"rabbitmq_global_messages_delivered_total{{protocol="amqp091",{classic}}}"#), 0),
        (r#"rabbitmq_global_consumers{protocol="mqtt311"}"#.into(), 1),
        (r#"leveret_protocol_connections{protocol="stomp"}"#.into(), 1),
        ("leveret_mqtt_sessions".into(), 1),
        ("leveret_mqtt_retained_messages".into(), 1),
    ] {
        assert_eq!(metrics.value(&series), f64::from(value), "{series}");
    }
    let trail = broker.api().get("audit").to_string();
    assert!(trail.contains(r#""via":"stomp""#), "{trail}");
}

#[test]
fn a_session_is_listed_while_its_client_is_away_but_not_to_other_users() {
    let broker = Broker::configured(&[EVERY_LISTENER]);
    let api = broker.api();
    drop(subscribed_device(&broker));
    wait_until("the client is away", || api.get("mqtt/sessions")[0]["connected"] == false);
    assert!(api.route("amq.topic", "t.a", "m", json!({"delivery_mode": 2})));

    let session = &api.get("mqtt/sessions/%2F")[0];
    assert_has(session, json!({"client_id": "device", "expiry_seconds": 86_400, "messages_ready": 1}));
    assert_has(&session["subscriptions"][0], json!({"filter": "t/#", "qos": 1}));
    assert_eq!(broker.says("list_mqtt_sessions"), "device\tguest\tfalse\t1\n");
    assert_eq!(api.get("mqtt")["sessions"], 1);
    assert_eq!(api.add_user("ann", "management", ".*").get("mqtt/sessions"), json!([]));
    assert_eq!(
        column(&api.add_user("bo", "monitoring", "").get("mqtt/sessions"), "client_id"),
        json!(["device"])
    );
}

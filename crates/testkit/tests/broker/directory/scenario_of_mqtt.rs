//! What MQTT and AMQP 1.0 have added to the scenario: a session, a retained message, a native part and annotations.

use leveret_model::{
    Format, MqttConnect, MqttReply, MqttRequest, Packet, Protocol, QueueRef, Reply, SessionRequest,
};

use super::scenario::VHOSTS;
use crate::harness::*;

fn connect(node: &Node, vhost: &str, request: MqttConnect) -> (Direct, Reply) {
    let device = Direct::open_as(node, Protocol::Mqtt50, (vhost, "secret"), vhost);
    let reply = device.ask_mqtt(MqttRequest::Connect(request)).unwrap();
    (device, reply)
}

fn for_ever() -> MqttConnect {
    MqttConnect { expiry_seconds: u32::MAX, ..durable("meter") }
}

pub fn tell_in(node: &Node, vhost: &str) {
    let (device, _) = connect(node, vhost, durable("meter"));
    for filter in ["readings/+", "left"] {
        device.subscribe(filter, 2).unwrap();
    }
    device.ask_mqtt(MqttRequest::Unsubscribe("left".into())).unwrap();
    device.publish_mqtt(mqtt_message("readings/1", "21.5", None), Some("readings/1"), Some(7));
    let headers = arguments(&[("x-opt-reason", Value::text("busy"))]).as_table().into();
    device.call(SessionRequest::Annotate(device.deliveries()[0].tag, headers)).unwrap();
    connect(node, vhost, MqttConnect { will: will("wills/meter", "gone", u32::MAX), ..for_ever() })
        .0
        .vanish();
}

/// It deletes the session, so that the rest of the scenario finds only its own queues.
pub fn expect(node: &Node) {
    for vhost in VHOSTS {
        let has_will = |broker: &mut leveret_engine::Engine| {
            broker.mqtt().session_view(&broker.mqtt().session_ids(Some(vhost))[0]).unwrap().has_will
        };
        assert!(node.act(has_will));
        let (device, Reply::Mqtt(reply)) = connect(node, vhost, for_ever()) else { panic!() };
        let MqttReply::Connected { is_session_present: true, subscriptions, packets, .. } = *reply else {
            panic!()
        };
        assert_eq!(
            (subscriptions.len(), &*subscriptions[0].filter, packets),
            (1, &b"readings/+"[..], vec![(7, Packet::Received)])
        );
        let queue = QueueRef::Named("mqtt-subscription-meterqos1".into());
        let Ok(Reply::QueueDescription(queue)) = device.call(SessionRequest::DescribeQueue(queue)) else {
            panic!()
        };
        assert_eq!(queue.arguments.table().get("x-expires"), None);
        device.fetch_retained("readings/+");
        let [queued, retained] = &device.deliveries()[..] else { panic!() };
        assert_eq!(
            queued.annotations.as_ref().unwrap().added_headers().get("x-opt-reason"),
            Some(Value::text("busy"))
        );
        for message in [queued, retained].map(|it| it.message.envelope()) {
            assert_eq!(
                (message.format, message.native, message.body),
                (Format::Mqtt, &b"readings/1"[..], &b"21.5"[..])
            );
        }
        connect(node, vhost, clean("meter"));
    }
}

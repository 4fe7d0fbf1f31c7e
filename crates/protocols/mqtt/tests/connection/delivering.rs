use leveret_model::{Envelope, Event, MessageId, Packet, ProtocolConnection, Reply};
use leveret_mqtt::Settings;

use crate::{
    DURABLE, Peer, connect_v5, connect_v311, deliver, message, message_id, packet, stored, subscription,
};

fn ack(first_byte: u8, packet_id: u8) -> Vec<u8> {
    vec![first_byte, 2, 0, packet_id]
}

/// Of version 5, to the topic `t`.
fn publish(first_byte: u8, packet_id: u8) -> Vec<u8> {
    packet(first_byte, &[b"\0\x01t\0", &[packet_id, 0]])
}

fn with_qos(number: u64, qos: u8) -> Event {
    deliver("qos1", number, message("t", qos, b""))
}

fn changed(mut event: Event, change: impl Fn(&mut leveret_model::Delivery)) -> Event {
    let Event::Deliver { delivery, .. } = &mut event else { unreachable!() };
    change(delivery);
    event
}

#[test]
fn acks_in_a_row_become_one_request_and_none_covers_a_delivery_in_flight() {
    let mut peer = Peer::connected(&connect_v5(b""), &[subscription("t", 1)]);
    peer.hear(&[
        with_qos(1, 1),
        with_qos(2, 1),
        with_qos(3, 1),
        with_qos(4, 0),
        with_qos(5, 1),
        with_qos(6, 1),
    ]);
    assert_eq!(peer.asked(), ["Accepted One(4)"]);
    peer.send(&[1, 2, 5, 5, 9].map(|id| ack(0x40, id)).concat());
    assert_eq!(peer.asked(), ["Accepted Through(2)", "Accepted One(5)"]);
    peer.send(&[packet(0x40, &[b"\0\x03\x80"]), ack(0x40, 6)].concat());
    assert_eq!(peer.asked(), ["Rejected One(3)", "Accepted Through(6)"]);
}

#[test]
fn each_step_of_qos_2_is_durable_before_the_client_hears_of_it() {
    let mut peer = Peer::connected(&connect_v5(DURABLE), &[subscription("t", 2)]);
    assert_eq!(peer.hear(&[with_qos(1, 2), with_qos(2, 1)]), b"");
    assert_eq!(peer.asked(), ["Sent(MessageId(1)) 1 None"]);
    assert_eq!(peer.reply(), [publish(0x34, 1), publish(0x32, 2)].concat());
    peer.send(&ack(0x50, 1));
    assert_eq!(peer.asked(), ["Released 1 Some(1)"]);
    assert_eq!(peer.reply(), ack(0x62, 1));
    peer.send(&ack(0x70, 1));
    assert_eq!(peer.asked(), ["Completed 1 None"]);

    let wanting_id_1 =
        |number| changed(with_qos(number, 1), |it| it.message_id = MessageId::new(65_535 * number, true));
    assert_eq!(peer.hear(&[wanting_id_1(3)]), publish(0x32, 3));
    peer.reply();
    assert_eq!(peer.hear(&[wanting_id_1(4)]), publish(0x32, 1));
}

#[test]
fn a_message_counts_towards_the_receive_maximum_until_its_pubcomp() {
    let mut peer = Peer::connected(&connect_v5(b"\x21\0\x01"), &[subscription("t", 2)]);
    let idle_bytes = peer.connection.held_bytes();
    assert_eq!(peer.hear(&[with_qos(1, 2)]), publish(0x34, 1));
    peer.send(&ack(0x50, 1));
    assert_eq!(peer.asked(), ["Accepted Through(1)", "Echo"]);
    assert_eq!(peer.reply(), ack(0x62, 1));
    assert_eq!(peer.hear(&[with_qos(2, 1)]), b"");
    peer.send(&ack(0x70, 1));
    assert_eq!(peer.reply(), publish(0x32, 2));
    peer.send(&ack(0x40, 2));
    assert_eq!(peer.connection.held_bytes(), idle_bytes);
}

#[test]
fn a_new_connection_finishes_qos_2_under_the_old_ids_even_without_the_subscription() {
    let mut peer = Peer::new(Settings::default());
    peer.send(&connect_v5(DURABLE));
    let greeting = peer.accept(&[], &[(8, Packet::Released), (9, Packet::Sent(message_id(1)))]);
    assert!(greeting.ends_with(&ack(0x62, 8)));
    peer.asked();
    peer.send(&ack(0x50, 9));
    assert_eq!(peer.hear(&[changed(with_qos(1, 2), |it| it.redelivered = true)]), publish(0x3c, 9));
    assert_eq!(peer.asked(), [""; 0]);
}

#[test]
fn what_cannot_be_sent_is_undeliverable_and_qos_0_is_not_sent_twice() {
    let mut peer = Peer::connected(&connect_v5(b"\x27\0\0\0\x20"), &[subscription("#", 1)]);
    let wildcard = stored(&Envelope { routing_key: b"a.#", properties: &[0, 0], ..Envelope::default() });
    let events = [
        deliver("qos1", 1, message("t", 1, &[0; 25])),
        deliver("qos1", 2, wildcard),
        changed(with_qos(3, 0), |it| it.redelivered = true),
        deliver("qos1", 4, message("t", 1, &[0; 24])),
    ];
    assert_eq!(peer.hear(&events).len(), 32);
    assert_eq!(peer.asked(), ["Undeliverable One(1)", "Undeliverable One(2)", "Accepted Through(3)"]);
}

#[test]
fn retained_messages_are_asked_for_until_there_are_no_more() {
    let mut peer = Peer::connected(&connect_v311(), &[]);
    peer.send(&packet(0x82, &[b"\0\x07\0\x01#\x01"]));
    assert_eq!(peer.reply_with(Reply::Count(0)), [0x90, 3, 0, 7, 1]);
    peer.asked();
    peer.reply_with(Reply::Mqtt(leveret_model::MqttReply::RetainedSent(Some("a".into())).into()));
    assert_eq!(peer.asked(), [r##"SendRetained { filter: "#", after: Some("a") }"##]);
    peer.reply_with(Reply::Mqtt(leveret_model::MqttReply::RetainedSent(None).into()));
    assert_eq!(peer.asked(), [""; 0]);
}

#[test]
fn deferred_retained_messages_are_asked_for_again_at_the_next_delivery() {
    let mut peer = Peer::connected(&connect_v311(), &[]);
    peer.send(&packet(0x82, &[b"\0\x07\0\x01#\x01"]));
    peer.reply_with(Reply::Count(0));
    peer.asked();
    peer.reply_with(Reply::Mqtt(leveret_model::MqttReply::RetainedDeferred.into()));
    assert_eq!(peer.asked(), [""; 0]);
    peer.hear(&[with_qos(1, 1), with_qos(2, 1)]);
    assert_eq!(peer.asked(), [r##"SendRetained { filter: "#", after: None }"##]);
}

#[test]
fn a_member_with_qos_0_gets_what_another_has_not_acked() {
    let mut peer = Peer::connected(&connect_v311(), &[subscription("$share/g/t", 0)]);
    let handed_on = changed(deliver("$share/g/t", 1, message("t", 1, b"m")), |it| it.redelivered = true);
    assert_eq!(peer.hear(&[handed_on]), b"\x30\x04\0\x01tm");
}

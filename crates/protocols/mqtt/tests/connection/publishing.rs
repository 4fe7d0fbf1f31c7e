use leveret_model::{ErrorKind, Event, Packet, ProtocolConnection, PublishOutcome, Reply};
use leveret_mqtt::Settings;

use crate::{DURABLE, Peer, connect_v5, connect_v311, packet};

fn confirm(last: u64, outcome: PublishOutcome) -> Event {
    Event::Confirm { session: 1, last, count: 1, outcome }
}

fn publish(first_byte: u8, packet_id: u16) -> Vec<u8> {
    packet(first_byte, &[b"\0\x01t", &packet_id.to_be_bytes(), b"\0"])
}

#[test]
fn only_a_confirm_leads_to_an_ack_and_qos_0_has_none() {
    let mut peer = Peer::connected(&connect_v5(b"\x17\0"), &[]);
    peer.send(
        &[publish(0x32, 7), packet(0x30, &[b"\0\x01t\0"]), publish(0x32, 8), publish(0x32, 9)].concat(),
    );
    assert_eq!(peer.hear(&[confirm(2, PublishOutcome::Routed)]), [0x40, 2, 0, 7]);
    let acks = peer.hear(&[confirm(3, PublishOutcome::Unroutable), confirm(4, PublishOutcome::QueueFull)]);
    assert_eq!(acks, [0x40, 3, 0, 8, 0x10, 0x40, 3, 0, 9, 0x83]);
    assert_eq!(peer.connection.held_bytes(), 0);
}

#[test]
fn before_version_5_a_refusal_ends_the_acks_and_the_connection() {
    let mut peer = Peer::connected(&connect_v311(), &[]);
    peer.send(&[publish(0x32, 1), publish(0x32, 2), publish(0x32, 3)].concat());
    let outcomes = [PublishOutcome::Routed, PublishOutcome::QueueFull, PublishOutcome::Routed];
    let events: Vec<_> = (1..).zip(outcomes).map(|(last, outcome)| confirm(last, outcome)).collect();
    assert_eq!(peer.hear(&events), [0x40, 2, 0, 1]);
    assert_eq!(peer.abort(), b"");
}

#[test]
fn a_publish_without_permission_can_fail_alone() {
    let mut peer = Peer::new(Settings { disconnect_on_unauthorized: false, ..Settings::default() });
    peer.send(&[connect_v5(b""), publish(0x32, 1)].concat());
    peer.accept(&[], &[]);
    assert!(peer.last_header.fails_alone);
    let error = ErrorKind::AccessRefused.because("no");
    let refused = Event::Refused { session: 1, token: peer.last_header.token, error };
    assert_eq!(
        peer.hear(&[refused, confirm(1, PublishOutcome::Refused)]),
        b"\x40\x09\0\x01\x87\x05\x1f\0\x02no"
    );
}

#[test]
fn an_id_of_qos_2_is_a_duplicate_until_it_is_released() {
    let mut peer = Peer::new(Settings::default());
    peer.send(&connect_v5(DURABLE));
    peer.accept(&[], &[(7, Packet::Received)]);
    peer.asked();
    peer.send(
        &[publish(0x3c, 7), packet(0x62, &[b"\0\x07"]), publish(0x34, 7), packet(0x62, &[b"\0\x08"])]
            .concat(),
    );
    assert_eq!(peer.asked(), ["Echo", "Forgotten 7 None", "Publish t None Some(7)", "Echo"]);
    assert_eq!([peer.reply(), peer.reply()], [[0x50, 2, 0, 7], [0x70, 2, 0, 7]]);
    assert_eq!(peer.reply(), [0x70, 3, 0, 8, 0x92]);
}

#[test]
fn the_duplicate_of_a_refused_publish_is_refused_too() {
    let mut peer = Peer::connected(&connect_v5(b"\x17\0"), &[]);
    peer.send(&[publish(0x34, 7), publish(0x3c, 7)].concat());
    assert_eq!(peer.asked(), ["Publish t", "Echo"]);
    assert_eq!(peer.hear(&[confirm(1, PublishOutcome::QueueFull)]), [0x50, 3, 0, 7, 0x83]);
    assert_eq!(peer.reply_with(Reply::Done), [0x50, 3, 0, 7, 0x80]);
    peer.send(&publish(0x34, 7));
    assert_eq!(peer.asked(), ["Publish t"]);
}

#[test]
fn a_client_is_held_to_the_brokers_receive_maximum() {
    let mut peer = Peer::connected(&connect_v5(b""), &[]);
    peer.send(&(1..=32_768).flat_map(|id| publish(0x34, id)).chain(publish(0x3c, 1)).collect::<Vec<_>>());
    assert_eq!(peer.asked().last().unwrap(), "Echo");
    peer.send(&publish(0x34, 32_769));
    assert_eq!(peer.abort(), [0xe0, 2, 0x93, 0]);
}

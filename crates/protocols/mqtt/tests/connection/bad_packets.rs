use leveret_model::ProtocolConnection;
use leveret_mqtt::Settings;

use crate::{Peer, connect_v5, packet};

#[test]
fn each_fault_has_its_reason() {
    for (first_byte, body, reason) in [
        (0x00, &b""[..], 0x82),
        (0x20, b"\0\0\0", 0x82),
        (0xf0, b"", 0x82),
        (0xc1, b"", 0x81),
        (0xc0, b"\0", 0x81),
        (0x60, b"\0\x01", 0x81),
        (0x38, b"\0\x01t\0", 0x81),
        (0x30, b"\0\x01\0\0", 0x81),
        (0x30, b"\0\x03\xed\xa0\x80\0", 0x81),
        (0x30, b"\0\0\0", 0x82),
        (0x30, b"\0\x01t\x04\x01\0\x01\0", 0x82),
        (0x30, b"\0\x01t\x02\x01\x02", 0x82),
        (0x30, b"\0\x01t\x02\x0b\x01", 0x82),
        (0x30, b"\0\x01t\x04\x08\0\x01#", 0x82),
        (0x30, b"\0\x01t\x03\x23\0\x11", 0x94),
        (0x30, b"\0\x01t\x09\x01", 0x81),
        (0x82, b"\0\x01\0", 0x82),
        (0x82, b"\0\x01\x02\x0b\0\0\x01t\0", 0x82),
        (0x82, b"\0\x01\0\0\x01t\x03", 0x81),
        (0x82, b"\0\x01\0\0\x01t\x30", 0x82),
        (0x82, b"\0\x01\0\0\x02t+\0", 0x8f),
        (0x82, b"\0\x01\0\0\x08$share/g\0", 0x8f),
        (0x82, b"\0\x01\0\0\x0a$share/+/t\0", 0x8f),
        (0x82, b"\0\x01\0\0\x0a$share/g/t\x04", 0x82),
        (0xa2, b"\0\x01\0\0\0", 0x8f),
    ] {
        let mut peer = Peer::connected(&connect_v5(b""), &[]);
        let bytes = [packet(first_byte, &[body]), packet(0xc0, &[])].concat();
        assert_eq!(peer.send(&bytes), bytes.len());
        assert_eq!(peer.abort(), [0xe0, 2, reason, 0], "{bytes:x?}");
    }
}

#[test]
fn a_stranger_is_dropped_by_the_header_of_a_large_packet() {
    let mut peer = Peer::new(Settings::default());
    assert_eq!(peer.send(b"\x10\xfc\xff\x03"), 0);
    assert_eq!(peer.connection.awaited_bytes(b"\x10\xfc\xff\x03"), None);
    peer.send(b"\x10\xfd\xff\x03");
    assert!(peer.asked()[0].starts_with("HangUp"));
}

#[test]
fn a_bad_header_behind_a_connect_is_refused_after_the_connack() {
    let mut peer = Peer::new(Settings::default());
    peer.send(&[&connect_v5(b"")[..], b"\x30\xff\xff\xff\x7f"].concat());
    assert_eq!(peer.accept(&[], &[])[0], 0x20);
    assert_eq!(peer.abort(), [0xe0, 2, 0x95, 0]);
}

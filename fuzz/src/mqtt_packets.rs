//! The bytes of an MQTT socket, from its start and after a CONNECT of each kind, against the real engine. Its invariants
//! must hold, and the client must get whole packets. The same bytes are also read as a stored message's native part.
//!
//! An input is the sizes of four reads, which repeat, and then the bytes.

use bytes::BytesMut;
use leveret_convert::mqtt::Outgoing;
use leveret_convert::mqtt::properties::Property;
use leveret_convert::mqtt::wire::Reader;
use leveret_model::{Delivery, Envelope, Format, Message, Time};
use leveret_mqtt::{Connection, Settings};
use leveret_testkit::OneConnection;

const MAX_PACKET_BYTES: usize = 2000;
/// A clean session of 3.1.1, and a durable one of 5 with a Receive Maximum of 2 and an alias.
const CONNECTS: [&[u8]; 2] = [
    b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01c",
    b"\x10\x19\0\x04MQTT\x05\0\0\0\x0b\x11\0\0\0\x09\x21\0\x02\x22\0\x01\0\x01c",
];

pub fn check(input: &[u8]) {
    let Some((read_sizes, bytes)) = input.split_first_chunk::<4>() else { return };
    for opening in [&[][..]].into_iter().chain(CONNECTS) {
        serve(opening, bytes, read_sizes.map(|size| usize::from(size) + 1));
    }
    read_as_native_part(bytes);
}

fn serve(opening: &[u8], mut bytes: &[u8], read_sizes: [usize; 4]) {
    let settings = Settings {
        max_packet_size_unauthenticated: MAX_PACKET_BYTES,
        max_packet_size_authenticated: MAX_PACKET_BYTES,
        max_properties_bytes: MAX_PACKET_BYTES / 4,
        ..Settings::default()
    };
    let mut broker = OneConnection::start(Connection::new(settings.into(), false), Default::default());
    broker.send(opening, true);
    for size in read_sizes.into_iter().cycle() {
        let Some(read) = bytes.split_off(..bytes.len().min(size)).filter(|read| !read.is_empty()) else {
            break;
        };
        // After a read of an odd size, the disk is late.
        broker.send(read, size % 2 == 0);
    }
    broker.advance(1000);
    broker.close();
    // The will and the end of the session.
    broker.advance(100_000_000);

    let (mut written, complaint) = (Reader(&broker.output), b"unknown delivery tag");
    while let Ok(first_byte) = written.byte() {
        let body =
            written.varint().and_then(|length| written.take(length as usize)).expect("a packet is cut short");
        assert!(
            first_byte != 0xe0 || !body.windows(complaint.len()).any(|it| it == complaint),
            "a delivery is settled twice"
        );
    }
}

fn read_as_native_part(native: &[u8]) {
    let envelope = Envelope {
        format: Format::Mqtt,
        native,
        properties: &[0, 0],
        ttl_ms: Some(1),
        ..Envelope::default()
    };
    let (message, (tag, message_id)) =
        (Message::new(&envelope, Time(1), &mut BytesMut::new()), Default::default());
    let delivery =
        Delivery { tag, message_id, message, redelivered: false, annotations: Some(Box::default()) };
    let (outgoing, mut properties) = (Outgoing::of(&delivery), Vec::new());
    assert!(outgoing.qos() <= 2 && outgoing.topic().is_empty());
    outgoing.write_properties(b"", Time(2), &mut properties);
    let mut reader = Reader(&properties);
    while !reader.0.is_empty() {
        Property::read(&mut reader).expect("a subscriber would get a malformed property");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let packets = |all: &[(u8, &[u8])]| -> Vec<u8> {
        let encoded =
            all.iter().flat_map(|&(first_byte, body)| [&[first_byte, body.len() as u8], body].concat());
        [0, 9, 2, 40].into_iter().chain(encoded).collect()
    };
    vec![
        packets(&[(0x10, b"\0\x04MQTT\x05\xee\0\x09\0\0\0\x05\x18\0\0\0\x01\0\x01w\0\x01p\0\x03v:u\0\x01p")]),
        packets(&[(0x10, b"\0\x06MQIsdp\x03\x02\0\0\0\x01c"), (0xc0, b""), (0xe0, b"")]),
        packets(&[
            (0x82, b"\0\x01\0\x03a/+\x02\0\x0c$share/g/a/#\x01"),
            (0x32, b"\0\x03a/b\0\x01payload"),
            (0x35, b"\0\x05a.b/c\0\x02\x1a\0\x01t"),
            (0x40, b"\0\x01"),
            (0x62, b"\0\x02"),
            (0xa2, b"\0\x02\0\x03a/+"),
        ]),
        packets(&[
            (0x82, b"\0\x01\x02\x0b\x07\0\x01#\x1a\0\x03+/*\x05\0\x01a\0\0\x03a/#\0\0\x03+/+\x01"),
            (0x34, b"\0\x01a\0\x01\x0f\x23\0\x01\x02\0\0\0\x09\x26\0\x01k\0\x01v\x02\x01\x01"),
            (0x34, b"\0\0\0\x02\x0b\x23\0\x01\x08\0\x01r\x09\0\x01\xff"),
            (0x32, b"\0\x03a/b\0\x03\0"),
            (0x50, b"\0\x01"),
            (0x70, b"\0\x01"),
            (0x50, b"\0\x02\x80\0"),
            (0xe0, b"\x04\x05\x11\0\0\0\x01"),
        ]),
    ]
}

//! Slices of a stream become `Deliver` frames.

use bytes::Bytes;
use leveret_model::{
    ChunkBuilder, ChunkEntries, ChunkPosition, EntryContent, Envelope, MessageId, StreamDelivery,
    StreamRecipient, StreamSlice,
};
use leveret_stream::FrameSink;

use crate::*;

/// For subscription 3. The slice begins at offset 100, in the second entry.
fn delivery(entries: &[EntryContent<'_>], skip: u32, count: u32) -> Event {
    let mut builder = ChunkBuilder::default();
    entries.iter().for_each(|&entry| builder.push(entry, None));
    let chunk = builder.finish(b"orders", b"eu", NOW);
    let mut entries = ChunkEntries::of(&chunk.envelope(), ChunkPosition::default());
    entries.next();
    let slice = StreamSlice { start: entries.position(), chunk, first_offset: 100, skip, count, bytes: 0 };
    let recipient = StreamRecipient::Subscription { number: 3, last_chunk: 200, continues: false };
    Event::StreamDelivery {
        session: 1,
        delivery: StreamDelivery { recipient, chunk_id: MessageId(1), slice }.into(),
    }
}

fn chunk(entries: u8, messages: u8, first_offset: u64, data: &[u8]) -> Vec<u8> {
    let counts = [0x50, 0, 0, entries, 0, 0, 0, messages];
    let [arrival, epoch, offset] = [NOW.0, 1, first_offset].map(u64::to_be_bytes);
    let [checksum, length] = [crc32fast::hash(data), data.len() as u32].map(u32::to_be_bytes);
    [&counts[..], &arrival, &epoch, &offset, &checksum, &length, &[0; 8], data].concat()
}

const MESSAGES: [EntryContent<'_>; 4] = [
    EntryContent::Amqp10(b"a"),
    EntryContent::Batch { compression: 1, count: 5, uncompressed_bytes: 50, data: b"z" },
    EntryContent::Amqp10(b"c"),
    EntryContent::Amqp10(b"d"),
];

#[test]
fn a_slice_is_one_chunk_of_whole_entries() {
    let chunk = chunk(2, 6, 98, b"\x90\0\x05\0\0\0\x32\0\0\0\x01z\0\0\0\x01c");
    assert_eq!(
        Client::open().tell(delivery(&MESSAGES, 2, 4)),
        framed(&[&[0, 8, 0, 1, 3], &chunk[..]].concat())
    );
}

#[test]
fn version_2_is_for_a_client_that_has_said_it_knows_it() {
    let mut client = Client::open();
    let versions =
        client.ask(&call(Key::ExchangeCommandVersions, |it| it.u32(1).u16(8).u16(1).u16(2)), Reply::Done);
    // rstream expects `Publish` in the second place.
    assert_eq!(versions[24..30], [0, 2, 0, 1, 0, 2]);
    let chunk = chunk(1, 1, 100, b"\0\0\0\x01d");
    let expected = framed(&[&[0, 8, 0, 2, 3], &200_u64.to_be_bytes()[..], &chunk].concat());
    assert_eq!(client.tell(delivery(&MESSAGES[2..], 0, 1)), expected);
}

#[test]
fn messages_of_amqp_091_are_converted() {
    let (properties, bodies) = (&[0, 0], [b"a", b"b", b"c", b"d"]);
    let mut data = Vec::new();
    for body in &bodies[1..3] {
        let mut message = Vec::new();
        let envelope = Envelope {
            exchange: b"orders",
            routing_key: b"eu",
            properties,
            body: *body,
            ..Envelope::default()
        };
        leveret_convert::write_amqp10(&envelope, &mut message);
        data.extend(framed(&message));
    }
    let sent =
        Client::open().tell(delivery(&bodies.map(|body| EntryContent::Amqp091 { properties, body }), 0, 2));
    assert_eq!(sent, framed(&[&[0, 8, 0, 1, 3], &chunk(2, 2, 100, &data)[..]].concat()));
}

#[test]
fn a_large_slice_is_not_copied() {
    #[derive(Default)]
    struct Pieces(Vec<u8>, Vec<Bytes>);

    impl FrameSink for Pieces {
        fn frames(&mut self) -> &mut Vec<u8> {
            &mut self.0
        }

        fn share(&mut self, bytes: Bytes) {
            self.1.push(bytes);
        }
    }

    let (events, mut out) = ([delivery(&[EntryContent::Amqp10(&[7; 9000]); 2], 0, 1)], Pieces::default());
    Client::open().0.encode(&events, &mut out);
    let [Event::StreamDelivery { delivery, .. }] = &events else { panic!() };
    assert_eq!(out.1[0].as_ptr_range(), delivery.slice.chunk.envelope().body[9004..].as_ptr_range());
}

#[test]
fn slices_that_continue_each_other_make_one_chunk() {
    let slice = |first_offset, continues| {
        let mut event = delivery(&MESSAGES[2..], 0, 1);
        let Event::StreamDelivery { delivery, .. } = &mut event else { unreachable!() };
        delivery.slice.first_offset = first_offset;
        delivery.recipient = StreamRecipient::Subscription { number: 3, last_chunk: 200, continues };
        event
    };
    let frame = |count: u8, first_offset| {
        framed(
            &[&[0, 8, 0, 1, 3], &chunk(count, count, first_offset, &b"\0\0\0\x01d".repeat(count.into()))[..]]
                .concat(),
        )
    };
    let mut client = Client::open();
    assert!(client.tell(slice(7, true)).is_empty());
    assert_eq!(client.tell(slice(8, false)), frame(2, 7));
    client.tell(slice(9, true));
    assert_eq!(client.tell(slice(11, false)), [frame(1, 9), frame(1, 11)].concat());
}

//! What a consumer gets for the slices of a stream.

use std::sync::Arc;

use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::{Connection, Method, Settings};
use leveret_convert::write_amqp10;
use leveret_model::{
    ChunkBuilder, ChunkEntries, ChunkPosition, DeliveryTag, EntryContent, Envelope, Event, Message,
    MessageId, Outbound, Properties, StreamDelivery, StreamRecipient, StreamSlice, TableBuf, Time, Value,
};

const FRAME_MAX: u32 = 4096;
const FIRST_OFFSET: u64 = 1000;

#[derive(Debug, Default)]
struct Delivered {
    route: String,
    properties: Vec<u8>,
    body: Vec<u8>,
}

impl Delivered {
    fn header(&self, name: &str) -> Option<Value<'_>> {
        Properties::parse(&self.properties).unwrap().headers?.get(name)
    }

    fn error(&self) -> String {
        self.header("x-conversion-error").map(|cause| cause.to_string()).unwrap_or_default()
    }
}

fn connection() -> Connection {
    Connection::new(Arc::new(Settings { frame_max: FRAME_MAX, ..Settings::default() }))
}

fn chunk(entries: &[EntryContent<'_>]) -> Message {
    let mut builder = ChunkBuilder::default();
    entries.iter().for_each(|&entry| builder.push(entry, None));
    builder.finish(b"", b"log", Time(1))
}

/// The chunk's messages from `first` on. Checks the number of deliveries, their tags and the size of each frame.
fn deliver(connection: &mut Connection, chunk: &Message, first: u32, count: u32) -> Vec<Delivered> {
    let mut entries = ChunkEntries::of(&chunk.envelope(), ChunkPosition::default());
    let mut start = entries.position();
    while entries.next().is_some() && entries.position().message <= first {
        start = entries.position();
    }
    let (first_offset, skip) = (FIRST_OFFSET + u64::from(first), first - start.message);
    let delivery = Box::new(StreamDelivery {
        recipient: StreamRecipient::Consumer {
            tag: "c".into(),
            first_tag: DeliveryTag(7),
            redelivered: false,
        },
        chunk_id: MessageId(1),
        slice: StreamSlice { chunk: chunk.clone(), first_offset, start, skip, count, bytes: 0 },
    });
    let mut out = Outbound::default();
    connection.encode(&[Event::StreamDelivery { session: 3, delivery }], &mut out);

    let bytes: Vec<u8> = out.slices(0).flat_map(|slice| slice.to_vec()).collect();
    let (mut rest, mut delivered) = (&bytes[..], Vec::<Delivered>::new());
    while let Some(frame) = Frame::parse(rest, FRAME_MAX).unwrap() {
        assert!(frame.channel == 3 && frame.wire_size() <= FRAME_MAX as usize);
        rest = &rest[frame.wire_size()..];
        match (frame.kind, delivered.last_mut()) {
            (frame::TYPE_BODY, Some(last)) => last.body.extend(frame.payload),
            (frame::TYPE_HEADER, Some(last)) => {
                last.properties = ContentHeader::parse(frame.payload).unwrap().properties.into()
            }
            _ => {
                let Ok(Method::BasicDeliver(it)) = Method::parse(frame.payload) else {
                    panic!("no delivery")
                };
                assert_eq!((it.consumer_tag, it.delivery_tag), (&b"c"[..], 7 + delivered.len() as u64));
                let route = String::from_utf8([it.exchange, b"/", it.routing_key].concat()).unwrap();
                delivered.push(Delivered { route, ..Delivered::default() });
            }
        }
    }
    assert_eq!((rest.len(), delivered.len()), (0, count as usize));
    delivered
}

fn offsets(delivered: &[Delivered]) -> Vec<i64> {
    delivered.iter().map(|it| it.header("x-stream-offset").unwrap().as_integer().unwrap()).collect()
}

fn data_section(body: &[u8]) -> Vec<u8> {
    [&b"\x00\x53\x75\xb0"[..], &(body.len() as u32).to_be_bytes(), body].concat()
}

fn joined(bodies: &[&[u8]]) -> Vec<u8> {
    let sized = |message: Vec<u8>| [&(message.len() as u32).to_be_bytes()[..], &message].concat();
    bodies.iter().flat_map(|body| sized(data_section(body))).collect()
}

/// An LZ4 frame with one block that is stored as it is.
fn lz4(bytes: &[u8]) -> Vec<u8> {
    [&b"\x04\x22\x4d\x18\x60\x40\x82"[..], &(bytes.len() as u32 | 1 << 31).to_le_bytes(), bytes, &[0; 4]]
        .concat()
}

fn batch(compression: u8, count: u16, data: &[u8]) -> EntryContent<'_> {
    EntryContent::Batch { compression, count, uncompressed_bytes: 100_000, data }
}

#[test]
fn the_offset_replaces_the_publishers_and_all_else_stays() {
    let forged = TableBuf::of([("x-stream-offset", Value::Integer(1)), ("own", Value::Bool(true))]);
    let all = Properties {
        content_type: Some(b"text/plain"),
        content_encoding: Some(b"utf-8"),
        headers: Some(forged.as_table()),
        app_id: Some(b"shop"),
        ..Properties::default()
    };
    let published = [all, Properties { headers: None, content_type: None, ..all }, Properties::default()];
    let (encoded, large) = (published.map(|it| it.encode()), vec![9; 20_000]);
    let chunk =
        chunk(&encoded.each_ref().map(|properties| EntryContent::Amqp091 { properties, body: &large }));
    for (index, delivered) in deliver(&mut connection(), &chunk, 0, 3).iter().enumerate() {
        let own = (index == 0).then_some(Value::Bool(true));
        let headers = TableBuf::of_present([
            ("own", own),
            ("x-stream-offset", Some(Value::Integer(1000 + index as i64))),
        ]);
        let expected = Properties { headers: Some(headers.as_table()), ..published[index] };
        assert_eq!(Properties::parse(&delivered.properties), Ok(expected));
        assert_eq!((&delivered.route[..], &delivered.body), ("/log", &large));
    }
}

#[test]
fn any_slice_has_its_own_messages_whatever_entries_they_lie_in() {
    let large = vec![b'e'; 20_000];
    let bodies: [&[u8]; 8] = [b"a", b"b", b"c", b"d", &large, b"", b"g", &large];
    let (first, plain, last) = (data_section(bodies[0]), joined(&bodies[1..3]), data_section(bodies[7]));
    let packed = lz4(&joined(&bodies[3..7]));
    let entries = [
        EntryContent::Amqp10(&first),
        batch(0, 2, &plain),
        batch(0, 0, b""),
        batch(3, 4, &packed),
        EntryContent::Amqp10(&last),
    ];
    let (chunk, mut connection) = (chunk(&entries), connection());
    for first in 0..8 {
        for end in first + 1..=8 {
            let delivered = deliver(&mut connection, &chunk, first as u32, (end - first) as u32);
            assert!(delivered.iter().map(|it| &it.body[..]).eq(bodies[first..end].iter().copied()));
            assert!(offsets(&delivered).into_iter().eq(1000 + first as i64..1000 + end as i64));
        }
    }
}

#[test]
fn a_batch_is_decompressed_once_for_all_its_slices_and_forgotten_with_its_consumer() {
    let sound = chunk(&[batch(3, 4, &lz4(&joined(&[b"a", b"b", b"c", b"d"])))]);
    // It has the same id, so it gives an error only if it is decompressed.
    let (garbled, mut connection) = (chunk(&[batch(3, 4, b"garbled")]), connection());
    assert_eq!(deliver(&mut connection, &sound, 0, 1)[0].body, b"a");
    assert_eq!(deliver(&mut connection, &garbled, 1, 1)[0].body, b"b");
    assert_eq!(deliver(&mut connection, &garbled, 2, 1)[0].body, b"c");
    connection.encode(&[Event::Cancelled { session: 3, consumer_tag: "c".into() }], &mut Outbound::default());
    assert!(deliver(&mut connection, &garbled, 3, 1)[0].error().contains("not valid lz4"));
}

#[test]
fn the_route_comes_from_the_annotations_if_there_are_any() {
    let (mut routed, plain) = (Vec::new(), data_section(b""));
    write_amqp10(&Envelope { exchange: b"ex", routing_key: b"key", ..Envelope::default() }, &mut routed);
    let chunk = chunk(&[EntryContent::Amqp10(&routed), EntryContent::Amqp10(&plain)]);
    let routes: Vec<_> = deliver(&mut connection(), &chunk, 0, 2).into_iter().map(|it| it.route).collect();
    assert_eq!(routes, ["ex/key", "/log"]);
}

#[test]
fn what_cannot_be_converted_comes_raw_with_the_cause() {
    let sound = data_section(b"sound");
    let chunk = chunk(&[EntryContent::Amqp10(b"raw"), batch(1, 2, b"no gzip"), EntryContent::Amqp10(&sound)]);
    let delivered = deliver(&mut connection(), &chunk, 0, 5);
    assert_eq!(offsets(&delivered), [1000, 1001, 1002, 1003, 1004]);
    let expected = [
        ("raw", "the message is not AMQP 1.0"),
        ("no gzip", "the batch is not valid gzip"),
        ("", "the batch is not valid gzip"),
        ("sound", ""),
        ("", "the chunk has fewer entries than it states"),
    ];
    for (delivered, (body, cause)) in delivered.iter().zip(expected) {
        assert_eq!(
            (&delivered.body[..], delivered.error().split(':').next()),
            (body.as_bytes(), Some(cause))
        );
    }
}

#[test]
fn no_header_frame_passes_frame_max() {
    let headers = TableBuf::of([("fill", Value::Text(&[b'x'; FRAME_MAX as usize - 40]))]);
    let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode();
    let own = chunk(&[EntryContent::Amqp091 { properties: &properties, body: b"" }]);
    assert_eq!(deliver(&mut connection(), &own, 0, 1)[0].properties, properties);

    let mut native = Vec::new();
    write_amqp10(&Envelope { properties: &properties, ..Envelope::default() }, &mut native);
    let delivered = deliver(&mut connection(), &chunk(&[EntryContent::Amqp10(&native)]), 0, 1);
    assert!(delivered[0].error().ends_with("do not fit frame_max 4096") && delivered[0].body == native);
}

//! The entries of a native publish, with their compressed batches, as a consumer of AMQP 0-9-1 gets them. Each message
//! gives one delivery of well-formed frames, however the chunk is cut into slices.

use std::sync::Arc;

use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::{Connection, Settings};
use leveret_model::{
    ChunkBuilder, ChunkEntries, ChunkPosition, DeliveryTag, EntryContent, Event, Message, MessageId,
    Outbound, Properties, STREAM_OFFSET, StreamDelivery, StreamRecipient, StreamSlice, Time, Value,
};

/// More only take longer.
const MAX_MESSAGES: u32 = 20;

pub fn check(mut input: &[u8]) {
    let mut builder = ChunkBuilder::default();
    std::iter::from_fn(|| EntryContent::read(&mut input)).take(8).for_each(|entry| builder.push(entry, None));
    if builder.entries() == 0 {
        return;
    }
    let chunk = builder.finish(b"", b"stream", Time(0));
    let count = chunk.envelope().message_count().min(MAX_MESSAGES);
    let whole = frames(&chunk, count, MAX_MESSAGES);
    assert!(whole == frames(&chunk, count, 2));

    let (mut rest, mut offsets) = (&whole[..], Vec::new());
    while let Some(frame) = Frame::parse(rest, frame::MIN_FRAME_MAX).unwrap() {
        rest = &rest[frame.wire_size()..];
        if frame.kind == frame::TYPE_HEADER {
            let properties =
                Properties::parse(ContentHeader::parse(frame.payload).unwrap().properties).unwrap();
            offsets.extend(properties.headers.unwrap().get(STREAM_OFFSET).and_then(Value::as_integer));
        }
    }
    assert!(rest.is_empty() && offsets.into_iter().eq(0..count.into()));
}

/// For the chunk's first `messages`.
fn frames(chunk: &Message, messages: u32, per_slice: u32) -> Vec<u8> {
    let settings = Settings { frame_max: frame::MIN_FRAME_MAX, ..Settings::default() };
    let (mut connection, mut out) = (Connection::new(Arc::new(settings)), Outbound::default());
    for first in (0..messages).step_by(per_slice as usize) {
        let mut entries = ChunkEntries::of(&chunk.envelope(), ChunkPosition::default());
        let mut start = entries.position();
        while entries.next().is_some() && entries.position().message <= first {
            start = entries.position();
        }
        let (first_offset, skip, count) =
            (first.into(), first - start.message, per_slice.min(messages - first));
        let first_tag = DeliveryTag(first_offset + 1);
        let delivery = Box::new(StreamDelivery {
            recipient: StreamRecipient::Consumer { tag: "tag".into(), first_tag, redelivered: false },
            chunk_id: MessageId(1),
            slice: StreamSlice { chunk: chunk.clone(), first_offset, start, skip, count, bytes: 0 },
        });
        connection.encode(&[Event::StreamDelivery { session: 1, delivery }], &mut out);
    }
    out.slices(0).flat_map(|slice| slice.to_vec()).collect()
}

/// Three messages, each a data section of twenty bytes: plain, and compressed with gzip, Snappy, LZ4 and Zstandard.
pub fn seeds() -> Vec<Vec<u8>> {
    let plain = [&b"\0\0\0\x19\0\x53\x75\xa0\x14"[..], &[b'a'; 20]].concat().repeat(3);
    let packed: [&[u8]; 5] = [
        &plain,
        b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff\x63\x60\x60\x90\x64\x08\x2e\x5d\x20\x92\x88\x05\x30\x90\
          \x2d\x09\x00\xad\x58\x1f\x1a\x57\x00\x00\x00",
        b"\xff\x06\x00\x00\x73\x4e\x61\x50\x70\x59\x00\x16\x00\x00\x72\x30\x6b\x82\x57\x24\x00\x00\x00\x19\
          \x00\x53\x75\xa0\x14\x61\x4a\x01\x00\xe6\x1d\x00",
        b"\x04\x22\x4d\x18\x60\x40\x82\x18\x00\x00\x00\xaf\x00\x00\x00\x19\x00\x53\x75\xa0\x14\x61\x01\x00\
          \x00\x0f\x1d\x00\x22\x50\x61\x61\x61\x61\x61\x00\x00\x00\x00",
        b"\x28\xb5\x2f\xfd\x00\x58\x9c\x00\x00\x50\x00\x00\x00\x19\x00\x53\x75\xa0\x14\x61\x02\x00\x07\xea\
          \x04\x09\x40\x02\x01\x00\x00",
    ];
    let batch = |(compression, data)| {
        let mut entries = Vec::new();
        EntryContent::Amqp10(b"\0\x53\x70\x45\0\x53\x77\x40").write(&mut entries);
        EntryContent::Batch { compression, count: 3, uncompressed_bytes: 200, data }.write(&mut entries);
        entries
    };
    (0..).zip(packed).map(batch).collect()
}

//! A page of a stream, with each message as a consumer of AMQP 0-9-1 would get it.

use std::fmt::Display;
use std::ops::ControlFlow;

use leveret_convert::{batch, to_amqp091};
use leveret_model::{EntryContent, Envelope, Properties, StreamPage, StreamSlice, Time};
use schemars::JsonSchema;
use serde::Serialize;

use super::Moment;
use super::message::{Content, Encoding};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamPage")]
pub(crate) struct Page {
    pub messages: Vec<Message>,
    /// The `from` of the next page. At the end of the stream, it is where new messages will be.
    next_offset: u64,
    has_more: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamMessage")]
pub(crate) struct Message {
    offset: u64,
    /// When its chunk arrived.
    published_at: Moment,
    pub message_id: Option<String>,
    #[serde(flatten)]
    content: Content,
    /// Why it is shown as raw bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    conversion_error: Option<String>,
}

/// It counts bytes after decompression, so that a small chunk cannot make a huge page or much work.
struct PageWriter {
    messages: Vec<Message>,
    room_bytes: usize,
    payload_bytes: usize,
    offset: u64,
    arrival: Time,
}

impl Page {
    /// It ends once it has `page_bytes`, and shows `payload_bytes` of each payload.
    pub fn new(read: &StreamPage, page_bytes: usize, payload_bytes: usize) -> Self {
        let mut writer = PageWriter {
            messages: Vec::new(),
            room_bytes: page_bytes,
            payload_bytes,
            offset: 0,
            arrival: Time(0),
        };
        let (next_offset, has_more) = match read.slices.iter().try_for_each(|slice| writer.slice(slice)) {
            ControlFlow::Break(offset) => (offset, true),
            ControlFlow::Continue(()) => (read.next_offset, read.has_more),
        };
        Self { messages: writer.messages, next_offset, has_more }
    }
}

impl PageWriter {
    /// Breaks with the offset for which there is no room.
    fn slice(&mut self, slice: &StreamSlice) -> ControlFlow<u64> {
        let (chunk, end) = (slice.chunk.envelope(), slice.first_offset + u64::from(slice.count));
        (self.offset, self.arrival) = (slice.first_offset, slice.chunk.arrival());
        let mut skip = slice.skip as usize;
        for entry in slice.entries().filter(|entry| entry.content.count() > 0) {
            if self.room_bytes == 0 {
                return ControlFlow::Break(self.offset);
            }
            let bytes = match entry.content {
                EntryContent::Amqp091 { properties, body } => {
                    self.push(&Envelope { properties, body, ..chunk }, None);
                    properties.len() + body.len()
                }
                EntryContent::Amqp10(message) => {
                    self.convert(&chunk, message);
                    message.len()
                }
                EntryContent::Batch { compression, count, uncompressed_bytes, data } => {
                    let skipped = std::mem::take(&mut skip);
                    let wanted = usize::from(count).saturating_sub(skipped).min((end - self.offset) as usize);
                    match batch::unpack(compression, count, uncompressed_bytes, data) {
                        Ok(unpacked) => {
                            let messages = batch::messages(&unpacked).skip(skipped).take(wanted);
                            messages.for_each(|message| self.convert(&chunk, message));
                        }
                        // As for a consumer, only the first of its offsets has the bytes.
                        Err(cause) => (skipped..skipped + wanted)
                            .for_each(|index| self.raw(&chunk, if index == 0 { data } else { &[] }, &cause)),
                    }
                    data.len().max(uncompressed_bytes as usize)
                }
            };
            self.room_bytes = self.room_bytes.saturating_sub(bytes);
        }
        ControlFlow::Continue(())
    }

    fn convert(&mut self, chunk: &Envelope<'_>, encoded: &[u8]) {
        match to_amqp091(encoded) {
            Ok(converted) => {
                let message = Envelope {
                    exchange: converted.exchange.unwrap_or(chunk.exchange),
                    routing_key: converted.routing_key.unwrap_or(chunk.routing_key),
                    properties: &converted.properties,
                    body: &converted.body,
                    ..*chunk
                };
                self.push(&message, None);
            }
            Err(cause) => self.raw(chunk, encoded, &format_args!("the message is not AMQP 1.0: {cause}")),
        }
    }

    fn raw(&mut self, chunk: &Envelope<'_>, body: &[u8], cause: &dyn Display) {
        let properties = &Properties::default().encode();
        self.push(&Envelope { properties, body, ..*chunk }, Some(cause.to_string()));
    }

    fn push(&mut self, message: &Envelope<'_>, conversion_error: Option<String>) {
        self.messages.push(Message {
            offset: self.offset,
            published_at: Moment(self.arrival),
            message_id: message.message_id().map(|id| String::from_utf8_lossy(id).into()),
            content: Content::new(message, Encoding::String, self.payload_bytes),
            conversion_error,
        });
        self.offset += 1;
    }
}

#[cfg(test)]
mod tests {
    use leveret_model::{ChunkBuilder, ChunkPosition};
    use serde_json::{Value, json};

    use super::*;

    fn data(body: u8) -> [u8; 6] {
        [0, 0x53, 0x75, 0xa0, 1, body]
    }

    /// Offsets 10 to 12 are a batch, 13 and 14 a batch that is broken, 15 is not AMQP 1.0, and 16 is.
    fn page(skip: u32, count: u32, page_bytes: usize) -> Value {
        let batch = b"abc".map(|body| [&[0, 0, 0, 6], &data(body)[..]].concat()).concat();
        let mut chunk = ChunkBuilder::default();
        chunk.push(
            EntryContent::Batch { compression: 0, count: 3, uncompressed_bytes: 30, data: &batch },
            None,
        );
        chunk.push(
            EntryContent::Batch { compression: 1, count: 2, uncompressed_bytes: 99, data: b"zip" },
            None,
        );
        chunk.push(EntryContent::Amqp10(b"junk"), None);
        chunk.push(EntryContent::Amqp10(&data(b'z')), None);
        let (chunk, first_offset) = (chunk.finish(b"", b"s", Time(1)), 10 + u64::from(skip));
        let slice =
            StreamSlice { chunk, first_offset, start: ChunkPosition::default(), skip, count, bytes: 0 };
        let read =
            StreamPage { slices: vec![slice], next_offset: first_offset + u64::from(count), has_more: false };
        let page = json!(Page::new(&read, page_bytes, usize::MAX));
        let brief = |it: &Value| json!([it["offset"], it["payload"], it["conversion_error"].is_string()]);
        json!([
            Value::from_iter(page["messages"].as_array().unwrap().iter().map(brief)),
            page["next_offset"],
            page["has_more"]
        ])
    }

    #[test]
    fn a_slice_may_begin_and_end_within_a_batch() {
        assert_eq!(page(1, 1, 1000), json!([[[11, "b", false]], 12, false]));
    }

    #[test]
    fn what_cannot_be_converted_keeps_its_offsets() {
        let expected = json!([
            [12, "c", false],
            [13, "zip", true],
            [14, "", true],
            [15, "junk", true],
            [16, "z", false]
        ]);
        assert_eq!(page(2, 5, 1000), json!([expected, 17, false]));
    }

    #[test]
    fn a_page_ends_by_the_bytes_that_its_batches_unpack_to() {
        assert_eq!(page(2, 5, 100), json!([[[12, "c", false], [13, "zip", true], [14, "", true]], 15, true]));
    }
}

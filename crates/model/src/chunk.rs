//! A stream's *chunks*: the units in which it is stored, read and filtered. A chunk is a [`Message`], and has no
//! offset in it, so that a stream and a queue can share one.
//!
//! A message of the format `Amqp091` is a chunk of one entry. In the two formats for chunks, the body is a row of
//! entries as RabbitMQ's stream protocol has them. Integers are big-endian.
//!
//! | Entry | Bytes |
//! |---|---|
//! | One message | 4: its length, below 2³¹. Then the message |
//! | A batch | 1: 128 + 16 × the compression. 2: its messages. 4: their length before compression. 4: after it. Then those bytes |
//!
//! In an `Amqp10Chunk`, a message is in AMQP 1.0's encoding. In an `Amqp091Chunk`, it is the length of its
//! properties in 4 bytes, the properties, and the body.

use bytes::{BufMut, BytesMut};
use minicbor::{Decode, Encode};

use crate::message::{Envelope, Format, Message};
use crate::properties::Properties;
use crate::table::{TableBuf, Value};
use crate::time::Time;

/// The header by which a 0-9-1 message is filtered.
pub const FILTER_VALUE: &str = "x-stream-filter-value";
/// The stream protocol counts a chunk's entries in 16 bits.
pub const MAX_CHUNK_ENTRIES: usize = u16::MAX as usize;
/// The most that a batch may hold once it is decompressed. It is the default for the size of one message.
pub const MAX_BATCH_BYTES: u32 = 16 << 20;

/// The annotation with the number of messages in a chunk, which is also its number of offsets.
const MESSAGES: &str = "messages";
/// The annotation of an `Amqp10Chunk` with each entry's filter value: its length in 2 bytes, or `NO_FILTER`, and its
/// text. Entries past its end have none.
const FILTERS: &str = "filters";
/// The annotation with the number of entries, if that is another.
const ENTRIES: &str = "entries";
const NO_FILTER: u16 = u16::MAX;
const BATCH_FLAG: u8 = 0x80;
/// What a batch has before each of its messages.
const LENGTH_BYTES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryContent<'a> {
    Amqp091 {
        properties: &'a [u8],
        body: &'a [u8],
    },
    /// Nobody has checked that it is well-formed.
    Amqp10(&'a [u8]),
    /// A *sub-entry batch*. Once decompressed, `data` is a row of AMQP 1.0 messages, each after its length in 4
    /// bytes. Nobody has checked that.
    Batch {
        compression: u8,
        count: u16,
        uncompressed_bytes: u32,
        data: &'a [u8],
    },
}

impl<'a> EntryContent<'a> {
    /// Takes one entry of an `Amqp10Chunk`, or of a publish in the stream protocol.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let first = *bytes.first()?;
        if first & BATCH_FLAG == 0 {
            return take_sized(bytes).map(Self::Amqp10);
        }
        let [_, count @ ..] = take::<3>(bytes)?;
        let (count, uncompressed_bytes) = (u16::from_be_bytes(count), u32::from_be_bytes(take(bytes)?));
        Some(Self::Batch { compression: first >> 4 & 7, count, uncompressed_bytes, data: take_sized(bytes)? })
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Amqp091 { properties, body } => {
                out.put_u32((4 + properties.len() + body.len()) as u32);
                put_sized(out, properties);
                out.extend_from_slice(body);
            }
            Self::Amqp10(message) => put_sized(out, message),
            Self::Batch { compression, count, uncompressed_bytes, data } => {
                out.put_u8(BATCH_FLAG | compression << 4);
                out.put_u16(count);
                out.put_u32(uncompressed_bytes);
                put_sized(out, data);
            }
        }
    }

    /// What counts toward `max_message_size`.
    #[inline]
    pub fn message_bytes(self) -> usize {
        match self {
            Self::Amqp10(body)
            | Self::Amqp091 { body, .. }
            | Self::Batch { compression: 0, data: body, .. } => body.len(),
            Self::Batch { uncompressed_bytes, data, .. } => data.len().max(uncompressed_bytes as usize),
        }
    }

    /// Consumers trust a batch's count, so it must not promise too much.
    #[inline]
    pub fn has_sound_count(self) -> bool {
        match self {
            Self::Amqp10(_) | Self::Amqp091 { .. } => true,
            Self::Batch { count: 0, .. } => false,
            Self::Batch { compression: 0, count, mut data, .. } => {
                (0..count).all(|_| matches!(Self::read(&mut data), Some(Self::Amqp10(_)))) && data.is_empty()
            }
            Self::Batch { count, uncompressed_bytes, .. } => {
                uncompressed_bytes >= u32::from(count) * LENGTH_BYTES
            }
        }
    }

    /// Its messages. Each has an offset.
    #[inline]
    pub fn count(self) -> u32 {
        if let Self::Batch { count, .. } = self { count.into() } else { 1 }
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[inline]
fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(take(bytes)?);
    bytes.split_off(..length as usize)
}

#[inline]
fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.extend_from_slice(bytes);
}

#[derive(Clone, Copy, Debug)]
pub struct ChunkEntry<'a> {
    pub content: EntryContent<'a>,
    filter: Option<&'a [u8]>,
}

impl<'a> ChunkEntry<'a> {
    pub fn filter_value(&self) -> Option<&'a [u8]> {
        match self.content {
            EntryContent::Amqp091 { properties, .. } => {
                Properties::trusted(properties).headers?.get(FILTER_VALUE)?.as_text()
            }
            _ => self.filter,
        }
    }
}

/// Where an entry begins within its chunk. The default is the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ChunkPosition {
    /// How many messages come before it.
    #[n(0)]
    pub message: u32,
    /// In the chunk's body.
    #[n(1)]
    pub byte: u32,
    #[n(2)]
    filter_byte: u32,
}

#[derive(Clone, Debug)]
pub struct ChunkEntries<'a> {
    format: Format,
    properties: &'a [u8],
    body: &'a [u8],
    filters: &'a [u8],
    position: ChunkPosition,
}

impl<'a> ChunkEntries<'a> {
    /// Begins at `position`, which is one that this chunk's entries have given.
    pub fn of(chunk: &Envelope<'a>, position: ChunkPosition) -> Self {
        let filters =
            if let Some(Value::Bytes(bytes)) = chunk.annotations.get(FILTERS) { bytes } else { &[] };
        Self { format: chunk.format, properties: chunk.properties, body: chunk.body, filters, position }
    }

    /// That of the entry which comes next.
    #[inline]
    pub fn position(&self) -> ChunkPosition {
        self.position
    }

    #[inline]
    fn next_filter(&mut self) -> Option<&'a [u8]> {
        let mut rest = self.filters.get(self.position.filter_byte as usize..)?;
        let length = u16::from_be_bytes(take(&mut rest)?);
        let value = if length == NO_FILTER { None } else { rest.split_off(..length.into()) };
        self.position.filter_byte = (self.filters.len() - rest.len()) as u32;
        value
    }
}

impl<'a> Iterator for ChunkEntries<'a> {
    type Item = ChunkEntry<'a>;

    #[inline]
    fn next(&mut self) -> Option<ChunkEntry<'a>> {
        let mut rest = self.body.get(self.position.byte as usize..)?;
        let content = match self.format {
            Format::Amqp091 | Format::Amqp10 | Format::Mqtt if self.position.message > 0 => return None,
            Format::Amqp091 | Format::Amqp10 | Format::Mqtt => {
                EntryContent::Amqp091 { properties: self.properties, body: std::mem::take(&mut rest) }
            }
            Format::Amqp091Chunk => {
                let mut body = take_sized(&mut rest)?;
                EntryContent::Amqp091 { properties: take_sized(&mut body)?, body }
            }
            Format::Amqp10Chunk => EntryContent::read(&mut rest)?,
        };
        self.position.byte = (self.body.len() - rest.len()) as u32;
        self.position.message += content.count();
        Some(ChunkEntry { content, filter: self.next_filter() })
    }
}

impl Envelope<'_> {
    /// How many offsets it takes in a stream.
    #[inline]
    pub fn message_count(&self) -> u32 {
        match self.format {
            Format::Amqp091 | Format::Amqp10 | Format::Mqtt => 1,
            Format::Amqp091Chunk | Format::Amqp10Chunk => {
                self.number_annotation(MESSAGES).unwrap_or(0) as u32
            }
        }
    }

    pub fn entry_count(&self) -> u32 {
        self.number_annotation(ENTRIES).map_or_else(|| self.message_count(), |count| count as u32)
    }
}

/// Gathers entries of one protocol: all `Amqp091`, or none.
#[derive(Debug, Default)]
pub struct ChunkBuilder {
    format: Format,
    body: Vec<u8>,
    filters: Vec<u8>,
    entries: usize,
    /// The entries that `filters` covers.
    filtered_entries: usize,
    messages: u32,
}

impl ChunkBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { body: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// There must be fewer than `MAX_CHUNK_ENTRIES` so far. `filter` is for an entry that is not `Amqp091`, and is
    /// shorter than 65,535 bytes.
    #[inline]
    pub fn push(&mut self, content: EntryContent<'_>, filter: Option<&[u8]>) {
        let is_amqp091 = matches!(content, EntryContent::Amqp091 { .. });
        self.format = if is_amqp091 { Format::Amqp091Chunk } else { Format::Amqp10Chunk };
        content.write(&mut self.body);
        if let Some(value) = filter {
            (self.filtered_entries..self.entries).for_each(|_| self.filters.put_u16(NO_FILTER));
            self.filters.put_u16(value.len() as u16);
            self.filters.extend_from_slice(value);
            self.filtered_entries = self.entries + 1;
        }
        self.entries += 1;
        self.messages += content.count();
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    pub fn bytes(&self) -> usize {
        self.body.len() + self.filters.len()
    }

    /// There must be an entry.
    pub fn finish(self, exchange: &[u8], routing_key: &[u8], arrival: Time) -> Message {
        let annotations = TableBuf::of_present([
            (MESSAGES, Some(Value::Integer(self.messages.into()))),
            (
                ENTRIES,
                (self.entries != self.messages as usize).then_some(Value::Integer(self.entries as i64)),
            ),
            (FILTERS, (!self.filters.is_empty()).then_some(Value::Bytes(&self.filters))),
        ]);
        let body = self.body.into_boxed_slice().into();
        let envelope = Envelope {
            format: self.format,
            exchange,
            routing_key,
            properties: &[0, 0],
            annotations: annotations.as_table(),
            body_owner: Some(&body),
            body: &body,
            persistent: true,
            ..Envelope::default()
        };
        Message::new(&envelope, arrival, &mut BytesMut::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: EntryContent<'_> =
        EntryContent::Batch { compression: 1, count: 3, uncompressed_bytes: 99, data: b"packed" };

    #[test]
    fn entries_come_back_with_their_filter_values_from_any_position() {
        let pushed = [
            (EntryContent::Amqp10(b"first"), None),
            (BATCH, Some(&b"eu"[..])),
            (EntryContent::Amqp10(b""), Some(b"")),
            (EntryContent::Amqp10(b"last"), None),
        ];
        let mut builder = ChunkBuilder::default();
        pushed.iter().for_each(|&(content, filter)| builder.push(content, filter));
        let chunk = Message::decode(builder.finish(b"", b"s", Time(1)).parts().concat().into()).unwrap();
        assert_eq!((chunk.envelope().message_count(), chunk.envelope().entry_count()), (6, 4));

        let mut entries = ChunkEntries::of(&chunk.envelope(), ChunkPosition::default());
        for (skipped, messages_before) in [0, 1, 4, 5, 6].into_iter().enumerate() {
            assert_eq!(entries.position().message, messages_before);
            let rest = ChunkEntries::of(&chunk.envelope(), entries.position());
            assert_eq!(rest.map(|it| (it.content, it.filter_value())).collect::<Vec<_>>(), pushed[skipped..]);
            entries.next();
        }
    }

    #[test]
    fn a_plain_message_is_a_chunk_of_one_entry_even_without_a_body() {
        let headers = TableBuf::of([(FILTER_VALUE, Value::text("eu"))]);
        let properties = Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode();
        let message = Envelope { properties: &properties, ..Envelope::default() };
        let entries: Vec<_> = ChunkEntries::of(&message, ChunkPosition::default()).collect();
        assert_eq!((entries.len(), message.message_count()), (1, 1));
        assert_eq!(entries[0].filter_value(), Some(&b"eu"[..]));
    }

    #[test]
    fn an_entry_that_is_cut_short_is_not_read() {
        let mut bytes = Vec::new();
        BATCH.write(&mut bytes);
        assert_eq!(EntryContent::read(&mut &bytes[..]), Some(BATCH));
        assert!((0..bytes.len()).all(|length| EntryContent::read(&mut &bytes[..length]).is_none()));
    }
}

//! `Deliver`: slices of a stream, as one chunk in the format of RabbitMQ's log.
//!
//! | Bytes | Field of the chunk |
//! |---|---|
//! | 1, 1 | 0x50, which is the magic number and the version; 0 for a chunk of messages |
//! | 2, 4 | The number of entries, and of messages |
//! | 8, 8, 8 | The time of arrival; the epoch; the first offset |
//! | 4, 4 | The CRC-32 of the entries, and their length |
//! | 4, 4 | The length of a trailer; that of a Bloom filter, and reserved bytes. Neither is sent |
//! | the rest | The entries |

use bytes::{BufMut, Bytes};
use leveret_model::{ChunkEntries, EntryContent, Envelope, Format, StreamSlice, Time};

use crate::frame::Key;

const MAGIC_AND_VERSION: u8 = 0x50;
const CHUNK_OF_MESSAGES: u8 = 0;
/// Clients do not use it.
const EPOCH: u64 = 1;
const CHUNK_HEADER_BYTES: usize = 48;
/// From this size on, the socket gets entries from the chunk's own buffer. Below it, a copy costs less.
const SHARED_BYTES: usize = 8 << 10;

/// Where frames go.
pub trait FrameSink {
    /// For appending.
    fn frames(&mut self) -> &mut Vec<u8>;

    /// Appends bytes that need not be copied.
    fn share(&mut self, bytes: Bytes);
}

impl FrameSink for Vec<u8> {
    fn frames(&mut self) -> &mut Vec<u8> {
        self
    }

    fn share(&mut self, bytes: Bytes) {
        self.extend_from_slice(&bytes);
    }
}

/// What a chunk's header says, apart from the length and the checksum of its entries.
#[derive(Clone, Copy, Debug)]
struct Header {
    subscription: u8,
    /// The first offset of the stream's last chunk, for a client that knows version 2.
    last_chunk: Option<u64>,
    arrival: Time,
    first_offset: u64,
    entries: u16,
    messages: u32,
}

/// Writes the slices of all subscriptions.
#[derive(Debug, Default)]
pub(crate) struct Deliveries {
    /// The chunk that the next slice continues, with its entries so far.
    open: Option<(Header, Vec<u8>)>,
}

impl Deliveries {
    /// With `continues`, nothing is written before the next slice.
    pub fn write(
        &mut self,
        (subscription, last_chunk): (u8, Option<u64>),
        slice: &StreamSlice,
        continues: bool,
        out: &mut impl FrameSink,
    ) {
        // A batch is sent whole, and the client skips the messages before its offset.
        let (chunk, first_offset) = (slice.chunk.envelope(), slice.first_offset - u64::from(slice.skip));
        let arrival = slice.chunk.arrival();
        let mut header = Header { subscription, last_chunk, arrival, first_offset, entries: 0, messages: 0 };
        // A cluster withdraws a slice whose chunk it has lost, and another may then come in its place.
        if let Some((open, entries)) = self.open.take_if(|(open, _)| !open.is_continued_by(&header)) {
            open.write_with(&entries, out.frames());
        }
        if continues || self.open.is_some() {
            let (open, entries) = self.open.get_or_insert_with(|| (header, Vec::new()));
            open.add(&chunk, slice, entries);
            if let Some((open, entries)) = self.open.take_if(|_| !continues) {
                open.write_with(&entries, out.frames());
            }
        } else if chunk.format == Format::Amqp10Chunk {
            let entries = header.count_stored(&chunk, slice);
            header.write(entries.len(), crc32fast::hash(entries), out.frames());
            match chunk.body_owner.filter(|_| entries.len() >= SHARED_BYTES) {
                Some(owner) => out.share(owner.slice_ref(entries)),
                None => out.frames().extend_from_slice(entries),
            }
        } else {
            let (header_at, out) = (out.frames().len(), out.frames());
            header.write(0, 0, out);
            let entries_at = out.len();
            header.add(&chunk, slice, out);
            let (front, entries) = out[header_at..].split_at_mut(entries_at - header_at);
            header.write(entries.len(), crc32fast::hash(entries), &mut &mut *front);
        }
    }
}

impl Header {
    fn is_continued_by(&self, next: &Self) -> bool {
        (self.subscription, self.first_offset + u64::from(self.messages))
            == (next.subscription, next.first_offset)
    }

    /// Counts the entries of a slice that is stored as it is sent, and returns their bytes.
    fn count_stored<'a>(&mut self, chunk: &Envelope<'a>, slice: &StreamSlice) -> &'a [u8] {
        let StreamSlice { start, skip, count, .. } = *slice;
        if skip + count == chunk.message_count() {
            self.entries += chunk.entry_count() as u16;
            self.messages += skip + count;
            return chunk.body;
        }
        let mut entries = ChunkEntries::of(chunk, start);
        while entries.position().message - start.message < skip + count && entries.next().is_some() {
            self.entries += 1;
        }
        self.messages += entries.position().message - start.message;
        &chunk.body[start.byte as usize..entries.position().byte as usize]
    }

    /// Counts the slice's entries, and appends them to `out`.
    fn add(&mut self, chunk: &Envelope<'_>, slice: &StreamSlice, out: &mut Vec<u8>) {
        if chunk.format == Format::Amqp10Chunk {
            return out.extend_from_slice(self.count_stored(chunk, slice));
        }
        for entry in slice.entries() {
            let EntryContent::Amqp091 { properties, body } = entry.content else { continue };
            let length_at = out.len();
            out.put_u32(0);
            leveret_convert::write_amqp10(&Envelope { properties, body, ..*chunk }, out);
            let length = out.len() - length_at - size_of::<u32>();
            (&mut out[length_at..]).put_u32(length as u32);
            self.entries += 1;
            self.messages += 1;
        }
    }

    fn write_with(&self, entries: &[u8], out: &mut Vec<u8>) {
        self.write(entries.len(), crc32fast::hash(entries), out);
        out.extend_from_slice(entries);
    }

    /// All of the frame that comes before the entries.
    fn write(&self, bytes: usize, checksum: u32, out: &mut impl BufMut) {
        let (version, bytes_before_chunk) = if self.last_chunk.is_some() { (2, 13) } else { (1, 5) };
        out.put_u32((bytes_before_chunk + CHUNK_HEADER_BYTES + bytes) as u32);
        out.put_u16(Key::Deliver as u16);
        out.put_u16(version);
        out.put_u8(self.subscription);
        self.last_chunk.into_iter().for_each(|offset| out.put_u64(offset));

        out.put_slice(&[MAGIC_AND_VERSION, CHUNK_OF_MESSAGES]);
        out.put_u16(self.entries);
        out.put_u32(self.messages);
        out.put_u64(self.arrival.0);
        out.put_u64(EPOCH);
        out.put_u64(self.first_offset);
        out.put_u32(checksum);
        out.put_u32(bytes as u32);
        out.put_u64(0);
    }
}

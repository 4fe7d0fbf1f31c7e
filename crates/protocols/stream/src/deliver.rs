//! `Deliver`: a slice of a stream, as one chunk in the format of RabbitMQ's log.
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
use leveret_model::{ChunkEntries, EntryContent, Envelope, Format, StreamSlice};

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

pub(crate) struct Deliver<'a> {
    pub subscription: u8,
    /// The first offset of the stream's last chunk, for a client that knows version 2.
    pub last_chunk: Option<u64>,
    pub slice: &'a StreamSlice,
}

/// What a chunk's header says of its entries.
#[derive(Default)]
struct Totals {
    entries: u16,
    messages: u32,
    bytes: usize,
    checksum: u32,
}

impl Deliver<'_> {
    pub fn write(&self, out: &mut impl FrameSink) {
        let chunk = self.slice.chunk.envelope();
        if chunk.format == Format::Amqp10Chunk {
            self.write_as_stored(&chunk, out);
        } else {
            self.write_converted(&chunk, out.frames());
        }
    }

    fn write_as_stored(&self, chunk: &Envelope<'_>, out: &mut impl FrameSink) {
        let StreamSlice { start, skip, count, .. } = *self.slice;
        let (mut entries, mut totals) = (ChunkEntries::of(chunk, start), Totals::default());
        while totals.messages < skip + count
            && let Some(entry) = entries.next()
        {
            totals.entries += 1;
            totals.messages += entry.content.count();
        }
        let data = &chunk.body[start.byte as usize..entries.position().byte as usize];
        (totals.bytes, totals.checksum) = (data.len(), crc32fast::hash(data));
        self.write_header(out.frames(), &totals);
        match chunk.body_owner.filter(|_| data.len() >= SHARED_BYTES) {
            Some(owner) => out.share(owner.slice_ref(data)),
            None => out.frames().extend_from_slice(data),
        }
    }

    fn write_converted(&self, chunk: &Envelope<'_>, out: &mut Vec<u8>) {
        let (header_at, mut totals) = (out.len(), Totals::default());
        self.write_header(out, &totals);
        let data_at = out.len();
        for entry in self.slice.entries() {
            let EntryContent::Amqp091 { properties, body } = entry.content else { continue };
            let length_at = out.len();
            out.put_u32(0);
            leveret_convert::write_amqp10(&Envelope { properties, body, ..*chunk }, out);
            let length = out.len() - length_at - size_of::<u32>();
            (&mut out[length_at..]).put_u32(length as u32);
            totals.entries += 1;
            totals.messages += 1;
        }
        (totals.bytes, totals.checksum) = (out.len() - data_at, crc32fast::hash(&out[data_at..]));
        self.write_header(&mut &mut out[header_at..data_at], &totals);
    }

    /// All of the frame that comes before the entries.
    fn write_header(&self, out: &mut impl BufMut, totals: &Totals) {
        let (version, bytes_before_chunk) = if self.last_chunk.is_some() { (2, 13) } else { (1, 5) };
        out.put_u32((bytes_before_chunk + CHUNK_HEADER_BYTES + totals.bytes) as u32);
        out.put_u16(Key::Deliver as u16);
        out.put_u16(version);
        out.put_u8(self.subscription);
        self.last_chunk.into_iter().for_each(|offset| out.put_u64(offset));

        out.put_slice(&[MAGIC_AND_VERSION, CHUNK_OF_MESSAGES]);
        out.put_u16(totals.entries);
        out.put_u32(totals.messages);
        out.put_u64(self.slice.chunk.arrival().0);
        out.put_u64(EPOCH);
        // A batch is sent whole, and the client skips the messages before its offset.
        out.put_u64(self.slice.first_offset - u64::from(self.slice.skip));
        out.put_u32(totals.checksum);
        out.put_u32(totals.bytes as u32);
        out.put_u64(0);
    }
}

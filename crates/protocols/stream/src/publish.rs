//! Joins the publishes of one read into chunks.

use std::collections::BTreeMap;

use leveret_model::codec::Reader;
use leveret_model::{ChunkBuilder, EntryContent, MAX_CHUNK_ENTRIES, Malformed, Message, Name, Time};

use crate::frame::{Code, read_nullable_string};

/// An entry that would take a chunk beyond this begins the next. So only a single large entry makes a delivery that
/// exceeds the usual `frame_max`.
const CHUNK_BYTES: usize = 128 << 10;
/// The same for a chunk's messages, of which batches can have many in few bytes.
const CHUNK_MESSAGES: u32 = MAX_CHUNK_ENTRIES as u32;
/// A connection's chunks may have so many entries at first, and twice as many each time that one has. RabbitMQ's
/// grow in the same way, and clients count on a first large batch to become several.
const FIRST_CHUNK_ENTRIES: usize = 32;

/// A `Publish` whose entries are all whole.
#[derive(Debug)]
pub(crate) struct PublishFrame<'a> {
    publisher: u8,
    has_filters: bool,
    entries: &'a [u8],
}

struct Entry<'a> {
    publishing_id: u64,
    filter: Option<&'a [u8]>,
    content: EntryContent<'a>,
    /// With its filter value.
    bytes: usize,
}

impl<'a> PublishFrame<'a> {
    pub fn parse(fields: &'a [u8], version: u16) -> Result<Self, Malformed> {
        let mut fields = Reader::new(fields);
        // The entries go on to the end of the frame. RabbitMQ does not look at their count either.
        let (publisher, _count): (u8, u32) = (fields.read()?, fields.read()?);
        let frame = Self { publisher, has_filters: version > 1, entries: fields.rest() };
        let mut rest = frame.entries;
        while !rest.is_empty() {
            frame.read_entry(&mut rest).ok_or(Malformed::Truncated)?;
        }
        Ok(frame)
    }

    #[inline]
    fn read_entry(&self, rest: &mut &'a [u8]) -> Option<Entry<'a>> {
        let mut fields = Reader::new(rest);
        let (publishing_id, before) = (fields.read().ok()?, fields.rest().len());
        let filter = if self.has_filters { read_nullable_string(&mut fields).ok()? } else { None };
        *rest = fields.rest();
        let content = EntryContent::read(rest)?;
        Some(Entry { publishing_id, filter, content, bytes: before - rest.len() })
    }
}

/// Why the entry may not be appended.
#[inline]
fn refusal(content: EntryContent<'_>, max_message_size: u64) -> Option<Code> {
    if content.message_bytes() as u64 > max_message_size {
        return Some(Code::FrameTooLarge);
    }
    (!content.has_sound_count()).then_some(Code::PreconditionFailed)
}

/// What comes of publishes.
pub(crate) enum Published {
    Chunk { publisher: u8, chunk: Message, publishing_ids: Vec<u64>, has_reference: bool },
    Refused { publisher: u8, errors: Vec<(u64, Code)> },
}

#[derive(Debug, Default)]
struct Publisher {
    stream: Name,
    has_reference: bool,
}

#[derive(Debug)]
struct OpenChunk {
    publisher: u8,
    builder: ChunkBuilder,
    messages: u32,
    publishing_ids: Vec<u64>,
}

/// Give it each frame with [`Self::add`], and call [`Self::flush`] before any other request and at the end of a read.
#[derive(Debug, Default)]
pub(crate) struct Publishers {
    /// As the client has declared them, whether or not the engine has agreed.
    declared: BTreeMap<u8, Publisher>,
    /// At most one for each stream, so that a stream gets its entries in the order in which they were sent.
    open: Vec<OpenChunk>,
    /// How often `FIRST_CHUNK_ENTRIES` has been doubled.
    doublings: u32,
}

impl Publishers {
    pub fn declare(&mut self, publisher: u8, stream: &Name, has_reference: bool) {
        let declared = self.declared.entry(publisher).or_default();
        declared.stream = stream.clone();
        // The engine may refuse this declaration and keep an earlier one, which still needs its sequences.
        declared.has_reference |= has_reference;
    }

    /// `bytes_ahead` is what the read has from this frame on.
    pub fn add(
        &mut self,
        frame: &PublishFrame<'_>,
        max_message_size: u64,
        bytes_ahead: usize,
        now: Time,
        mut emit: impl FnMut(Published),
    ) {
        let publisher = frame.publisher;
        let stream_of = |publisher| self.declared.get(&publisher).map(|it| &it.stream);
        let stream = stream_of(publisher);
        let earlier = self.open.iter().position(|chunk| stream_of(chunk.publisher) == stream);
        let mut open = earlier.map(|index| self.open.swap_remove(index));
        // With several chunks open, there is no telling how much of the read is for this one.
        let expected_bytes = if self.open.is_empty() { bytes_ahead } else { frame.entries.len() };

        let (mut rest, mut errors) = (frame.entries, Vec::new());
        while let Some(entry) = frame.read_entry(&mut rest) {
            if let Some(code) = refusal(entry.content, max_message_size) {
                errors.push((entry.publishing_id, code));
                continue;
            }
            let is_at_limit =
                open.as_ref().is_some_and(|it| it.builder.entries() == FIRST_CHUNK_ENTRIES << self.doublings);
            self.doublings += u32::from(is_at_limit);
            if let Some(full) =
                open.take_if(|it| is_at_limit || it.publisher != publisher || !it.has_room(&entry))
            {
                emit(self.finish(full, now));
            }
            let capacity = expected_bytes.min(CHUNK_BYTES).max(entry.bytes);
            open.get_or_insert_with(|| OpenChunk::new(publisher, capacity)).push(&entry);
        }
        self.open.extend(open);
        if !errors.is_empty() {
            emit(Published::Refused { publisher, errors });
        }
    }

    pub fn flush(&mut self, now: Time, mut emit: impl FnMut(Published)) {
        for chunk in std::mem::take(&mut self.open) {
            emit(self.finish(chunk, now));
        }
    }

    fn finish(&self, open: OpenChunk, now: Time) -> Published {
        let OpenChunk { publisher, builder, publishing_ids, .. } = open;
        let has_reference = self.declared.get(&publisher).is_some_and(|it| it.has_reference);
        Published::Chunk { publisher, chunk: builder.finish(b"", b"", now), publishing_ids, has_reference }
    }
}

impl OpenChunk {
    fn new(publisher: u8, capacity: usize) -> Self {
        Self {
            publisher,
            builder: ChunkBuilder::with_capacity(capacity),
            messages: 0,
            publishing_ids: Vec::new(),
        }
    }

    #[inline]
    fn has_room(&self, entry: &Entry<'_>) -> bool {
        self.builder.bytes() + entry.bytes <= CHUNK_BYTES
            && self.messages + entry.content.count() <= CHUNK_MESSAGES
    }

    #[inline]
    fn push(&mut self, entry: &Entry<'_>) {
        self.builder.push(entry.content, entry.filter);
        self.messages += entry.content.count();
        self.publishing_ids.push(entry.publishing_id);
    }
}

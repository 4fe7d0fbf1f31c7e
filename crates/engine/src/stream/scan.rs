//! Going through a stream from some place, a slice at a time.

use leveret_model::{
    ChunkEntries, ChunkPosition, EntryContent, Envelope, Format, MAX_BATCH_BYTES, Message, MessageId,
    OffsetSpec, StreamSlice, Time,
};
use minicbor::{Decode, Encode};

use super::block::Chunk;
use super::filter::Filter;
use super::index::Index;
use super::log::Log;
use crate::runtime::Context;

/// A reader of old chunks asks for those ahead of it each time that it has passed so many bytes.
const READ_AHEAD_INTERVAL_BYTES: usize = 256 << 10;
/// Slices are joined up to half of this, and never beyond it.
const JOINED_BYTES: usize = 64 << 10;
/// A slice with so many messages is worth a credit of its own.
const JOINED_COUNT: u32 = 32;
/// A chunk has one time of arrival on the wire, which is off by at most this.
const JOINED_MS: u64 = 20;
/// A slice of single messages ends once decompressing its batches would add this much.
const MAX_GROWTH_BYTES: u64 = 1 << 20;

/// What an entry gains when it is taken apart into messages. A few hundred bytes can stand for megabytes.
fn growth_bytes(content: EntryContent<'_>) -> u64 {
    match content {
        EntryContent::Batch { compression: 1.., count: 1.., uncompressed_bytes, data } => {
            u64::from(uncompressed_bytes.min(MAX_BATCH_BYTES)).saturating_sub(data.len() as u64)
        }
        _ => 0,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Place {
    #[n(0)]
    pub offset: u64,
    /// The index knows only the block in which a time lies. So chunks that arrived before this time are passed
    /// over, up to this offset.
    #[n(1)]
    not_before: Option<(Time, u64)>,
}

impl Place {
    pub fn at(offset: u64) -> Self {
        Self { offset, not_before: None }
    }

    pub fn of(start: OffsetSpec, index: &Index) -> Self {
        let (first, end) = (index.first_offset(), index.end_offset());
        match start {
            OffsetSpec::First => Self::at(first),
            OffsetSpec::Last => Self::at(index.range().map_or(end, |range| range.last_chunk)),
            OffsetSpec::Next => Self::at(end),
            OffsetSpec::Offset(offset) => Self::at(offset.clamp(first, end)),
            OffsetSpec::Latest(count) => Self::at(index.offset_of_latest(count)),
            OffsetSpec::Time(time) => index.block_since(time).map_or(Self::at(end), |block| Self {
                offset: block.first_offset,
                not_before: (block.first_time < time).then_some((time, block.end_offset)),
            }),
        }
    }

    pub fn is_exact(self) -> bool {
        self.not_before.is_none()
    }
}

/// What a slice may have.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub filter: Option<&'a Filter>,
    /// `None` for whole entries, however many.
    pub max_count: Option<u32>,
    pub end_offset: u64,
    /// A larger chunk must wait.
    pub max_bytes: usize,
}

impl Wanted<'_> {
    pub const ALL: Self = Self { filter: None, max_count: None, end_offset: u64::MAX, max_bytes: usize::MAX };
}

#[derive(Debug)]
pub(crate) enum Found {
    Slice(MessageId, StreamSlice),
    /// It has passed over what is not wanted, and can go on.
    Nothing,
    /// The next chunk is being read from disk.
    Reading,
    TooLarge,
    End,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scan {
    pub place: Place,
    /// The messages that retention dropped, or that were unreadable, before it got to them.
    pub missed: u64,
    /// Where the last slice ended, so that small slices do not each go through their chunk from its start.
    last_end: (MessageId, ChunkPosition),
    bytes_since_read_ahead: usize,
}

impl Scan {
    pub fn new(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    /// Looks at one chunk at most.
    pub fn next(&mut self, log: &Log, cx: &mut Context, wanted: Wanted<'_>) -> Found {
        let (index, offset) = (log.index(), self.place.offset);
        let Some(chunk) = index.chunk_from(offset) else { return Found::End };
        self.missed += index.first_offset().min(wanted.end_offset).saturating_sub(offset);
        self.place.offset = offset.max(chunk.first_offset);
        if !log.is_readable(chunk.id) {
            self.missed += chunk.end_offset() - std::mem::replace(&mut self.place.offset, chunk.end_offset());
            return Found::Nothing;
        }
        let Some(message) = cx.storage.chunks.get(chunk.id) else {
            cx.scheduler.stream_reads.add((log.id(), chunk.first_offset));
            return Found::Reading;
        };
        if message.encoded_len() > wanted.max_bytes {
            return Found::TooLarge;
        }
        let is_early = |&(time, end): &(Time, u64)| chunk.first_offset < end && message.arrival() < time;
        self.place.not_before = self.place.not_before.filter(is_early);
        let slice = if self.place.is_exact() { self.slice(chunk, message, wanted) } else { None };
        let end = slice.as_ref().map_or(chunk.end_offset(), |it| it.first_offset + u64::from(it.count));
        // A filter may have looked at each entry.
        let passed_bytes = message.encoded_len() * (end - self.place.offset) as usize / chunk.count as usize;
        cx.meter.add_each(passed_bytes / 16);
        self.place.offset = end;
        self.bytes_since_read_ahead += passed_bytes;
        if self.bytes_since_read_ahead >= READ_AHEAD_INTERVAL_BYTES && !cx.storage.chunks.is_new(chunk.id) {
            self.bytes_since_read_ahead = 0;
            cx.scheduler.stream_reads.add((log.id(), end));
        }
        slice.map_or(Found::Nothing, |slice| Found::Slice(chunk.id, slice))
    }

    /// The slices that directly follow `first`, which a subscription has just got, and that go into one chunk with
    /// it. Without that, messages that were published singly would each cost a credit and a round trip. As
    /// in RabbitMQ, what was published after a confirm begins a chunk of its own.
    pub fn following(
        &mut self,
        first: &StreamSlice,
        log: &Log,
        cx: &mut Context,
        wanted: Wanted<'_>,
    ) -> Vec<(MessageId, StreamSlice)> {
        // On the wire, each converted message has its route.
        let weight = |StreamSlice { chunk, count, .. }: &StreamSlice| {
            let Envelope { exchange, routing_key, .. } = chunk.envelope();
            chunk.encoded_len() + *count as usize * (exchange.len() + routing_key.len())
        };
        let (mut room, latest) =
            (JOINED_BYTES.saturating_sub(weight(first)), first.chunk.arrival().plus_ms(JOINED_MS));
        let mut slices = Vec::new();
        let is_joinable = |chunk: Chunk| chunk.is_pipelined && chunk.count.max(first.count) < JOINED_COUNT;
        while room > JOINED_BYTES / 2 && log.index().chunk_from(self.place.offset).is_some_and(is_joinable) {
            let mut ahead = *self;
            match ahead.next(log, cx, Wanted { max_bytes: room, ..wanted }) {
                Found::Slice(id, slice)
                    if slice.first_offset == self.place.offset
                        && slice.chunk.arrival() <= latest
                        && weight(&slice) <= room =>
                {
                    (*self, room) = (ahead, room - weight(&slice));
                    slices.push((id, slice));
                }
                _ => break,
            }
        }
        slices
    }

    /// The first wanted messages in a row, from its place on.
    fn slice(&mut self, chunk: Chunk, message: &Message, wanted: Wanted<'_>) -> Option<StreamSlice> {
        let (envelope, from) = (message.envelope(), (self.place.offset - chunk.first_offset) as u32);
        let limit = wanted.end_offset.saturating_sub(chunk.first_offset).min(chunk.count.into()) as u32;
        let max_count = wanted.max_count.unwrap_or(u32::MAX);
        let slice = |start: ChunkPosition, first: u32, count, bytes| StreamSlice {
            chunk: message.clone(),
            first_offset: chunk.first_offset + u64::from(first),
            start,
            skip: first - start.message,
            count,
            bytes,
        };
        let may_grow = wanted.max_count.is_some() && envelope.format == Format::Amqp10Chunk;
        let growth_of = |content| if may_grow { growth_bytes(content) } else { 0 };
        if from == 0 && wanted.filter.is_none() && !may_grow && limit.min(max_count) == chunk.count {
            return Some(slice(ChunkPosition::default(), 0, chunk.count, envelope.body.len() as u32));
        }

        let known = Some(self.last_end).filter(|(id, end)| *id == chunk.id && end.message <= from);
        let mut entries = ChunkEntries::of(&envelope, known.map(|(_, end)| end).unwrap_or_default());
        let matches = |entry| wanted.filter.is_none_or(|filter| filter.matches(&entry));
        let (start, mut growth) = loop {
            let (start, entry) = (entries.position(), entries.next()?);
            if entries.position().message > from && matches(entry) {
                break (start, growth_of(entry.content));
            }
        };
        let first = if wanted.max_count.is_some() { start.message.max(from) } else { start.message };
        let limit = Some(limit.min(first.saturating_add(max_count))).filter(|&limit| limit > first)?;
        let (mut last_start, mut end) = (start, entries.position());
        while end.message < limit
            && growth < MAX_GROWTH_BYTES
            && let Some(entry) = entries.next().filter(|&entry| matches(entry))
        {
            growth += growth_of(entry.content);
            (last_start, end) = (end, entries.position());
        }
        self.last_end = (chunk.id, if end.message > limit { last_start } else { end });
        let count = end.message.min(limit) - first;
        let share = growth * u64::from(count) / u64::from(end.message - start.message).max(1);
        Some(slice(start, first, count, end.byte - start.byte + share as u32))
    }
}

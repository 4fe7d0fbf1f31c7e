//! A *block*: chunks with consecutive offsets, which a stream finds by one search and drops together.

use std::ops::Range;

use leveret_model::{MessageId, Time};
use minicbor::{Decode, Encode};

use crate::journal::record::{Append, MAX_COUNTER};
use crate::journal::varint;

/// Finding a chunk goes through at most so many.
const MAX_CHUNKS: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk {
    pub id: MessageId,
    pub first_offset: u64,
    pub count: u32,
    pub is_pipelined: bool,
}

impl Chunk {
    pub fn end_offset(self) -> u64 {
        self.first_offset + u64::from(self.count)
    }
}

/// Chunks in a row that are alike, and have evenly spaced ids.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
struct Span {
    /// From the sequence number of one chunk to that of the next.
    #[n(0)]
    step: u64,
    #[n(1)]
    count: u32,
    #[n(2)]
    chunks: u32,
    #[n(3)]
    is_pipelined: bool,
}

impl Span {
    /// Most spans have one chunk, and a flag saves their number.
    fn write(self, out: &mut Vec<u8>) {
        varint::write(out, self.step);
        varint::write(
            out,
            u64::from(self.count) << 2 | u64::from(self.is_pipelined) << 1 | u64::from(self.chunks > 1),
        );
        if self.chunks > 1 {
            varint::write(out, self.chunks.into());
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let (step, flagged) = (varint::read(bytes)?, varint::read(bytes)?);
        let chunks = if flagged & 1 == 1 { varint::read(bytes)?.try_into().ok()? } else { 1 };
        Some(Self { step, count: (flagged >> 2).try_into().ok()?, chunks, is_pipelined: flagged & 2 != 0 })
    }

    fn messages(self) -> u64 {
        u64::from(self.count) * u64::from(self.chunks)
    }

    fn sequences(self) -> u64 {
        self.step * u64::from(self.chunks)
    }
}

/// It is never empty. The fields without a number are worked out by `restore`.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Block {
    #[n(0)]
    pub first_offset: u64,
    /// The sequence number before that of its first chunk.
    #[n(1)]
    base_sequence: u64,
    #[n(2)]
    pub bytes: u64,
    #[n(3)]
    pub first_time: Time,
    #[n(4)]
    pub last_time: Time,
    /// All spans but the last.
    #[cbor(n(5), with = "minicbor::bytes")]
    packed: Vec<u8>,
    #[n(6)]
    last_span: Span,
    #[cbor(skip)]
    pub end_offset: u64,
    #[cbor(skip)]
    pub last_sequence: u64,
    #[cbor(skip)]
    pub chunks: u32,
}

impl Block {
    pub fn starting_with(append: Append) -> Self {
        let Append { id, first_offset, count, bytes, time, is_pipelined, .. } = append;
        Self {
            first_offset,
            base_sequence: id.sequence() - 1,
            bytes,
            first_time: time,
            last_time: time,
            packed: Vec::new(),
            last_span: Span { step: 1, count, chunks: 1, is_pipelined },
            end_offset: first_offset + u64::from(count),
            last_sequence: id.sequence(),
            chunks: 1,
        }
    }

    pub fn can_take(&self, first_offset: u64) -> bool {
        self.chunks < MAX_CHUNKS && self.end_offset == first_offset
    }

    #[inline]
    pub fn push(&mut self, Append { id, count, bytes, time, is_pipelined, .. }: Append) {
        let step = id.sequence() - self.last_sequence;
        if (step, count, is_pipelined)
            == (self.last_span.step, self.last_span.count, self.last_span.is_pipelined)
        {
            self.last_span.chunks += 1;
        } else {
            std::mem::replace(&mut self.last_span, Span { step, count, chunks: 1, is_pipelined })
                .write(&mut self.packed);
        }
        (self.last_sequence, self.last_time) = (id.sequence(), time);
        self.end_offset += u64::from(count);
        self.bytes += bytes;
        self.chunks += 1;
    }

    /// No chunk will be added.
    pub fn shrink(&mut self) {
        self.packed.shrink_to_fit();
    }

    pub fn messages(&self) -> u64 {
        self.end_offset - self.first_offset
    }

    pub fn last_chunk_offset(&self) -> u64 {
        self.end_offset - u64::from(self.last_span.count)
    }

    /// Each with its first offset, and the sequence number before it.
    fn spans(&self) -> impl Iterator<Item = (Span, u64, u64)> {
        let mut packed = &self.packed[..];
        let spans = std::iter::from_fn(move || Span::read(&mut packed)).chain([self.last_span]);
        spans.scan((self.first_offset, self.base_sequence), |(offset, sequence), span| {
            let placed = (span, *offset, *sequence);
            (*offset, *sequence) = (*offset + span.messages(), *sequence + span.sequences());
            Some(placed)
        })
    }

    /// Begins with the chunk that has `offset`, or else with the first after it.
    pub fn chunks_from(&self, offset: u64) -> impl Iterator<Item = Chunk> {
        let spans = self.spans().skip_while(move |(span, first, _)| first + span.messages() <= offset);
        spans.flat_map(move |(Span { step, count, chunks, is_pipelined }, first, sequence)| {
            (offset.saturating_sub(first) / u64::from(count)..chunks.into()).map(move |number| Chunk {
                id: MessageId::new(sequence + step * (number + 1), true),
                first_offset: first + number * u64::from(count),
                count,
                is_pipelined,
            })
        })
    }

    /// The sequence numbers of its chunks, in order.
    pub fn sequences(&self) -> impl Iterator<Item = Range<u64>> {
        self.spans().flat_map(|(span, _, before)| {
            let (ranges, length) = if span.step == 1 { (1, span.chunks) } else { (span.chunks, 1) };
            let starts = (1..=u64::from(ranges)).map(move |number| before + number * span.step);
            starts.map(move |start| start..start + u64::from(length))
        })
    }

    /// For a block from a checkpoint, which follows the chunk with the sequence number `after`. Gives `None` if
    /// it is malformed.
    pub fn restore(&mut self, after: u64) -> Option<()> {
        let (mut packed, mut spans) = (&self.packed[..], vec![]);
        while !packed.is_empty() && spans.len() < MAX_CHUNKS as usize {
            spans.push(Span::read(&mut packed)?);
        }
        (self.end_offset, self.last_sequence, self.chunks) = (self.first_offset, self.base_sequence, 0);
        for Span { step, count, chunks, .. } in spans.into_iter().chain([self.last_span]) {
            (step > 0 && count > 0 && chunks > 0).then_some(())?;
            self.chunks = self.chunks.checked_add(chunks).filter(|&it| it <= MAX_CHUNKS)?;
            self.end_offset = self.end_offset.checked_add(u64::from(count) * u64::from(chunks))?;
            self.last_sequence = self.last_sequence.checked_add(step.checked_mul(chunks.into())?)?;
        }
        let highest = self.end_offset.max(self.last_sequence).max(self.bytes);
        (self.base_sequence >= after && highest < MAX_COUNTER).then_some(())
    }
}

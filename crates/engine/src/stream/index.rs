//! Where a stream's offsets are: its blocks, oldest first.
//!
//! Offsets are consecutive, except where a repair has found chunks to be lost.

use std::collections::VecDeque;
use std::sync::Arc;

use leveret_model::{MessageId, OffsetRange, Time};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use roaring::RoaringTreemap;

use super::block::{Block, Chunk};
use crate::journal::record::{Append, MAX_COUNTER};

/// Messages, and the bytes of their chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug)]
struct Slot {
    /// All that has been appended before it, whether or not that is still there.
    before: Extent,
    /// A checkpoint's copy of the index shares the blocks.
    block: Arc<Block>,
}

impl Slot {
    fn through(&self) -> Extent {
        Extent {
            messages: self.before.messages + self.block.messages(),
            bytes: self.before.bytes + self.block.bytes,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    slots: VecDeque<Slot>,
    end_offset: u64,
}

impl Index {
    /// The offset that the next message gets.
    #[inline]
    pub fn end_offset(&self) -> u64 {
        self.end_offset
    }

    pub fn first_offset(&self) -> u64 {
        self.slots.front().map_or(self.end_offset, |slot| slot.block.first_offset)
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = &Block> {
        self.slots.iter().map(|slot| &*slot.block)
    }

    #[inline]
    pub fn last_block(&self) -> Option<&Block> {
        self.slots.back().map(|slot| &*slot.block)
    }

    pub fn range(&self) -> Option<OffsetRange> {
        self.last_block().map(|last| OffsetRange {
            first: self.first_offset(),
            last_chunk: last.last_chunk_offset(),
            last: last.end_offset - 1,
        })
    }

    pub fn extent(&self) -> Extent {
        self.extent_from(0)
    }

    /// Within a block, the bytes are an estimate.
    pub fn extent_from(&self, offset: u64) -> Extent {
        let Some((Slot { before, block }, last)) = self.slot_from(offset).zip(self.slots.back()) else {
            return Extent::default();
        };
        let (all, passed) = (last.through(), offset.saturating_sub(block.first_offset));
        Extent {
            messages: all.messages - before.messages - passed,
            bytes: all.bytes - before.bytes - block.bytes / block.messages() * passed,
        }
    }

    fn position_from(&self, offset: u64) -> usize {
        self.slots.partition_point(|slot| slot.block.end_offset <= offset)
    }

    fn slot_from(&self, offset: u64) -> Option<&Slot> {
        self.slots.get(self.position_from(offset))
    }

    /// Begins with the block that has `offset`, or else with the first after it.
    pub fn blocks_from(&self, offset: u64) -> impl Iterator<Item = &Block> {
        self.slots.range(self.position_from(offset)..).map(|slot| &*slot.block)
    }

    /// The chunk that has `offset`, or else the first after it.
    pub fn chunk_from(&self, offset: u64) -> Option<Chunk> {
        self.slot_from(offset)?.block.chunks_from(offset).next()
    }

    /// The first block with a chunk that arrived at `time` or later.
    pub fn block_since(&self, time: Time) -> Option<&Block> {
        let position = self.slots.partition_point(|slot| slot.block.last_time < time);
        self.slots.get(position).map(|slot| &*slot.block)
    }

    pub fn chunk_with_id(&self, id: MessageId) -> Option<Chunk> {
        let position = self.slots.partition_point(|slot| slot.block.last_sequence < id.sequence());
        self.slots.get(position)?.block.chunks_from(0).find(|chunk| chunk.id == id)
    }

    /// The offset from which on the stream has `count` messages, or else its first.
    pub fn offset_of_latest(&self, count: u64) -> u64 {
        let skipped = self.slots.back().map_or(0, |last| last.through().messages).saturating_sub(count);
        let slot = self.slots.get(self.slots.partition_point(|slot| slot.through().messages <= skipped));
        slot.map_or(self.end_offset, |it| it.block.first_offset + skipped.saturating_sub(it.before.messages))
    }

    pub fn last_sequence(&self) -> u64 {
        self.last_block().map_or(0, |block| block.last_sequence)
    }

    /// Returns false, having changed nothing, if the chunk does not come after all the others.
    #[inline]
    #[must_use]
    pub fn append(&mut self, mut append: Append) -> bool {
        let Append { id, first_offset, count, bytes, .. } = append;
        let through = self.slots.back().map(Slot::through).unwrap_or_default();
        if count == 0
            || !id.is_stored()
            || id.sequence() <= self.last_sequence()
            || !(self.end_offset..MAX_COUNTER - u64::from(count)).contains(&first_offset)
            || bytes.saturating_add(through.bytes) >= MAX_COUNTER
        {
            return false;
        }
        // The blocks stay in the order of their times, also if the clock is set back.
        append.time = append.time.max(self.last_block().map(|it| it.last_time).unwrap_or_default());
        self.end_offset = first_offset + u64::from(count);
        match self.slots.back_mut().map(|slot| Arc::make_mut(&mut slot.block)) {
            Some(last) if !append.starts_block && last.can_take(first_offset) => last.push(append),
            last => {
                last.into_iter().for_each(Block::shrink);
                self.slots.push_back(Slot { before: through, block: Block::starting_with(append).into() });
            }
        }
        true
    }

    /// Drops the blocks that end at `offset` or before it. Returns their bytes.
    pub fn truncate(&mut self, offset: u64) -> u64 {
        let dropped = self.slots.drain(..self.position_from(offset)).map(|slot| slot.block.bytes).sum();
        if self.slots.capacity() > 4 * self.slots.len() {
            self.slots.shrink_to(2 * self.slots.len());
        }
        dropped
    }

    /// No message will get one of the next `count` offsets.
    pub fn skip_offsets(&mut self, count: u64) {
        self.end_offset += count;
    }

    pub fn sequences(&self) -> RoaringTreemap {
        let mut all = RoaringTreemap::new();
        for range in self.blocks().flat_map(Block::sequences) {
            if range.end - range.start == 1 {
                all.try_push(range.start).expect("the chunks are in the order of their ids");
            } else {
                all.insert_range(range);
            }
        }
        all
    }

    /// Keeps the chunks for which `measure` gives the bytes and the arrival. Returns how many messages are lost.
    pub fn rebuild(&mut self, measure: impl Fn(MessageId) -> Option<(u64, Time)>) -> u64 {
        let mut kept = Self::default();
        for block in self.blocks() {
            for Chunk { id, first_offset, count, is_pipelined } in block.chunks_from(0) {
                let starts_block = first_offset == block.first_offset;
                if let Some((bytes, time)) = measure(id) {
                    _ = kept.append(Append {
                        id,
                        first_offset,
                        count,
                        bytes,
                        time,
                        starts_block,
                        is_pipelined,
                    });
                }
            }
        }
        let lost = self.extent().messages - kept.extent().messages;
        self.slots = kept.slots;
        lost
    }

    fn restore(blocks: Vec<Block>, end_offset: u64) -> Option<Self> {
        let (mut index, mut before) = (Self::default(), Extent::default());
        index.slots.reserve_exact(blocks.len());
        for mut block in blocks {
            block.restore(index.last_sequence())?;
            (block.first_offset >= index.end_offset && before.bytes < MAX_COUNTER).then_some(())?;
            index.end_offset = block.end_offset;
            before = index.slots.push_back_mut(Slot { before, block: block.into() }).through();
        }
        (index.end_offset..2 * MAX_COUNTER).contains(&end_offset).then_some(Self { end_offset, ..index })
    }
}

impl<C> Encode<C> for Index {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.encode((self.blocks().collect::<Vec<_>>(), self.end_offset))?.ok()
    }
}

impl<C> Decode<'_, C> for Index {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let (blocks, end_offset) = decoder.decode()?;
        Self::restore(blocks, end_offset)
            .ok_or_else(|| decode::Error::message("a stream's index is malformed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(index: &mut Index, sequence: u64, count: u32, starts_block: bool) -> Chunk {
        let (id, first_offset) = (MessageId::new(sequence, true), index.end_offset());
        let (bytes, time, is_pipelined) = (100 * u64::from(count), Time(sequence), count > 2);
        assert!(index.append(Append { id, first_offset, count, bytes, time, starts_block, is_pipelined }));
        Chunk { id, first_offset, count, is_pipelined }
    }

    #[test]
    fn it_agrees_with_a_plain_list_through_truncations_gaps_and_checkpoints() {
        for seed in 0..20 {
            let (mut random, mut index, mut plain) =
                (fastrand::Rng::with_seed(seed), Index::default(), vec![]);
            let (mut sequence, mut step, mut count) = (0, 1, 1);
            for _ in 0..2000 {
                match random.u32(..1000) {
                    0 => index.skip_offsets(random.u64(..50)),
                    1 => {
                        index.truncate(random.u64(..=index.end_offset()));
                        plain.retain(|chunk: &Chunk| chunk.first_offset >= index.first_offset());
                    }
                    2..10 => index = minicbor::decode(&minicbor::to_vec(&index).unwrap()).unwrap(),
                    10..200 => (step, count) = (random.u64(1..4), random.u32(1..4)),
                    _ => {}
                }
                sequence += step;
                plain.push(append(&mut index, sequence, count, random.u32(..700) == 0));
            }
            assert!(index.sequences().iter().eq(plain.iter().map(|chunk| chunk.id.sequence())));
            for _ in 0..100 {
                let offset = random.u64(..=index.end_offset());
                let later = plain.iter().filter(|chunk| chunk.end_offset() > offset);
                assert_eq!(index.chunk_from(offset), later.clone().next().copied());
                let messages = later.map(|chunk| chunk.end_offset() - chunk.first_offset.max(offset)).sum();
                assert_eq!(index.extent_from(offset), Extent { messages, bytes: 100 * messages });
                let id = MessageId::new(random.u64(..=sequence), true);
                assert_eq!(index.chunk_with_id(id), plain.iter().copied().find(|chunk| chunk.id == id));
                assert_eq!(index.extent_from(index.offset_of_latest(messages)).messages, messages);
            }
        }
    }

    #[test]
    fn evenly_spaced_chunks_take_a_fraction_of_a_byte_each() {
        let mut index = Index::default();
        (1..=100_000).for_each(|number| _ = append(&mut index, 3 * number, 1, false));
        assert!(minicbor::to_vec(&index).unwrap().len() < 10_000);
    }

    #[test]
    fn a_rebuild_leaves_each_offset_where_it_was() {
        let mut index = Index::default();
        let chunks: Vec<_> = (1..=4).map(|sequence| append(&mut index, sequence, 10, false)).collect();
        assert_eq!(index.rebuild(|id| (id.sequence() % 2 == 1).then_some((1000, Time(0)))), 20);
        assert_eq!([5, 15, 35].map(|it| index.chunk_from(it)), [Some(chunks[0]), Some(chunks[2]), None]);
        assert_eq!(index.end_offset(), 40);
    }
}

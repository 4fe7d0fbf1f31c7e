//! An ordered set of message ids, shaped for a queue: ids join at the back and leave near the front.
//!
//! It takes about 0.1 bytes an id when the ids are evenly spaced, and one or two bytes otherwise.
//! A clone shares the packed ids, so a checkpoint can take one without holding up the engine.

pub(crate) mod block;

use std::collections::VecDeque;

use leveret_model::MessageId;
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use roaring::RoaringTreemap;

use self::block::{Block, Packed};
use crate::cpu_cache::prefetch;

const BLOCK_IDS: usize = 512;
/// How many blocks may be opened before those between the two ends are packed again.
const MAX_OPENED: u32 = 64;
/// An empty set keeps room for this many ids, so that a queue whose consumers keep up allocates nothing.
const IDLE_CAPACITY: usize = 32;

/// No block is empty, unless it is the only one.
#[derive(Clone, Debug, Default)]
pub(crate) struct IdSet {
    blocks: VecDeque<Block>,
    len: usize,
    opened: u32,
}

impl IdSet {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<MessageId> {
        self.blocks.front()?.first()
    }

    #[inline]
    pub fn prefetch_end(&self) {
        if let Some(Block::Open(ids)) = self.blocks.back() {
            let (front, _) = ids.as_slices();
            prefetch(&front[front.len()..]);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = MessageId> {
        self.blocks.iter().flat_map(Block::ids)
    }

    pub fn iter_from(&self, first: MessageId) -> impl Iterator<Item = MessageId> {
        self.blocks.range(self.position(first)..).flat_map(Block::ids).skip_while(move |&id| id < first)
    }

    /// The ids below `end`, highest first.
    pub fn iter_back_from(&self, end: MessageId) -> impl Iterator<Item = MessageId> {
        let blocks = self.blocks.iter().take(self.position(end) + 1).rev();
        blocks.flat_map(|block| block.ids().collect::<Vec<_>>().into_iter().rev()).filter(move |&id| id < end)
    }

    pub fn contains(&self, id: MessageId) -> bool {
        self.blocks.get(self.position(id)).is_some_and(|block| block.contains(id))
    }

    /// The first block that does not end before `id`.
    fn position(&self, id: MessageId) -> usize {
        self.blocks.partition_point(|block| block.last() < Some(id))
    }

    /// Returns false if the id was there already.
    #[inline(always)]
    pub fn insert(&mut self, id: MessageId) -> bool {
        let is_appended = match self.blocks.back_mut() {
            Some(Block::Packed(packed)) => packed.push_dense(id),
            Some(Block::Open(ids)) if ids.len() < BLOCK_IDS && ids.back() < Some(&id) => {
                ids.push_back(id);
                true
            }
            _ => false,
        };
        self.len += usize::from(is_appended);
        is_appended || self.insert_elsewhere(id)
    }

    #[inline(never)]
    fn insert_elsewhere(&mut self, id: MessageId) -> bool {
        match self.blocks.back_mut() {
            Some(back) if back.last() >= Some(id) => return self.insert_within(id),
            Some(back) if back.len() < BLOCK_IDS => back.open().push_back(id),
            _ => self.begin_block(id),
        }
        self.len += 1;
        true
    }

    fn begin_block(&mut self, id: MessageId) {
        match self.blocks.len() {
            0 => self.blocks.reserve_exact(1),
            1 => {}
            count => self.blocks[count - 1].pack(),
        }
        self.blocks.push_back(Block::Packed(Packed::new(&[id])));
    }

    fn insert_within(&mut self, id: MessageId) -> bool {
        let position = self.position(id);
        let ids = self.open(position);
        let Err(index) = ids.binary_search(&id) else { return false };
        ids.insert(index, id);
        if ids.len() >= 2 * BLOCK_IDS {
            let later = ids.split_off(BLOCK_IDS);
            self.blocks.insert(position + 1, Block::Open(later));
            self.opened += 1;
        }
        self.len += 1;
        true
    }

    /// Returns false if the id was not there.
    #[inline(always)]
    pub fn remove(&mut self, id: MessageId) -> bool {
        let is_popped = match self.blocks.front_mut() {
            _ if self.len == 0 => return false,
            Some(Block::Packed(packed)) => packed.pop_dense(id),
            Some(Block::Open(ids)) => ids.len() > 1 && ids.pop_front_if(|first| *first == id).is_some(),
            None => false,
        };
        self.len -= usize::from(is_popped);
        is_popped || self.remove_elsewhere(id)
    }

    #[inline(never)]
    fn remove_elsewhere(&mut self, id: MessageId) -> bool {
        let position = if self.first() >= Some(id) { 0 } else { self.position(id) };
        if self.blocks.get(position).is_none_or(|block| block.first() > Some(id)) {
            return false;
        }
        let ids = self.open(position);
        let Ok(index) = ids.binary_search(&id) else { return false };
        ids.remove(index);
        self.removed_from(position);
        true
    }

    #[inline]
    fn removed_from(&mut self, position: usize) {
        self.len -= 1;
        if self.blocks[position].len() > 0 {
            return;
        }
        if self.len > 0 {
            self.blocks.remove(position);
        } else {
            self.blocks[0].open().shrink_to(IDLE_CAPACITY);
            self.blocks.shrink_to(1);
        }
    }

    fn open(&mut self, position: usize) -> &mut VecDeque<MessageId> {
        if position > 0 && matches!(self.blocks[position], Block::Packed(_)) {
            self.opened += 1;
        }
        if self.opened > MAX_OPENED {
            self.opened = 0;
            self.blocks.iter_mut().skip(1).rev().skip(1).for_each(Block::pack);
        }
        self.blocks[position].open()
    }

    /// The sequence numbers of the stored ids, or of the transient ones.
    pub fn sequences(&self, stored: bool) -> RoaringTreemap {
        let mut sequences = RoaringTreemap::new();
        for block in &self.blocks {
            if let (true, Some(first), Some(last)) = (block.is_dense(), block.first(), block.last()) {
                if first.is_stored() == stored {
                    sequences.insert_range(first.sequence()..=last.sequence());
                }
            } else {
                sequences.extend(block.ids().filter(|id| id.is_stored() == stored).map(MessageId::sequence));
            }
        }
        sequences
    }
}

impl FromIterator<MessageId> for IdSet {
    fn from_iter<I: IntoIterator<Item = MessageId>>(ids: I) -> Self {
        let mut set = Self::default();
        for id in ids {
            set.insert(id);
        }
        set
    }
}

/// Leaves out the transient ids, which mean nothing after a restart.
impl<C> Encode<C> for IdSet {
    fn encode<W: Write>(
        &self,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        // A list of them would take as much memory again as the set.
        encoder.array(self.blocks.iter().filter(|block| block.has_stored()).count() as u64)?;
        self.blocks.iter().filter_map(Block::stored).try_for_each(|block| block.encode(encoder, context))
    }
}

impl<C> Decode<'_, C> for IdSet {
    fn decode(decoder: &mut Decoder<'_>, context: &mut C) -> Result<Self, decode::Error> {
        let packed = Vec::<Packed>::decode(decoder, context)?;
        let are_sound = packed.iter().all(Packed::is_sound);
        let blocks: VecDeque<_> = packed.into_iter().map(Block::Packed).collect();
        if !are_sound || !blocks.iter().is_sorted_by(|earlier, later| earlier.last() < later.first()) {
            return Err(decode::Error::message("a set of message ids contradicts itself"));
        }
        Ok(Self { len: blocks.iter().map(Block::len).sum(), blocks, opened: 0 })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use leveret_model::Name;

    #[test]
    fn behaves_as_a_plain_set() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut plain, mut newest) = (IdSet::default(), BTreeSet::new(), 1);
            let (widest_step, appends) = ([0, 3, 5000][seed as usize % 3], random.u32(35..90));
            for _ in 0..60_000 {
                let id = match random.u32(0..100) {
                    directory if directory < appends => {
                        newest += 2 + random.u64(0..=widest_step);
                        MessageId(newest)
                    }
                    directory if directory % 2 == 0 => plain.first().copied().unwrap_or_default(),
                    _ => MessageId(random.u64(0..=newest)),
                };
                assert_eq!(set.contains(id), plain.contains(&id), "seed {seed}");
                if id.0 == newest || random.u32(0..8) == 0 {
                    assert_eq!(set.insert(id), plain.insert(id), "seed {seed}");
                } else {
                    assert_eq!(set.remove(id), plain.remove(&id), "seed {seed}");
                }
                assert_eq!((set.len(), set.first()), (plain.len(), plain.first().copied()), "seed {seed}");
            }
            let middle = MessageId(newest / 2);
            assert!(set.iter_from(middle).eq(plain.range(middle..).copied()), "seed {seed}");
            let stored = || plain.iter().copied().filter(|id| id.is_stored());
            assert!(set.sequences(true).iter().eq(stored().map(MessageId::sequence)), "seed {seed}");
            let restored: IdSet = minicbor::decode(&minicbor::to_vec(&set).unwrap()).unwrap();
            assert!(restored.iter().eq(stored()), "seed {seed}");
        }
    }

    #[test]
    fn consecutive_ids_may_join_and_leave_at_the_ends_and_in_between() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut plain, mut sequence) = (IdSet::default(), BTreeSet::new(), 0);
        for _ in 0..200 {
            let stored = random.bool();
            for _ in 0..random.u32(..1500) {
                sequence += 1;
                assert!(
                    set.insert(MessageId::new(sequence, stored))
                        && plain.insert(MessageId::new(sequence, stored))
                );
            }
            for id in plain.iter().copied().take(random.usize(..1500)).collect::<Vec<_>>() {
                assert!(set.first() == Some(id) && set.remove(id) && plain.remove(&id));
            }
            let other = MessageId::new(sequence.saturating_sub(random.u64(..600)), stored);
            assert_eq!(set.remove(other), plain.remove(&other));
            assert!(set.len() == plain.len() && set.iter().eq(plain.iter().copied()));
            let restored: IdSet = minicbor::decode(&minicbor::to_vec(&set).unwrap()).unwrap();
            assert!(restored.iter().eq(plain.iter().copied().filter(|id| id.is_stored())));
        }
    }

    #[test]
    fn a_million_consecutive_arrivals_take_little_room() {
        let set: IdSet = (0..1_000_000).map(|sequence| MessageId::new(sequence, true)).collect();
        assert!(minicbor::to_vec(&set).unwrap().len() < 50_000);
        assert_eq!((set.sequences(true).len(), set.sequences(false).len()), (1_000_000, 0));
    }

    #[test]
    fn blocks_that_contradict_themselves_are_refused() {
        // First, last, length, steps, and how many are stored.
        type Fields = (u64, u64, u32, Option<Name>, u32);
        let decode = |blocks: &[Fields]| minicbor::decode::<IdSet>(&minicbor::to_vec(blocks).unwrap());
        let steps = |bytes: &[u8]| Some(Name::from(bytes));
        assert_eq!(decode(&[(1, 5, 3, None, 3), (7, 13, 3, steps(&[2, 4]), 3)]).unwrap().len(), 6);
        for blocks in [
            vec![(1, 1, 0, None, 0)],
            vec![(5, 1, 3, None, 3)],
            vec![(1, u64::MAX, u32::MAX, None, u32::MAX)],
            vec![(1, 5, 3, steps(&[0, 4]), 3)],
            vec![(1, 5, 3, steps(&[2, 4]), 3)],
            vec![(7, 7, 1, None, 1), (1, 1, 1, None, 1)],
        ] {
            assert!(decode(&blocks).is_err(), "{blocks:?}");
        }
    }
}

//! A blocked Bloom filter. A key sets one bit in each of the eight words of one block, so that a test touches
//! one cache line. About one absent key in a thousand passes.

use crate::encoding::{Decoder, put_u64s};

/// 16 bits a key.
const KEYS_PER_BLOCK: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Block([u64; 8]);

impl Block {
    /// The bits of one key, which are the same in every filter.
    #[inline]
    pub fn of(key: u64) -> Self {
        // The keys of one block share their high bits, so those are mixed with the low ones.
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(std::array::from_fn(|word| 1 << ((mixed >> (16 + 6 * word)) & 63)))
    }

    #[inline]
    pub fn contains(&self, bits: &Self) -> bool {
        self.0.iter().zip(&bits.0).fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0
    }

    /// Brings blocks into the processor's cache. In so short a loop their misses overlap.
    #[inline]
    pub fn fetch(blocks: &[&Self]) {
        std::hint::black_box(blocks.iter().fold(0, |sum, block| sum ^ block.0[0]));
    }
}

pub struct Filter(Box<[Block]>);

impl Filter {
    /// Takes each key with its `prefix`: 32 uniform bits, which choose the block.
    pub fn new(keys: impl ExactSizeIterator<Item = (u64, u32)>) -> Self {
        let mut filter = Self(vec![Block::default(); keys.len().div_ceil(KEYS_PER_BLOCK)].into());
        for (key, prefix) in keys {
            let block = &mut filter.0[filter.position(prefix)];
            block.0.iter_mut().zip(Block::of(key).0).for_each(|(word, bit)| *word |= bit);
        }
        filter
    }

    #[inline]
    pub fn block(&self, prefix: u32) -> &Block {
        self.0.get(self.position(prefix)).unwrap_or(&Block([0; 8]))
    }

    #[inline]
    fn position(&self, prefix: u32) -> usize {
        ((u64::from(prefix) * self.0.len() as u64) >> 32) as usize
    }

    pub fn encode(&self, bytes: &mut Vec<u8>) {
        put_u64s(bytes, self.0.iter().flat_map(|block| block.0));
    }

    pub fn decode(Decoder(bytes): Decoder<'_>) -> Option<Self> {
        let (blocks, rest) = bytes.as_chunks::<{ size_of::<Block>() }>();
        let decode =
            |block: &[u8]| Block(std::array::from_fn(|word| u64::from_le_bytes(block.as_chunks().0[word])));
        rest.is_empty().then(|| Self(blocks.iter().map(|block| decode(block)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_its_keys_and_few_others() {
        let mut random = fastrand::Rng::with_seed(1);
        let keys: Vec<_> =
            (0..120_000).map(|_| random.u64(..)).map(|key| (key, (key >> 32) as u32)).collect();
        let (held, absent) = keys.split_at(20_000);
        let filter = Filter::new(held.iter().copied());
        let passing = |keys: &[(u64, u32)]| {
            keys.iter().filter(|(key, prefix)| filter.block(*prefix).contains(&Block::of(*key))).count()
        };
        assert_eq!(passing(held), held.len());
        assert!(passing(absent) < 150);
    }
}

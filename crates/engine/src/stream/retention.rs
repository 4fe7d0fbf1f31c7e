//! How much of its past a stream keeps. It drops whole blocks, and always keeps the newest.

use leveret_model::{Table, Time, Value};

use super::block::Block;
use super::index::Index;
use crate::catalog::arguments::queue::MAX_LENGTH_BYTES;
use crate::catalog::arguments::stream::{MAX_AGE, MAX_SEGMENT_BYTES, age_ms};

/// A seek by time reads at most one block.
const BLOCK_BYTES: u64 = 512 << 10;
/// A block covers at most this share of the greatest age, so that a slow stream keeps little more than it must.
const BLOCKS_PER_AGE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Retention {
    pub max_bytes: Option<u64>,
    pub max_age_ms: Option<u64>,
    block_bytes: u64,
}

impl Retention {
    pub fn new(arguments: Table<'_>) -> Self {
        let bytes = |name| arguments.get(name).and_then(Value::as_integer).and_then(|it| it.try_into().ok());
        Self {
            max_bytes: bytes(MAX_LENGTH_BYTES),
            max_age_ms: arguments.get(MAX_AGE).and_then(age_ms),
            block_bytes: bytes(MAX_SEGMENT_BYTES).map_or(BLOCK_BYTES, |it: u64| it.min(BLOCK_BYTES)),
        }
    }

    /// Whether a chunk that arrives now goes into a new block.
    #[inline]
    pub fn ends(&self, last: &Block, now: Time) -> bool {
        last.bytes >= self.block_bytes
            || self.max_age_ms.is_some_and(|ms| last.first_time.plus_ms(ms / BLOCKS_PER_AGE) < now)
    }

    /// The first offset that stays. What stays has at least `max_bytes`, unless age takes more.
    pub fn first_kept(&self, index: &Index, now: Time) -> u64 {
        let (mut bytes, mut blocks) = (index.extent().bytes, index.blocks());
        let is_kept = |block: &&Block| {
            bytes -= block.bytes;
            self.max_bytes.is_none_or(|max| bytes < max) && self.deadline(block) > now
        };
        blocks.find(is_kept).or(index.last_block()).map_or(index.end_offset(), |block| block.first_offset)
    }

    /// When age takes the next block.
    pub fn next_deadline(&self, index: &Index) -> Time {
        index.blocks().next().filter(|_| index.blocks().len() > 1).map_or(Time::NEVER, |it| self.deadline(it))
    }

    fn deadline(&self, block: &Block) -> Time {
        self.max_age_ms.map_or(Time::NEVER, |ms| block.last_time.plus_ms(ms))
    }
}

//! A run is cut into parts by the high bits of its keys. Each part has a filter and a list of pages of its
//! own, so that a writer holds those of one part only, and knows how many keys a filter is for.
//!
//! ```text
//! part     its pages, then its summary
//! page     rows of about 4 KiB; their CRC-32, u32
//! summary  a varint: the number of pages; for each the prefix of its first key, u32, and its size, a varint;
//!          the filter's blocks; the CRC-32 of all that, u32
//! ```

use std::ops::Range;

use super::filter::Filter;
use crate::encoding::{Decoder, put_varint, verify_checksum, write_checksum};

const KEYS_PER_PART: u64 = 32 << 10;

/// How many high bits of a key choose its part.
#[derive(Clone, Copy)]
pub struct Split(u32);

impl Split {
    const MAX_BITS: u32 = 16;

    pub fn for_keys(count: u64) -> Self {
        Self((count / KEYS_PER_PART).next_power_of_two().ilog2().min(Self::MAX_BITS))
    }

    pub fn into_parts(count: usize) -> Option<Self> {
        (count.is_power_of_two() && count.ilog2() <= Self::MAX_BITS).then(|| Self(count.ilog2()))
    }

    pub fn parts(self) -> usize {
        1 << self.0
    }

    /// A key's part, and its *prefix*: the 32 bits after those that chose the part.
    #[inline]
    pub fn locate(self, key: u64) -> (usize, u32) {
        let high = key >> (32 - self.0);
        ((high >> 32) as usize, high as u32)
    }
}

pub struct Part {
    pub filter: Filter,
    /// The prefix of each page's first key.
    prefixes: Box<[u32]>,
    /// Where each page starts, and where the last one ends.
    offsets: Box<[u64]>,
}

impl Part {
    /// The summary of pages with these prefixes and sizes.
    pub fn encode(bytes: &mut Vec<u8>, pages: &[(u32, usize)], filter: &Filter) {
        let start = bytes.len();
        put_varint(bytes, pages.len() as u64);
        for (prefix, size) in pages {
            bytes.extend_from_slice(&prefix.to_le_bytes());
            put_varint(bytes, *size as u64);
        }
        filter.encode(bytes);
        bytes.extend_from_slice(&[0; 4]);
        write_checksum(&mut bytes[start..]);
    }

    /// `pages` is where the part's pages lie in the file.
    pub fn decode(summary: &[u8], pages: Range<u64>) -> Option<Self> {
        let mut decoder = Decoder(verify_checksum(summary)?);
        let count = usize::try_from(decoder.varint()?).ok().filter(|count| *count < summary.len())?;
        let (mut prefixes, mut offsets) = (Vec::with_capacity(count), Vec::with_capacity(count + 1));
        let mut end = pages.start;
        offsets.push(end);
        for _ in 0..count {
            prefixes.push(decoder.u32()?);
            end = end.checked_add(decoder.varint()?)?;
            offsets.push(end);
        }
        let filter = Filter::decode(decoder)?;
        (end == pages.end).then(|| Self { filter, prefixes: prefixes.into(), offsets: offsets.into() })
    }

    pub fn page(&self, number: usize) -> Option<Range<u64>> {
        Some(*self.offsets.get(number)?..*self.offsets.get(number + 1)?)
    }

    /// The pages that may hold a key with this prefix. Its rows may begin in the page before the first that it
    /// heads.
    pub fn pages_for(&self, prefix: u32) -> impl Iterator<Item = Range<u64>> {
        let first = self.prefixes.partition_point(|other| *other < prefix).saturating_sub(1);
        let end = self.prefixes.partition_point(|other| *other <= prefix);
        (first..end).filter_map(|number| self.page(number))
    }
}

//! Which keys are still needed.

use std::ops::RangeInclusive;

use roaring::{RoaringBitmap, RoaringTreemap};

use crate::name::Keys;
use crate::table::{Row, Table};

pub struct Liveness<'a> {
    /// The live keys' low halves, by their high half.
    bitmaps: Vec<(u32, &'a RoaringBitmap)>,
    last_key: u64,
}

impl<'a> Liveness<'a> {
    pub fn new(live: &'a RoaringTreemap, last_key: u64) -> Self {
        Self { bitmaps: live.bitmaps().collect(), last_key }
    }

    /// Whether the live set is recent enough to judge all these keys. Later ones are live without being in
    /// it.
    pub fn covers(&self, keys: Keys) -> bool {
        keys.count == 0 || keys.end.saturating_sub(1) <= self.last_key
    }

    /// How many live keys lie in the range of `keys`.
    pub fn count(&self, keys: Keys) -> u64 {
        self.parts(keys).map(|(_, bitmap, range)| bitmap.range_cardinality(range)).sum()
    }

    pub fn rows(&self, keys: Keys, table: &Table) -> impl Iterator<Item = Row> {
        // Most live keys in the range may be those of other files. So the shorter list is walked.
        let walks_table = self.count(keys) > table.count();
        let by_row = walks_table.then(|| table.rows_from(keys.start).filter(|row| self.contains(row.key)));
        let mut cursor = table.cursor();
        let by_key = (!walks_table).then(|| self.among(keys).filter_map(move |key| cursor.find(key)));
        by_row.into_iter().flatten().chain(by_key.into_iter().flatten())
    }

    fn contains(&self, key: u64) -> bool {
        let half = self.bitmaps.binary_search_by_key(&((key >> 32) as u32), |(high, _)| *high);
        half.is_ok_and(|half| self.bitmaps[half].1.contains(key as u32))
    }

    pub fn last_key(&self) -> u64 {
        self.last_key
    }

    /// The live keys in the range of `keys`, in order.
    pub fn among(&self, keys: Keys) -> impl Iterator<Item = u64> {
        self.parts(keys)
            .flat_map(|(base, bitmap, range)| bitmap.range(range).map(move |low| base + u64::from(low)))
    }

    fn parts(&self, keys: Keys) -> impl Iterator<Item = (u64, &RoaringBitmap, RangeInclusive<u32>)> {
        self.bitmaps.iter().filter_map(move |(high, bitmap)| {
            let base = u64::from(*high) << 32;
            let first = keys.start.max(base);
            let last = keys.end.checked_sub(1)?.min(base + u64::from(u32::MAX));
            (keys.count > 0 && first <= last).then_some((base, *bitmap, first as u32..=last as u32))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_across_the_halves_of_a_key() {
        let edge = 1 << 32;
        let live = RoaringTreemap::from_iter([3, edge - 2, edge - 1, edge, edge + 5, 9 * edge]);
        let liveness = Liveness::new(&live, 9 * edge);
        assert_eq!(liveness.count(Keys { start: edge - 1, end: edge + 5, count: 6 }), 2);
        assert_eq!(liveness.count(Keys { start: 0, end: u64::MAX, count: 6 }), 6);
        assert_eq!(liveness.count(Keys::none(3)), 0);
    }
}

//! Which offsets of a stream in RabbitMQ have been copied. There, a stored offset or a new segment uses up an offset, so
//! the copies have other numbers.

use std::ops::Range;

use minicbor::{Decode, Encode};

const MAX_RUNS: usize = 4096;

/// Messages with consecutive offsets.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
struct Run {
    #[n(0)]
    first_offset: u64,
    /// How many messages were copied before it.
    #[n(1)]
    before: u64,
    #[n(2)]
    count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct OffsetMap {
    #[n(0)]
    runs: Vec<Run>,
}

impl OffsetMap {
    pub(super) fn last(&self) -> Option<u64> {
        self.runs.last().map(|run| run.first_offset + run.count - 1)
    }

    /// The offsets up to the last copy that held no message which AMQP 0-9-1 can read.
    pub fn gaps(&self) -> u64 {
        let ends = self.runs.first().zip(self.runs.last());
        ends.map_or(0, |(first, last)| last.first_offset - first.first_offset - last.before)
    }

    /// They are above all before them. When there are too many runs, every other of the older half is forgotten.
    pub(super) fn push(&mut self, offsets: Range<u64>) {
        let (offset, count) = (offsets.start, offsets.end - offsets.start);
        match self.runs.last_mut() {
            Some(run) if run.first_offset + run.count == offset => run.count += count,
            last => {
                let before = last.map_or(0, |run| run.before + run.count);
                self.runs.push(Run { first_offset: offset, before, count });
            }
        }
        if self.runs.len() > MAX_RUNS {
            let mut indexes = 0..;
            self.runs.retain(|_| indexes.next().is_some_and(|index| index >= MAX_RUNS / 2 || index % 2 == 0));
        }
    }

    /// How many copies have an offset up to this one. For a forgotten run it is too low, so a consumer repeats a few
    /// messages and misses none.
    pub(super) fn count_through(&self, offset: u64) -> u64 {
        let earlier = &self.runs[..self.runs.partition_point(|run| run.first_offset <= offset)];
        earlier
            .last()
            .map_or(0, |run| run.before + run.count.min((offset - run.first_offset).saturating_add(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_maps_to_the_number_of_copies_up_to_it() {
        let mut map = OffsetMap::default();
        [5..6, 6..7, 9..11].into_iter().for_each(|offsets| map.push(offsets));
        assert_eq!([4, 5, 6, 8, 9, u64::MAX].map(|it| map.count_through(it)), [0, 1, 2, 2, 3, 4]);
        assert_eq!((map.last(), map.gaps()), (Some(10), 2));
    }

    #[test]
    fn with_too_many_gaps_it_stays_small_and_never_counts_too_many() {
        let mut map = OffsetMap::default();
        (0..50_000).for_each(|number| map.push(number * 2..number * 2 + 1));
        assert!(map.runs.len() <= MAX_RUNS);
        assert!((0..50_000).all(|number| map.count_through(number * 2) <= number + 1));
        assert_eq!((map.count_through(99_000), map.gaps()), (49_501, 49_999));
    }
}

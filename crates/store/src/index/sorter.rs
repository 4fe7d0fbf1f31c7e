//! Sorts the rows of one `add`. A plain vector of a million would take 56 MB, so they wait encoded, in buckets
//! by the high bits of their keys. One bucket at a time is decoded, and sorted within the processor's cache.

use super::row::{Codec, Row};
use crate::encoding::Decoder;
use crate::error::Error;

const BUCKET_BITS: u32 = 9;

#[derive(Clone, Default)]
struct Bucket<'a> {
    codec: Codec,
    /// A row with a value has one byte in its place.
    rows: Vec<u8>,
    values: Vec<&'a [u8]>,
}

pub struct Sorter<'a> {
    buckets: Vec<Bucket<'a>>,
    pub count: u64,
}

impl<'a> Sorter<'a> {
    pub fn new(rows: impl Iterator<Item = Row<'a>>) -> Self {
        let (mut buckets, mut count) = (vec![Bucket::default(); 1 << BUCKET_BITS], 0);
        rows.for_each(|mut row| {
            let bucket = &mut buckets[(row.key >> (64 - BUCKET_BITS)) as usize];
            if !row.value.is_empty() {
                bucket.values.push(std::mem::replace(&mut row.value, &[0]));
            }
            bucket.codec.put(&mut bucket.rows, row);
            count += 1;
        });
        Self { buckets, count }
    }

    /// Visits the rows in the order of their ids.
    pub fn walk(&self, mut visit: impl FnMut(Row<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let (mut rows, mut order) = (Vec::new(), Vec::new());
        for bucket in &self.buckets {
            bucket.decode(&mut rows);
            // Plain numbers sort several times faster than rows: the high bits of a key, over its row's position.
            let low = (rows.len() as u64).next_power_of_two() - 1;
            order.clear();
            order.extend(rows.iter().zip(0..).map(|(row, position)| (row.key & !low) | position));
            order.sort_unstable();
            let row = |number: &u64| &rows[(number & low) as usize];
            for ties in order.chunk_by_mut(|left, right| left & !low == right & !low) {
                ties.sort_unstable_by_key(|number| row(number).row_id());
                ties.iter().try_for_each(|number| visit(*row(number)))?;
            }
        }
        Ok(())
    }
}

impl Bucket<'_> {
    fn decode<'a>(&'a self, rows: &mut Vec<Row<'a>>) {
        let (mut codec, mut decoder, mut values) =
            (Codec::default(), Decoder(&self.rows), self.values.iter());
        rows.clear();
        while let Some(mut row) = codec.take(&mut decoder) {
            if !row.value.is_empty() {
                row.value = values.next().expect("each stand-in has its value");
            }
            rows.push(row);
        }
    }
}

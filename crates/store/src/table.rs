//! A segment's table: the key, offset and size of each of its bodies, in about two bytes a body.
//!
//! ```text
//! file     "LVRTTABL", then as u64: sequence of the segment, rows, sum of their sizes, end key, end offset;
//!          a restart point for every 64 rows; the rows; the CRC-32 of all that, u32
//! restart  as u64: the key and the offset of its first row, and that row's position among the rows' bytes
//! row      a varint: size * 2 + j. If j is 1, two more follow: the keys and the bytes that were skipped
//!          since the row before, or since the restart point
//! ```

use std::ops::Range;

use crate::encoding::{Decoder, put_u64s, put_varint, verify_checksum, write_checksum};

const MAGIC: &[u8] = b"LVRTTABL";
const ROWS_PER_RESTART_POINT: u64 = 64;

/// Where a body's frame lies in its segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: u64,
    pub offset: u64,
    pub size: u32,
}

impl Row {
    pub fn end(&self) -> u64 {
        self.offset + u64::from(self.size)
    }
}

#[derive(Clone, Copy, Default)]
struct RestartPoint {
    key: u64,
    offset: u64,
    position: u64,
}

#[derive(Clone, Default)]
pub struct Table {
    restart_points: Vec<RestartPoint>,
    rows: Vec<u8>,
    count: u64,
    frames_bytes: u64,
    end_key: u64,
    end_offset: u64,
}

impl Table {
    /// Keys and offsets must rise.
    pub fn push(&mut self, row: Row) {
        if self.count.is_multiple_of(ROWS_PER_RESTART_POINT) {
            self.restart_points.push(RestartPoint {
                key: row.key,
                offset: row.offset,
                position: self.rows.len() as u64,
            });
            (self.end_key, self.end_offset) = (row.key, row.offset);
        }
        let skipped = [row.key - self.end_key, row.offset - self.end_offset];
        let jumps = skipped != [0, 0];
        put_varint(&mut self.rows, u64::from(row.size) * 2 + u64::from(jumps));
        if jumps {
            skipped.into_iter().for_each(|gap| put_varint(&mut self.rows, gap));
        }
        self.count += 1;
        self.frames_bytes += u64::from(row.size);
        (self.end_key, self.end_offset) = (row.key + 1, row.end());
    }

    /// Leaves out a row whose key does not rise, or is not among `keys`.
    pub fn push_within(&mut self, row: Row, keys: Range<u64>) {
        if row.key >= self.end_key && keys.contains(&row.key) {
            self.push(row);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.rows_from(0).map(|row| row.key)
    }

    /// The rows whose keys are `key` or higher.
    pub fn rows_from(&self, key: u64) -> impl Iterator<Item = Row> {
        let first = self.restart_points.partition_point(|point| point.key <= key).saturating_sub(1);
        let rows = (first..self.restart_points.len()).flat_map(|number| {
            let mut cursor = self.cursor();
            cursor.go_to(number);
            std::iter::from_fn(move || cursor.next_row())
        });
        rows.skip_while(move |row| row.key < key)
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn frames_bytes(&self) -> u64 {
        self.frames_bytes
    }

    pub fn first_key(&self) -> Option<u64> {
        self.restart_points.first().map(|restart_point| restart_point.key)
    }

    /// The key after the last one.
    pub fn end_key(&self) -> u64 {
        self.end_key
    }

    /// The offset after the last frame.
    pub fn end_offset(&self) -> u64 {
        self.end_offset
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.rows.capacity() + self.restart_points.capacity() * size_of::<RestartPoint>()
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { table: self, next_restart_point: 0, rows: Decoder(&[]), key: u64::MAX, offset: 0 }
    }

    pub fn encode(&self, sequence: u64) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        put_u64s(&mut bytes, [sequence, self.count, self.frames_bytes, self.end_key, self.end_offset]);
        put_u64s(
            &mut bytes,
            self.restart_points.iter().flat_map(|point| [point.key, point.offset, point.position]),
        );
        bytes.extend_from_slice(&self.rows);
        bytes.extend_from_slice(&[0; 4]);
        write_checksum(&mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8], sequence: u64) -> Option<Self> {
        let mut decoder = Decoder(verify_checksum(bytes)?.strip_prefix(MAGIC)?);
        if decoder.u64()? != sequence {
            return None;
        }
        let (count, frames_bytes) = (decoder.u64()?, decoder.u64()?);
        let (end_key, end_offset) = (decoder.u64()?, decoder.u64()?);
        let restart_points = (0..count.div_ceil(ROWS_PER_RESTART_POINT))
            .map(|_| {
                Some(RestartPoint { key: decoder.u64()?, offset: decoder.u64()?, position: decoder.u64()? })
            })
            .collect::<Option<_>>()?;
        Some(Self { restart_points, rows: decoder.0.to_vec(), count, frames_bytes, end_key, end_offset })
    }
}

/// Finds rows, fastest when their keys ascend.
pub struct Cursor<'a> {
    table: &'a Table,
    next_restart_point: usize,
    /// What is left of the rows under the current restart point.
    rows: Decoder<'a>,
    /// The key and the offset that follow the last row read.
    key: u64,
    offset: u64,
}

impl Cursor<'_> {
    pub fn find(&mut self, key: u64) -> Option<Row> {
        let restart_points = &self.table.restart_points;
        if key < self.key || restart_points.get(self.next_restart_point).is_some_and(|next| next.key <= key) {
            self.go_to(
                restart_points.partition_point(|restart_point| restart_point.key <= key).checked_sub(1)?,
            )?;
        }
        loop {
            let before = (self.rows.0, self.key, self.offset);
            let row = self.next_row()?;
            if row.key == key {
                return Some(row);
            }
            if row.key > key {
                // The next key may be this row's.
                (self.rows.0, self.key, self.offset) = before;
                return None;
            }
        }
    }

    fn go_to(&mut self, number: usize) -> Option<()> {
        let Table { restart_points, rows, .. } = self.table;
        let restart_point = restart_points.get(number)?;
        let end = restart_points.get(number + 1).map_or(rows.len(), |next| next.position as usize);
        self.rows = Decoder(rows.get(restart_point.position as usize..end)?);
        (self.next_restart_point, self.key, self.offset) =
            (number + 1, restart_point.key, restart_point.offset);
        Some(())
    }

    fn next_row(&mut self) -> Option<Row> {
        let first = self.rows.varint()?;
        let mut row = Row { key: self.key, offset: self.offset, size: u32::try_from(first / 2).ok()? };
        if first % 2 == 1 {
            row.key = row.key.checked_add(self.rows.varint()?)?;
            row.offset = row.offset.checked_add(self.rows.varint()?)?;
        }
        self.key = row.key.checked_add(1)?;
        self.offset = row.offset.checked_add(row.size.into()).filter(|end| *end < 1 << 62)?;
        Some(row)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn finds_what_a_map_finds_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut map) = (Table::default(), BTreeMap::new());
        let (mut key, mut offset) = (5, 4096);
        for _ in 0..1000 {
            let row = Row { key, offset, size: random.u32(16..400) };
            table.push(row);
            map.insert(key, row);
            key += 1 + random.u64(..4) / 3 * random.u64(..9);
            offset = row.end() + random.u64(..4) / 3 * 64;
        }
        let table = Table::decode(&table.encode(7), 7).unwrap();
        let mut cursor = table.cursor();
        for key in (0..key + 9).chain((0..5000).map(|_| random.u64(..key + 9))).chain([u64::MAX, 5, 5]) {
            assert_eq!(cursor.find(key), map.get(&key).copied());
        }
    }

    #[test]
    fn the_table_of_another_segment_is_refused() {
        assert!(Table::decode(&Table::default().encode(7), 8).is_none());
    }

    #[test]
    fn noise_under_a_good_checksum_causes_no_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut table = Table::default();
        (0..200).for_each(|key| table.push(Row { key: key * 2, offset: key * 99, size: 50 }));
        for _ in 0..2000 {
            let mut bytes = table.encode(1);
            let start = random.usize(16..bytes.len() - 12);
            bytes[start..start + random.usize(1..12)].fill(random.u8(..) | 0x80);
            write_checksum(&mut bytes);
            if let Some(table) = Table::decode(&bytes, 1) {
                let mut cursor = table.cursor();
                (0..400).step_by(7).for_each(|key| _ = cursor.find(key));
            }
        }
    }
}

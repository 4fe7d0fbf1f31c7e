//! A view of part of a file, read in whole blocks so that it works with direct I/O.

use std::ops::Range;

use crate::buffer::{AlignedBuffer, round_down, round_up};
use crate::directory::File;
use crate::entry::decode_frame;
use crate::error::Error;
use crate::table::Row;

/// Reading through a gap of this size costs less than a second read.
const MAX_GAP_BYTES: u64 = 16 << 10;
/// The most that one read fetches, unless a single body is larger.
const MAX_SPAN_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Window {
    buffer: AlignedBuffer,
    start: u64,
}

impl Window {
    /// The offset after the last byte in view.
    pub fn end(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    /// The part of `range` that is in view. The range must not start before the view.
    pub fn get(&self, range: Range<u64>) -> &[u8] {
        let position = |offset: u64| (offset.min(self.end()) - self.start) as usize;
        &self.buffer[position(range.start)..position(range.end)]
    }

    /// Whether the row's frame is in view, undamaged, and has the row's key.
    pub fn has_sound_frame(&self, row: &Row) -> bool {
        decode_frame(self.get(row.offset..row.end())).is_some_and(|(key, _)| key == row.key)
    }

    /// Reads `range` afresh, as far as the file has it.
    pub fn load(&mut self, file: &File, range: Range<u64>) -> Result<(), Error> {
        self.buffer.set_length(0);
        self.advance(file, range)
    }

    /// Moves forward to `range` in the same file, keeping the blocks that are in view already.
    pub fn advance(&mut self, file: &File, range: Range<u64>) -> Result<(), Error> {
        let start = round_down(range.start);
        let length = (round_up(range.end) - start) as usize;
        let kept = (round_down(self.end()).saturating_sub(start) as usize).min(self.buffer.len()).min(length);
        if kept > 0 {
            let from = (start - self.start) as usize;
            self.buffer.copy_within(from..from + kept, 0);
        }
        self.start = start;
        self.buffer.set_length(kept);
        let count = file.read_at(self.buffer.extend(length - kept), start + kept as u64)?;
        self.buffer.set_length(kept + count);
        Ok(())
    }

    /// Reads the first of `rows` and as many of the next as lie close behind it. Returns how many that is.
    pub fn load_rows(&mut self, file: &File, rows: impl IntoIterator<Item = Row>) -> Result<usize, Error> {
        let mut rows = rows.into_iter();
        let Some(first) = rows.next() else { return Ok(0) };
        let (mut end, mut count) = (first.end(), 1);
        for row in rows {
            if !(first.offset..=end + MAX_GAP_BYTES).contains(&row.offset)
                || row.end() - first.offset > MAX_SPAN_BYTES
            {
                break;
            }
            (end, count) = (end.max(row.end()), count + 1);
        }
        self.load(file, first.offset..end)?;
        Ok(count)
    }

    /// Gives back the memory that a large body needed.
    pub fn shrink(&mut self) {
        if self.buffer.capacity() as u64 > 2 * MAX_SPAN_BYTES {
            *self = Self::default();
        }
    }
}

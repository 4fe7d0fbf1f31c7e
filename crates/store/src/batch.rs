//! Entries that are staged in memory for one write.

use crate::buffer::AlignedBuffer;
use crate::entry::{self, Body, ENTRY_ALIGNMENT, FRAME_HEADER_BYTES, HEADER_BYTES, Header, Kind};
use crate::table::Row;

const MAX_PART_BYTES: usize = u32::MAX as usize;

pub struct TooLarge;

#[derive(Default)]
pub struct Batch {
    buffer: AlignedBuffer,
    /// Headers are encoded last, once the segment and so the salt are known.
    headers: Vec<(usize, Header)>,
    /// With offsets from the start of the batch.
    rows: Vec<Row>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.buffer.len() as u64
    }

    /// The key after the last staged one.
    pub fn end_key(&self) -> Option<u64> {
        self.rows.last().map(|row| row.key + 1)
    }

    /// The staged bodies, as they lie in a segment once the batch is written at `position`.
    pub fn rows_at(&self, position: u64) -> impl Iterator<Item = Row> {
        self.rows.iter().map(move |row| Row { offset: position + row.offset, ..*row })
    }

    /// Stages an entry whose keys rise from at least `lowest_key`. A failure stages nothing.
    pub fn push<'a>(
        &mut self,
        mut header: Header,
        mut lowest_key: u64,
        bodies: impl Iterator<Item = Body<'a>>,
        records: &[u8],
    ) -> Result<(), TooLarge> {
        if records.len() > MAX_PART_BYTES {
            return Err(TooLarge);
        }
        let (start, row_count) = (self.buffer.len(), self.rows.len());
        self.buffer.extend(HEADER_BYTES);
        for body in bodies {
            assert!((lowest_key..u64::MAX).contains(&body.key), "key {} does not rise", body.key);
            lowest_key = body.key + 1;
            let size = FRAME_HEADER_BYTES + body.parts[0].len() + body.parts[1].len();
            if size > MAX_PART_BYTES - header.frames_bytes as usize {
                self.buffer.set_length(start);
                self.rows.truncate(row_count);
                return Err(TooLarge);
            }
            self.add_frame(&mut header, body.key, size, |frame| entry::encode_frame(frame, &body));
        }
        self.end(start, header, records);
        Ok(())
    }

    /// Adds frames from another segment to the batch's only entry. The caller keeps them under 4 GiB.
    pub fn push_frames<'a>(&mut self, frames: impl Iterator<Item = (u64, &'a [u8])>) {
        let (start, mut header) = self.headers.pop().unwrap_or((0, Header::new(Kind::Bodies, 0, 0)));
        self.buffer.set_length(start + HEADER_BYTES + header.frames_bytes as usize);
        for (key, frame) in frames {
            self.add_frame(&mut header, key, frame.len(), |copy| copy.copy_from_slice(frame));
        }
        self.end(start, header, &[]);
    }

    fn add_frame(&mut self, header: &mut Header, key: u64, size: usize, fill: impl FnOnce(&mut [u8])) {
        self.rows.push(Row { key, offset: self.buffer.len() as u64, size: size as u32 });
        let frame = self.buffer.extend(size);
        fill(frame);
        header.digest = entry::add_to_digest(header.digest, frame);
        header.frames_bytes += size as u32;
        header.frame_count += 1;
    }

    fn end(&mut self, start: usize, mut header: Header, records: &[u8]) {
        self.buffer.extend(records.len()).copy_from_slice(records);
        self.buffer.pad(ENTRY_ALIGNMENT);
        header.records_bytes = records.len() as u32;
        header.records_checksum = crc32fast::hash(records);
        self.headers.push((start, header));
    }

    /// The bytes to write to a segment with this salt, padded to a multiple of `unit`.
    pub fn finish(&mut self, salt: u64, unit: usize) -> &[u8] {
        for (start, header) in &self.headers {
            self.buffer[*start..][..HEADER_BYTES].copy_from_slice(&header.encode(salt));
        }
        self.buffer.pad(unit);
        &self.buffer
    }

    /// Empties the batch, and gives its memory back if that has grown past `keep_bytes`.
    pub fn clear(&mut self, keep_bytes: usize) {
        if self.buffer.capacity() > keep_bytes {
            *self = Self::default();
        }
        self.buffer.set_length(0);
        self.headers.clear();
        self.rows.clear();
    }
}

//! Walks through the entries of a segment. It finds each by the salt that it starts with, so it passes
//! over padding and old contents, and finds its way again after damage.

use std::ops::Range;

use crate::buffer::BLOCK;
use crate::directory::File;
use crate::encoding::Decoder;
use crate::entry::{self, ENTRY_ALIGNMENT, HEADER_BYTES, Header, Kind};
use crate::error::Error;
use crate::format::VERSION;
use crate::name::Name;
use crate::segment::SegmentHeader;
use crate::table::Row;
use crate::window::Window;

const READ_BYTES: u64 = 1 << 20;

pub struct Scan<'a> {
    file: &'a File,
    window: &'a mut Window,
    pub size: u64,
    /// `None` if both copies are unreadable; the scan then finds nothing.
    pub segment_header: Option<SegmentHeader>,
    position: u64,
}

/// A place where an entry starts.
pub struct FoundEntry {
    pub offset: u64,
    /// `None` if it is torn or damaged.
    pub header: Option<Header>,
}

/// What the headers in a journal segment say, whatever became of their entries.
#[derive(Clone, Copy)]
pub struct Span {
    pub first_index: u64,
    /// The highest index that any of them calls synced.
    pub synced: u64,
    /// The offset after the last entry.
    pub end: u64,
}

impl Span {
    /// `None` if the segment has no entry.
    pub fn of(file: &File, sequence: u64) -> Result<Option<Self>, Error> {
        let (mut window, mut span) = (Window::default(), None);
        let mut scan = Scan::start(file, sequence, &mut window)?;
        scan.guess_segment_header();
        while let Some(FoundEntry { offset, header }) = scan.next_entry()? {
            let Some(header) = header.or_else(|| scan.correct_header(offset)) else { continue };
            if header.kind == Kind::Unused {
                break;
            }
            let span = span.get_or_insert(Self { first_index: header.next_index(), synced: 0, end: 0 });
            (span.synced, span.end) = (span.synced.max(header.synced), offset + header.entry_bytes());
        }
        Ok(span)
    }
}

impl<'a> Scan<'a> {
    pub fn start(file: &'a File, sequence: u64, window: &'a mut Window) -> Result<Self, Error> {
        window.load(file, 0..2 * BLOCK)?;
        let segment_header = SegmentHeader::decode(window.get(0..BLOCK), sequence);
        Ok(Self { file, window, size: file.size()?, segment_header, position: BLOCK })
    }

    /// As `start`, for a segment of any kind. The segment header of a stream file has its group for a sequence.
    pub fn of(file: &'a File, name: Name, window: &'a mut Window) -> Result<Self, Error> {
        let scan = Self::start(file, name.stream().map_or(name.sequence(), |name| name.group), window)?;
        Ok(Self { size: name.valid_bytes(scan.size), ..scan })
    }

    /// This, `guess_segment_header` and `is_unused` must be called before the first entry is read.
    pub fn has_both_segment_headers(&self) -> bool {
        self.segment_header
            .is_some_and(|segment_header| segment_header.is_twice_in(self.window.get(0..BLOCK)))
    }

    /// Takes the salt from the first header, if both segment headers are lost. Later ones could be those of an
    /// earlier use of the file, or part of a body.
    pub fn guess_segment_header(&mut self) {
        let first = self.window.get(BLOCK..2 * BLOCK);
        let salt = Decoder(first).u64().filter(|salt| Header::decode(first, *salt).is_some());
        self.segment_header = self.segment_header.or(salt.map(|salt| SegmentHeader {
            sequence: 0,
            salt,
            size: 0,
            version: VERSION,
        }));
    }

    pub fn is_unused(&self) -> bool {
        let first = self.segment_header.and_then(|segment_header| {
            Header::decode(self.window.get(BLOCK..2 * BLOCK), segment_header.salt)
        });
        first.is_some_and(|header| header.kind == Kind::Unused)
    }

    /// Corrects the bad header just found, if only one bit of it is wrong. The scan then goes on after its
    /// entry.
    pub fn correct_header(&mut self, offset: u64) -> Option<Header> {
        let header = Header::correct(self.window.get(offset..u64::MAX), self.segment_header?.salt)?;
        self.position = offset + header.entry_bytes();
        Some(header)
    }

    /// An entry must start at `offset`.
    pub fn skip_to(&mut self, offset: u64) {
        self.position = offset;
    }

    /// Part of the entry whose contents have just been read.
    pub fn in_view(&self, range: Range<u64>) -> &[u8] {
        self.window.get(range)
    }

    pub fn next_entry(&mut self) -> Result<Option<FoundEntry>, Error> {
        let Some(SegmentHeader { salt, .. }) = self.segment_header else { return Ok(None) };
        loop {
            let offset = self.position;
            let bytes = self.view(offset, HEADER_BYTES as u64)?;
            let (words, _) = bytes.as_chunks::<ENTRY_ALIGNMENT>();
            // One flipped bit in the salt must not hide an entry.
            let is_salt = |word: &[u8; 8]| {
                let difference = u64::from_le_bytes(*word) ^ salt;
                difference & difference.wrapping_sub(1) == 0
            };
            match words.iter().position(is_salt) {
                Some(0) => {
                    let header = Header::decode(bytes, salt);
                    self.position += header.map_or(HEADER_BYTES as u64, |header| header.entry_bytes());
                    return Ok(Some(FoundEntry { offset, header }));
                }
                None if words.is_empty() => return Ok(None),
                found => self.position += (found.unwrap_or(words.len()) * ENTRY_ALIGNMENT) as u64,
            }
        }
    }

    /// Puts the undamaged bodies of the entry just found in `rows`. Returns its records if all of it is whole.
    pub fn contents(
        &mut self,
        offset: u64,
        header: &Header,
        rows: &mut Vec<Row>,
    ) -> Result<Option<&[u8]>, Error> {
        rows.clear();
        let mut offset = offset + HEADER_BYTES as u64;
        let bytes = self.view(offset, header.entry_bytes() - HEADER_BYTES as u64)?;
        let (mut frames, rest) = bytes.split_at(bytes.len().min(header.frames_bytes as usize));
        let mut digest = 0;
        while let Some(frame) = entry::claimed_frame_bytes(frames).and_then(|size| frames.split_off(..size)) {
            if let Some((key, _)) = entry::decode_frame(frame) {
                rows.push(Row { key, offset, size: frame.len() as u32 });
            }
            digest = entry::add_to_digest(digest, frame);
            offset += frame.len() as u64;
        }
        let frames_are_whole = rows.len() == header.frame_count as usize && digest == header.digest;
        let records = rest.get(..header.records_bytes as usize);
        Ok(records.filter(|records| frames_are_whole && crc32fast::hash(records) == header.records_checksum))
    }

    /// Where the records of the entry just found are, if they are whole. Its bodies need not be.
    pub fn undamaged_records(&mut self, offset: u64, header: &Header) -> Result<Option<Range<u64>>, Error> {
        let start = offset + HEADER_BYTES as u64 + u64::from(header.frames_bytes);
        let length = u64::from(header.records_bytes);
        let records = self.view(start, length)?.get(..length as usize);
        Ok(records.filter(|it| crc32fast::hash(it) == header.records_checksum).map(|_| start..start + length))
    }

    /// All that is in view from `offset`: at least `length` bytes, unless the file ends first.
    fn view(&mut self, offset: u64, length: u64) -> Result<&[u8], Error> {
        if offset >= self.size {
            return Ok(&[]);
        }
        let end = self.size.min(offset + length);
        if end > self.window.end() {
            self.window.advance(self.file, offset..self.size.min(end.max(offset + READ_BYTES)))?;
        }
        Ok(self.window.get(offset..u64::MAX))
    }
}

//! Reads all of one segment, and notes which of its entries are whole.

use std::ops::Range;

use super::carve::carve;
use crate::buffer::BLOCK;
use crate::directory::{Directory, File};
use crate::disk::Access;
use crate::entry::{HEADER_BYTES, Header, Kind};
use crate::error::{Corruption, Error};
use crate::format;
use crate::name::Name;
use crate::scan::{FoundEntry, Scan};
use crate::table::{Row, Table};
use crate::window::Window;

pub struct Entry {
    pub offset: u64,
    /// `None` if it is torn or damaged.
    pub header: Option<Header>,
    /// Where its records are, if those are undamaged.
    pub records: Option<Range<u64>>,
    /// Its bodies, if all of it is undamaged.
    pub rows: Option<Vec<Row>>,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.offset + self.header.map_or(HEADER_BYTES as u64, |header| header.entry_bytes())
    }

    pub fn problem(&self) -> Option<&'static str> {
        match self {
            Self { header: None, .. } => Some("the header of an entry is damaged"),
            Self { records: None, .. } => Some("the records of an entry are damaged or cut off"),
            Self { rows: None, .. } => Some("a body in this entry is damaged or cut off"),
            _ => None,
        }
    }
}

pub struct ScannedSegment {
    pub file: File,
    pub size: u64,
    pub entries: Vec<Entry>,
    pub is_unused: bool,
    pub is_cut: bool,
    /// Whether a bad entry is a corruption or a torn write is for the caller to say.
    pub corruptions: Vec<Corruption>,
}

impl ScannedSegment {
    pub fn of(directory: &Directory, name: Name) -> Result<Self, Error> {
        let file = directory.open_to_read(name, Access::Buffered)?;
        file.forget_cache()?;
        let (mut window, mut entries, mut corruptions) = (Window::default(), Vec::new(), Vec::new());
        let mut scan = Scan::of(&file, name, &mut window)?;
        let size = scan.size;
        if let Some(segment_header) = scan.segment_header {
            format::refuse_newer(directory, name, segment_header.version)?;
        }
        // A torn write can leave a journal segment longer than its segment header says, by any number of bytes.
        let is_ragged = matches!(name, Name::Packed(..)) && size % BLOCK > 0;
        let is_cut = is_ragged
            || name.stream().is_some_and(|name| size < name.bytes)
            || size < scan.segment_header.map_or(0, |segment_header| segment_header.size).max(2 * BLOCK);
        if is_cut {
            corruptions.push(file.corruption(size, "the file is cut short"));
        }
        if size >= BLOCK && !scan.has_both_segment_headers() {
            corruptions.push(file.corruption(0, "the segment header is damaged"));
        }
        scan.guess_segment_header();

        let mut is_unused = false;
        while let Some(FoundEntry { offset, header: found }) = scan.next_entry()? {
            let header = found.or_else(|| scan.correct_header(offset));
            if header != found {
                corruptions.push(file.corruption(offset, "a bit of an entry's header is flipped"));
            }
            let mut entry = Entry { offset, header, records: None, rows: None };
            match header {
                Some(header) if header.kind == Kind::Unused => {
                    is_unused = true;
                    break;
                }
                Some(header) => {
                    let mut rows = Vec::new();
                    entry.rows = scan.contents(offset, &header, &mut rows)?.map(|_| rows);
                    entry.records = scan.undamaged_records(offset, &header)?;
                }
                None => {}
            }
            entries.push(entry);
        }
        Ok(Self { file, size, entries, is_unused, is_cut, corruptions })
    }

    pub fn note(&mut self, offset: u64, problem: impl Into<String>) {
        self.corruptions.push(self.file.corruption(offset, problem));
    }

    /// The bodies of the whole entries.
    pub fn table(&self, keys: Range<u64>) -> Table {
        let mut table = Table::default();
        self.entries.iter().flat_map(|entry| entry.rows.iter().flatten()).for_each(|row| {
            table.push_within(*row, keys.clone());
        });
        table
    }

    /// As `table`, with each body that can be found between those entries.
    pub fn salvaged_table(&self, keys: Range<u64>) -> Result<Table, Error> {
        let whole: Vec<_> = self.entries.iter().filter_map(|it| Some((it, it.rows.as_ref()?))).collect();
        let (mut table, mut hole_start) = (Table::default(), BLOCK);
        for position in 0..=whole.len() {
            let next = whole.get(position);
            let hole = hole_start..next.map_or(self.size, |(entry, _)| entry.offset);
            let next_key = whole[position..].iter().find_map(|(_, rows)| Some(rows.first()?.key));
            let between = keys.start.max(table.end_key())..next_key.map_or(keys.end, |key| key.min(keys.end));
            let carved = carve(&self.file, hole, between)?;
            for row in carved.iter().chain(next.into_iter().flat_map(|(_, rows)| *rows)) {
                table.push_within(*row, keys.clone());
            }
            hole_start = next.map_or(self.size, |(entry, _)| entry.end());
        }
        Ok(table)
    }
}

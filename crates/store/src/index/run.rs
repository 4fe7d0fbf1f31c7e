//! One file of sorted rows: its parts, then its footer. It never changes, and stays open, so that it can still
//! be read after a merge has deleted it.

use std::ops::Range;

use super::filter::Block;
use super::footer::{self, Footer};
use super::part::{Part, Split};
use super::row::{Codec, Row};
use crate::directory::File;
use crate::encoding::{Decoder, verify_checksum};
use crate::error::Error;
use crate::name::RunName;

pub struct Run {
    split: Split,
    pub parts: Vec<Part>,
    pub name: RunName,
    pub bytes: u64,
    pub footer: Footer,
    pub file: File,
}

impl Run {
    /// Reads all but the pages.
    pub fn load(file: File, name: RunName) -> Result<Self, Error> {
        let (bytes, mut buffer) = (file.size()?, Vec::new());
        let footer_end = bytes.saturating_sub(4);
        read(&file, footer_end..bytes, &mut buffer)?;
        let size = Decoder(&buffer).u32().map_or(0, u64::from).min(footer::MAX_BYTES);
        let footer_start = footer_end.saturating_sub(size);
        read(&file, footer_start..footer_end, &mut buffer)?;
        let bad_footer = || damaged(&file, footer_start, "the footer is bad, or belongs to another file");
        let footer =
            Footer::decode(&buffer, name).filter(|footer| footer.keys <= bytes).ok_or_else(bad_footer)?;
        let split = Split::into_parts(footer.summaries.len()).ok_or_else(bad_footer)?;

        let (mut parts, mut start) = (Vec::with_capacity(split.parts()), 0);
        for summary in &footer.summaries {
            if ![start, summary.start, summary.end, footer_start].is_sorted() {
                return Err(bad_footer());
            }
            read(&file, summary.clone(), &mut buffer)?;
            let part = Part::decode(&buffer, start..summary.start);
            parts.push(part.ok_or_else(|| damaged(&file, summary.start, "the summary of a part is bad"))?);
            start = summary.end;
        }
        Ok(Self { split, parts, name, bytes, footer, file })
    }

    pub fn is_empty(&self) -> bool {
        self.footer.keys == 0
    }

    #[inline]
    pub fn filter_block(&self, key: u64) -> &Block {
        let (part, prefix) = self.split.locate(key);
        self.parts[part].filter.block(prefix)
    }

    /// `keys` must rise. A page is read once, however many of them it holds.
    pub fn find(&self, keys: &[u64], visit: &mut impl FnMut(Row<'_>)) -> Result<(), Error> {
        let (mut rows, mut done) = (Vec::new(), 0);
        for (number, key) in keys.iter().enumerate() {
            let (part, prefix) = self.split.locate(*key);
            for page in self.parts[part].pages_for(prefix) {
                if page.start < done {
                    continue;
                }
                done = page.end;
                self.read_page(page.clone(), &mut rows)?;
                search(&rows, &keys[number..], visit).ok_or_else(|| self.bad_page(page.start))?;
            }
        }
        Ok(())
    }

    /// Leaves the page's rows in `buffer`, without the checksum.
    pub fn read_page(&self, page: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), Error> {
        read(&self.file, page.clone(), buffer)?;
        let size = verify_checksum(buffer).ok_or_else(|| self.bad_page(page.start))?.len();
        buffer.truncate(size);
        Ok(())
    }

    pub fn bad_page(&self, offset: u64) -> Error {
        damaged(&self.file, offset, "a page is bad")
    }
}

/// Returns `None` if the bytes are not rows.
fn search(rows: &[u8], mut keys: &[u64], visit: &mut impl FnMut(Row<'_>)) -> Option<()> {
    let (mut codec, mut decoder) = (Codec::default(), Decoder(rows));
    while !decoder.0.is_empty() && !keys.is_empty() {
        let row = codec.take(&mut decoder)?;
        while keys.first().is_some_and(|key| *key < row.key) {
            keys = &keys[1..];
        }
        if keys.first() == Some(&row.key) {
            visit(row);
        }
    }
    Some(())
}

fn read(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), Error> {
    buffer.resize((range.end - range.start) as usize, 0);
    if file.read_at(buffer, range.start)? < buffer.len() {
        return Err(damaged(file, range.start, "the file is cut short"));
    }
    Ok(())
}

fn damaged(file: &File, offset: u64, problem: &str) -> Error {
    file.corruption(offset, problem).into()
}

//! Writes sorted rows as a run, in memory that does not grow with the run.

use super::filter::Filter;
use super::footer::Footer;
use super::garbage::{Retention, Sampler};
use super::part::{Part, Split};
use super::row::{Codec, Row};
use crate::directory::File;
use crate::encoding::write_checksum;
use crate::error::Error;
use crate::name::RunName;

/// A page ends with the row that takes it to this size.
const PAGE_BYTES: usize = 4000;
const WRITE_BYTES: usize = 256 << 10;
/// The file is synced this often, since a sync of the journal may have to wait for all that is unsynced on
/// its file system.
const SYNC_BYTES: u64 = 4 << 20;

pub struct Writer {
    file: File,
    split: Split,
    /// What follows the `written` bytes of the file.
    buffer: Vec<u8>,
    written: u64,
    synced: u64,
    /// Where the unfinished page starts in the buffer, and the prefix of its first key.
    page: Option<(usize, u32)>,
    codec: Codec,
    /// The prefixes and sizes of the unfinished part's pages.
    pages: Vec<(u32, usize)>,
    /// The distinct keys of the unfinished part.
    keys: Vec<u64>,
    row_bytes: u64,
    sampler: Sampler,
    footer: Footer,
}

impl Writer {
    pub fn new(file: File, most_keys: u64) -> Self {
        Self {
            file,
            split: Split::for_keys(most_keys),
            buffer: Vec::new(),
            written: 0,
            synced: 0,
            page: None,
            codec: Codec::default(),
            pages: Vec::new(),
            keys: Vec::new(),
            row_bytes: 0,
            sampler: Sampler::new(),
            footer: Footer::default(),
        }
    }

    /// Rows must come in order.
    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> Result<(), Error> {
        let (part, prefix) = self.split.locate(row.key);
        while self.footer.summaries.len() < part {
            self.end_part()?;
        }
        if self.keys.last() != Some(&row.key) {
            self.keys.push(row.key);
        }
        self.footer.scopes.insert(row.scope);
        let row_start = self.buffer.len();
        let (page_start, _) = *self.page.get_or_insert((row_start, prefix));
        self.codec.put(&mut self.buffer, row);
        self.row_bytes += (self.buffer.len() - row_start) as u64;
        self.sampler.offer(Retention { owner: row.owner, until: row.until }, self.row_bytes);
        if self.buffer.len() - page_start >= PAGE_BYTES { self.end_page() } else { Ok(()) }
    }

    /// Returns the file whole and synced.
    pub fn finish(mut self, name: RunName) -> Result<File, Error> {
        while self.footer.summaries.len() < self.split.parts() {
            self.end_part()?;
        }
        self.footer.sample = self.sampler.sample;
        self.footer.encode(&mut self.buffer, name);
        self.file.write_at(&self.buffer, self.written)?;
        self.file.sync()?;
        Ok(self.file)
    }

    fn end_page(&mut self) -> Result<(), Error> {
        if let Some((start, prefix)) = self.page.take() {
            self.buffer.extend_from_slice(&[0; 4]);
            write_checksum(&mut self.buffer[start..]);
            self.pages.push((prefix, self.buffer.len() - start));
            self.codec = Codec::default();
        }
        if self.buffer.len() >= WRITE_BYTES {
            self.file.write_at(&self.buffer, self.written)?;
            self.written += self.buffer.len() as u64;
            self.buffer.clear();
        }
        if self.written - self.synced >= SYNC_BYTES {
            self.file.sync()?;
            self.synced = self.written;
        }
        Ok(())
    }

    fn end_part(&mut self) -> Result<(), Error> {
        self.end_page()?;
        self.footer.keys += self.keys.len() as u64;
        let filter = Filter::new(self.keys.drain(..).map(|key| (key, self.split.locate(key).1)));
        let start = self.written + self.buffer.len() as u64;
        Part::encode(&mut self.buffer, &self.pages, &filter);
        self.footer.summaries.push(start..self.written + self.buffer.len() as u64);
        self.pages.clear();
        Ok(())
    }
}

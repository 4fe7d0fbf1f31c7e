//! The files of a directory that is in use, as of one moment, for a cluster to send to another node.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::backup::{PinnedFile, end_journal, pin_files};
use crate::directory::Directory;
use crate::disk::{Access, Disk};
use crate::entry::EntryIndex;
use crate::error::Error;
use crate::format;
use crate::name::Name;
use crate::window::Window;

const CHUNK_BYTES: u64 = 1 << 20;

/// Part of a file. What no chunk covers is zeros.
pub struct Chunk<'a> {
    pub name: String,
    pub file_bytes: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// A consistent copy of a directory that is in use. Call [`Self::take`], and then [`Self::next_chunk`] until
/// it returns `None`. Each file stays pinned against reuse until it has been read.
pub struct Image {
    source: Directory,
    files: BTreeMap<Name, PinnedFile>,
    /// The offset reached in the first of `files`.
    offset: u64,
    window: Window,
}

impl Image {
    pub fn take(disk: Arc<dyn Disk>, path: &Path) -> Result<Self, Error> {
        let mut source = Directory::at(disk, path);
        source.try_direct_io()?;
        let files = end_journal(pin_files(&source)?)?;
        let mut image = Self { source, files, offset: 0, window: Window::default() };
        image.add(Name::Format)?;
        Ok(image)
    }

    /// The entry of the newest checkpoint. Ask before the first chunk is read.
    pub fn checkpoint(&self) -> Option<EntryIndex> {
        self.files.keys().rev().find_map(|name| match name {
            Name::Checkpoint { at, .. } => Some(EntryIndex(*at)),
            _ => None,
        })
    }

    /// The chunks of one file come together, in order. An empty file has one.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>, Error> {
        let Some(first) = self.files.first_entry() else { return Ok(None) };
        let (name, PinnedFile { file, size, used_bytes }) = (*first.key(), first.get());
        let (file_bytes, range) = (*size, self.offset..(*used_bytes).min(self.offset + CHUNK_BYTES));
        self.window.load(file, range.clone())?;
        self.offset = range.end;
        if range.end == *used_bytes {
            first.remove();
            self.offset = 0;
            if name.is_durable_segment() {
                self.add_table(name.sequence())?;
            }
        }
        Ok(Some(Chunk {
            name: name.to_string(),
            file_bytes,
            offset: range.start,
            bytes: self.window.get(range),
        }))
    }

    /// A table that is missing, or not yet whole, is rebuilt by whoever needs it.
    fn add_table(&mut self, sequence: u64) -> Result<(), Error> {
        self.add(Name::Table(sequence))
            .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    fn add(&mut self, name: Name) -> Result<(), Error> {
        let file = self.source.open_to_read(name, Access::Buffered)?;
        let size = file.size()?;
        self.files.insert(name, PinnedFile { file, size, used_bytes: size });
        Ok(())
    }
}

/// Whether the store keeps a file of this name.
pub fn is_own_file(name: &str) -> bool {
    Name::parse(name).is_some()
}

/// Makes an empty store of a damaged one. Its files are kept, under names that the store leaves alone.
pub fn set_all_aside(disk: Arc<dyn Disk>, path: &Path) -> Result<(), Error> {
    let directory = Directory::at(disk, path).locked()?;
    for name in directory.parse_listing(&directory.list()?) {
        match name {
            Name::Format => {}
            _ if name.is_scratch() => directory.remove(name)?,
            _ => drop(directory.set_aside(name)?),
        }
    }
    format::write(&directory)
}

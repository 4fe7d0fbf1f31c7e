//! Drops the end of the journal, when a cluster has agreed on other entries in its place.
//!
//! Nothing is written over, since a torn write could harm the entries that stay. Whole segments go, newest
//! first, and the last one is replaced by a copy of its beginning. A crash leaves a journal without a gap.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backup::{PinnedFile, copy};
use crate::directory::{Directory, File};
use crate::disk::{Access, Disk};
use crate::entry::{EntryIndex, Kind};
use crate::error::Error;
use crate::finish_recovery;
use crate::high_water::HighWaterFile;
use crate::meter::Meter;
use crate::name::{HighWaterOf, Name};
use crate::scan::{FoundEntry, Scan, Span};
use crate::window::Window;

/// Copies the entries after `last` to files that the store leaves alone, and returns their paths, oldest
/// entries first. The directory must not be open.
pub fn set_aside_after(disk: Arc<dyn Disk>, path: &Path, last: EntryIndex) -> Result<Vec<PathBuf>, Error> {
    let mut directory = Directory::at(disk, path).locked()?;
    directory.try_direct_io()?;
    let (names, mut kept) = (directory.parse_listing(&directory.list()?), Vec::new());
    for &name in names.iter().rev().filter(|name| matches!(name, Name::Journal(_))) {
        let file = directory.open(name, directory.access)?;
        let Some(span) = Span::of(&file, name.sequence())? else { continue };
        if let Some(start) = offset_after(&file, name, last)? {
            let copy = directory.unused_name(&format!("overwritten-{name}-{start}"))?;
            directory.write(&copy, Access::Buffered, |copy| {
                finish_recovery::copy(&file, start..span.end, &copy, 0)?;
                copy.sync()
            })?;
            kept.insert(0, directory.path_of(copy));
        }
        if span.first_index <= last.0 + 1 {
            break;
        }
    }
    directory.sync()?;
    Ok(kept)
}

/// The directory must not be open, and no checkpoint may lie after `last`.
pub fn cut_after(disk: Arc<dyn Disk>, path: &Path, last: EntryIndex) -> Result<(), Error> {
    let mut directory = Directory::at(disk, path).locked()?;
    directory.try_direct_io()?;
    let names = directory.parse_listing(&directory.list()?);
    if HighWaterFile::among(&names, HighWaterOf::Journal).value > last.0 {
        HighWaterFile::restore(&directory, &names, HighWaterOf::Journal, 0)?;
    }
    for &name in names.iter().rev().filter(|name| matches!(name, Name::Journal(_))) {
        match Span::of(&directory.open(name, directory.access)?, name.sequence())? {
            None => {}
            Some(span) if span.first_index > last.0 + 1 => {
                directory.remove(name)?;
                directory.sync()?;
            }
            Some(_) => return shorten(&directory, name, last),
        }
    }
    Ok(())
}

/// Where the segment's first entry after `last` begins, if it has one.
fn offset_after(file: &File, name: Name, last: EntryIndex) -> Result<Option<u64>, Error> {
    let mut window = Window::default();
    let mut scan = Scan::start(file, name.sequence(), &mut window)?;
    loop {
        match scan.next_entry()? {
            None => return Ok(None),
            Some(FoundEntry { offset, header: Some(header) }) if header.index > last.0 => {
                return Ok(Some(offset));
            }
            Some(FoundEntry { header: Some(header), .. }) if header.kind == Kind::Unused => return Ok(None),
            Some(_) => {}
        }
    }
}

fn shorten(directory: &Directory, name: Name, last: EntryIndex) -> Result<(), Error> {
    let file = directory.open(name, directory.access)?;
    let Some(used_bytes) = offset_after(&file, name, last)? else { return Ok(()) };
    let (pinned, partial) =
        (PinnedFile { size: file.size()?, file, used_bytes }, Name::Partial(name.sequence()));
    directory.write(partial, Access::Buffered, |file| {
        copy(&pinned, &file, &mut Meter::new(&mut |_, _| (), used_bytes))?;
        directory.rename(partial, name)
    })?;
    directory.sync()
}

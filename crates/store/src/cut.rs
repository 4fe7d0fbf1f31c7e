//! Drops the end of the journal, when a cluster has agreed on other entries in its place.
//!
//! Nothing is written over, since a torn write could harm the entries that stay. Whole segments go, newest
//! first, and the last one is replaced by a copy of its beginning. A crash leaves a journal without a gap.

use std::path::Path;
use std::sync::Arc;

use crate::backup::{Held, copy};
use crate::directory::Directory;
use crate::disk::{Access, Disk};
use crate::entry::{EntryIndex, Kind};
use crate::error::Error;
use crate::mark::Mark;
use crate::meter::Meter;
use crate::name::{Marked, Name};
use crate::scan::{Scan, Sighting, Span};
use crate::window::Window;

/// The directory must not be open, and no checkpoint may lie after `last`.
pub fn cut_after(disk: Arc<dyn Disk>, path: &Path, last: EntryIndex) -> Result<(), Error> {
    let mut directory = Directory::at(disk, path).locked()?;
    directory.try_direct_io()?;
    let names = directory.adopt(&directory.list()?);
    if Mark::among(&names, Marked::Journal).value > last.0 {
        Mark::restore(&directory, &names, Marked::Journal, 0)?;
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

fn shorten(directory: &Directory, name: Name, last: EntryIndex) -> Result<(), Error> {
    let (file, mut window) = (directory.open(name, directory.access)?, Window::default());
    let mut scan = Scan::start(&file, name.sequence(), &mut window)?;
    let used_bytes = loop {
        match scan.next_entry()? {
            None => return Ok(()),
            Some(Sighting { offset, header: Some(header) }) if header.index > last.0 => break offset,
            Some(Sighting { header: Some(header), .. }) if header.kind == Kind::Unused => return Ok(()),
            Some(_) => {}
        }
    };
    let (held, partial) = (Held { size: scan.size, file, used_bytes }, Name::Partial(name.sequence()));
    directory.write(partial, Access::Buffered, |file| {
        copy(&held, &file, &mut Meter::new(&mut |_, _| (), used_bytes))?;
        directory.rename(partial, name)
    })?;
    directory.sync()
}

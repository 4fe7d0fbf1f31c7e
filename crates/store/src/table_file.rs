//! Tables on disk. They are derived from their segments, so a power cut may take one away.

use crate::catalogue::SegmentSet;
use crate::directory::{Directory, File};
use crate::disk::Access;
use crate::error::Error;
use crate::name::{Keys, Name};
use crate::scan::{FoundEntry, Scan};
use crate::table::Table;
use crate::window::Window;

pub fn write(directory: &Directory, set: SegmentSet, sequence: u64, encoded: &[u8]) -> Result<(), Error> {
    // A power cut must not leave a torn table, which a check could not tell from a damaged one.
    write_file(directory, sequence, encoded, set == SegmentSet::Journal)
}

/// For a stream file, whose next append replaces the table. A check takes a bad one for torn.
pub fn write_unsynced(directory: &Directory, sequence: u64, encoded: &[u8]) -> Result<(), Error> {
    write_file(directory, sequence, encoded, false)
}

fn write_file(directory: &Directory, sequence: u64, encoded: &[u8], is_synced: bool) -> Result<(), Error> {
    let partial = Name::Partial(directory.next_sequence());
    directory.write(partial, Access::Buffered, |file| {
        file.write_at(encoded, 0)?;
        if is_synced {
            file.sync()?;
        }
        directory.rename(partial, Name::Table(sequence))
    })
}

/// Returns `None` if the file is missing or damaged.
pub fn read(directory: &Directory, sequence: u64) -> Result<Option<Table>, Error> {
    match directory.read(Name::Table(sequence)) {
        Ok(bytes) => Ok(Table::decode(&bytes, sequence)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Makes a table by reading the whole segment. It lacks the bodies that are damaged.
pub fn rebuild(segment: &File, name: Name, keys: Keys) -> Result<Table, Error> {
    let (mut table, mut rows, mut window) = (Table::default(), Vec::new(), Window::default());
    let mut scan = Scan::of(segment, name, &mut window)?;
    while let Some(FoundEntry { offset, header }) = scan.next_entry()? {
        let Some(header) = header else { continue };
        scan.contents(offset, &header, &mut rows)?;
        rows.iter().for_each(|row| table.push_within(*row, keys.start..keys.end));
    }
    Ok(table)
}

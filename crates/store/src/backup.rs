//! Copies a data directory that may be in use, with no help from the process that uses it.
//!
//! All files but the journal's newest are unchanging, stream files up to the size in their names, and an open
//! file outlives its name. So the copy is made from one set of open files, each with a shared lock that keeps it
//! from being reused. Their names are those of one moment, and the journal is cut at a later one: the result is
//! what a kill could leave.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use crate::buffer::BLOCK;
use crate::directory::{Directory, File};
use crate::disk::{Access, Disk};
use crate::error::Error;
use crate::format::{self, FormatFile};
use crate::meter::{Meter, Progress};
use crate::name::Name;
use crate::scan::{Scan, Span};
use crate::window::Window;
use crate::{restored, table_file};

/// How often to list the directory before giving up. The names change a few times for each segment written,
/// and an attempt takes two listings.
const MAX_ATTEMPTS: usize = 10_000;
const COPY_BYTES: u64 = 1 << 20;
/// The copy is synced this often, since a sync of the journal may have to wait for all that is unsynced on
/// its file system.
const SYNC_BYTES: u64 = 16 << 20;

/// What a backup holds.
#[derive(Clone, Copy, Debug)]
pub struct Copied {
    pub files: usize,
    pub bytes: u64,
}

/// An open file that the store will not reuse while it is being copied.
pub struct PinnedFile {
    pub file: File,
    pub size: u64,
    /// Beyond this offset the copy has zeros.
    pub used_bytes: u64,
}

/// Copies all that `source` has synced to `target`, which must be empty or absent. Until that is done,
/// no start, check or repair accepts the target.
pub fn back_up(
    disk: Arc<dyn Disk>,
    source: &Path,
    target: &Path,
    progress: Progress<'_>,
) -> Result<Copied, Error> {
    let mut source = Directory::at(disk.clone(), source);
    // The copy keeps the format, so that the version that wrote it can still open it.
    let version = match format::check_existing(&source, &source.list()?)? {
        FormatFile::Damaged(problem) => return Err(source.damage(Name::Format, 0, problem)),
        FormatFile::Whole(version) => version,
        FormatFile::Absent | FormatFile::Cut => format::VERSION,
    };
    source.try_direct_io()?;
    let target = claim_target(disk, target)?;

    let files = end_journal(pin_files(&source)?)?;
    let copied = Copied { files: files.len(), bytes: files.values().map(|pinned| pinned.used_bytes).sum() };
    let mut meter = Meter::new(progress, copied.bytes);
    // Each file is let go once it is copied, which frees its space if the broker has deleted it meanwhile.
    for (name, pinned) in files {
        target.write(name, Access::Buffered, |file| copy(&pinned, &file, &mut meter))?;
        // A missing table is skipped, since it can be rebuilt. That of a cut segment has bodies that the copy lacks.
        if name.is_durable_segment()
            && pinned.used_bytes == pinned.size
            && let Some(table) = table_file::read(&source, name.sequence())?
        {
            target.write(Name::Table(name.sequence()), Access::Buffered, |file| {
                file.write_at(&table.encode(name.sequence()), 0)?;
                file.sync()
            })?;
        }
    }
    restored::create(&target)?;
    format::write_version(&target, version)?;
    target.remove(Name::UnfinishedBackup)?;
    target.sync()?;
    Ok(copied)
}

fn claim_target(disk: Arc<dyn Disk>, path: &Path) -> Result<Directory, Error> {
    let target = Directory::at(disk, path).created()?;
    let refuse_unless_empty = |target: &Directory| {
        let listing = target.list()?;
        if listing.contains(&Name::UnfinishedBackup.to_string()) {
            return Err(Error::UnfinishedBackup { path: path.into() });
        }
        match listing.into_iter().filter(|name| name != "lost+found").min() {
            Some(example) => Err(Error::NotEmpty { path: path.into(), example }),
            None => Ok(()),
        }
    };
    // Checked first without the lock, which a broker holds if source and target were swapped.
    refuse_unless_empty(&target)?;
    let target = target.locked()?;
    refuse_unless_empty(&target)?;
    target.create(Name::UnfinishedBackup, Access::Buffered)?;
    target.sync()?;
    Ok(target)
}

/// Opens and pins files until two listings in a row show just those. A name is never used twice, so a file
/// that still has its name after it was pinned has not been reused.
pub fn pin_files(source: &Directory) -> Result<BTreeMap<Name, File>, Error> {
    let (mut files, mut before) = (BTreeMap::new(), None);
    for _ in 0..MAX_ATTEMPTS {
        let mut names: BTreeSet<_> = source.parse_listing(&source.list()?);
        names.retain(|name| !name.is_scratch() && !matches!(name, Name::Format | Name::Table(_)));
        if before.as_ref() == Some(&names) && files.keys().eq(&names) {
            return Ok(files);
        }
        files.retain(|name, _| names.contains(name));
        for name in names.iter().filter(|name| !files.contains_key(name)).copied().collect::<Vec<_>>() {
            let access = if name.is_durable_segment() { source.access } else { Access::Buffered };
            match source.open_to_read(name, access) {
                Ok(file) => {
                    file.pin()?;
                    files.insert(name, file);
                }
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        before = Some(names);
    }
    Err(Error::KeepsChanging { path: source.path.clone() })
}

/// Ends the journal at the newest entry that can be seen now. All that this entry calls synced is on the
/// disk before any of it is copied, so the copy can have a torn tail but no gap.
pub fn end_journal(files: BTreeMap<Name, File>) -> Result<BTreeMap<Name, PinnedFile>, Error> {
    let (mut pinned, mut has_end, mut window) = (BTreeMap::new(), false, Window::default());
    for (name, file) in files.into_iter().rev() {
        let mut used_bytes = None;
        if matches!(name, Name::Journal(_)) && !has_end {
            if Scan::start(&file, name.sequence(), &mut window)?.is_unused() {
                continue;
            }
            used_bytes = Span::of(&file, name.sequence())?.map(|span| span.end);
            has_end = used_bytes.is_some();
            // A segment without entries may fill up before it is copied, and so may the one before it.
            used_bytes = used_bytes.or(Some(BLOCK));
        }
        let size = name.valid_bytes(file.size()?);
        pinned.insert(
            name,
            PinnedFile { file, size, used_bytes: used_bytes.map_or(size, |used| used.min(size)) },
        );
    }
    Ok(pinned)
}

pub fn copy(pinned: &PinnedFile, to: &File, meter: &mut Meter<'_>) -> Result<(), Error> {
    if pinned.used_bytes < pinned.size {
        to.allocate(pinned.size)?;
    }
    let mut window = Window::default();
    for start in (0..pinned.used_bytes).step_by(COPY_BYTES as usize) {
        let chunk = start..pinned.used_bytes.min(start + COPY_BYTES);
        window.load(&pinned.file, chunk.clone())?;
        to.write_at(window.get(chunk.clone()), start)?;
        if chunk.end.is_multiple_of(SYNC_BYTES) {
            to.sync()?;
        }
        meter.advance(chunk.end - start);
    }
    to.sync()?;
    to.forget_cache()
}

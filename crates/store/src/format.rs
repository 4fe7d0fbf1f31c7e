//! The file `format`, which marks a directory as ours. It is one line: `Leveret data format 2`.

use crate::directory::Directory;
use crate::disk::LOCK_FILE;
use crate::error::Error;
use crate::name::Name;

/// Each format only adds to the one before, so an older directory is read as it is.
pub const VERSION: u32 = 2;
const PREFIX: &str = "Leveret data format ";

/// The state of the file in a directory that is, or may become, ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FormatFile {
    /// Undamaged, with the format number that it names.
    Whole(u32),
    /// Missing, in a directory that has no data either.
    Absent,
    Cut,
    Damaged(&'static str),
}

/// Checks that the directory is ours, or marks an empty one as ours, and returns its format. One that is
/// refused stays untouched.
pub fn claim(directory: &mut Directory, listing: &[String]) -> Result<u32, Error> {
    let found_format = check(directory, listing)?;
    if let FormatFile::Damaged(problem) = found_format {
        return Err(directory.damage(Name::Format, 0, problem));
    }
    if !listing.iter().any(|name| name == LOCK_FILE) {
        directory.add_lock_file()?;
    }
    match found_format {
        FormatFile::Whole(version) => Ok(version),
        // A cut file is written again: segments and checkpoints state their version too.
        _ => write(directory).map(|()| VERSION),
    }
}

pub fn check(directory: &Directory, listing: &[String]) -> Result<FormatFile, Error> {
    let has = |name: Name| listing.contains(&name.to_string());
    if has(Name::UnfinishedBackup) {
        return Err(Error::UnfinishedBackup { path: directory.path.clone() });
    }
    let holds_data = listing.iter().any(|name| Name::parse(name).is_some_and(|name| name.sequence() > 0));
    let is_known = |name: &str| ["lost+found", LOCK_FILE].contains(&name) || Name::parse(name).is_some();
    let unknown_file = listing.iter().find(|name| !is_known(name));
    let foreign = |example: &str| Error::Foreign { path: directory.path.clone(), example: example.into() };

    let found_format = if has(Name::Format) {
        let bytes = directory.read(Name::Format)?;
        if let Some(version) = (1..=VERSION).find(|&version| bytes == line(version).as_bytes()) {
            return Ok(FormatFile::Whole(version));
        }
        if let Some(found) = version_in(&bytes) {
            refuse_newer(directory, Name::Format, found)?;
        }
        if !(1..=VERSION).any(|version| line(version).as_bytes().starts_with(&bytes)) {
            return if holds_data {
                Ok(FormatFile::Damaged("it names no format"))
            } else {
                Err(foreign("format"))
            };
        }
        FormatFile::Cut
    } else if holds_data {
        FormatFile::Damaged("the file is missing")
    } else {
        FormatFile::Absent
    };
    match unknown_file {
        Some(name) if !holds_data => Err(foreign(name)),
        _ => Ok(found_format),
    }
}

/// As `check`, for work that makes no new directory.
pub fn check_existing(directory: &Directory, listing: &[String]) -> Result<FormatFile, Error> {
    match check(directory, listing) {
        Ok(FormatFile::Absent) | Err(Error::Foreign { .. }) => {
            Err(Error::NoData { path: directory.path.clone() })
        }
        found_format => found_format,
    }
}

pub fn write(directory: &Directory) -> Result<(), Error> {
    write_version(directory, VERSION)
}

pub fn write_version(directory: &Directory, version: u32) -> Result<(), Error> {
    directory.write_atomically(Name::Format, &[line(version).as_bytes()])
}

pub fn refuse_newer(directory: &Directory, name: Name, found: u32) -> Result<(), Error> {
    if found > VERSION {
        return Err(Error::NewerFormat { path: directory.path_of(name), found, known: VERSION });
    }
    Ok(())
}

fn line(version: u32) -> String {
    format!("{PREFIX}{version}\n")
}

fn version_in(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes).ok()?.lines().next()?.strip_prefix(PREFIX)?.parse().ok()
}

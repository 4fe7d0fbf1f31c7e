//! The file `format`, which marks a directory as ours. It is one line: `Leveret data format 1`.

use crate::directory::Directory;
use crate::error::Error;
use crate::name::Name;

pub const VERSION: u32 = 1;
const PREFIX: &str = "Leveret data format ";

/// The state of the file in a directory that is, or may become, ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Whole,
    /// There is no data either.
    Absent,
    Cut,
    Damaged(&'static str),
}

/// Checks that the directory is ours, or marks an empty one as ours. One that is refused stays untouched.
pub fn claim(directory: &Directory, listing: &[String]) -> Result<(), Error> {
    match judge(directory, listing)? {
        Verdict::Whole => Ok(()),
        // A cut file is written again: segments and checkpoints state their version too.
        Verdict::Absent | Verdict::Cut => write(directory),
        Verdict::Damaged(problem) => Err(directory.damage(Name::Format, 0, problem)),
    }
}

pub fn judge(directory: &Directory, listing: &[String]) -> Result<Verdict, Error> {
    let has = |name: Name| listing.contains(&name.to_string());
    if has(Name::UnfinishedBackup) {
        return Err(Error::UnfinishedBackup { path: directory.path.clone() });
    }
    let holds_data = listing.iter().any(|name| Name::parse(name).is_some_and(|name| name.sequence() > 0));
    let stranger = listing.iter().find(|name| *name != "lost+found" && Name::parse(name).is_none());
    let foreign = |example: &str| Error::Foreign { path: directory.path.clone(), example: example.into() };

    let verdict = if has(Name::Format) {
        let bytes = directory.read(Name::Format)?;
        if bytes == line().as_bytes() {
            return Ok(Verdict::Whole);
        }
        if let Some(found) = version_in(&bytes) {
            refuse_newer(directory, Name::Format, found)?;
        }
        if !line().as_bytes().starts_with(&bytes) {
            return if holds_data {
                Ok(Verdict::Damaged("it names no format"))
            } else {
                Err(foreign("format"))
            };
        }
        Verdict::Cut
    } else if holds_data {
        Verdict::Damaged("the file is missing")
    } else {
        Verdict::Absent
    };
    match stranger {
        Some(name) if !holds_data => Err(foreign(name)),
        _ => Ok(verdict),
    }
}

/// As `judge`, for work that makes no new directory.
pub fn judge_existing(directory: &Directory, listing: &[String]) -> Result<Verdict, Error> {
    match judge(directory, listing) {
        Ok(Verdict::Absent) | Err(Error::Foreign { .. }) => {
            Err(Error::NoData { path: directory.path.clone() })
        }
        verdict => verdict,
    }
}

pub fn write(directory: &Directory) -> Result<(), Error> {
    directory.write_atomically(Name::Format, &[line().as_bytes()])
}

pub fn refuse_newer(directory: &Directory, name: Name, found: u32) -> Result<(), Error> {
    if found > VERSION {
        return Err(Error::NewerFormat { path: directory.path_of(name), found, known: VERSION });
    }
    Ok(())
}

fn line() -> String {
    format!("{PREFIX}{VERSION}\n")
}

fn version_in(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes).ok()?.lines().next()?.strip_prefix(PREFIX)?.parse().ok()
}

//! The file `format`, which marks a directory as ours. It is one line: `Leveret data format 1`.

use crate::directory::Directory;
use crate::error::Error;
use crate::name::Name;

pub const VERSION: u32 = 1;
const PREFIX: &str = "Leveret data format ";

/// Checks that the directory is ours, or marks an empty one as ours. One that is refused stays untouched.
pub fn claim(directory: &Directory, listing: &[String]) -> Result<(), Error> {
    let line = format!("{PREFIX}{VERSION}\n");
    let holds_data = listing.iter().any(|name| Name::parse(name).is_some_and(|name| name.sequence() > 0));
    let stranger = listing.iter().find(|name| *name != "lost+found" && Name::parse(name).is_none());
    let foreign = |example: &str| Error::Foreign { path: directory.path.clone(), example: example.into() };
    let damaged = |problem: &str| Error::Damaged {
        path: directory.path_of(Name::Format),
        offset: 0,
        problem: problem.into(),
    };

    if listing.contains(&Name::Format.to_string()) {
        let bytes = directory.read(Name::Format)?;
        if bytes == line.as_bytes() {
            return Ok(());
        }
        if let Some(found) = version_in(&bytes) {
            refuse_newer(directory, Name::Format, found)?;
        }
        // A cut file is written again: segments and checkpoints state their version too.
        if !line.as_bytes().starts_with(&bytes) {
            return Err(if holds_data { damaged("it names no format") } else { foreign("format") });
        }
    } else if holds_data {
        return Err(damaged("the file is missing"));
    }
    match stranger {
        Some(name) if !holds_data => Err(foreign(name)),
        _ => directory.write_atomically(Name::Format, &[line.as_bytes()]),
    }
}

pub fn refuse_newer(directory: &Directory, name: Name, found: u32) -> Result<(), Error> {
    if found > VERSION {
        return Err(Error::NewerFormat { path: directory.path_of(name), found, known: VERSION });
    }
    Ok(())
}

fn version_in(bytes: &[u8]) -> Option<u32> {
    str::from_utf8(bytes).ok()?.lines().next()?.strip_prefix(PREFIX)?.parse().ok()
}

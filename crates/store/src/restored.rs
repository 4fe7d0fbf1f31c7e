//! The empty file `restored`. It says that the directory is a copy, and that its original may have gone on.

use std::path::Path;
use std::sync::Arc;

use crate::directory::Directory;
use crate::disk::{Access, Disk};
use crate::error::Error;

const NAME: &str = "restored";

/// Marks the directory as a copy. Each start reports that, until [`clear_restored`].
pub fn mark_restored(disk: Arc<dyn Disk>, path: &Path) -> Result<(), Error> {
    create(&Directory::at(disk, path))
}

pub fn clear_restored(disk: Arc<dyn Disk>, path: &Path) -> Result<(), Error> {
    let directory = Directory::at(disk, path);
    directory.remove(NAME)?;
    directory.sync()
}

pub(crate) fn create(directory: &Directory) -> Result<(), Error> {
    directory.create(NAME, Access::Buffered)?;
    directory.sync()
}

pub(crate) fn is_among(listing: &[String]) -> bool {
    listing.iter().any(|name| name == NAME)
}

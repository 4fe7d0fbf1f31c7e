//! Empty files whose names say how far the journal and the index have got. Each of those is a chain of files,
//! and without a mark nothing would show that the last link is gone.
//!
//! A mark is raised only to what is durable, and is not synced itself: an older one, or none, is still true.

use std::collections::BTreeSet;

use crate::directory::Directory;
use crate::disk::Access;
use crate::error::Error;
use crate::name::{Marked, Name};

#[derive(Clone, Copy)]
pub struct Mark {
    subject: Marked,
    /// 0 while there is no file.
    pub value: u64,
}

impl Mark {
    /// A power cut can leave several, of which the highest counts.
    pub fn among(names: &BTreeSet<Name>, subject: Marked) -> Self {
        Self { subject, value: values(names, subject).max().unwrap_or(0) }
    }

    /// Leaves one mark, at what a start has found. That is lower only after a loss that was reported.
    pub fn restore(
        directory: &Directory,
        names: &BTreeSet<Name>,
        subject: Marked,
        found: u64,
    ) -> Result<Self, Error> {
        let mut mark = Self::among(names, subject);
        for value in values(names, subject).filter(|value| *value != mark.value) {
            directory.remove(Name::Mark(subject, value))?;
        }
        if mark.value > found {
            mark.clear(directory)?;
        }
        mark.raise(directory, found)?;
        Ok(mark)
    }

    pub fn name(self) -> Name {
        Name::Mark(self.subject, self.value)
    }

    pub fn raise(&mut self, directory: &Directory, value: u64) -> Result<(), Error> {
        if value <= self.value {
            return Ok(());
        }
        let raised = Self { value, ..*self };
        let create = || directory.create(raised.name(), Access::Buffered).map(drop);
        let result = match self.value {
            0 => create(),
            _ => directory
                .rename(self.name(), raised.name())
                .or_else(|error| if error.is_not_found() { create() } else { Err(error) }),
        };
        match result {
            Ok(()) => *self = raised,
            // Acknowledgements must go on being written to a full disk.
            Err(error) if error.is_disk_full() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Durably removes it, which must come before the removal of what it vouches for.
    pub fn clear(&mut self, directory: &Directory) -> Result<(), Error> {
        directory.remove(self.name())?;
        self.value = 0;
        directory.sync()
    }
}

fn values(names: &BTreeSet<Name>, subject: Marked) -> impl Iterator<Item = u64> {
    names.iter().filter_map(move |name| match name {
        Name::Mark(found, value) if *found == subject => Some(*value),
        _ => None,
    })
}

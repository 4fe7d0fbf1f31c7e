//! Empty files whose names say how far the journal and the index have got. Each of those is a chain of files,
//! and without a high-water file nothing would show that the last one is gone.
//!
//! The value is raised only to what is durable, and is not synced itself: an older one, or none, is still
//! true.

use std::collections::BTreeSet;

use crate::directory::Directory;
use crate::disk::Access;
use crate::error::Error;
use crate::name::{HighWaterOf, Name};

#[derive(Clone, Copy)]
pub struct HighWaterFile {
    subject: HighWaterOf,
    /// 0 while there is no file.
    pub value: u64,
}

impl HighWaterFile {
    /// A power cut can leave several, of which the highest counts.
    pub fn among(names: &BTreeSet<Name>, subject: HighWaterOf) -> Self {
        Self { subject, value: values(names, subject).max().unwrap_or(0) }
    }

    /// Leaves one file, with the value that a start has found. That is lower only after a loss that was
    /// reported.
    pub fn restore(
        directory: &Directory,
        names: &BTreeSet<Name>,
        subject: HighWaterOf,
        found: u64,
    ) -> Result<Self, Error> {
        let mut high_water = Self::among(names, subject);
        for value in values(names, subject).filter(|value| *value != high_water.value) {
            directory.remove(Name::HighWater(subject, value))?;
        }
        if high_water.value > found {
            high_water.clear(directory)?;
        }
        high_water.raise(directory, found)?;
        Ok(high_water)
    }

    pub fn name(self) -> Name {
        Name::HighWater(self.subject, self.value)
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

    /// Durably removes the file, which must come before the removal of the data that it points to.
    pub fn clear(&mut self, directory: &Directory) -> Result<(), Error> {
        directory.remove(self.name())?;
        self.value = 0;
        directory.sync()
    }
}

fn values(names: &BTreeSet<Name>, subject: HighWaterOf) -> impl Iterator<Item = u64> {
    names.iter().filter_map(move |name| match name {
        Name::HighWater(found, value) if *found == subject => Some(*value),
        _ => None,
    })
}

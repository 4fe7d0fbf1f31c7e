//! Finds the current runs at a start. Adds are numbered from 1, and a run's name says which of them it holds,
//! so the current runs form a chain without gaps, at least as far as the high-water file says.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::run::Run;
use crate::directory::Directory;
use crate::disk::Access;
use crate::error::Error;
use crate::high_water::HighWaterFile;
use crate::name::{HighWaterOf, Name, RunName};

/// The adds `first..=last`, and the file that should hold just those.
#[derive(Clone, Copy)]
pub struct RunSlot {
    pub first: u64,
    pub last: u64,
    pub file: Option<RunName>,
}

impl RunSlot {
    /// The whole chain, oldest first.
    pub fn all(names: &BTreeSet<Name>) -> Vec<Self> {
        let mut runs: Vec<RunName> = names
            .iter()
            .filter_map(|name| if let Name::Run(run) = name { Some(*run) } else { None })
            .collect();
        // Ranges nest or are apart, so this order puts each run after any that replaced it.
        runs.sort_by_key(|name| (name.first, Reverse((name.last, name.sequence))));
        let (mut slots, mut reached) = (Vec::new(), 0);
        let mut extend = |last, file| {
            if last > reached {
                slots.push(Self { first: reached + 1, last, file });
                reached = last;
            }
        };
        for run in runs {
            extend(run.first - 1, None);
            extend(run.last, Some(run));
        }
        extend(HighWaterFile::among(names, HighWaterOf::Index).value, None);
        slots
    }

    pub(super) fn load(self, directory: &Directory) -> Result<Run, Error> {
        let Self { first, last, file } = self;
        let Some(name) = file else {
            return Err(directory.damage(format_args!("index-…-{first}-{last}"), 0, "the file is missing"));
        };
        if name.first != first {
            return Err(directory.damage(Name::Run(name), 0, "another file holds some of the same adds"));
        }
        Run::load(directory.open_to_read(Name::Run(name), Access::Buffered)?, name)
    }
}

/// The runs, oldest first.
pub struct Chain(pub(super) Vec<Arc<Run>>);

impl Chain {
    /// Opens the current runs, and changes no file.
    pub fn load(directory: &Directory, names: &BTreeSet<Name>) -> Result<Self, Error> {
        let runs = RunSlot::all(names).into_iter().map(|slot| slot.load(directory).map(Arc::new));
        runs.collect::<Result<_, _>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.iter().map(|run| Name::Run(run.name))
    }

    pub fn last_add(&self) -> u64 {
        self.0.last().map_or(0, |run| run.name.last)
    }
}

//! Finds the current runs at a start. Adds are numbered from 1, and a run's name says which of them it holds,
//! so the current runs form a chain without gaps.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::run::Run;
use crate::directory::Directory;
use crate::disk::Access;
use crate::error::Error;
use crate::name::{Name, RunName};

/// The runs, oldest first.
pub struct Chain(pub(super) Vec<Arc<Run>>);

impl Chain {
    /// Changes nothing.
    pub fn load(directory: &Directory, names: &BTreeSet<Name>) -> Result<Self, Error> {
        let mut names: Vec<RunName> = names
            .iter()
            .filter_map(|name| if let Name::Run(run) = name { Some(*run) } else { None })
            .collect();
        // Ranges nest or are apart, so this order puts each run after any that replaced it.
        names.sort_by_key(|name| (name.first, Reverse((name.last, name.sequence))));
        let (mut runs, mut last) = (Vec::new(), 0);
        for name in names {
            if name.last <= last {
                continue;
            }
            if name.first != last + 1 {
                return Err(Error::Damaged {
                    path: directory.path_of(Name::Run(name)),
                    offset: 0,
                    problem: format!(
                        "the file before it, index-…-{}-{}, is missing",
                        last + 1,
                        name.first - 1
                    ),
                });
            }
            runs.push(Arc::new(Run::load(directory.open(Name::Run(name), Access::Buffered)?, name)?));
            last = name.last;
        }
        Ok(Self(runs))
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.0.iter().map(|run| Name::Run(run.name))
    }
}

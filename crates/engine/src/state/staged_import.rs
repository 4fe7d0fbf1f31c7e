//! The steps of a large import that are journalled and not yet taken.
//!
//! Taking the first step commits the import: a start finishes one that has begun, and drops one that has not.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::journal::import_step::ImportStep;
use crate::journal::record::Change;

#[derive(Clone, Debug, Default)]
pub(crate) struct StagedImport {
    /// Shared, so that a snapshot is quick.
    steps: VecDeque<Arc<ImportStep>>,
    has_begun: bool,
}

impl StagedImport {
    pub fn steps(&self) -> &VecDeque<Arc<ImportStep>> {
        &self.steps
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn stage(&mut self, steps: Vec<ImportStep>) {
        self.steps.extend(steps.into_iter().map(Arc::new));
    }

    /// Returns `None` if there are fewer steps.
    pub(super) fn advance(&mut self, count: u64) -> Option<()> {
        let count = usize::try_from(count).ok().filter(|&count| count <= self.steps.len())?;
        self.steps.drain(..count);
        self.has_begun = true;
        if self.steps.is_empty() {
            *self = Self::default();
        }
        Some(())
    }

    /// The changes that rebuild it.
    pub(super) fn as_changes(&self) -> impl Iterator<Item = Change> {
        let staged = (!self.steps.is_empty())
            .then(|| Change::ImportStaged(self.steps.iter().map(|step| ImportStep::clone(step)).collect()));
        staged.into_iter().chain(self.has_begun.then_some(Change::ImportAdvanced(0)))
    }
}

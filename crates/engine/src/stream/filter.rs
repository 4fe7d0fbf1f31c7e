//! Which of a stream's entries a consumer wants, by their filter values.

use leveret_model::{ChunkEntry, Name, Set};

#[derive(Debug)]
pub(crate) struct Filter {
    values: Set<Name>,
    matches_unfiltered: bool,
}

impl Filter {
    /// Without values there is no filter.
    pub fn new<'a>(values: impl Iterator<Item = &'a [u8]>, matches_unfiltered: bool) -> Option<Self> {
        let values: Set<_> = values.map(Name::from).collect();
        (!values.is_empty()).then_some(Self { values, matches_unfiltered })
    }

    #[inline]
    pub fn matches(&self, entry: &ChunkEntry<'_>) -> bool {
        entry.filter_value().map_or(self.matches_unfiltered, |value| self.values.contains(value))
    }
}

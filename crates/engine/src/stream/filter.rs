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

    /// As in RabbitMQ, an empty value counts as none too.
    #[inline]
    pub fn matches(&self, entry: &ChunkEntry<'_>) -> bool {
        let value = entry.filter_value();
        (self.matches_unfiltered && value.is_none_or(<[u8]>::is_empty))
            || value.is_some_and(|value| self.values.contains(value))
    }
}

//! What happens when rows of one story meet: open rows take the latest `until` of the closed ones, identical
//! rows become one, and only then is garbage dropped.

use std::ops::Range;

use super::garbage::{Garbage, Lease};
use super::row::{Row, StoryId};
use super::writer::Writer;
use crate::directory::File;
use crate::error::Error;
use crate::name::RunName;

/// Gathers one story at a time, and passes what is left of it to a writer.
pub struct Stories<'a> {
    writer: Writer,
    garbage: Option<Garbage<'a>>,
    story: StoryId,
    /// Each row's `until`, and where its value lies in `values`.
    rows: Vec<(Option<u64>, Range<usize>)>,
    values: Vec<u8>,
}

impl<'a> Stories<'a> {
    pub fn new(writer: Writer, garbage: Option<Garbage<'a>>) -> Self {
        Self { writer, garbage, story: (0, 0, 0), rows: Vec::new(), values: Vec::new() }
    }

    /// Stories must come in order. The rows within one need not.
    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> Result<(), Error> {
        if row.story() != self.story {
            self.settle()?;
            self.story = row.story();
        }
        let start = self.values.len();
        self.values.extend_from_slice(row.value);
        self.rows.push((row.until, start..self.values.len()));
        Ok(())
    }

    pub fn finish(mut self, name: RunName) -> Result<File, Error> {
        self.settle()?;
        self.writer.finish(name)
    }

    fn settle(&mut self) -> Result<(), Error> {
        let Self { writer, garbage, story: (key, scope, owner), rows, values } = self;
        if rows.len() > 1 {
            let latest = rows.iter().filter_map(|(until, _)| *until).max();
            rows.iter_mut().for_each(|(until, _)| *until = until.or(latest));
            // Comparing two empty slices still costs a call, and deduplication has only empty values.
            let value = |range: &Range<usize>| (!range.is_empty()).then(|| &values[range.clone()]);
            rows.sort_unstable_by_key(|(until, range)| (*until, value(range)));
            rows.dedup_by_key(|(until, range)| (*until, value(range)));
        }
        for (until, range) in rows.drain(..) {
            if !garbage.as_ref().is_some_and(|garbage| garbage.includes(Lease { owner: *owner, until })) {
                writer.push(Row { key: *key, scope: *scope, owner: *owner, until, value: &values[range] })?;
            }
        }
        values.clear();
        Ok(())
    }
}

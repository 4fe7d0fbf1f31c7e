//! Merges the versions of a row: open ones take the latest `until` of the closed ones, identical ones become
//! one, and only then is garbage dropped.

use std::ops::Range;

use super::garbage::{Garbage, Retention};
use super::row::{Row, RowId};
use super::writer::Writer;
use crate::directory::File;
use crate::error::Error;
use crate::name::RunName;

/// Gathers the versions of one row at a time, and passes those that remain to a writer.
pub struct RowVersions<'a> {
    writer: Writer,
    garbage: Option<Garbage<'a>>,
    row_id: RowId,
    /// Each row's `until`, and where its value lies in `values`.
    rows: Vec<(Option<u64>, Range<usize>)>,
    values: Vec<u8>,
}

impl<'a> RowVersions<'a> {
    pub fn new(writer: Writer, garbage: Option<Garbage<'a>>) -> Self {
        Self { writer, garbage, row_id: (0, 0, 0), rows: Vec::new(), values: Vec::new() }
    }

    /// Rows must come in the order of their ids. The versions of one may come in any order.
    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> Result<(), Error> {
        if row.row_id() != self.row_id {
            self.flush()?;
            self.row_id = row.row_id();
        }
        let start = self.values.len();
        self.values.extend_from_slice(row.value);
        self.rows.push((row.until, start..self.values.len()));
        Ok(())
    }

    pub fn finish(mut self, name: RunName) -> Result<File, Error> {
        self.flush()?;
        self.writer.finish(name)
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Self { writer, garbage, row_id: (key, scope, owner), rows, values } = self;
        if rows.len() > 1 {
            let latest = rows.iter().filter_map(|(until, _)| *until).max();
            rows.iter_mut().for_each(|(until, _)| *until = until.or(latest));
            // Comparing two empty slices still costs a call, and deduplication has only empty values.
            let value = |range: &Range<usize>| (!range.is_empty()).then(|| &values[range.clone()]);
            rows.sort_unstable_by_key(|(until, range)| (*until, value(range)));
            rows.dedup_by_key(|(until, range)| (*until, value(range)));
        }
        for (until, range) in rows.drain(..) {
            if !garbage.as_ref().is_some_and(|garbage| garbage.includes(Retention { owner: *owner, until })) {
                writer.push(Row { key: *key, scope: *scope, owner: *owner, until, value: &values[range] })?;
            }
        }
        values.clear();
        Ok(())
    }
}

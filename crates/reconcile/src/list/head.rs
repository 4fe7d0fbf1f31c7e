//! The first rows of a list, under each separator that it may have.

use super::ListError;
use super::decoration::{Decoration, other_format};
use super::rows::{NO_SEPARATOR, Row, rows};

/// A header further down than this is not looked for.
pub(super) const HEAD_ROWS: usize = 50;
/// The later one wins a tie: a comma is the likeliest to be part of a value.
const SEPARATORS: [u8; 4] = *b",|;\t";

pub(super) struct Head<'a> {
    pub separator: u8,
    /// Without decoration, and never empty.
    pub rows: Vec<Row<'a>>,
    borders: Vec<usize>,
}

impl<'a> Head<'a> {
    /// The likeliest reading comes last.
    pub fn readings(text: &'a str) -> Result<Vec<Self>, ListError> {
        let mut stated = None;
        for row in rows(text, NO_SEPARATOR).take(HEAD_ROWS) {
            if let Some(what) = other_format(row.text) {
                return Err(ListError::OtherFormat { line: row.line, what });
            }
            if let Some(Decoration::Separator(separator)) = Decoration::of(row.text) {
                stated.get_or_insert(vec![separator]);
            }
        }
        let separators = stated.unwrap_or(SEPARATORS.into());
        let readings: Option<Vec<_>> = separators.into_iter().map(|each| Self::read(text, each)).collect();
        let mut readings = readings.ok_or(ListError::Empty)?;
        readings.sort_by_cached_key(Self::likelihood);
        Ok(readings)
    }

    fn read(text: &'a str, separator: u8) -> Option<Self> {
        let mut head = Self { separator, rows: Vec::new(), borders: Vec::new() };
        for row in rows(text, separator) {
            match Decoration::of(row.text) {
                Some(Decoration::Border) => head.borders.push(row.line),
                Some(_) => {}
                None if head.rows.len() == HEAD_ROWS => break,
                None => head.rows.push(row),
            }
        }
        (!head.rows.is_empty()).then_some(head)
    }

    /// How many rows the separator splits. Ids such as `tenant|7` are common, so a pipe must split most.
    fn likelihood(&self) -> (usize, bool) {
        let split = self.rows.iter().filter(|row| row.width() > 1).count();
        let is_chance = self.separator == b'|' && split * 2 <= self.rows.len();
        (if is_chance { 0 } else { split }, split == 0 && self.separator == b',')
    }

    pub fn is_underlined(&self, row: &Row) -> bool {
        self.borders.contains(&(row.line + 1))
    }

    /// The first row that is as full as most are, and so is no title.
    pub fn first_full_row(&self) -> &Row<'a> {
        let mut counts: Vec<_> = self.rows.iter().map(|row| row.filled().count()).collect();
        counts.sort_unstable();
        let usual = counts[(counts.len() - 1) / 2];
        self.rows.iter().find(|row| row.filled().count() >= usual).unwrap_or(&self.rows[0])
    }
}

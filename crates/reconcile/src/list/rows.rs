//! The rows of a text under one separator, each with its line number. Rows without content are left out.

use csv::{ReaderBuilder, StringRecord};

use super::{ListError, cell};

/// No text holds a zero byte, so this separates nothing.
pub(super) const NO_SEPARATOR: u8 = 0;

#[derive(Clone)]
pub(super) struct Row<'a> {
    pub line: usize,
    pub text: &'a str,
    fields: StringRecord,
}

impl Row<'_> {
    pub fn cell(&self, column: usize) -> &str {
        self.fields.get(column).map_or("", cell::clean)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(cell::clean)
    }

    /// The cells that hold something, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells().enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// Without the empty columns at the end.
    pub fn used_width(&self) -> usize {
        (0..self.width()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |column| column + 1)
    }

    /// `csv` accepts a stray quote, and reads all the rows up to the next one as a single field.
    pub fn check_quotes(&self) -> Result<(), ListError> {
        let is_closed = |field: &str| self.text.contains(&format!("\"{}\"", field.replace('"', "\"\"")));
        let is_sound = !self.fields.as_slice().contains('\n')
            || self.fields.iter().filter(|field| field.contains('\n')).all(is_closed);
        if is_sound { Ok(()) } else { Err(ListError::OpenQuote(self.line)) }
    }
}

pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row<'_>> {
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut fields = StringRecord::new();
    let all = std::iter::from_fn(move || {
        let start = reader.position().clone();
        let is_row = reader.read_record(&mut fields).expect("text in memory, split at ASCII, is readable");
        let read = &text[start.byte() as usize..reader.position().byte() as usize];
        // The reader takes in the empty lines before a row as part of it.
        let own = read.trim_start_matches('\n');
        let line = start.line() as usize + read.len() - own.len();
        is_row.then(|| Row { line, text: own.trim_end_matches('\n'), fields: fields.clone() })
    });
    all.filter(|row| row.filled().next().is_some())
}

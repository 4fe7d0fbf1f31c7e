//! Takes the ids out of a list whose layout is known.

use super::decoration::{Decoration, is_total};
use super::error::excerpt;
use super::layout::{Layout, column_number};
use super::names::Name;
use super::notes::Notes;
use super::rows::{Row, rows};
use super::{ListError, ListOptions, cell};

/// The ids in the order of the file, each with its line.
pub(super) fn read(
    text: &str,
    layout: &Layout,
    options: &ListOptions,
    notes: &mut Notes,
) -> Result<Vec<(String, usize)>, ListError> {
    notes.say(describe(layout));
    let (first, heading) = (&layout.first, layout.first.cell(layout.column));
    // Nothing says that a second column is not the rest of an id with a comma in it.
    let is_lone = !layout.has_header && options.column.is_none();
    let room = if is_lone { layout.column + 1 } else { first.width() };
    let mut shape = Shape { layout, used_width: first.used_width(), room, model: None };
    let mut ids = Vec::new();
    let mut counted = 0;
    let mut rows = rows(text, layout.separator).peekable();
    while let Some(row) = rows.next() {
        row.check_quotes()?;
        let (line, id) = (row.line, row.cell(layout.column));
        let mut is_last = || rows.peek().is_none_or(|next| Decoration::of(next.text).is_some());
        if let Some(decoration) = Decoration::of(row.text) {
            if let Decoration::RowCount(stated) = decoration {
                let found = ids.len() - std::mem::replace(&mut counted, ids.len());
                if stated != found {
                    return Err(ListError::RowCount { line, stated, found });
                }
            }
            notes.pass_over(&row, decoration.name());
        } else if line < first.line {
            notes.pass_over(&row, "above the header");
        } else if layout.has_header && id == heading && row.filled().eq(first.filled()) {
            if line > first.line {
                notes.pass_over(&row, "the header again");
            }
        } else if !options.no_header && Name::of(id) >= Some(Name::Id) {
            return Err(ListError::LateHeader { line, text: excerpt(row.text) });
        } else if !options.no_header && is_last() && is_total(&row, layout.column, ids.len()) {
            notes.pass_over(&row, "a total");
        } else {
            shape.check(&row)?;
            check_id(&row, id)?;
            ids.push((id.to_owned(), line));
        }
    }
    if let Some((id, line)) = ids.iter().find(|(id, _)| cell::has_space(id)) {
        notes.say(format!("spaces within an id are kept, as on line {line}: \"{}\"", excerpt(id)));
    }
    match (ids.is_empty(), layout.has_header) {
        (true, true) => Err(ListError::OnlyHeader(first.line)),
        (true, false) => Err(ListError::Empty),
        (false, _) => Ok(ids),
    }
}

fn describe(Layout { first, has_header, column, .. }: &Layout) -> String {
    let (line, cell) = (first.line, excerpt(first.cell(*column)));
    match has_header {
        true => {
            let number = column_number(first, *column);
            format!("the header is on line {line}; the ids are in column {number}, \"{cell}\"")
        }
        false => format!("no header; the first id is \"{cell}\", on line {line}"),
    }
}

fn check_id(row: &Row, id: &str) -> Result<(), ListError> {
    if id.is_empty() {
        return Err(ListError::EmptyId { line: row.line, text: excerpt(row.text) });
    }
    cell::fault(id)
        .map_or(Ok(()), |cause| Err(ListError::NotAnId { line: row.line, text: excerpt(id), cause }))
}

/// The columns that each row must have.
struct Shape<'a> {
    layout: &'a Layout<'a>,
    used_width: usize,
    /// Any cells beyond this many must be empty.
    room: usize,
    /// The line and width of the first row of ids.
    model: Option<(usize, usize)>,
}

impl Shape<'_> {
    fn check(&mut self, row: &Row) -> Result<(), ListError> {
        let (first, found) = (&self.layout.first, row.width());
        let model = *self.model.get_or_insert((row.line, found));
        let (model, expected) = if found < self.used_width || row.used_width() > self.room {
            (first.line, self.room)
        } else if self.layout.column > 0 && found != model.1 {
            // An empty cell more or less may be a stray separator, which has moved another value under the id.
            model
        } else {
            return Ok(());
        };
        Err(ListError::Ragged { line: row.line, found, model, expected, text: excerpt(row.text) })
    }
}

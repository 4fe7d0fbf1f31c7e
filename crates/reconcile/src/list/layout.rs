//! Which separator a list has, which row is its header, and which column holds the ids.

use std::cmp::Reverse;

use super::cell::{has_space, is_number, looks_like_id};
use super::error::excerpt;
use super::head::Head;
use super::names::{self, Name};
use super::rows::{NO_SEPARATOR, Row};
use super::{ListError, ListOptions};

pub(super) struct Layout<'a> {
    pub separator: u8,
    /// The header, or else the first row. Every row must have its columns.
    pub first: Row<'a>,
    pub has_header: bool,
    pub column: usize,
}

pub(super) fn find<'a>(text: &'a str, options: &ListOptions) -> Result<Layout<'a>, ListError> {
    let readings = Head::readings(text)?;
    let likeliest = readings.last().ok_or(ListError::Empty)?;
    let wanted = options.column.as_deref().map(str::trim);
    let name = wanted.filter(|wanted| !is_number(wanted));
    let header = if options.no_header { None } else { header(&readings, name) };
    let (head, first) = match (header, wanted) {
        (Some(header), _) => header,
        (None, Some(wanted)) if name.is_some() => {
            let by_ids = self::header(&readings, None);
            return Err(no_such_column(wanted, by_ids.map_or(likeliest.first_full_row(), |found| found.1)));
        }
        (None, None) if likeliest.first_full_row().filled().count() > 1 => {
            return Err(which_column(likeliest.first_full_row()));
        }
        (None, _) => (likeliest, &likeliest.rows[0]),
    };
    first.check_quotes()?;
    let column = match wanted {
        Some(name) if !is_number(name) => named_column(first, name)?,
        Some(number) => numbered_column(first, number)?,
        None if header.is_none() && first.filled().count() > 1 => return Err(which_column(first)),
        None => id_column(first)?,
    };
    if has_ids_above(head, first, column) {
        return Err(ListError::LateHeader { line: first.line, text: excerpt(first.text) });
    }
    // Below a header of one column, a pipe is part of an id. So is anything else, in what psql prints.
    let is_whole = header.is_some() && first.width() == 1;
    let is_whole = is_whole && (head.separator == b'|' || head.is_underlined(first));
    let separator = if is_whole { NO_SEPARATOR } else { head.separator };
    Ok(Layout { separator, first: first.clone(), has_header: header.is_some(), column })
}

/// The row that most surely is a header. Of equals it takes the fuller, which a title is not, then the first.
fn header<'h, 'a>(readings: &'h [Head<'a>], wanted: Option<&str>) -> Option<(&'h Head<'a>, &'h Row<'a>)> {
    let candidates = readings.iter().flat_map(|head| (0..head.rows.len()).map(move |index| (head, index)));
    let ranked = candidates.filter_map(|(head, index)| {
        let row = &head.rows[index];
        let certainty = match wanted {
            Some(wanted) => row.cells().any(|cell| names::is_same(cell, wanted)).then_some(None)?,
            None => certainty(head, index)?,
        };
        Some(((certainty, row.filled().count(), Reverse(row.line)), (head, row)))
    });
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, found)| found)
}

/// Nothing if the row is no header, and `Some(None)` if only the line below it says that it is one.
fn certainty(head: &Head, index: usize) -> Option<Option<Name>> {
    let best_name = |row: &Row| row.cells().filter_map(Name::of).max();
    let row = &head.rows[index];
    let is_data = |cell: &str| looks_like_id(cell) || (!has_space(cell) && Name::of(cell).is_some());
    let is_on_top = !head.rows[..index].iter().any(|above| above.cells().any(is_data));
    let next = head.rows.get(index + 1);
    // The border that closes a table underlines its last row.
    let is_underlined = head.is_underlined(row) && next.is_some();
    match best_name(row) {
        Some(Name::MessageId) => Some(Some(Name::MessageId)),
        // As in `ID,4711`, among the details of an export.
        _ if row.cells().any(is_number) => None,
        Some(Name::Id) => Some(Some(Name::Id)),
        Some(Name::SomeId) if is_on_top && next.and_then(best_name).is_none() => Some(Some(Name::SomeId)),
        _ => (is_on_top && is_underlined && !row.cells().any(looks_like_id)).then_some(None),
    }
}

/// As after `sort`, which would otherwise turn the first ids into a title.
fn has_ids_above(head: &Head, header: &Row, column: usize) -> bool {
    let is_table = header.filled().count() > 1;
    head.rows.iter().take_while(|row| row.line < header.line).any(|row| {
        let is_data = !is_table || (row.width() == header.width() && row.filled().count() > 1);
        is_data && looks_like_id(row.cell(column))
    })
}

fn id_column(header: &Row) -> Result<usize, ListError> {
    let filled: Vec<_> = header.filled().map(|(column, cell)| (column, Name::of(cell))).collect();
    let at_least = |least| filled.iter().filter(|(_, name)| *name >= Some(least)).collect::<Vec<_>>();
    // Beside `order_id`, a plain `id` may well be the number of the row.
    match (&filled[..], &at_least(Name::MessageId)[..], &at_least(Name::SomeId)[..]) {
        ([(column, _)], ..) | (_, [(column, _)], _) | (.., [(column, Some(Name::Id))]) => Ok(*column),
        _ => Err(which_column(header)),
    }
}

fn named_column(header: &Row, wanted: &str) -> Result<usize, ListError> {
    let alike: Vec<_> = header.filled().filter(|(_, cell)| names::is_same(cell, wanted)).collect();
    let exact: Vec<_> = alike.iter().copied().filter(|(_, cell)| *cell == wanted).collect();
    match (&alike[..], &exact[..]) {
        ([(column, _)], _) | (_, [(column, _)]) => Ok(*column),
        _ => Err(which_column(header)),
    }
}

fn numbered_column(row: &Row, number: &str) -> Result<usize, ListError> {
    let column = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let column = column.map(|column| column.saturating_add(margin(row)));
    column.filter(|&column| column < row.width()).ok_or_else(|| no_such_column(number, row))
}

/// What stands left of a table's border is no column.
fn margin(row: &Row) -> usize {
    (row.text.trim_start().starts_with('|') && row.cell(0).is_empty()).into()
}

pub(super) fn column_number(row: &Row, column: usize) -> usize {
    column + 1 - margin(row)
}

fn which_column(row: &Row) -> ListError {
    ListError::WhichColumn { line: row.line, columns: columns(row) }
}

fn no_such_column(wanted: &str, row: &Row) -> ListError {
    ListError::NoSuchColumn { wanted: wanted.into(), line: row.line, columns: columns(row) }
}

fn columns(row: &Row) -> String {
    let named = |(column, cell)| format!("{} \"{}\"", column_number(row, column), excerpt(cell));
    row.filled().take(100).map(named).collect::<Vec<_>>().join(", ")
}

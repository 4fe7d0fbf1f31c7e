//! Rows of text in columns that line up on a terminal.

use unicode_width::UnicodeWidthStr;

use crate::printable;

/// A column that is empty in every row takes no room.
pub(super) fn aligned<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    // Escapes make a text wider, so they come before the measuring.
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
        let padded = cells.map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The same below headings, of which those with nothing under them are left out.
pub fn table<const N: usize>(headings: [&str; N], mut rows: Vec<[String; N]>) -> Vec<String> {
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    let headings =
        std::array::from_fn(|column| if is_used(column) { headings[column] } else { "" }.to_owned());
    rows.insert(0, headings);
    aligned(&rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_escaped_text_lines_up() {
        let rows = [["订单", "", "1"], ["a\nbc", "", "2"]].map(|row| row.map(String::from));
        assert_eq!(table(["ID", "DUE", "N"], rows.into()), ["ID     N", "订单   1", "a\\nbc  2"]);
    }
}

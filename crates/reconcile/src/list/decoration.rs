//! The lines that tools put around a table, and the formats that only look like one.

use super::cell::is_number;
use super::rows::Row;

const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Decoration {
    /// Excel's `sep=;`.
    Separator(u8),
    /// `----+----`, `+----+` or `|:---|`.
    Border,
    Fence,
    /// `(3 rows)`, `3 rows in set (0.00 sec)` and the like.
    RowCount(usize),
}

impl Decoration {
    pub fn of(line: &str) -> Option<Self> {
        let line = line.trim_matches(' ');
        match line.trim_matches('"').as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, padding @ ..]
                if (separator.is_ascii_punctuation() || *separator == b'\t')
                    && padding.iter().all(|byte| b",;\t".contains(byte)) =>
            {
                Some(Self::Separator(*separator))
            }
            [b'`', b'`', b'`', ..] => Some(Self::Fence),
            _ if is_border(line) => Some(Self::Border),
            _ => row_count(line).map(Self::RowCount),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Separator(_) => "names the separator",
            Self::Border => "table border",
            Self::Fence => "code fence",
            Self::RowCount(_) => "count of rows",
        }
    }
}

fn is_border(line: &str) -> bool {
    line.bytes().all(|byte| b"-=+|:,; \t".contains(&byte)) && (line.contains("--") || line.contains("==="))
}

fn row_count(line: &str) -> Option<usize> {
    let (count, rest) = line.trim_start_matches('(').split_once(' ')?;
    let rest = rest.strip_prefix("rows").or_else(|| rest.strip_prefix("row"))?;
    let is_known = [")", " in set", " affected", " selected"].iter().any(|end| rest.starts_with(end));
    count.parse().ok().filter(|_| is_known)
}

/// Whether the row sums up the `count` rows above it.
pub(super) fn is_total(row: &Row, column: usize, count: usize) -> bool {
    let is_label = |cell: &str| {
        let (label, figure) = cell.split_once(':').unwrap_or((cell, ""));
        TOTALS.contains(&label.to_lowercase().as_str()) && (figure.is_empty() || is_number(figure.trim()))
    };
    let id = row.cell(column);
    let has_no_id = id.is_empty() || id == count.to_string();
    is_label(id) || (has_no_id && row.cells().any(is_label))
}

/// What the line belongs to, if its pieces would pass for ids without being any.
pub(super) fn other_format(line: &str) -> Option<&'static str> {
    let line = line.trim();
    if matches!(line, "[" | "{" | "[]") || ["{\"", "[\"", "[{"].iter().any(|start| line.starts_with(start)) {
        Some("JSON")
    } else if ["<?xml", "<!DOCTYPE", "<!doctype", "<html"].iter().any(|start| line.starts_with(start)) {
        Some("HTML or XML")
    } else if line.starts_with(['┌', '├', '─', '╭']) && line.contains("──") {
        Some("a table drawn with box characters")
    } else if is_border(line) && line.contains("- ") && !line.contains(['|', '+', ',', ';']) {
        Some("a table whose columns are set apart by spaces alone")
    } else {
        None
    }
}

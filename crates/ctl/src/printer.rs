//! Standard output, in the format that was asked for. All text passes `text` on its way out.

use std::io::{self, BufWriter, Write};

use serde_json::Value;

use crate::cell::Cell;
use crate::failure::{Failure, Outcome};
use crate::text::{self, csv_field, printable};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Formatter {
    Table,
    PrettyTable,
    Json,
    Csv,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Printer {
    /// Print no banner
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print no banner and no table headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Print no table headers
    #[arg(long, global = true)]
    no_table_headers: bool,
    #[arg(long, global = true, hide = true)]
    table_headers: bool,
    /// The form of the output
    #[arg(long, global = true, default_value = "table", ignore_case = true)]
    formatter: Formatter,
}

impl Printer {
    pub fn is_json(&self) -> bool {
        self.formatter == Formatter::Json
    }

    /// A line for people, which a program that reads the output does not want.
    pub fn remark(&self, line: &str) -> Outcome {
        let is_for_people = matches!(self.formatter, Formatter::Table | Formatter::PrettyTable);
        if is_for_people && !self.quiet && !self.silent { print([printable(line)]) } else { Ok(()) }
    }

    /// The result of a command, for people and as JSON.
    pub fn result(&self, lines: &[impl AsRef<str>], json: &Value) -> Outcome {
        if self.is_json() {
            return print([text::json(json)]);
        }
        print(lines.iter().map(|line| printable(line.as_ref())))
    }

    pub fn table(&self, columns: &[&str], rows: &[Vec<Cell>]) -> Outcome {
        let has_header = !(self.silent || self.no_table_headers || rows.is_empty());
        let header = has_header.then(|| columns.to_vec());
        let texts =
            header.into_iter().chain(rows.iter().map(|row| row.iter().map(|cell| &*cell.text).collect()));
        let escaped = |escape: fn(&str) -> String| {
            texts.map(move |row| row.into_iter().map(escape).collect::<Vec<_>>())
        };
        match self.formatter {
            Formatter::Table => print(escaped(printable).map(|row| row.join("\t"))),
            Formatter::Csv => print(escaped(csv_field).map(|row| row.join(","))),
            Formatter::PrettyTable => print(aligned(&escaped(printable).collect::<Vec<_>>())),
            Formatter::Json => print(json_lines(columns, rows)),
        }
    }
}

/// A row to a line, with its fields in the order of the columns.
fn json_lines(columns: &[&str], rows: &[Vec<Cell>]) -> Vec<String> {
    let objects = rows.iter().enumerate().map(|(index, row)| {
        let fields: Vec<_> = columns
            .iter()
            .zip(row)
            .map(|(name, cell)| format!("\"{name}\":{}", text::json(&cell.json)))
            .collect();
        format!("{}{{{}}}", if index == 0 { "" } else { "," }, fields.join(","))
    });
    ["[".to_owned()].into_iter().chain(objects).chain(["]".to_owned()]).collect()
}

fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let pad =
        |(text, width): (&String, &usize)| format!("{text}{}", " ".repeat(width - text.chars().count()));
    let line = |row: &Vec<String>| {
        format!("│ {} │", row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join(" │ "))
    };
    rows.iter().map(line).collect()
}

pub(crate) fn print(lines: impl IntoIterator<Item = String>) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = lines.into_iter().try_for_each(|line| writeln!(out, "{line}"));
    written.and_then(|()| out.flush()).map_err(Failure::of_output)
}

//! Lines for the operator. Names in them are from clients, so control characters are escaped. A reader that has gone
//! away does not stop the migration.

use std::io::{self, IsTerminal, Write};

use leveret_ctl::printable;

const ERASE_LINE: &str = "\r\x1b[K";

/// A line of the report or the result.
pub(crate) fn say(line: impl AsRef<str>) {
    redraw("");
    _ = writeln!(io::stdout(), "{}", printable(line.as_ref()));
}

/// Prints nothing if there is no item.
pub(crate) fn say_list(heading: &str, items: &[String]) {
    if !items.is_empty() {
        say("");
        say(heading);
        items.iter().for_each(|item| say(format!("  - {item}")));
    }
}

/// A line about how it is going.
pub(crate) fn note(line: impl AsRef<str>) {
    redraw("");
    _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
}

/// Replaces the last line of a terminal. Returns false if there is no terminal.
pub(crate) fn redraw(line: &str) -> bool {
    let is_terminal = io::stderr().is_terminal();
    if is_terminal {
        // With wrapping off, since only one row can be erased.
        _ = write!(io::stderr(), "{ERASE_LINE}\x1b[?7l{}\x1b[?7h", printable(line));
    }
    is_terminal
}

/// The first few, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(SHOWN).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

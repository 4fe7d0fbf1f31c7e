//! Shows on standard error how many bytes are done: in one line on a terminal, or else in a line for each
//! tenth, which suits a log.

use std::io::{self, IsTerminal, Write};

use leveret_ctl::size;

const ERASE_LINE: &str = "\r\x1b[K";

pub struct ProgressBar {
    verb: &'static str,
    is_terminal: bool,
    shown_step: Option<u64>,
}

impl ProgressBar {
    pub fn new(verb: &'static str) -> Self {
        Self { verb, is_terminal: io::stderr().is_terminal(), shown_step: None }
    }

    pub fn show(&mut self, done_bytes: u64, total_bytes: u64) {
        let percent = done_bytes.saturating_mul(100).checked_div(total_bytes).unwrap_or(100);
        let (step, start, end) =
            if self.is_terminal { (percent, ERASE_LINE, "") } else { (percent / 10, "", "\n") };
        if self.shown_step.replace(step) != Some(step) {
            let (verb, done, total) = (self.verb, size(done_bytes), size(total_bytes));
            // The work matters more than whether anyone can watch it.
            let _ = write!(io::stderr(), "{start}{percent:3}%  {verb} {done} of {total}{end}");
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if self.is_terminal {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }
}

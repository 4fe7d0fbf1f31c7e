//! Reads a queue's ledger as it streams in: an opening line, a line for each id, and a closing line with
//! their count. Without that last line the ledger is incomplete, and ids would wrongly be called missing.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use leveret_reconcile::{Comparison, State};
use serde::Deserialize;
use time::OffsetDateTime;

use super::progress::Progress;
use super::wording::parse_time;
use crate::Error;
use crate::failure::{Exit, Failure};

const MAX_LINE_BYTES: u64 = 64 * 1024;

#[derive(Deserialize)]
struct Opening {
    kept_since: String,
    entries_estimate: Option<u64>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    message_id: Cow<'a, str>,
    state: &'a str,
    outcome: Option<&'a str>,
    published_at: &'a str,
}

#[derive(Deserialize)]
struct Closing {
    end: bool,
    count: u64,
}

/// Gives every entry to the comparison, and returns the time since which the ledger is complete.
pub(super) fn read(
    stream: impl Read,
    comparison: &mut Comparison,
    progress: &mut Progress,
) -> Result<OffsetDateTime, Failure> {
    let mut stream = BufReader::with_capacity(MAX_LINE_BYTES as usize, stream);
    let mut line = String::new();
    next_line(&mut stream, &mut line, 0)?;
    let opening: Opening = serde_json::from_str(&line).map_err(malformed)?;
    let mut count = 0;
    loop {
        next_line(&mut stream, &mut line, count)?;
        let entry: Entry = match serde_json::from_str(&line) {
            Ok(entry) => entry,
            Err(cause) => {
                return match serde_json::from_str(&line) {
                    Ok(Closing { end: true, count: sent }) if sent == count => time(&opening.kept_since),
                    Ok(Closing { count: sent, .. }) => {
                        Err(incomplete(count, format!("the broker sent {sent}")))
                    }
                    Err(_) => Err(incomplete(count, format!("the next line is not an entry: {cause}"))),
                };
            }
        };
        comparison.add(&entry.message_id, state(entry.state)?, entry.outcome, time(entry.published_at)?);
        count += 1;
        progress.show(count, opening.entries_estimate);
    }
}

fn next_line(stream: &mut impl BufRead, line: &mut String, count: u64) -> Result<(), Failure> {
    line.clear();
    match stream.take(MAX_LINE_BYTES).read_line(line) {
        Ok(0) => Err(incomplete(count, "the answer stops before its last line")),
        Ok(_) => Ok(()),
        Err(cause) => Err(incomplete(count, cause)),
    }
}

fn state(word: &str) -> Result<State, Failure> {
    match word {
        "done" => Ok(State::Done),
        "pending" => Ok(State::Pending),
        "dead" => Ok(State::Dead),
        _ => Err(malformed(format!("\"{word}\" is no state of a message"))),
    }
}

fn time(text: &str) -> Result<OffsetDateTime, Failure> {
    parse_time(text).ok_or_else(|| malformed(format!("\"{text}\" is no time")))
}

fn malformed(cause: impl Display) -> Failure {
    Error::Answer(cause.to_string()).into()
}

fn incomplete(count: u64, cause: impl Display) -> Failure {
    let message =
        format!("the ledger broke off after {count} entries ({cause}), so there is no result. Try again");
    Failure::new(Exit::Unavailable, message)
}

//! `leveret trace`, `reconcile`, `peek` and `replay`. Results go to standard output and notes to standard
//! error. As with `diff`, the exit code is 0 if all is well, 1 if the answer is no, and 2 if there is none.

mod columns;
mod ledger;
mod peek;
mod progress;
mod reconcile;
mod replay;
mod trace;
mod wording;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub use self::wording::{counted, size};
use crate::command_line::seconds;
use crate::failure::{Exit, Failure, Outcome};
use crate::{Client, Error, Target, printable, printer, text};

#[derive(clap::Subcommand)]
pub enum MessageCommand {
    /// Show what happened to a message
    Trace(trace::Arguments),
    /// Check a producer's list of message ids against a queue's ledger
    Reconcile(reconcile::Arguments),
    /// List the messages in a queue, and change nothing
    Peek(peek::Arguments),
    /// Move dead letters back to the queues that they died in
    Replay(replay::Arguments),
}

impl MessageCommand {
    pub fn run(&self) -> ExitCode {
        let verdict = match self {
            Self::Trace(arguments) => trace::run(arguments),
            Self::Reconcile(arguments) => reconcile::run(arguments),
            Self::Peek(arguments) => peek::run(arguments),
            Self::Replay(arguments) => replay::run(arguments),
        };
        match verdict {
            Ok(Verdict::Yes) => ExitCode::SUCCESS,
            Ok(Verdict::No) => ExitCode::FAILURE,
            Err(failure) => {
                tell("leveret", &failure.message);
                ExitCode::from(2)
            }
        }
    }
}

enum Verdict {
    Yes,
    No,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Options {
    /// The virtual host
    #[arg(short = 'p', long, default_value = "/")]
    vhost: String,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Seconds to wait, or `infinity` [default: 60 for trace and peek, else no limit]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

impl Options {
    fn client(&self, usual_timeout: Option<Duration>) -> Result<Client, Error> {
        self.target.client(self.timeout.or(usual_timeout))
    }

    fn no_such(&self, kind: &str, name: &str) -> String {
        format!("there is no {kind} \"{name}\" in the virtual host \"{}\"", self.vhost)
    }
}

/// The fields of an answer that a command needs.
fn shaped<'a, T: Deserialize<'a>>(answer: &'a Value) -> Result<T, Error> {
    T::deserialize(answer).map_err(|cause| Error::Answer(cause.to_string()))
}

fn print_json(value: &Value) -> Outcome {
    unless_closed(printer::print([text::json(value)]))
}

fn print(lines: &[String]) -> Outcome {
    unless_closed(printer::print(lines.iter().map(|line| printable(line))))
}

/// A reader that has seen enough, as `head` does, must not change the exit code.
fn unless_closed(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Failure { exit: Exit::OutputClosed, .. }) => Ok(()),
        other => other,
    }
}

fn note(sentence: &str) {
    tell("note", sentence);
}

fn tell(label: &str, sentence: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", printable(sentence));
}

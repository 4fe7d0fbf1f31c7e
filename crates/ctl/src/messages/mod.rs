//! The commands that follow and repair messages, such as `leveret trace` and `move`. Results go to standard output
//! and notes to standard error. As with `diff`, the exit code is 0 if all is well, 1 if the answer is no, and 2 if there is none.

mod audit;
mod columns;
mod edit;
mod files;
mod ledger;
mod peek;
mod progress;
mod queue_control;
mod reconcile;
mod repair;
mod selection;
mod tally;
mod trace;
mod wording;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub use self::columns::table;
use self::tally::Action;
pub use self::wording::{counted, number, size};
use crate::command_line::seconds;
use crate::failure::{Exit, Failure, Outcome};
use crate::{Client, Error, Target, printable, printer, text};

#[derive(clap::Subcommand)]
pub enum MessageCommand {
    /// Show what happened to a message
    Trace(trace::Arguments),
    /// Check a producer's list of message ids against a queue's ledger
    Reconcile(reconcile::Arguments),
    /// List the messages in a queue or a stream, and change nothing
    Peek(peek::Arguments),
    /// Send failed messages back to the queues that they failed in
    Replay(repair::Sending),
    /// Move chosen messages to a queue or an exchange
    Move(repair::Sending),
    /// Copy chosen messages to a queue or an exchange
    Copy(repair::Sending),
    /// Delete chosen messages
    Delete(repair::Arguments),
    /// Change one message, and send it again
    Edit(edit::Arguments),
    /// Write chosen messages as JSON Lines, and change nothing
    Export(files::Export),
    /// Add the messages of an export to a queue, wholly or not at all
    Import(files::Import),
    /// Hold back a queue's deliveries, until it is resumed
    Pause(queue_control::Queue),
    /// Let a paused queue deliver again
    Resume(queue_control::Queue),
    /// Have a queue forget one deduplication key
    Forget(queue_control::Key),
    /// Show who did what, or export the audit trail
    Audit(audit::Arguments),
}

impl MessageCommand {
    pub fn run(&self) -> ExitCode {
        let verdict = match self {
            Self::Trace(arguments) => trace::run(arguments),
            Self::Reconcile(arguments) => reconcile::run(arguments),
            Self::Peek(arguments) => peek::run(arguments),
            Self::Replay(arguments) => repair::send(Action::Replay, arguments),
            Self::Move(arguments) => repair::send(Action::Move, arguments),
            Self::Copy(arguments) => repair::send(Action::Copy, arguments),
            Self::Delete(arguments) => repair::delete(arguments),
            Self::Edit(arguments) => edit::run(arguments),
            Self::Export(arguments) => files::export(arguments),
            Self::Import(arguments) => files::import(arguments),
            Self::Pause(arguments) => queue_control::pause(arguments),
            Self::Resume(arguments) => queue_control::resume(arguments),
            Self::Forget(arguments) => queue_control::forget(arguments),
            Self::Audit(arguments) => audit::run(arguments),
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

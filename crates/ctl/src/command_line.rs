//! From the words of a command line to an exit code.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgMatches, Args, FromArgMatches};

use crate::call::Call;
use crate::command::Action;
use crate::failure::{Exit, Failure, Outcome};
use crate::printer::Printer;
use crate::{Target, Tool, printable};

#[derive(Args)]
#[command(next_help_heading = "Options of every command", about = None, long_about = None)]
pub(crate) struct Options {
    /// The virtual host
    #[arg(short = 'p', long, global = true, default_value = "/")]
    vhost: String,
    /// Seconds to wait, or `infinity` [default: 60 for listings and checks, 300 for a start, else no limit]
    #[arg(short, long, global = true, value_name = "SECONDS", value_parser = seconds)]
    #[arg(allow_negative_numbers = true)]
    pub timeout: Option<Duration>,
    /// As NAME@HOST. It selects nothing, but a HOST other than the broker's is refused
    #[arg(short, long, global = true)]
    pub node: Option<String>,
    #[arg(short, long, global = true, hide = true)]
    longnames: bool,
    #[command(flatten)]
    pub printer: Printer,
    #[command(flatten)]
    pub target: Target,
}

/// Stands for no limit, and is still small enough to add to a time.
const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text {
        "infinity" | "-1" => Ok(FOREVER),
        _ => text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())),
    }
    .map_err(|_| "expected a whole number of seconds, or infinity")
}

impl Tool {
    /// For parsing, help and completions. It is named by the tool's last word.
    pub fn grammar(self) -> clap::Command {
        let commands = self.commands().into_iter().map(|command| command.parser().hide(!self.lists(command)));
        Options::augment_args(clap::Command::new(self.name.rsplit(' ').next().unwrap_or(self.name)))
            .about(self.about)
            .subcommand_required(true)
            .arg_required_else_help(true)
            .args_override_self(true)
            .subcommands(commands)
    }

    /// `words` is what followed the tool's name.
    pub fn run(self, words: impl IntoIterator<Item = OsString>) -> ExitCode {
        match self.grammar().bin_name(self.name).no_binary_name(true).try_get_matches_from(words) {
            Ok(matches) => exit_code(carry_out(self, &matches).err()),
            Err(complaint) => {
                let _ = complaint.print();
                if complaint.use_stderr() { (Exit::Usage as u8).into() } else { ExitCode::SUCCESS }
            }
        }
    }
}

fn exit_code(failure: Option<Failure>) -> ExitCode {
    let Some(Failure { exit, message }) = failure else { return ExitCode::SUCCESS };
    if exit != Exit::OutputClosed {
        let _ = writeln!(io::stderr(), "Error:\n{}", printable(&message));
    }
    (exit as u8).into()
}

fn carry_out(tool: Tool, matches: &ArgMatches) -> Outcome {
    let (command, arguments) = tool
        .commands()
        .into_iter()
        .find_map(|command| Some((command, matches.subcommand_matches(command.name)?)))
        .ok_or_else(|| Failure::usage("a command is missing"))?;
    let call = Call::new(command, arguments, Options::from_arg_matches(arguments).map_err(Failure::usage)?)?;
    match &command.action {
        Action::Run(run) => call.announce().and_then(|()| run(&call)),
        Action::List(listing) => listing.run(&call),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_commands_is_a_valid_grammar() {
        Tool::CTL.grammar().debug_assert();
    }

    #[test]
    fn flags_may_stand_before_or_after_the_command() {
        for line in ["ctl -p v -t 5 list_queues name", "ctl list_queues --vhost=v name --timeout 5"] {
            let matches = Tool::CTL.grammar().get_matches_from(line.split(' '));
            let options = Options::from_arg_matches(matches.subcommand().unwrap().1).unwrap();
            assert_eq!((options.vhost.as_str(), options.timeout), ("v", Some(Duration::from_secs(5))));
        }
    }
}

//! The `leveret` command.

mod logging;
mod serve;

use std::env::args_os;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;

/// A message broker that replaces RabbitMQ, and confirms only what is on disk.
#[derive(Parser)]
#[command(name = "leveret", version)]
enum Command {
    /// Run the broker
    Serve(serve::Arguments),
    #[command(flatten)]
    Messages(Box<leveret_ctl::MessageCommand>),
    /// Measure any AMQP 0-9-1 broker, and check that it loses nothing
    Bench(Box<leveret_bench::Arguments>),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    // `ctl` parses its own words, because its exit codes are those of `rabbitmqctl`.
    if args_os().next().is_some_and(|program| Path::new(&program).ends_with("rabbitmqctl")) {
        return leveret_ctl::run("rabbitmqctl", args_os().skip(1));
    }
    if args_os().nth(1).is_some_and(|word| word == "ctl") {
        return leveret_ctl::run("leveret ctl", args_os().skip(2));
    }
    let command = Command::from_arg_matches(&grammar().get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Messages(command) => Ok(command.run()),
        Command::Bench(arguments) => leveret_bench::run(*arguments),
        Command::Completions { shell } => print_completions(shell).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("leveret: {error:#}");
        ExitCode::FAILURE
    })
}

fn grammar() -> clap::Command {
    Command::command().subcommand(leveret_ctl::command())
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // `generate` panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "leveret", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

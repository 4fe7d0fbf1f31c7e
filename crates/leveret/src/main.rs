//! The `leveret` command.

mod allocator;
mod backup;
mod check;
mod data_directory;
mod detach;
mod logging;
mod man_pages;
mod progress_bar;
mod readiness;
mod serve;
mod signals;

use std::env::args_os;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;
use leveret_ctl::Tool;

/// A message broker that replaces RabbitMQ, and confirms only what is on disk.
#[derive(Parser)]
#[command(name = "leveret", version)]
enum Command {
    /// Run the broker
    Serve(serve::Arguments),
    #[command(flatten)]
    Messages(Box<leveret_ctl::MessageCommand>),
    /// Move a running RabbitMQ's definitions and messages into Leveret. Exits with 1 unless the counts agree
    Migrate(Box<leveret_migrate::Arguments>),
    /// Copy the data directory of a broker, which may be running
    Backup(backup::Arguments),
    /// Verify the data directory of a stopped broker. Exits with 1 on damage
    Check(check::Arguments),
    /// Make a single node of a stopped node whose cluster has lost its majority for good
    Detach(data_directory::DataDirectory),
    /// Measure any AMQP 0-9-1 broker, and check that it loses nothing
    Bench(Box<leveret_bench::Arguments>),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
    /// Write a man page for each command into a directory
    ManPages { directory: PathBuf },
}

fn main() -> ExitCode {
    // `ctl` parses its own words, because its exit codes are those of `rabbitmqctl`.
    let program = args_os().next().unwrap_or_default();
    let is_called = |name| Path::new(&program).ends_with(name);
    if let Some(tool) = Tool::LINKS.into_iter().find(|tool| is_called(tool.name)) {
        return tool.run(args_os().skip(1));
    }
    if is_called("rabbitmqadmin") {
        return leveret_ctl::run_admin(args_os().skip(1));
    }
    if args_os().nth(1).is_some_and(|word| word == "ctl") {
        return Tool::CTL.run(args_os().skip(2));
    }
    let command = Command::from_arg_matches(&grammar().get_matches()).unwrap_or_else(|error| error.exit());
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Messages(command) => Ok(command.run()),
        Command::Migrate(arguments) => Ok(leveret_migrate::run(*arguments)),
        Command::Backup(arguments) => backup::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Check(arguments) => Ok(check::run(arguments)),
        Command::Detach(directory) => detach::run(directory).map(|()| ExitCode::SUCCESS),
        Command::Bench(arguments) => leveret_bench::run(*arguments),
        Command::Completions { shell } => print_completions(shell).map(|()| ExitCode::SUCCESS),
        Command::ManPages { directory } => {
            man_pages::write(grammar(), &directory).map(|()| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("leveret: {error:#}");
        ExitCode::FAILURE
    })
}

fn grammar() -> clap::Command {
    Command::command().subcommand(Tool::CTL.grammar())
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // `generate` panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "leveret", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

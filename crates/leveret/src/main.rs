//! The `leveret` command.

mod logging;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A message broker that replaces RabbitMQ, and confirms only what is on disk.
#[derive(Parser)]
#[command(name = "leveret", version)]
enum Command {
    /// Run the broker
    Serve(serve::Arguments),
    /// Measure any AMQP 0-9-1 broker, and check that it loses nothing
    Bench(Box<leveret_bench::Arguments>),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(arguments) => serve::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Bench(arguments) => leveret_bench::run(*arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("leveret: {error:#}");
        ExitCode::FAILURE
    })
}

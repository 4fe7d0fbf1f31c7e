//! A load generator for any broker of AMQP 0-9-1, AMQP 1.0, MQTT, STOMP or RabbitMQ's stream protocol, which checks
//! every message that it gets back.
//!
//! The arguments become a plan. Most workloads run it on the engine in `flow`, through one of the small clients in
//! `protocols`, and every one ends in a report.

mod address;
mod arguments;
mod checker;
mod client;
mod flow;
mod latency;
mod message;
mod plan;
mod process;
mod progress;
mod protocols;
mod queue_arguments;
mod report;
mod routes;
mod session;
mod tls;
mod topology;
mod workloads;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};

pub use arguments::Arguments;
use checker::Fault;
use session::Session;

/// Runs one workload and prints its report. A broker that fails a check gives exit status 1; an
/// error means that the run could not be made.
pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let outcome = arguments.plan().and_then(|plan| {
        let session = Session::begin(&arguments)?;
        arguments.workload.run(&session, &plan)
    });
    let text = match &outcome {
        _ if arguments.json => report::json(arguments.workload, &outcome),
        Ok(report) => report.to_string(),
        Err(_) => String::new(),
    };
    io::stdout().write_all(text.as_bytes()).context("cannot print the report")?;
    match outcome {
        Ok(_) => Ok(ExitCode::SUCCESS),
        Err(error) if error.is::<Fault>() => {
            eprintln!("The broker failed a check: {error:#}");
            Ok(ExitCode::FAILURE)
        }
        Err(error) => Err(error),
    }
}

//! The log, on standard output. A thread of its own writes it, so that a stalled pipe stalls no client.

use std::io::{IsTerminal, stdout};

use leveret_config::{Level, Log};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Lines past this many are dropped while the output is stalled.
const BUFFERED_LINES: usize = 8192;

/// The last lines are written when the guard is dropped.
pub fn start(log: &Log) -> WorkerGuard {
    let level = match log.level {
        Level::Debug => LevelFilter::DEBUG,
        Level::Info => LevelFilter::INFO,
        Level::Warning => LevelFilter::WARN,
        Level::Error => LevelFilter::ERROR,
        Level::None => LevelFilter::OFF,
    };
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .thread_name("log")
        .finish(stdout());
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(writer).with_target(false);
    // The cluster says in its own words what matters of Raft.
    let of_raft = if log.level == Level::Debug { LevelFilter::INFO } else { LevelFilter::OFF };
    let targets = Targets::new().with_default(level).with_target("openraft", of_raft);
    if log.json {
        subscriber.json().flatten_event(true).finish().with(targets).init();
    } else {
        subscriber.with_ansi(stdout().is_terminal()).finish().with(targets).init();
    }
    guard
}

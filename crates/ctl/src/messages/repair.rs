//! `leveret replay`, `move`, `copy` and `delete`. The broker stops the repair when the command ends.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::progress::Progress;
use super::selection::{Conditions, Destination, Source, given};
use super::tally::{Action, Tally};
use super::{Options, Verdict, tell};
use crate::call::USUAL_TIMEOUT;
use crate::failure::{Exit, Failure, IfMissing};
use crate::{Error, Method, Route};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(
    about = None,
    long_about = None,
    after_help = "Exits with 1 if a message was skipped, the target was full, or --id matched nothing, and 2 on an error."
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    conditions: Conditions,
    /// How many messages a second, at most
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Sending {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    arguments: Arguments,
}

pub(super) fn send(action: Action, Sending { destination, arguments }: &Sending) -> Result<Verdict, Failure> {
    match (action, destination.field()) {
        (Action::Replay, _) if arguments.source.kind() == "exchange" => {
            Err(Failure::usage("a delayed message has not failed: use move to send it now"))
        }
        (Action::Move | Action::Copy, Value::Null) => {
            Err(Failure::usage("say where to, with --to or --to-exchange"))
        }
        (_, to) => run(action, to, arguments),
    }
}

pub(super) fn delete(arguments: &Arguments) -> Result<Verdict, Failure> {
    run(Action::Delete, Value::Null, arguments)
}

fn run(action: Action, to: Value, arguments: &Arguments) -> Result<Verdict, Failure> {
    let Arguments { source, conditions, rate, dry_run, options } = arguments;
    let mut request = conditions.fields()?;
    if action != Action::Replay && request.keys().all(|field| field == "as_of") {
        return Err(Failure::usage("say which messages, as with --id or --header, or give --all"));
    }
    request.extend(given(json!({"to": to, "rate": rate, "dry_run": dry_run})));
    let below = if action == Action::Replay { vec!["replay"] } else { vec!["messages", action.verb()] };
    let answer = send_with_progress(action, arguments, &source.route(options, &below), &request.into());
    let answer = answer.if_missing(Exit::Data, options.no_such(source.kind(), source.name()))?;
    let (tally, name) = (Tally::report(&answer, action, source.name(), options)?, source.name());
    match (&conditions.id[..], &conditions.cursor[..]) {
        _ if tally.has_matched() => return Ok(tally.verdict()),
        ([], []) => return Ok(Verdict::Yes),
        ([id], _) => tell("leveret", &format!("no message in \"{name}\" has the id \"{id}\"")),
        _ => tell("leveret", &format!("none of these messages is in \"{name}\"")),
    }
    Ok(Verdict::No)
}

fn send_with_progress(
    action: Action,
    arguments: &Arguments,
    route: &Route,
    request: &Value,
) -> Result<Value, Error> {
    let (Arguments { source, options, .. }, mut progress) = (arguments, Progress::new("looking at messages"));
    let (client, watcher) = (options.client(None)?, options.target.client(Some(USUAL_TIMEOUT))?);
    let is_own = |it: &&Value| {
        it["ended_at"].is_null() && it["action"] == action.verb() && it["name"] == source.name()
    };
    let (finished, running) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while progress.is_shown() && running.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout)
            {
                // The answer to the repair itself tells of any trouble.
                let repairs = watcher.get(&Route::new(["repairs", &options.vhost])).unwrap_or_default();
                if let Some(own) = repairs.as_array().and_then(|all| all.iter().find(is_own)) {
                    progress.show(own["examined"].as_u64().unwrap_or_default(), own["total"].as_u64());
                }
            }
        });
        let _finished = finished;
        client.send(Method::POST, route, request)
    })
}

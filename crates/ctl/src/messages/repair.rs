//! `leveret replay`, `move`, `copy` and `delete`. The broker stops the repair when the command ends.

use std::num::NonZeroU64;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::progress::Progress;
use super::selection::{Conditions, Destination, Source, given};
use super::tally::{Action, Tally};
use super::wording::counted;
use super::{Options, Verdict, note, tell};
use crate::call::USUAL_TIMEOUT;
use crate::failure::{Exit, Failure, IfMissing};
use crate::{Error, Method, Route};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(
    about = None,
    long_about = None,
    after_help = "Exits with 1 if a message was skipped, the target was full, or an --id matched nothing, and 2 on an error."
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    conditions: Conditions,
    /// How many messages a second, at most
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,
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
    let (answer, done) =
        send_with_progress(action, arguments, &source.route(options, &below), &request.into())?;
    // A broker that has ended the repair itself says how far it had got.
    if let Err(error) = &answer
        && (error.is_absent() || matches!(error, Error::Timeout(_) | Error::Refused { status: 503, .. }))
        && done > 0
    {
        let (count, past) = (counted(done, "message"), action.past().to_lowercase());
        note(&format!("it had {past} at least {count} by then, which stays so"));
    }
    let answer = answer.if_missing(Exit::Data, options.no_such(source.kind(), source.name()))?;
    let tally = Tally::report(&answer, action, source.name(), options)?;
    if !tally.has_matched() && !conditions.cursor.is_empty() {
        tell("leveret", &format!("none of these messages is ready or waiting in \"{}\"", source.name()));
        return Ok(Verdict::No);
    }
    Ok(tally.verdict())
}

/// Also returns the number of messages that it was last seen to have done.
fn send_with_progress(
    action: Action,
    arguments: &Arguments,
    route: &Route,
    request: &Value,
) -> Result<(Result<Value, Error>, u64), Error> {
    let (Arguments { source, options, dry_run, .. }, mut progress) =
        (arguments, Progress::new("looking at messages"));
    let (client, watcher) = (options.client(None)?, options.target.client(Some(USUAL_TIMEOUT))?);
    let is_own = |it: &&Value| {
        it["ended_at"].is_null() && it["action"] == action.verb() && it["name"] == source.name()
    };
    let ((finished, running), mut done) = (channel::<()>(), 0);
    let answer = thread::scope(|scope| {
        let done = &mut done;
        scope.spawn(move || {
            while running.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The answer to the repair itself tells of any trouble.
                let repairs = watcher.get(&Route::new(["repairs", &options.vhost])).unwrap_or_default();
                if let [own] = repairs.as_array().into_iter().flatten().filter(is_own).collect::<Vec<_>>()[..]
                {
                    progress.show(own["examined"].as_u64().unwrap_or_default(), own["total"].as_u64());
                    *done = own["messages"].as_u64().filter(|_| !dry_run).unwrap_or_default();
                }
            }
        });
        let _finished = finished;
        client.send(Method::POST, route, request)
    });
    Ok((answer, done))
}

//! Replaying dead letters and cancelling delayed messages. Neither can be undone, so a request with
//! anything in it that is not understood is refused, and what was done is logged however it ends.

use std::collections::BTreeMap;

use leveret_engine::{Cancellation, Replay};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::{Error, lenient};

pub(crate) const ID: Parameter = Parameter::text("id", "Only the messages with this `message_id`.");

/// Work that is logged when it is dropped, as it is if the client hangs up halfway.
struct Logged<'a, Work> {
    request: &'a Request,
    work: Work,
    log: fn(&Request, &Work),
}

impl<Work> Drop for Logged<'_, Work> {
    fn drop(&mut self) {
        (self.log)(self.request, &self.work);
    }
}

fn after(count: u64, verb: &str, error: Error) -> Error {
    if count == 0 { error } else { error.within(format_args!("after {count} messages were {verb}")) }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
    /// Only the messages with this `message_id`.
    id: Option<String>,
    /// Only the messages that a peek gave these cursors.
    cursors: Option<Vec<String>>,
    /// How many may leave the queue.
    #[serde(default, deserialize_with = "lenient::optional")]
    limit: Option<u64>,
    /// Only count.
    #[serde(default, deserialize_with = "lenient::scalar")]
    dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Replayed {
    dry_run: bool,
    replayed: u64,
    /// They left, and their queue dropped them since it holds their key.
    duplicates: u64,
    /// They stay.
    skipped: u64,
    by_queue: BTreeMap<String, u64>,
    skipped_reasons: BTreeMap<String, u64>,
}

impl From<&Replay> for Replayed {
    fn from(replay: &Replay) -> Self {
        let mut by_queue = BTreeMap::new();
        for (queue, count) in &replay.replayed {
            *by_queue.entry(queue.to_string()).or_default() += count;
        }
        Self {
            dry_run: replay.is_dry_run,
            replayed: replay.moved(),
            duplicates: replay.duplicates,
            skipped: replay.skipped.values().sum(),
            by_queue,
            skipped_reasons: replay.skipped.clone(),
        }
    }
}

pub(crate) async fn replay(request: Request, choice: Choice) -> Result<Whole<Replayed>, Error> {
    request.query.allow_only(&[])?;
    if choice.id.as_deref() == Some("") {
        return Err(Error::bad_request("id is empty"));
    }
    let mut work = Replay::new(request.vhost(), request.segment("queue"));
    (work.message_id, work.limit, work.is_dry_run) = (choice.id, choice.limit, choice.dry_run);
    choice.cursors.iter().try_for_each(|cursors| work.choose(cursors))?;
    let mut replay = Logged { request: &request, work, log: log_replay };
    let ending = request.finish(|broker, actor| broker.replay(actor, &mut replay.work)).await;
    let outcome = Replayed::from(&replay.work);
    ending.map_err(|error| after(if outcome.dry_run { 0 } else { outcome.replayed }, "replayed", error))?;
    Ok(Whole(outcome))
}

fn log_replay(request: &Request, replay: &Replay) {
    let Replayed { dry_run, replayed, duplicates, skipped, .. } = replay.into();
    if !dry_run && replayed + duplicates > 0 {
        let (user, vhost, queue) = (request.caller.name(), &replay.vhost, &replay.queue);
        info!(user, vhost, queue, replayed, duplicates, skipped, "dead letters replayed");
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Cancelled {
    cancelled: u64,
}

pub(crate) async fn cancel(request: Request) -> Result<Whole<Cancelled>, Error> {
    request.query.allow_only(&[ID])?;
    let id = request.query.text(ID).map(String::from);
    let work = Cancellation::new(request.vhost(), request.exchange("exchange"), id);
    let mut cancellation = Logged { request: &request, work, log: log_cancellation };
    let ending = request.finish(|broker, actor| broker.cancel_delayed(actor, &mut cancellation.work)).await;
    let cancelled = cancellation.work.cancelled;
    ending.map_err(|error| after(cancelled, "cancelled", error))?;
    Ok(Whole(Cancelled { cancelled }))
}

fn log_cancellation(request: &Request, &Cancellation { cancelled, .. }: &Cancellation) {
    if cancelled > 0 {
        let (user, vhost, exchange) = (request.caller.name(), request.vhost(), request.segment("exchange"));
        info!(user, vhost, exchange, cancelled, "delayed messages cancelled");
    }
}

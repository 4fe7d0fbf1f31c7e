//! Replaying dead letters and cancelling delayed messages. Neither can be undone, so a request with
//! anything in it that is not understood is refused.

use std::collections::BTreeMap;

use leveret_model::{Command, Replay, ReplayOutcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::{Error, lenient};

pub(crate) const ID: Parameter = Parameter::text("id", "Only the messages with this `message_id`.");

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

impl Replayed {
    fn new(replay: ReplayOutcome, dry_run: bool) -> Self {
        let mut by_queue = BTreeMap::new();
        for (queue, count) in &replay.replayed {
            *by_queue.entry(queue.to_string()).or_default() += count;
        }
        Self {
            dry_run,
            replayed: replay.moved,
            duplicates: replay.duplicates,
            skipped: replay.skipped.values().sum(),
            by_queue,
            skipped_reasons: replay.skipped,
        }
    }
}

pub(crate) async fn replay(request: Request, choice: Choice) -> Result<Whole<Replayed>, Error> {
    request.query.allow_only(&[])?;
    if choice.id.as_deref() == Some("") {
        return Err(Error::bad_request("id is empty"));
    }
    let (Choice { id, cursors, limit, dry_run }, vhost, queue) =
        (choice, request.vhost().into(), request.segment("queue").into());
    let replay = Replay { vhost, queue, message_id: id, cursors, limit, is_dry_run: dry_run };
    Ok(Whole(Replayed::new(request.act(Command::Replay(replay)).await?, dry_run)))
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Cancelled {
    cancelled: u64,
}

pub(crate) async fn cancel(request: Request) -> Result<Whole<Cancelled>, Error> {
    request.query.allow_only(&[ID])?;
    let (vhost, exchange) = (request.vhost().into(), request.exchange("exchange").into());
    let message_id = request.query.text(ID).map(String::from);
    Ok(Whole(Cancelled {
        cancelled: request.act(Command::CancelDelayed { vhost, exchange, message_id }).await?,
    }))
}

//! Pausing a queue, and forgetting one of its deduplication keys.

use leveret_model::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;
use crate::reply::Done;
use crate::request::Request;

pub(crate) async fn set_paused<const IS_PAUSED: bool>(request: Request) -> Result<Done, Error> {
    let (vhost, queue) = (request.vhost().into(), request.segment("queue").into());
    request.act(Command::SetPaused { vhost, queue, is_paused: IS_PAUSED }).await.map(|()| Done)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Forgotten {
    /// The `message_id`, or the value of the queue's `x-deduplication-header` as text.
    key: String,
}

pub(crate) async fn forget(request: Request, Forgotten { key }: Forgotten) -> Result<Done, Error> {
    let (vhost, queue) = (request.vhost().into(), request.segment("queue").into());
    request.act(Command::ForgetKey { vhost, queue, key }).await.map(|()| Done)
}

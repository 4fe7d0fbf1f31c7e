//! Publishing and getting messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_engine::{Actor, Broker, Fetch, FetchMode, FetchedMessage, Progress, Publication, Published};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::message::{Content, Encoding, Properties};
use crate::{Error, lenient};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Outgoing {
    routing_key: String,
    payload: String,
    #[serde(default)]
    payload_encoding: Encoding,
    #[serde(default, deserialize_with = "lenient::object")]
    properties: Properties,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Routing {
    /// Whether a queue took the message, or dropped it as a duplicate.
    routed: bool,
    /// Present if a queue held the message's deduplication key, and so did not take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicate: Option<bool>,
    /// Present if that duplicate has another body than the first, and is in `amq.leveret.undelivered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    undelivered: Option<bool>,
}

pub(crate) async fn publish(request: Request, message: Outgoing) -> Result<Whole<Routing>, Error> {
    let body = match message.payload_encoding {
        Encoding::String => message.payload.into_bytes(),
        Encoding::Base64 => {
            // Tools such as `base64` break their output into lines.
            let encoded: Vec<_> =
                message.payload.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
            BASE64_STANDARD
                .decode(encoded)
                .map_err(|cause| Error::bad_request(cause).within("payload is not base64"))?
        }
    };
    let publication = Publication {
        vhost: request.vhost(),
        exchange: request.exchange("exchange"),
        routing_key: &message.routing_key,
        properties: message.properties.wire()?,
        body: &body,
    };
    let published = request.retry(|broker, actor| {
        Ok(Some(broker.publish_as(actor, &publication)?).filter(|&outcome| outcome != Published::TryAgain))
    });
    match published.await? {
        Published::Refused => {
            Err(Error::bad_request("a queue refused the message, as it is at its length limit"))
        }
        Published::Duplicate { is_kept_as_undelivered } => Ok(Whole(Routing {
            routed: true,
            duplicate: Some(true),
            undelivered: is_kept_as_undelivered.then_some(true),
        })),
        outcome => {
            Ok(Whole(Routing { routed: outcome == Published::Routed, duplicate: None, undelivered: None }))
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AckMode {
    /// Only looks: the messages are not marked as redelivered.
    AckRequeueTrue,
    AckRequeueFalse,
    RejectRequeueTrue,
    RejectRequeueFalse,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Wanted {
    /// At most this many, and no more once they add up to 64 MiB.
    #[serde(deserialize_with = "lenient::scalar")]
    count: usize,
    ackmode: AckMode,
    /// `auto` or `base64`.
    #[serde(default)]
    #[schemars(with = "String")]
    encoding: Encoding,
    /// The most bytes to show of each payload.
    #[serde(default, deserialize_with = "lenient::optional")]
    truncate: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Message {
    #[serde(flatten)]
    content: Content,
    redelivered: bool,
    /// The ready messages behind it.
    message_count: u64,
}

impl Message {
    fn new(fetched: &FetchedMessage, wanted: &Wanted) -> Self {
        let most_bytes = wanted.truncate.unwrap_or(usize::MAX);
        Self {
            content: Content::new(&fetched.message.envelope(), wanted.encoding, most_bytes),
            redelivered: fetched.redelivered,
            message_count: fetched.remaining,
        }
    }
}

pub(crate) async fn get(request: Request, wanted: Wanted) -> Result<Whole<Vec<Message>>, Error> {
    let mode = match wanted.ackmode {
        AckMode::AckRequeueTrue => FetchMode::Look,
        AckMode::AckRequeueFalse => FetchMode::Ack,
        AckMode::RejectRequeueTrue => FetchMode::Requeue,
        AckMode::RejectRequeueFalse => FetchMode::Reject,
    };
    let mut fetch = Fetch::new(request.vhost(), request.segment("queue"), mode, wanted.count);
    let step = |broker: &mut Broker, actor: Actor<'_>| {
        Ok((broker.fetch(actor, &mut fetch)? == Progress::Done).then_some(()))
    };
    match request.retry(step).await {
        // What has left the queue must reach the caller, whatever went wrong afterwards.
        Err(error) if fetch.messages.is_empty() => Err(error),
        _ => {
            run_blocking(move || {
                Ok(Whole(fetch.messages.iter().map(|each| Message::new(each, &wanted)).collect()))
            })
            .await
        }
    }
}

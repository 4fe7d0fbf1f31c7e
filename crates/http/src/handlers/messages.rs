//! Publishing and getting messages.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_amqp::Exception;
use leveret_core::{Actor, Broker, Fetch, FetchMode, FetchedMessage, Progress, Publication, Published};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::reply::Whole;
use crate::request::Request;
use crate::route::aside;
use crate::views::message::Properties;
use crate::{Error, lenient};

const PAUSE: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(30);

/// Repeats a step for as long as the core waits for its disk.
async fn persist<T>(
    request: &Request,
    mut step: impl FnMut(&mut Broker, Actor<'_>) -> Result<Option<T>, Exception>,
) -> Result<T, Error> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        match request.act(&mut step).await? {
            Some(result) => return Ok(result),
            None => sleep(PAUSE).await,
        }
    }
    Err(Error::unavailable(format_args!(
        "the disk kept the broker waiting for {} seconds",
        PATIENCE.as_secs()
    )))
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    /// When getting, bytes that are not UTF-8 come as base64 all the same.
    #[default]
    #[serde(alias = "auto")]
    String,
    Base64,
}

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
    /// Whether a queue took the message.
    routed: bool,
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
    let published = persist(&request, |broker, actor| {
        Ok(Some(broker.publish_as(actor, &publication)?).filter(|&outcome| outcome != Published::TryAgain))
    });
    match published.await? {
        Published::Refused => {
            Err(Error::bad_request("a queue refused the message, as it is at its length limit"))
        }
        outcome => Ok(Whole(Routing { routed: outcome == Published::Routed })),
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
    exchange: String,
    routing_key: String,
    redelivered: bool,
    /// The ready messages behind it.
    message_count: u64,
    properties: Properties,
    payload: String,
    /// Before any truncation.
    payload_bytes: usize,
    payload_encoding: Encoding,
}

impl Message {
    fn new(fetched: &FetchedMessage, wanted: &Wanted) -> Self {
        let envelope = fetched.message.envelope();
        let (body, most) = (envelope.body, wanted.truncate.unwrap_or(usize::MAX));
        let (payload, payload_encoding) = match (wanted.encoding, str::from_utf8(body)) {
            (Encoding::String, Ok(text)) => (text[..text.floor_char_boundary(most)].into(), Encoding::String),
            _ => (BASE64_STANDARD.encode(&body[..body.len().min(most)]), Encoding::Base64),
        };
        Self {
            exchange: String::from_utf8_lossy(envelope.exchange).into(),
            routing_key: String::from_utf8_lossy(envelope.routing_key).into(),
            redelivered: fetched.redelivered,
            message_count: fetched.remaining,
            properties: leveret_amqp::Properties::trusted(envelope.properties).into(),
            payload,
            payload_bytes: body.len(),
            payload_encoding,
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
    match persist(&request, step).await {
        // What has left the queue must reach the caller, whatever went wrong afterwards.
        Err(error) if fetch.messages.is_empty() => Err(error),
        _ => {
            aside(move || Ok(Whole(fetch.messages.iter().map(|each| Message::new(each, &wanted)).collect())))
                .await
        }
    }
}

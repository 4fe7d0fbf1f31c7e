//! Publishing and getting messages.

use leveret_model::{
    Delivery, DeliveryAnnotations, Disposition, Envelope, Event, MessageHolder, MessageState, Operation,
    Peek, PeekedMessage, Publish, PublishOutcome, QueueRef, RECEIPT_TO, Reply, SessionRequest, TagRange,
    Value, text,
};
use leveret_node::LocalConnection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::viewing;
use crate::api::SLICE;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::message::{Content, Encoding, Properties};
use crate::{Error, lenient};

/// A request for messages ends early once it has this much.
const MAX_GET_BYTES: usize = 64 << 20;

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
    let body = message.payload_encoding.decode(message.payload)?;
    let (mut connection, properties) = (request.connect()?, message.properties.wire()?.encode());
    let (exchange, routing_key) = (request.exchange("exchange").as_bytes(), message.routing_key.as_bytes());
    request.read(|engine| engine.settings().check_message(routing_key, &properties, &body).map(drop))??;
    // The answer says if it was not routed, as a return does.
    let publish = Publish { mandatory: true, ..Publish::new(exchange, routing_key, &properties, &body) };
    connection.send(Operation::Session(SessionRequest::EnableConfirms))?;
    connection.send(Operation::Publish(publish))?;
    let routing = |routed| Routing { routed, duplicate: None, undelivered: None };
    let outcome = confirmation(&mut connection).await?;
    if outcome == PublishOutcome::Routed {
        viewing::audit_publish(&request, &publish.envelope).await?;
    }
    Ok(Whole(match outcome {
        PublishOutcome::Routed => routing(true),
        PublishOutcome::Unroutable | PublishOutcome::RefusedAsUnroutable => routing(false),
        PublishOutcome::Duplicate { is_kept_as_undelivered } => Routing {
            duplicate: Some(true),
            undelivered: is_kept_as_undelivered.then_some(true),
            ..routing(true)
        },
        PublishOutcome::NoPublisher => unreachable!("only an append to a stream has a publisher"),
        PublishOutcome::Refused => unreachable!("the error of this publish closes its session"),
        PublishOutcome::QueueFull => {
            return Err(Error::bad_request("a queue refused the message, as it is at its length limit"));
        }
        PublishOutcome::NoReceiptQueue => {
            let queue =
                publish.envelope.headers().get(RECEIPT_TO).and_then(Value::as_text).unwrap_or_default();
            let (queue, vhost) = (text(queue), request.vhost());
            return Err(Error::bad_request(format_args!(
                "queue '{queue}' in vhost '{vhost}' is named for a receipt and does not exist"
            )));
        }
    }))
}

async fn confirmation(connection: &mut LocalConnection) -> Result<PublishOutcome, Error> {
    loop {
        match connection.next_event_or_give_up().await? {
            Event::Confirm { outcome, .. } => return Ok(outcome),
            // Dropping the connection takes the publish back.
            Event::Blocked(reason) => {
                return Err(Error::unavailable(format_args!("publishers are blocked: {reason}")));
            }
            _ => {}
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

/// A message as a consumer would get it, and the number of ready messages behind it.
struct Got {
    delivery: Delivery,
    remaining: u64,
}

impl Message {
    fn new(Got { delivery, remaining }: &Got, wanted: &Wanted) -> Self {
        let stored = delivery.message.envelope();
        let properties = delivery.annotations.as_ref().map(|it| it.as_properties(&stored, usize::MAX));
        let shown = properties.as_deref().map_or(stored, |properties| Envelope {
            properties,
            annotations: Default::default(),
            ..stored
        });
        Self {
            content: Content::new(&shown, wanted.encoding, wanted.truncate.unwrap_or(usize::MAX)),
            redelivered: delivery.redelivered,
            message_count: *remaining,
        }
    }
}

pub(crate) async fn get(request: Request, wanted: Wanted) -> Result<Whole<Vec<Message>>, Error> {
    let mut got = Vec::new();
    let outcome = match wanted.ackmode {
        AckMode::AckRequeueTrue => look(&request, wanted.count, &mut got).await,
        mode => take(&request, mode, wanted.count, &mut got).await,
    };
    match outcome {
        // What has left the queue must reach the caller, whatever went wrong afterwards.
        Err(error) if got.is_empty() => Err(error),
        _ => {
            let is_taken = matches!(wanted.ackmode, AckMode::AckRequeueFalse | AckMode::RejectRequeueFalse);
            let action = if is_taken { "messages.taken" } else { viewing::VIEWED };
            let messages = got.iter().map(|got| &got.delivery.message);
            let audited = viewing::audit(&request, action, &request.holder(), messages).await;
            audited.or_else(|error| if is_taken { Ok(()) } else { Err(error) })?;
            run_blocking(move || Ok(Whole(got.iter().map(|each| Message::new(each, &wanted)).collect())))
                .await
        }
    }
}

async fn look(request: &Request, count: usize, got: &mut Vec<Got>) -> Result<(), Error> {
    let (vhost, holder) = (request.vhost().into(), MessageHolder::Queue(request.segment("queue").into()));
    let peek = Peek {
        vhost,
        holder,
        state: MessageState::Ready,
        after: None,
        limit: count,
        max_bytes: MAX_GET_BYTES,
    };
    let page = request.peek(peek).await?;
    for (peeked, passed) in page.messages.into_iter().zip(1..).filter(|(peeked, _)| !peeked.is_expired) {
        let PeekedMessage { message, redelivered, is_finished_late, stamps, .. } = peeked;
        let annotations =
            Some(Box::new(DeliveryAnnotations { failure_count: 0, is_finished_late, stamps, added: None }));
        let (tag, message_id) = Default::default();
        let delivery = Delivery { tag, message_id, message, redelivered, annotations };
        got.push(Got { delivery, remaining: page.total.saturating_sub(passed) });
    }
    Ok(())
}

async fn take(request: &Request, mode: AckMode, mut count: usize, got: &mut Vec<Got>) -> Result<(), Error> {
    let (mut connection, mut bytes) = (request.connect()?, 0);
    let (queue, no_ack) =
        (QueueRef::Named(request.segment("queue").into()), matches!(mode, AckMode::AckRequeueFalse));
    let settle_all = |disposition| Operation::Session(SessionRequest::Settle(TagRange::All, disposition));
    while got.len() < count && bytes < MAX_GET_BYTES {
        let reply = connection.ask(SessionRequest::Get { queue: queue.clone(), no_ack }).await?;
        let Reply::Message { delivery, remaining } = reply else { break };
        bytes += delivery.bytes() + size_of::<Got>();
        got.push(Got { delivery, remaining });
        if got.len() == 1 {
            // Only those that were there at first, as a rejected one may come back as a dead letter.
            count = count.min((remaining as usize).saturating_add(1));
        }
        if got.len().is_multiple_of(SLICE) {
            // Lets the server notice a client that has hung up, for which no more must be taken.
            tokio::task::yield_now().await;
        }
        // At once, so that the next message of its group can follow.
        if matches!(mode, AckMode::RejectRequeueFalse) {
            connection.send(settle_all(Disposition::Rejected))?;
        }
    }
    connection.send(settle_all(Disposition::Failed))?;
    Ok(connection.ask(SessionRequest::Close).await.map(drop)?)
}

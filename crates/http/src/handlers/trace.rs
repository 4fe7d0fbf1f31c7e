//! The history of one message id.

use leveret_engine::{TraceEvent, Traced};
use leveret_model::Name;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::Moment;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Trace {
    message_id: String,
    /// Oldest first, from the queues that the user may read.
    events: Vec<Event>,
    /// The messages that had the id as their `correlation_id`, and have left such a queue. Latest first, up to 100.
    correlated_ids: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TraceEvent")]
struct Event {
    at: Moment,
    queue: String,
    /// `published`, `delivered`, `failed`, `duplicate`, `retried`, or an outcome as in a receipt.
    event: &'static str,
    /// Which delivery was made or has failed, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    routing_key: Option<String>,
    /// Of a failure: `requeued`, `timeout` or `channel_closed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_at: Option<Moment>,
    /// Of a duplicate: whether the first copy was `pending` or `acked`.
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<&'static str>,
    /// Of a duplicate: it had another body than the first copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    body_differs: Option<bool>,
    /// Of a publish: it is a consumer's copy of an earlier message.
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<bool>,
    /// The error queue that a consumer moved it to.
    #[serde(skip_serializing_if = "Option::is_none")]
    set_aside_in: Option<String>,
    /// Of an outcome: it corrects the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    late: Option<bool>,
    /// It left by a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed: Option<bool>,
    /// Of a publish that no client has made: `replay`, `move`, `copy`, `edit` or `dead_letter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    arrived_by: Option<String>,
    /// With `arrived_by`: the queue or the delayed exchange that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// Of a death: up to 16 of the queues that took its dead letter.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dead_letter_queues: Vec<String>,
}

impl From<TraceEvent> for Event {
    fn from(event: TraceEvent) -> Self {
        let action = |repair: Option<Name>| repair.map_or("dead_letter".into(), |it| it.to_string());
        let (arrived_by, from) = event.transfer.map(|it| (action(it.repair), it.from.to_string())).unzip();
        let known = |name: Name| (!name.is_empty()).then(|| name.to_string());
        let recipient = event.recipient.unwrap_or_default();
        let (exchange, routing_key) =
            event.route.map(|(exchange, key)| (exchange.to_string(), key.to_string())).unzip();
        Self {
            at: Moment(event.at),
            queue: event.queue.to_string(),
            event: event.event,
            attempt: event.attempt,
            consumer: known(recipient.consumer_tag),
            connection: known(recipient.connection),
            user: known(recipient.user),
            exchange,
            routing_key,
            cause: event.cause.map(|cause| cause.name()),
            retry_at: event.retry_at.map(Moment),
            first: event.first.map(|first| first.name()),
            body_differs: event.body_differs.then_some(true),
            copy: event.is_copy.then_some(true),
            set_aside_in: event.set_aside_in.map(|queue| queue.to_string()),
            late: event.is_late.then_some(true),
            replayed: event.replayed.then_some(true),
            arrived_by,
            from,
            dead_letter_queues: event.dead_letter_queues.iter().map(Name::to_string).collect(),
        }
    }
}

pub(crate) async fn show(request: Request) -> Result<Whole<Trace>, Error> {
    let (handle, message_id) = (request.api.handle().clone(), request.segment("id").to_owned());
    let trace = request
        .read_as_caller(|engine, actor| {
            engine.ledger().begin_trace(actor, request.vhost(), message_id.as_bytes())
        })
        .await?;
    run_blocking(move || {
        let Traced { events, correlated_ids } = handle.trace(trace)?.map_err(Error::unavailable)?;
        if events.is_empty() && correlated_ids.is_empty() {
            return Err(Error::not_found());
        }
        let events = events.into_iter().map(Event::from).collect();
        let correlated_ids = correlated_ids.iter().map(Name::to_string).collect();
        Ok(Whole(Trace { message_id, events, correlated_ids }))
    })
    .await
}

//! Finding queued messages by reading them. No index helps, so a search has a budget and says what it missed.

use std::time::{Duration, Instant};

use leveret_engine::Engine;
use leveret_model::{Envelope, MessageHolder, MessageState, Properties, Value};
use schemars::JsonSchema;
use serde::Serialize;

use super::peek;
use crate::Error;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::views::peeked::Peeked;

pub(crate) const TEXT: Parameter = Parameter::text("text", "The whole id or value, in its exact case.");

const BUDGET: Duration = Duration::from_secs(3);
const PAGE: usize = 1000;
const MOST_FOUND: usize = 50;
const SHOWN_BYTES: usize = 16 << 10;
const MOST_UNFINISHED: usize = 20;

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "SearchResult")]
pub(crate) struct Search {
    /// Up to 50, each with up to 16 KiB of its payload.
    found: Vec<Found>,
    /// How many messages were read. The shortest queues come first, for three seconds in all.
    searched: u64,
    /// Up to 20 of the queues that were not read to their end, and the number of all.
    unfinished: Vec<String>,
    unfinished_count: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FoundMessage")]
struct Found {
    queue: String,
    #[serde(flatten)]
    message: Peeked,
}

fn matches(envelope: &Envelope<'_>, text: &str) -> bool {
    let (properties, number) = (Properties::trusted(envelope.properties), text.parse().ok());
    let is_it = |value| match value {
        Value::Text(bytes) | Value::Bytes(bytes) => bytes == text.as_bytes(),
        Value::Integer(integer) => Some(integer) == number,
        _ => false,
    };
    [properties.message_id, properties.correlation_id].contains(&Some(text.as_bytes()))
        || envelope
            .headers()
            .entries()
            .chain(envelope.death_headers().entries())
            .any(|header| is_it(header.value))
}

pub(crate) async fn messages(request: Request) -> Result<Whole<Search>, Error> {
    let text = request.query.text(TEXT).ok_or_else(|| Error::bad_request("text is missing"))?;
    let (vhost, deadline) = (request.visible_vhost()?, Instant::now() + BUDGET);
    let candidate = |engine: &Engine, id| {
        let queue = engine.topology().queue_view(id)?;
        let (name, counts) = (queue.definition.name.to_string(), [queue.ready, queue.waiting, queue.unacked]);
        let length: u64 = counts.iter().map(|tally| tally.count).sum();
        let states = MessageState::ALL.into_iter().filter(|&state| counts[state as usize].count > 0);
        (length > 0 && engine.catalog().may_read(&request.caller.actor(), request.vhost(), &name))
            .then(|| (length, name, states.collect::<Vec<_>>()))
    };
    let ids = |engine: &Engine| {
        [engine.topology().queue_ids(vhost), engine.topology().undelivered_ids(vhost)].concat()
    };
    let mut queues = request.api.gather(ids, candidate).await?;
    queues.sort_unstable_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));

    let mut search = Search::default();
    for (_, queue, states) in queues {
        let mut is_finished = true;
        for state in states {
            // A queue that is deleted meanwhile must not cost what has been found.
            is_finished &= search.read(&request, &queue, state, text, deadline).await.unwrap_or(false);
        }
        if !is_finished {
            search.unfinished_count += 1;
            search.unfinished.extend((search.unfinished.len() < MOST_UNFINISHED).then_some(queue));
        }
    }
    Ok(Whole(search))
}

impl Search {
    /// Returns whether it came to the end.
    async fn read(
        &mut self,
        request: &Request,
        queue: &str,
        state: MessageState,
        text: &str,
        deadline: Instant,
    ) -> Result<bool, Error> {
        let mut after = None;
        while Instant::now() < deadline && self.found.len() < MOST_FOUND {
            let peek =
                peek::read_page(request, MessageHolder::Queue(queue.into()), state, after.clone(), PAGE)
                    .await?;
            self.searched += peek.messages.len() as u64;
            after = peek.messages.last().map(|last| last.cursor.clone());
            for message in peek.messages.into_iter().filter(|it| matches(&it.message.envelope(), text)) {
                if self.found.len() == MOST_FOUND {
                    return Ok(false);
                }
                self.found
                    .push(Found { queue: queue.into(), message: Peeked::new(message, state, SHOWN_BYTES) });
            }
            if !peek.has_more {
                return Ok(true);
            }
            tokio::task::yield_now().await;
        }
        Ok(false)
    }
}

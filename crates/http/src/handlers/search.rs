//! Finding queued messages by reading them. No index helps, so a search has a budget and says what it missed.

use std::time::{Duration, Instant};

use leveret_engine::Engine;
use leveret_model::{MessageHolder, MessageState, PeekedMessage, Properties, Value};
use schemars::JsonSchema;
use serde::Serialize;

use super::{peek, viewing};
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
    /// Null for a message that waits in a delayed exchange, which `delayed_in` names.
    queue: Option<String>,
    delayed_in: Option<String>,
    /// `message_id`, `correlation_id` or `header`.
    matched: &'static str,
    /// The name of that header.
    matched_header: Option<String>,
    #[serde(flatten)]
    message: Peeked,
}

/// What has the text, and for a header its name.
fn matching(peeked: &PeekedMessage, text: &str) -> Option<(&'static str, Option<String>)> {
    let (envelope, wanted, number) = (peeked.message.envelope(), Some(text.as_bytes()), text.parse().ok());
    let properties = Properties::trusted(envelope.properties);
    let is_it = |value| match value {
        Value::Text(bytes) | Value::Bytes(bytes) => bytes == text.as_bytes(),
        Value::Integer(integer) => Some(integer) == number,
        _ => false,
    };
    if properties.message_id == wanted || peeked.message_id.as_deref() == wanted {
        return Some(("message_id", None));
    }
    if properties.correlation_id == wanted {
        return Some(("correlation_id", None));
    }
    let header =
        envelope.headers().entries().chain(envelope.death_headers().entries()).find(|it| is_it(it.value))?;
    Some(("header", Some(String::from_utf8_lossy(header.name).into())))
}

pub(crate) async fn messages(request: Request) -> Result<Whole<Search>, Error> {
    let text = request.query.text(TEXT).ok_or_else(|| Error::bad_request("text is missing"))?;
    let (vhost, deadline) = (request.visible_vhost()?, Instant::now() + BUDGET);
    let candidate = |engine: &Engine, id| {
        let queue = engine.topology().queue_view(id).filter(|it| it.stream.is_none())?;
        let (name, counts) = (queue.definition.name.to_string(), [queue.ready, queue.waiting, queue.unacked]);
        let length: u64 = counts.iter().map(|tally| tally.count).sum();
        let states = MessageState::ALL.into_iter().filter(|&state| counts[state as usize].count > 0);
        (length > 0 && engine.catalog().may_read(&request.caller.actor(), request.vhost(), &name))
            .then(|| (length, MessageHolder::Queue(name), states.collect::<Vec<_>>()))
    };
    let ids = |engine: &Engine| {
        [engine.topology().queue_ids(vhost), engine.topology().undelivered_ids(vhost)].concat()
    };
    let delaying = |engine: &Engine, id| {
        let exchange = engine.topology().exchange_view(id).filter(|it| it.delayed.count > 0)?;
        let (name, actor) = (&exchange.definition.name, request.caller.actor());
        (engine.catalog().may_read_exchange(&actor, request.vhost(), name)).then(|| {
            (exchange.delayed.count, MessageHolder::Exchange(name.to_string()), vec![MessageState::Waiting])
        })
    };
    let mut holders = request.api.gather(ids, candidate).await?;
    holders.extend(request.api.gather(|engine| engine.topology().exchange_ids(vhost), delaying).await?);
    holders.sort_unstable_by(|a, b| (a.0, a.1.name()).cmp(&(b.0, b.1.name())));

    let mut search = Search::default();
    for (_, holder, states) in holders {
        let mut is_finished = true;
        for state in states {
            // A queue that is deleted meanwhile must not cost what has been found.
            is_finished &= search.read(&request, &holder, state, text, deadline).await.unwrap_or(false);
        }
        if !is_finished {
            search.unfinished_count += 1;
            search
                .unfinished
                .extend((search.unfinished.len() < MOST_UNFINISHED).then(|| holder.name().into()));
        }
    }
    Ok(Whole(search))
}

impl Search {
    /// Returns whether it came to the end.
    async fn read(
        &mut self,
        request: &Request,
        holder: &MessageHolder,
        state: MessageState,
        text: &str,
        deadline: Instant,
    ) -> Result<bool, Error> {
        let mut after = None;
        while Instant::now() < deadline && self.found.len() < MOST_FOUND {
            let peek = peek::read_page(request, holder.clone(), state, after.clone(), PAGE).await?;
            self.searched += peek.messages.len() as u64;
            after = peek.messages.last().map(|last| last.cursor.clone());
            let mut matches: Vec<_> =
                peek.messages.into_iter().filter_map(|it| Some((matching(&it, text)?, it))).collect();
            let has_too_many = self.found.len() + matches.len() > MOST_FOUND;
            matches.truncate(MOST_FOUND - self.found.len());
            viewing::audit(request, viewing::VIEWED, holder, matches.iter().map(|(_, it)| &it.message))
                .await?;
            let name_if = |kind| (holder.kind() == kind).then(|| holder.name().to_owned());
            self.found.extend(matches.into_iter().map(|((matched, matched_header), message)| Found {
                queue: name_if("queue"),
                delayed_in: name_if("exchange"),
                matched,
                matched_header,
                message: Peeked::new(message, state, SHOWN_BYTES),
            }));
            if has_too_many {
                return Ok(false);
            }
            if !peek.has_more {
                return Ok(true);
            }
            tokio::task::yield_now().await;
        }
        Ok(false)
    }
}

//! Paging through the messages of a queue or of a delayed exchange.

use leveret_model::{MessageHolder, MessageState, Page, Peek};
use schemars::JsonSchema;
use serde::Serialize;

use super::viewing;
use crate::Error;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::peeked::Peeked;

const USUAL_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;
pub(super) const MAX_PAGE_BYTES: usize = 16 << 20;

pub(crate) const STATE: Parameter =
    Parameter::text("state", "`ready` (the default), `unacked` or `waiting`.");
const AFTER: Parameter = Parameter::text("after", "The `cursor` behind which the page begins.");
pub(super) const LIMIT: Parameter =
    Parameter::number("limit", "From 1 to 1000, by default 100. A page also ends once it has 16 MiB.");
pub(super) const TRUNCATE: Parameter =
    Parameter::number("truncate", "The most bytes to show of each payload.");
pub(crate) const PAGING: &[Parameter] = &[AFTER, LIMIT, TRUNCATE];

#[derive(Serialize, JsonSchema)]
pub(crate) struct MessagePage {
    messages: Vec<Peeked>,
    /// The `after` of the next page, if there is one.
    next: Option<String>,
}

pub(crate) async fn in_queue(request: Request) -> Result<Whole<MessagePage>, Error> {
    let named = |name| MessageState::ALL.into_iter().find(|state| state.name() == name);
    let state = request.query.text(STATE).map_or(Some(MessageState::Ready), named);
    let state = state.ok_or_else(|| Error::bad_request("state must be ready, unacked or waiting"))?;
    page(&request, MessageHolder::Queue(request.segment("queue").into()), state).await
}

pub(crate) async fn in_exchange(request: Request) -> Result<Whole<MessagePage>, Error> {
    page(&request, MessageHolder::Exchange(request.exchange("exchange").into()), MessageState::Waiting).await
}

/// The most messages of a page, and the most bytes of each payload.
pub(super) fn limits(request: &Request) -> Result<(u32, usize), Error> {
    let limit = request.query.number(LIMIT)?.unwrap_or(USUAL_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Error::bad_request(format_args!("limit must be from 1 to {MAX_LIMIT}")));
    }
    Ok((limit, request.query.number(TRUNCATE)?.map_or(usize::MAX, |bytes| bytes as usize)))
}

async fn page(
    request: &Request,
    holder: MessageHolder,
    state: MessageState,
) -> Result<Whole<MessagePage>, Error> {
    let (limit, most_bytes) = limits(request)?;
    let peek = read_page(
        request,
        holder.clone(),
        state,
        request.query.text(AFTER).map(String::from),
        limit as usize,
    )
    .await?;
    if most_bytes > 0 {
        viewing::audit(request, viewing::VIEWED, &holder, peek.messages.iter().map(|it| &it.message)).await?;
    }
    run_blocking(move || {
        let next = peek.messages.last().filter(|_| peek.has_more).map(|last| last.cursor.clone());
        let messages =
            peek.messages.into_iter().map(|message| Peeked::new(message, state, most_bytes)).collect();
        Ok(Whole(MessagePage { messages, next }))
    })
    .await
}

pub(super) async fn read_page(
    request: &Request,
    holder: MessageHolder,
    state: MessageState,
    after: Option<String>,
    limit: usize,
) -> Result<Page, Error> {
    let peek = Peek { vhost: request.vhost().into(), holder, state, after, limit, max_bytes: MAX_PAGE_BYTES };
    request.peek(peek).await
}

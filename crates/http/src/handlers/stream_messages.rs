//! Reading a stream from an offset or a time.

use leveret_engine::StreamView;
use leveret_model::{Command, OffsetSpec, QueueId, ReadStream, StreamPage, Time};
use leveret_node::{DISK_TIMEOUT, SessionError};
use leveret_reconcile::Period;
use time::OffsetDateTime;
use tokio::time::timeout;

use super::peek::{self, MAX_PAGE_BYTES};
use super::viewing;
use crate::Error;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::stream_page::Page;

const FROM: Parameter = Parameter::text(
    "from",
    "`first` (the default), `next`, an offset, `-N` for the last N messages, a time in RFC 3339, or an age such as `1h`.",
);
pub(crate) const PARAMETERS: &[Parameter] = &[FROM, peek::LIMIT, peek::TRUNCATE];

/// The stream that the path names, in a virtual host that the caller may see.
pub(super) fn existing_stream(request: &Request) -> Result<(QueueId, StreamView), Error> {
    request.visible_vhost()?;
    let (vhost, name) = (request.vhost(), request.segment("queue"));
    let queue =
        request.find(|engine| engine.topology().queue_view(engine.topology().queue_id(vhost, name)?))?;
    let refusal = || Error::bad_request(format_args!("queue '{name}' in vhost '{vhost}' is not a stream"));
    Ok((queue.definition.id, queue.stream.ok_or_else(refusal)?))
}

pub(super) fn parse_start(text: &str) -> Result<OffsetSpec, Error> {
    let text = text.trim();
    Ok(match (text, text.parse::<i128>()) {
        ("first", _) => OffsetSpec::First,
        ("next", _) => OffsetSpec::Next,
        ("last", _) => OffsetSpec::Last,
        (_, Ok(number @ ..0)) => OffsetSpec::Latest(number.unsigned_abs().try_into().unwrap_or(u64::MAX)),
        (_, Ok(offset)) => OffsetSpec::Offset(offset.try_into().unwrap_or(u64::MAX)),
        _ => {
            let period = Period::parse(Some(text), None, OffsetDateTime::now_utc()).ok();
            let time = period.and_then(|period| period.since).ok_or_else(|| {
                Error::bad_request(format_args!(
                    "'{text}' is no place in a stream: give first, last, next, an offset, -N for the last N messages, \
                     a time such as 2026-01-31T09:00:00Z, or an age such as 1h"
                ))
            })?;
            OffsetSpec::Time(Time((time.unix_timestamp_nanos() / 1_000_000).max(0) as u64))
        }
    })
}

pub(super) async fn read(request: &Request, start: OffsetSpec, limit: u32) -> Result<StreamPage, Error> {
    let (vhost, stream) = (request.vhost().into(), request.segment("queue").into());
    let command = Command::ReadStream(ReadStream { vhost, stream, start, limit, max_bytes: MAX_PAGE_BYTES });
    timeout(DISK_TIMEOUT, request.act(command)).await.map_err(|_| SessionError::TimedOut)?
}

pub(crate) async fn page(request: Request) -> Result<Whole<Page>, Error> {
    existing_stream(&request)?;
    let (limit, most_bytes) = peek::limits(&request)?;
    let start = request.query.text(FROM).map_or(Ok(OffsetSpec::First), parse_start)?;
    let slices = read(&request, start, limit).await?;
    let page = run_blocking(move || Ok(Page::new(&slices, MAX_PAGE_BYTES, most_bytes))).await?;
    let ids: Vec<_> = page.messages.iter().map(|it| it.message_id.as_deref().map(str::as_bytes)).collect();
    let viewed = viewing::event(&request, viewing::VIEWED, &request.holder(), ids.into_iter());
    if let Some(event) = viewed.filter(|_| most_bytes > 0) {
        request.audit(event).await?;
    }
    Ok(Whole(page))
}

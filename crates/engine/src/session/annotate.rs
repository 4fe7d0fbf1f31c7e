//! A consumer adds headers to a message that it is about to give back.

use leveret_model::{DeliveryTag, Error, RECEIPT_TO, SPRING_EXCHANGE, STAMP_HEADER, SessionId, Table, text};

use super::clients::Clients;
use crate::enqueue::death;
use crate::journal::record::Change;
use crate::queue::added_headers::AddedHeaders;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::state::State;

pub(super) fn annotate(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    tag: DeliveryTag,
    headers: Table<'_>,
) -> Result<(), Error> {
    let held = clients.session(at).unacked.get(tag).copied();
    let held = held.ok_or_else(|| Error::invalid(format!("unknown delivery tag {}", tag.0)))?;
    if let Some(header) = headers.entries().find(|it| !may_add(it.name)) {
        return Err(Error::invalid(format!("a consumer cannot set the annotation '{}'", text(header.name))));
    }
    // A message that has timed out is no longer this consumer's, and a stream's never changes.
    if let Some(queue) = state.queues.get(held.queue).filter(|it| !held.is_late && !it.is_stream()) {
        let none = AddedHeaders::default();
        let merged = queue.contents().added_headers().unwrap_or(&none).merged(held.position.id, headers);
        let merged = merged.inspect_err(|_| {
            cx.log.count_drops(
                state.vhost_of(held.queue).name(),
                Dropped::Annotations,
                queue.name(),
                1,
                cx.now,
            )
        })?;
        cx.meter.add_rewrite(merged.table().as_bytes());
        state.commit(cx, Change::Annotated(held.queue, held.position.id, merged));
    }
    Ok(())
}

/// The broker acts on some headers, which only a publisher's permissions or the broker itself vouch for.
fn may_add(name: &[u8]) -> bool {
    let is_vouched_for = [RECEIPT_TO, STAMP_HEADER, SPRING_EXCHANGE].map(str::as_bytes).contains(&name);
    name.starts_with(b"x-") && !is_vouched_for && !death::is_history(name)
}

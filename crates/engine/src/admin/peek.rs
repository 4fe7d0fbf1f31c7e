//! Paging through the messages of a queue or of a delayed exchange, and changing nothing.

use leveret_model::{Actor, Error, Map, MessageId, MessageState, Page, Peek, PeekedMessage, Time};

use super::slice::Step;
use super::walk::{cursor, id_in, parse_cursor, walk};
use crate::queue::contents::Contents;
use crate::queue::level::Position;
use crate::queue::order;
use crate::queue::stamp::Stamps;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::listing::ClientsReader;
use crate::state::State;
use crate::topology::caller::Caller;

pub(super) struct PeekJob {
    actor: Actor,
    peek: Peek,
    page: Page,
    last: Option<Position>,
    bytes: usize,
}

impl PeekJob {
    pub fn new(actor: Actor, peek: Peek) -> Result<Self, Error> {
        let last = peek.after.as_deref().map(parse_cursor).transpose()?;
        Ok(Self { actor, peek, page: Page::default(), last, bytes: 0 })
    }

    pub fn step(
        &mut self,
        clients: &Clients,
        state: &mut State,
        cx: &mut Context,
    ) -> Result<Step<Page>, Error> {
        let (Peek { vhost, holder, state: wanted, limit, max_bytes, .. }, page) =
            (&self.peek, &mut self.page);
        let id = Caller::of(&state.catalog, &self.actor, vhost)?.holder_to_read(state, holder)?;
        let (found, step) = walk(&mut state.queues[id], cx, *wanted, self.last, limit - page.messages.len());
        let mut ids: Vec<_> = found.iter().map(|(position, _)| position.id).collect();
        ids.sort_unstable();
        let (queue, contents) = (&state.queues[id], state.queues[id].contents());
        let (dues, mut holders, tally) = match wanted {
            MessageState::Ready => (Map::default(), Map::default(), contents.ready()),
            MessageState::Waiting => (due_times(contents, &ids), Map::default(), contents.waiting()),
            MessageState::Unacked => {
                (Map::default(), ClientsReader::new(clients, state, cx).holders(id, &ids), contents.unacked())
            }
        };
        (page.has_more, page.total) = (step != Step::Done(()), tally.count);
        for (position, message) in found {
            if self.bytes >= *max_bytes {
                page.has_more = true;
                break;
            }
            let envelope = message.envelope();
            self.last = Some(position);
            self.bytes += message.encoded_len() + size_of::<PeekedMessage>();
            page.messages.push(PeekedMessage {
                message_id: id_in(state, id, &envelope),
                cursor: cursor(position),
                priority: position.level,
                redelivered: order::was_delivered(queue, position, *wanted),
                failure_count: contents.failure_count(position.id),
                due_at: dues.get(&position.id).copied(),
                is_blocked: *wanted == MessageState::Ready
                    && queue.groups().is_some_and(|it| it.blocks(position)),
                is_finished_late: contents.is_finished_late(position.id),
                is_expired: queue.rules().deadline(&message, envelope.ttl_ms) < cx.now,
                stamps: Stamps::of(&envelope, cx.storage.salt).text(cx.storage.salt),
                held_by: holders.remove(&position.id),
                message,
            });
        }
        let is_full = page.messages.len() == *limit || self.bytes >= *max_bytes;
        Ok(if is_full { Step::Done(()) } else { step }.map(|()| std::mem::take(page)))
    }
}

/// `ids` are sorted.
fn due_times(contents: &Contents, ids: &[MessageId]) -> Map<MessageId, Time> {
    let range = ids.first().zip(ids.last()).into_iter();
    let around = range.flat_map(|(&lowest, &highest)| contents.dues().around(lowest, highest));
    around.filter(|due| ids.binary_search(&due.id).is_ok()).map(|due| (due.id, due.at)).collect()
}

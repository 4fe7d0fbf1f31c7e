//! Paging through the messages of a queue or of a delayed exchange, and changing nothing.

use leveret_amqp091::Exception;

use super::walk::{Progress, Source, cursor, parse_cursor};
use crate::broker::Broker;
use crate::ids::{Map, MessageId, QueueId, Time};
use crate::message::Message;
use crate::name::Name;
use crate::queue::level::{MessageState, Place};
use crate::specs::Actor;
use crate::views::ConnectionIdentity;

/// A page ends early once it has this much.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// Who has an unacked message.
#[derive(Clone, Debug)]
pub struct Holder {
    pub connection: ConnectionIdentity,
    pub channel: u16,
    /// `None` for `basic.get`, and for a consumer that has been cancelled.
    pub consumer_tag: Option<Name>,
    pub since: Time,
}

#[derive(Clone, Debug)]
pub struct PeekedMessage {
    pub message: Message,
    /// Its `message_id`, or the header that the ledger takes for that.
    pub message_id: Option<Name>,
    /// The `after` of a page that begins behind this message.
    pub cursor: String,
    pub priority: u8,
    pub redelivered: bool,
    pub failure_count: u32,
    pub due_at: Option<Time>,
    /// It waits for an earlier message of its group.
    pub is_blocked: bool,
    /// It is a dead letter whose consumer has acked after all.
    pub is_finished_late: bool,
    pub holder: Option<Holder>,
}

/// One page, which may take several calls of `Broker::peek`.
#[derive(Debug)]
pub struct Peek {
    pub messages: Vec<PeekedMessage>,
    /// Whether there are messages behind the page.
    pub has_more: bool,
    vhost: String,
    source: Source,
    state: MessageState,
    last: Option<Place>,
    limit: usize,
    bytes: usize,
}

impl Peek {
    pub fn new(
        vhost: &str,
        source: Source,
        state: MessageState,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Self, Exception> {
        let last = after.map(parse_cursor).transpose()?;
        Ok(Self {
            messages: Vec::new(),
            has_more: false,
            vhost: vhost.into(),
            source,
            state,
            last,
            limit,
            bytes: 0,
        })
    }
}

impl Broker {
    pub fn peek(&mut self, actor: Actor<'_>, peek: &mut Peek) -> Result<Progress, Exception> {
        let (id, state) = (self.readable_source(actor, &peek.vhost, &peek.source)?, peek.state);
        let (found, progress) = self.walk(id, state, peek.last, peek.limit - peek.messages.len());
        let mut ids: Vec<_> = found.iter().map(|(place, _)| place.id).collect();
        ids.sort_unstable();
        let dues = if state == MessageState::Waiting { self.dues(id, &ids) } else { Map::default() };
        let mut holders =
            if state == MessageState::Unacked { self.holders(id, &ids) } else { Map::default() };
        let queue = &self.state.queues[&id];
        peek.has_more = progress == Progress::TryAgain;
        for (place, message) in found {
            if peek.bytes >= MAX_PAGE_BYTES {
                peek.has_more = true;
                break;
            }
            (peek.last, peek.bytes) = (Some(place), peek.bytes + message.encoded_len());
            peek.messages.push(PeekedMessage {
                message_id: self.id_in(id, &message.envelope()),
                message,
                cursor: cursor(place),
                priority: place.level,
                redelivered: queue.was_delivered(place, state),
                failure_count: queue.contents.failure_count(place.id),
                due_at: dues.get(&place.id).copied(),
                is_blocked: state == MessageState::Ready
                    && queue.groups.as_ref().is_some_and(|it| it.blocks(place)),
                is_finished_late: queue.contents.is_finished_late(place.id),
                holder: holders.remove(&place.id),
            });
        }
        let is_full = peek.messages.len() == peek.limit || peek.bytes >= MAX_PAGE_BYTES;
        Ok(if is_full { Progress::Done } else { progress })
    }

    /// `ids` are sorted.
    fn dues(&self, queue: QueueId, ids: &[MessageId]) -> Map<MessageId, Time> {
        let range = ids.first().zip(ids.last()).into_iter();
        let around = range
            .flat_map(|(&lowest, &highest)| self.state.queues[&queue].contents.dues.around(lowest, highest));
        around.filter(|due| ids.binary_search(&due.id).is_ok()).map(|due| (due.id, due.at)).collect()
    }

    /// `ids` are sorted.
    fn holders(&self, queue: QueueId, ids: &[MessageId]) -> Map<MessageId, Holder> {
        let mut holders = Map::default();
        for (&connection, open) in self.clients.connections.iter().filter(|_| !ids.is_empty()) {
            for (&number, channel) in &open.channels {
                let held = channel.unsettled().filter(|it| it.queue == queue && !it.is_late);
                for delivery in held.filter(|it| ids.binary_search(&it.place.id).is_ok()) {
                    let consumer = delivery.consumer.and_then(|id| self.clients.consumers.get(&id));
                    let holder = self.connection_identity(connection).map(|connection| Holder {
                        connection,
                        channel: number,
                        consumer_tag: consumer.map(|consumer| consumer.tag.clone()),
                        since: open.clock.when(delivery.delivered_at, self.now),
                    });
                    holders.extend(holder.map(|holder| (delivery.place.id, holder)));
                }
            }
        }
        holders
    }
}

//! The facts from which an operator can tell why a queue does not move. Nothing here reads the disk.

use std::collections::BTreeMap;

use crate::broker::Broker;
use crate::fate::DeathReason;
use crate::ids::{ChannelId, MessageId, QueueId, Time};
use crate::message::DEATH_TRAIL;
use crate::name::Name;
use crate::queue::Queue;
use crate::queue::level::MessageState;
use crate::views::ConnectionIdentity;

/// A consumer that holds a group's first message for this long is said to block the group.
const LONG_HOLD_MS: u64 = 30_000;
/// How many waiting messages are looked at, to find one that blocks a group.
const WAITING_SEARCHED: usize = 100;

/// A message that others of its group wait for. One that is only on disk has neither name.
#[derive(Clone, Debug)]
pub struct GroupHead {
    pub key: Option<Name>,
    pub message_id: Option<Name>,
}

/// The message whose deliveries have most often come to nothing.
#[derive(Clone, Debug)]
pub struct Struggler {
    pub failures: u32,
    pub state: MessageState,
    pub message_id: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Symptoms {
    /// Without this, there is never a struggler.
    pub counts_failures: bool,
    pub struggler: Option<Struggler>,
    /// It waits for a retry.
    pub waiting_head: Option<GroupHead>,
    pub refuses_publishes: bool,
    pub holds_dead_letters: bool,
    /// Its messages have so far only waited out a time to live and moved on, as they seem meant to.
    pub is_delay_line: bool,
    pub has_webhook: bool,
}

/// What one consumer, or the `basic.get`s of one channel, have not answered.
#[derive(Clone, Debug)]
pub struct Holding {
    pub queue: QueueId,
    pub connection: ConnectionIdentity,
    pub channel: u16,
    pub consumer_tag: Option<Name>,
    pub count: u64,
    /// A prefetch limit keeps it from getting more.
    pub is_full: bool,
    pub since_last_delivery_ms: u64,
    /// The deliveries that have used three quarters of their time, and what the first of them has left.
    pub near_timeout: u64,
    pub time_left_ms: u64,
    pub blocking_head: Option<GroupHead>,
}

impl Broker {
    pub fn symptoms(&self, id: QueueId) -> Option<Symptoms> {
        let queue = self.state.queues.get(&id)?;
        let (contents, bodies) = (&queue.contents, &self.storage.bodies);
        let struggler = contents.most_set_back().and_then(|id| {
            let (failures, (_, state)) = (contents.setback_count(id), contents.locate(id)?);
            Some(Struggler { failures, state, message_id: self.message_id_of(id) })
        });
        let waiting = queue.groups.iter().flat_map(|_| contents.places_after(MessageState::Waiting, None));
        let head = contents.head().and_then(|head| bodies.get(head.id));
        let has_expired = queue.counts.dead_letters.iter().any(|by| by[DeathReason::Expired as usize] > 0);
        Some(Symptoms {
            counts_failures: queue.rules.counts_failures || queue.reports_departures(),
            struggler,
            waiting_head: waiting.take(WAITING_SEARCHED).find_map(|place| self.group_head(queue, place.id)),
            refuses_publishes: queue.refuses(1, 1),
            holds_dead_letters: queue.definition.role.is_refuge()
                || queue.counts.guarantees.dead_letters_received > 0
                || head.is_some_and(|head| head.envelope().note(DEATH_TRAIL).is_some()),
            is_delay_line: has_expired
                && queue.rules.dead_letters.is_some()
                && queue.counts.deliveries.total() == 0,
            has_webhook: queue.has_webhook(),
        })
    }

    pub fn holdings(&self, at: ChannelId) -> Vec<Holding> {
        let open = self.connection_identity(at.connection).zip(self.clients.connections.get(&at.connection));
        let Some((identity, connection)) = open else { return Vec::new() };
        let Some(channel) = connection.channels.get(&at.number) else { return Vec::new() };
        let (now, mut holdings) = (connection.clock.read(self.now), BTreeMap::new());
        for delivery in channel.held.iter() {
            let holding = holdings.entry((delivery.queue, delivery.consumer)).or_insert_with(|| {
                let consumer = delivery.consumer.and_then(|id| self.clients.consumers.get(&id));
                Holding {
                    queue: delivery.queue,
                    connection: identity.clone(),
                    channel: at.number,
                    consumer_tag: consumer.map(|consumer| consumer.tag.clone()),
                    count: 0,
                    is_full: consumer.is_some_and(|consumer| !consumer.has_room() || !channel.has_room()),
                    since_last_delivery_ms: 0,
                    near_timeout: 0,
                    time_left_ms: u64::MAX,
                    blocking_head: None,
                }
            });
            let held_ms = now.0.saturating_sub(delivery.delivered_at.0);
            (holding.count, holding.since_last_delivery_ms) = (holding.count + 1, held_ms);
            let left_ms = delivery.deadline.0.saturating_sub(now.0);
            if delivery.deadline != Time::NEVER && left_ms <= now.0.saturating_sub(delivery.renewed_at.0) / 3
            {
                (holding.near_timeout, holding.time_left_ms) =
                    (holding.near_timeout + 1, holding.time_left_ms.min(left_ms));
            }
            if held_ms >= LONG_HOLD_MS && !delivery.is_late && holding.blocking_head.is_none() {
                let queue = self.state.queues.get(&delivery.queue);
                holding.blocking_head = queue.and_then(|queue| self.group_head(queue, delivery.place.id));
            }
        }
        holdings.into_values().collect()
    }

    fn group_head(&self, queue: &Queue, id: MessageId) -> Option<GroupHead> {
        let groups = queue.groups.as_ref().filter(|groups| groups.has_followers(id))?;
        let key = self.storage.bodies.get(id).and_then(|it| groups.by.key(&it.envelope()));
        Some(GroupHead { key: key.as_deref().map(Name::from), message_id: self.message_id_of(id) })
    }

    fn message_id_of(&self, id: MessageId) -> Option<Name> {
        self.storage.bodies.get(id)?.envelope().message_id().map(Name::from)
    }
}

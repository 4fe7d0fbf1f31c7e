//! Going through a queue's messages for an operator, in slices, while their bodies come from disk.

use leveret_amqp091::Exception;

use super::invalid;
use crate::broker::Broker;
use crate::broker::death::Origin;
use crate::broker::dispatch::SLICE;
use crate::ids::{MessageId, QueueId};
use crate::message::{Envelope, Message};
use crate::name::Name;
use crate::queue::level::{MessageState, Place};
use crate::specs::Actor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    Done,
    /// Call again in a moment, when the broker has had time to read from disk.
    TryAgain,
}

/// What holds messages, by its name.
#[derive(Clone, Debug)]
pub enum Source {
    Queue(String),
    /// One of the type `x-delayed-message`.
    Exchange(String),
}

pub(super) fn cursor(place: Place) -> String {
    format!("{}-{}", place.level, place.id.0)
}

pub(super) fn parse_cursor(cursor: &str) -> Result<Place, Exception> {
    let place = cursor
        .split_once('-')
        .and_then(|(level, id)| Some(Place { id: MessageId(id.parse().ok()?), level: level.parse().ok()? }));
    place.ok_or_else(|| invalid(format!("'{cursor}' is not the cursor of a message")))
}

impl Broker {
    pub fn may_read(&self, actor: Actor<'_>, vhost: &str, queue: &str) -> bool {
        self.readable_source(actor, vhost, &Source::Queue(queue.into())).is_ok()
    }

    /// Whether the actor could bind a queue that gets all of the exchange's messages.
    pub fn may_read_exchange(&self, actor: Actor<'_>, vhost: &str, exchange: &[u8]) -> bool {
        self.caller_for(actor, vhost).is_ok_and(|caller| self.permit_all_messages(&caller, exchange).is_ok())
    }

    pub(super) fn readable_source(
        &self,
        actor: Actor<'_>,
        vhost: &str,
        source: &Source,
    ) -> Result<QueueId, Exception> {
        let caller = self.caller_for(actor, vhost)?;
        match source {
            Source::Queue(name) => self.queue_to_read(&caller, name.as_bytes()),
            Source::Exchange(name) => {
                self.permit_all_messages(&caller, name.as_bytes())?;
                let holder =
                    self.state.exchanges[&self.existing_exchange(caller.vhost, name.as_bytes())?].holder;
                let resource = self.exchange_resource(caller.vhost, name.as_bytes());
                holder.ok_or_else(|| invalid(format!("{resource} is not of the type x-delayed-message")))
            }
        }
    }

    /// What the ledger calls a message of this queue, or called a dead letter in the queue that it died in.
    pub(super) fn id_in(&self, queue: QueueId, message: &Envelope<'_>) -> Option<Name> {
        let holder = &self.state.queues[&queue];
        let in_origin = || {
            let origin =
                self.state.vhosts[&holder.definition.vhost].queues.get(Origin::queue_of(message)?)?;
            self.state.queues[origin].rules.ids.of(message)
        };
        in_origin().or_else(|| holder.rules.ids.of(message)).as_deref().map(Name::from)
    }

    /// Up to `count` of the messages after `last`, as far as they are in memory. The next ones are asked
    /// for. `Done` means that there are no more.
    pub(super) fn walk(
        &mut self,
        id: QueueId,
        state: MessageState,
        last: Option<Place>,
        count: usize,
    ) -> (Vec<(Place, Message)>, Progress) {
        let (queue, count) = (&self.state.queues[&id], count.min(SLICE));
        let readable =
            queue.contents.places_after(state, last).filter(|place| !queue.unreadable.contains(&place.id));
        self.visit(id, &readable.take(count + 1).collect::<Vec<_>>(), count)
    }

    /// As `walk`, for the first `count` of these messages of the queue.
    pub(super) fn visit(
        &mut self,
        id: QueueId,
        places: &[Place],
        count: usize,
    ) -> (Vec<(Place, Message)>, Progress) {
        let (queue, bodies) =
            (self.state.queues.get_mut(&id).expect("the caller has found the queue"), &self.storage.bodies);
        let found: Vec<_> = places
            .iter()
            .take(count)
            .map_while(|&place| Some((place, bodies.get(place.id)?.clone())))
            .collect();
        if let Some(absent) = places.get(found.len()).filter(|_| found.len() < count) {
            queue.sought = places[found.len()..].iter().map(|place| place.id).collect();
            self.agenda.message_at_head(queue, bodies, absent.id);
        }
        let progress = if found.len() == places.len() { Progress::Done } else { Progress::TryAgain };
        (found, progress)
    }
}

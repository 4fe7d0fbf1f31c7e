//! Getting messages from a queue without a channel, or only looking at them.

use bytes::BytesMut;
use leveret_amqp091::Exception;

use super::walk::Progress;
use crate::broker::Broker;
use crate::broker::access::Caller;
use crate::broker::dispatch::SLICE;
use crate::fate::{DeathReason, Outcome};
use crate::ids::QueueId;
use crate::ledger::Recipient;
use crate::message::{Envelope, Message};
use crate::queue::Queue;
use crate::queue::delivery::Receiver;
use crate::queue::level::{MessageState, Place};
use crate::queue::retry::Setback;
use crate::specs::Actor;

/// A fetch ends early once it has this much.
const MAX_FETCH_BYTES: usize = 64 << 20;
const READ_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchMode {
    /// Changes nothing: no flag is set, and no attempt is counted.
    Look,
    Ack,
    Requeue,
    Reject,
}

#[derive(Clone, Debug)]
pub struct FetchedMessage {
    pub message: Message,
    pub redelivered: bool,
    pub failure_count: u32,
    /// The ready messages behind it.
    pub remaining: u64,
}

/// One request for messages, which may take several calls of `Broker::fetch`.
#[derive(Debug)]
pub struct Fetch {
    pub messages: Vec<FetchedMessage>,
    vhost: String,
    queue: String,
    mode: FetchMode,
    count: usize,
    bytes: usize,
    last: Option<Place>,
    /// How many of the messages up to `last` are still in the queue.
    passed: u64,
}

impl Fetch {
    pub fn new(vhost: &str, queue: &str, mode: FetchMode, count: usize) -> Self {
        let (vhost, queue) = (vhost.into(), queue.into());
        Self { messages: Vec::new(), vhost, queue, mode, count, bytes: 0, last: None, passed: 0 }
    }

    /// Only a look may pass the first message of a group.
    fn upcoming(&self, queue: &Queue, count: usize) -> Vec<Place> {
        match self.mode {
            FetchMode::Look => {
                queue.contents.places_after(MessageState::Ready, self.last).take(count).collect()
            }
            FetchMode::Requeue => queue.deliverable_after(self.last).take(count).collect(),
            FetchMode::Ack | FetchMode::Reject => queue.deliverable_after(None).take(count).collect(),
        }
    }
}

impl Broker {
    /// Adds to `fetch.messages`. Those stay valid if a later call fails.
    pub fn fetch(&mut self, actor: Actor<'_>, fetch: &mut Fetch) -> Result<Progress, Exception> {
        let (caller, name) = (self.caller_for(actor, &fetch.vhost)?, fetch.queue.as_bytes());
        let id = self.queue_to_read(&caller, name)?;
        if fetch.mode != FetchMode::Look {
            self.touch_queue(id);
        }
        self.revisit(id);
        for _ in 0..SLICE {
            let queue = self.state.queues.get_mut(&id).expect("it has just been found");
            let must_wait = queue.is_sorting_groups() || queue.waits_for_index(&self.storage);
            if must_wait && fetch.mode != FetchMode::Look {
                break;
            }
            let next = fetch.upcoming(queue, 1).pop();
            let Some(place) =
                next.filter(|_| fetch.messages.len() < fetch.count && fetch.bytes < MAX_FETCH_BYTES)
            else {
                let came_empty = fetch.messages.is_empty() && fetch.mode != FetchMode::Look;
                queue.counts.deliveries.got_empty += u64::from(came_empty);
                return Ok(Progress::Done);
            };
            match self.storage.bodies.get(place.id).cloned() {
                Some(message) => self.fetch_one(&caller, id, place, message, fetch),
                None => {
                    let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
                    let wanted = (fetch.count - fetch.messages.len()).min(READ_AT_ONCE);
                    queue.sought = fetch.upcoming(queue, wanted).iter().map(|it| it.id).collect();
                    self.agenda.message_at_head(queue, &self.storage.bodies, place.id);
                    break;
                }
            }
        }
        Ok(Progress::TryAgain)
    }

    fn fetch_one(&mut self, caller: &Caller, id: QueueId, place: Place, message: Message, fetch: &mut Fetch) {
        let (queue, storage) =
            (self.state.queues.get_mut(&id).expect("it has been found"), &mut self.storage);
        let (envelope, ready) = (message.envelope(), queue.contents.ready().count);
        let size = envelope.body.len() as u32;
        fetch.last = Some(place);
        if queue.deadline(&message, envelope.ttl_ms) < self.now {
            return queue.discard(storage, place, size, DeathReason::Expired);
        }
        let redelivered = queue.was_delivered(place, MessageState::Ready);
        let failure_count =
            if queue.rules.counts_failures { queue.contents.failure_count(place.id) } else { 0 };
        if fetch.mode != FetchMode::Look {
            queue.offer(&mut storage.log, place);
            let user = caller.user.clone().unwrap_or_default();
            queue.note_delivery(
                storage,
                place.id,
                &envelope,
                || Recipient { connection: "http".into(), user, ..Recipient::default() },
                self.now,
            );
            queue.counts.deliveries.count_got(fetch.mode == FetchMode::Ack, redelivered);
        }
        let receiver = if fetch.mode == FetchMode::Look { Receiver::Looking } else { Receiver::Settled };
        let properties = queue.delivered_properties(storage, place.id, &message, 0, receiver, |_| true);
        let delivered = Envelope { properties: &properties, ..envelope };
        let message = Message::new(&delivered, message.arrival(), &mut BytesMut::new());
        match fetch.mode {
            FetchMode::Look => {}
            FetchMode::Ack => queue.remove(storage, place, size, Outcome::Acked),
            FetchMode::Reject => queue.discard(storage, place, size, DeathReason::Rejected),
            FetchMode::Requeue => {
                queue.hold(place, size);
                queue.take_back(storage, place, size, Setback::Requeued, self.now);
            }
        }
        let remaining = ready.saturating_sub(fetch.passed + 1);
        fetch.passed += u64::from(queue.contents.ready().count == ready);
        fetch.bytes += message.encoded_len() + size_of::<FetchedMessage>();
        fetch.messages.push(FetchedMessage { message, redelivered, failure_count, remaining });
    }
}

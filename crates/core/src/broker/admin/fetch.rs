//! Getting messages from a queue without a channel, or only looking at them.

use leveret_amqp::Exception;

use crate::accounts::Access;
use crate::broker::Broker;
use crate::broker::dispatch::SLICE;
use crate::ids::QueueId;
use crate::message::Message;
use crate::queue::contents::Place;
use crate::record::DeathReason;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    Done,
    /// Call again in a moment, when the broker has had time to read from disk.
    TryAgain,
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
}

impl Broker {
    /// Adds to `fetch.messages`. Those stay valid if a later call fails.
    pub fn fetch(&mut self, actor: Actor<'_>, fetch: &mut Fetch) -> Result<Progress, Exception> {
        let (caller, name) = (self.caller_for(actor, &fetch.vhost)?, fetch.queue.as_bytes());
        self.permit_queue(&caller, Access::Read, name)?;
        let id = self.existing_queue(&caller, name)?;
        if fetch.mode != FetchMode::Look {
            self.touch_queue(id);
        }
        self.revisit(id);
        for _ in 0..SLICE {
            let queue = self.queue(id);
            let next = queue.contents.ready_after(fetch.last).next();
            let Some(place) =
                next.filter(|_| fetch.messages.len() < fetch.count && fetch.bytes < MAX_FETCH_BYTES)
            else {
                let came_empty = fetch.messages.is_empty() && fetch.mode != FetchMode::Look;
                queue.counts.deliveries.got_empty += u64::from(came_empty);
                return Ok(Progress::Done);
            };
            match self.storage.bodies.get(place.id).cloned() {
                Some(message) => self.fetch_one(id, place, message, fetch),
                None => {
                    let queue = self.state.queues.get_mut(&id).expect("the queue has just been found");
                    let wanted = (fetch.count - fetch.messages.len()).min(READ_AT_ONCE);
                    queue.sought =
                        queue.contents.ready_after(fetch.last).take(wanted).map(|it| it.id).collect();
                    self.agenda.message_at_head(queue, &self.storage.bodies, place.id);
                    break;
                }
            }
        }
        Ok(Progress::TryAgain)
    }

    fn fetch_one(&mut self, id: QueueId, place: Place, message: Message, fetch: &mut Fetch) {
        let (queue, storage) =
            (self.state.queues.get_mut(&id).expect("it has been found"), &mut self.storage);
        let (envelope, ready) = (message.envelope(), queue.contents.ready().count);
        let size = envelope.body.len() as u32;
        fetch.last = Some(place);
        if queue.deadline(&message, envelope.ttl_ms) < self.now {
            return queue.discard(storage, place, size, DeathReason::Expired);
        }
        let redelivered = place.id <= queue.contents.level(place.level).delivered;
        let failure_count = queue.contents.failure_count(place.id);
        if fetch.mode != FetchMode::Look {
            queue.offer(&mut storage.log, place);
            queue.counts.deliveries.count_got(fetch.mode == FetchMode::Ack, redelivered);
        }
        match fetch.mode {
            FetchMode::Look => {}
            FetchMode::Ack => queue.remove(storage, place, size),
            FetchMode::Reject => queue.discard(storage, place, size, DeathReason::Rejected),
            FetchMode::Requeue => {
                queue.contents.hold(place, size);
                queue.take_back(storage, place, size);
            }
        }
        let remaining = ready.saturating_sub(fetch.passed + 1);
        fetch.passed += u64::from(queue.contents.ready().count == ready);
        fetch.bytes += message.encoded_len() + size_of::<FetchedMessage>();
        fetch.messages.push(FetchedMessage { message, redelivered, failure_count, remaining });
    }
}

//! A link's consumer, and what it has acked.

use std::collections::VecDeque;

use leveret_client::{Delivery, Error, Event};
use leveret_model::{
    Credit, CreditScope, DeliveryTag, Disposition, LinkRequest, Message, Name, QueueRef, Reply,
    STREAM_OFFSET, SessionRequest, SourceId, Subscription, TableBuf, TagRange, Value,
};

use crate::link::Link;
use crate::peer::{Failure, Peer, find_queue};
use crate::route::{End, Route, SourceQueue};
use crate::window::Held;

const END: &str = "source";
const CHECKS_PER_BINDING: u32 = 3;
/// Has a Leveret store how far the link has got in a stream. Other queues ignore it.
const CONSUMER_NAME: &str = "x-stream-consumer-name";

/// What a reply that is still to come answers.
enum Awaited {
    Count,
    /// The acks of these messages.
    Durable(Vec<SourceId>),
    Other,
}

pub(crate) struct Source {
    pub peer: Peer,
    queue: SourceQueue,
    /// The name under which a Leveret stores its offset. That would outlast a link with an end, so such a link has none.
    consumer_name: Option<Name>,
    checks: u32,
    last_offset: Option<i64>,
    /// It sets the ids of this source apart from those of any other. For a broker that gives none, it is random.
    id_key: u64,
    is_consuming: bool,
    awaited: VecDeque<Awaited>,
    /// The queue's ready messages, when it was last asked. AMQP 1.0 does not tell.
    pub backlog: Option<u64>,
    /// The acked messages that no request for a sync covers yet.
    unsynced: Vec<SourceId>,
    /// The messages that the source will not deliver again, until the forwarder takes them.
    pub done: Vec<SourceId>,
    /// The first offset that is not acked, in a stream whose broker does not store that.
    pub next_offset: Option<i64>,
}

impl Source {
    pub async fn open(link: &Link<'_, impl Route>, next_offset: Option<i64>) -> Result<Self, Failure> {
        let peer = link.connect(&link.settings.source_uris, END).await?;
        let uri = peer.location.uri.clone();
        Self::prepare(peer, link, next_offset).await.map_err(|cause| Failure::of(END, &uri, cause))
    }

    async fn prepare(
        mut peer: Peer,
        link: &Link<'_, impl Route>,
        next_offset: Option<i64>,
    ) -> Result<Self, Error> {
        let queue = link.route.prepare_source(&mut peer).await?;
        let claim =
            peer.is_leveret().then(|| link.unique_name(&format!("{END} {}", link.settings.source_name)));
        let id_key = if let Some(name) = claim.clone() {
            count_in(&peer.ask(SessionRequest::Link(LinkRequest::Claim(name).into())).await?)
                .unwrap_or_default()
        } else {
            getrandom::u64().map_err(|error| std::io::Error::other(error.to_string()))?
        };
        // After the claim, which requeues what an earlier connection held.
        let backlog = count_in(&peer.ask(find_queue(&queue.name)).await?);
        let (awaited, unsynced, done) = Default::default();
        Ok(Self {
            peer,
            queue,
            consumer_name: claim.filter(|_| link.settings.end == End::Never),
            checks: 0,
            last_offset: None,
            id_key,
            is_consuming: false,
            awaited,
            backlog,
            unsynced,
            done,
            next_offset,
        })
    }

    pub fn failure(&self, cause: Error) -> Failure {
        Failure::of(END, &self.peer.location.uri, cause)
    }

    fn request(&mut self, request: SessionRequest, awaited: Option<Awaited>) -> Result<(), Failure> {
        self.awaited.extend(awaited);
        self.peer.request(request).map_err(|cause| self.failure(cause))
    }

    pub fn is_consuming(&self) -> bool {
        self.is_consuming
    }

    /// Whether all acks are durable, and all requests are answered.
    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty() && self.unsynced.is_empty()
    }

    pub fn consume(&mut self, prefetch: u16) -> Result<(), Failure> {
        let given = self.queue.consumer_arguments.table();
        let others =
            given.entries().filter(|it| self.next_offset.is_none() || it.name != STREAM_OFFSET.as_bytes());
        let mut arguments: TableBuf = others.collect();
        self.next_offset.iter().for_each(|&offset| arguments.push(STREAM_OFFSET, Value::Integer(offset)));
        if let Some(name) = self.consumer_name.as_ref().filter(|_| given.get(CONSUMER_NAME).is_none()) {
            arguments.push(CONSUMER_NAME, Value::Text(name));
        }
        let subscription = Subscription {
            queue: QueueRef::Named(self.queue.name.clone()),
            tag: Some(self.queue.consumer_tag.clone()),
            no_ack: false,
            exclusive: false,
            arguments: arguments.as_table().into(),
            has_grants: false,
        };
        self.is_consuming = true;
        let credit = SessionRequest::SetCredit(CreditScope::NewConsumers, Credit::from_prefetch(prefetch));
        self.request(credit, Some(Awaited::Other))?;
        self.request(SessionRequest::Subscribe(subscription.into()), Some(Awaited::Other))
    }

    pub fn cancel(&mut self) -> Result<(), Failure> {
        self.is_consuming = false;
        self.request(SessionRequest::Cancel(self.queue.consumer_tag.clone()), Some(Awaited::Other))
    }

    /// Counts the backlog, and now and then renews the queue's binding, which goes without a word if its exchange does.
    pub fn check(&mut self) -> Result<(), Failure> {
        if self.awaited.iter().any(|it| matches!(it, Awaited::Count)) {
            return Ok(());
        }
        self.checks += 1;
        if let Some(binding) =
            self.queue.binding.clone().filter(|_| self.checks.is_multiple_of(CHECKS_PER_BINDING))
        {
            self.request(SessionRequest::Bind(binding.into()), Some(Awaited::Other))?;
        }
        self.request(find_queue(&self.queue.name), Some(Awaited::Count))
    }

    /// All before `oldest_held` has been taken.
    pub fn advance_offset(&mut self, oldest_held: Option<&Held>) {
        if self.next_offset.is_some() {
            let after_last = self.last_offset.map(|last| last.saturating_add(1));
            self.next_offset = oldest_held.map_or(after_last, |held| offset_of(&held.message));
        }
    }

    /// `oldest_held` is the first delivery that must stay unacked.
    pub fn ack(&mut self, taken: &[Held], oldest_held: Option<&Held>) -> Result<(), Failure> {
        self.advance_offset(oldest_held);
        let is_covered = |tag: &DeliveryTag| oldest_held.is_none_or(|oldest| *tag < oldest.tag);
        let last_covered = taken.iter().filter(|held| is_covered(&held.tag)).max_by_key(|held| held.tag);
        let others = taken.iter().map(|held| held.tag).filter(|tag| !is_covered(tag)).map(TagRange::One);
        for range in last_covered.map(|last| TagRange::Through(last.tag)).into_iter().chain(others) {
            self.request(SessionRequest::Settle(range, Disposition::Accepted), None)?;
        }
        // Any other broker gives a redelivery a new id, so its acks need not be waited for.
        let ids = if self.peer.is_leveret() { &mut self.unsynced } else { &mut self.done };
        ids.extend(taken.iter().map(|held| held.id));
        self.sync()
    }

    /// One sync at a time covers all acks since the last.
    fn sync(&mut self) -> Result<(), Failure> {
        if self.unsynced.is_empty() || self.awaited.iter().any(|it| matches!(it, Awaited::Durable(_))) {
            return Ok(());
        }
        let acked = std::mem::take(&mut self.unsynced);
        self.request(SessionRequest::AwaitDurable, Some(Awaited::Durable(acked)))
    }

    /// The acked messages that the source could still deliver again.
    pub fn in_doubt(&self) -> usize {
        let syncing =
            self.awaited.iter().map(|it| if let Awaited::Durable(ids) = it { ids.len() } else { 0 });
        self.unsynced.len() + syncing.sum::<usize>()
    }

    /// Returns the deliveries among the next events. None is lost if the future is dropped.
    pub async fn receive(&mut self) -> Result<Vec<Held>, Failure> {
        let events = self.peer.next_events().await.map_err(|cause| {
            // It is no stream after all: the offset was a header that a message had brought along.
            self.next_offset.take_if(
                |_| matches!(&cause, Error::ChannelClosed { text, .. } | Error::Amqp10(text) if text.contains(STREAM_OFFSET)),
            );
            self.failure(cause)
        })?;
        let mut deliveries = Vec::with_capacity(events.len());
        for event in events {
            match event {
                Event::Deliver(Delivery { tag, redelivered, message, id }) => {
                    if tag.0 == 1 && self.consumer_name.is_none() {
                        self.next_offset = offset_of(&message);
                    }
                    self.last_offset = self.next_offset.and_then(|_| offset_of(&message));
                    let SourceId { arrival_ms, number } =
                        id.unwrap_or(SourceId { arrival_ms: 0, number: tag.0 });
                    deliveries.push(Held {
                        redelivered,
                        tag,
                        id: SourceId { arrival_ms, number: number ^ self.id_key },
                        message,
                    });
                }
                Event::Reply(reply) => match self.awaited.pop_front() {
                    Some(Awaited::Count) => self.backlog = count_in(&reply),
                    Some(Awaited::Durable(ids)) => self.done.extend(ids),
                    Some(Awaited::Other) | None => {}
                },
                Event::Cancelled => {
                    // A new stream of that name is read from its beginning.
                    self.next_offset = self.next_offset.map(|_| 0);
                    let cause = format!("queue '{}' was deleted, or may no longer be read", self.queue.name);
                    return Err(self.failure(Error::Unsupported(cause)));
                }
                Event::Confirm { .. } | Event::Blocked(_) | Event::Unblocked => {}
            }
        }
        self.sync().map(|()| deliveries)
    }
}

fn count_in(reply: &Reply) -> Option<u64> {
    if let Reply::Count(count) | Reply::Queue { ready: count, .. } = *reply { Some(count) } else { None }
}

fn offset_of(message: &Message) -> Option<i64> {
    message.envelope().headers().get(STREAM_OFFSET)?.as_integer()
}

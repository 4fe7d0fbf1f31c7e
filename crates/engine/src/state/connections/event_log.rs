//! The events of one connection that its gateway has not reported as received. Whoever leads sends them again.
//!
//! Field numbers never change.

use std::collections::VecDeque;

use leveret_model::{
    ChunkPosition, ConsumerId, DeliveryAnnotations, DeliveryTag, Event, Message, MessageId, Name, QueueId,
    Reply, StreamDelivery, StreamRecipient, StreamSlice, Token,
};
use minicbor::{Decode, Encode};

use crate::queue::level::Position;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum SentEvent {
    #[n(0)]
    Delivery(#[n(0)] SentDelivery),
    #[n(1)]
    Other(#[n(0)] Event),
    #[n(2)]
    Slice(#[n(0)] Box<SentSlice>),
}

/// A `StreamDelivery` without its chunk, which the journal keeps as it does a delivery's body.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct SentSlice {
    #[n(0)]
    pub session: u16,
    #[n(1)]
    pub stream: QueueId,
    #[n(2)]
    pub consumer: ConsumerId,
    #[n(3)]
    pub recipient: StreamRecipient,
    #[n(4)]
    pub chunk_id: MessageId,
    #[n(5)]
    first_offset: u64,
    #[n(6)]
    start: ChunkPosition,
    #[n(7)]
    skip: u32,
    #[n(8)]
    count: u32,
    #[n(9)]
    bytes: u32,
}

impl SentSlice {
    pub fn of(session: u16, stream: QueueId, consumer: ConsumerId, delivery: &StreamDelivery) -> Self {
        let (recipient, chunk_id) = (delivery.recipient.clone(), delivery.chunk_id);
        let StreamSlice { first_offset, start, skip, count, bytes, .. } = delivery.slice;
        Self { session, stream, consumer, recipient, chunk_id, first_offset, start, skip, count, bytes }
    }

    pub fn with_chunk(self, chunk: Message) -> Event {
        let Self { session, recipient, chunk_id, first_offset, start, skip, count, bytes, .. } = self;
        let slice = StreamSlice { chunk, first_offset, start, skip, count, bytes };
        Event::StreamDelivery { session, delivery: StreamDelivery { recipient, chunk_id, slice }.into() }
    }

    /// The deliveries that its session holds until they are settled.
    pub fn held(&self) -> impl Iterator<Item = (DeliveryTag, Position)> + use<> {
        let (first_tag, count) = match self.recipient {
            StreamRecipient::Consumer { first_tag, .. } => (first_tag, self.count),
            StreamRecipient::Subscription { .. } => (DeliveryTag::default(), 0),
        };
        Position::of_offsets(first_tag, self.first_offset, count)
    }
}

/// It has no body. The journal keeps that until the gateway has the delivery, whatever becomes of its queue.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct SentDelivery {
    #[n(0)]
    pub session: u16,
    #[n(1)]
    pub tag: DeliveryTag,
    #[n(2)]
    pub queue: QueueId,
    #[n(3)]
    pub position: Position,
    #[n(4)]
    pub size: u32,
    #[n(5)]
    pub addressee: Addressee,
    /// Its session does not hold it. It is settled when the gateway has received it.
    #[n(6)]
    pub no_ack: bool,
    #[n(7)]
    pub redelivered: bool,
    #[n(8)]
    pub annotations: Option<Box<DeliveryAnnotations>>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Addressee {
    #[n(0)]
    Consumer(#[n(0)] ConsumerId),
    #[n(1)]
    Get {
        #[n(0)]
        token: Token,
        #[n(1)]
        remaining: u64,
    },
    /// By the tag that it had.
    #[n(2)]
    EndedConsumer(#[n(0)] Name),
}

impl SentDelivery {
    pub fn consumer(&self) -> Option<ConsumerId> {
        if let Addressee::Consumer(id) = self.addressee { Some(id) } else { None }
    }
}

impl SentEvent {
    fn weight(&self) -> u64 {
        if let Self::Other(event) = self { event.weight() } else { 1 }
    }

    /// The message that it needs from the journal.
    pub fn body(&self) -> Option<MessageId> {
        match self {
            Self::Delivery(sent) => Some(sent.position.id),
            Self::Slice(sent) => Some(sent.chunk_id),
            Self::Other(_) => None,
        }
    }

    pub fn consumer(&self) -> Option<ConsumerId> {
        if let Self::Slice(sent) = self { Some(sent.consumer) } else { self.delivery()?.consumer() }
    }

    pub fn delivery(&self) -> Option<&SentDelivery> {
        if let Self::Delivery(delivery) = self { Some(delivery) } else { None }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct UnreceivedEvents {
    /// The weight of all events before `events`.
    #[n(0)]
    before: u64,
    /// What the gateway has received. It is ahead of `before` only while a handshake is being repeated.
    #[n(1)]
    received: u64,
    #[n(2)]
    events: VecDeque<SentEvent>,
}

impl UnreceivedEvents {
    pub fn events(&self) -> &VecDeque<SentEvent> {
        &self.events
    }

    /// Whether a gateway can have received exactly so much.
    pub fn is_boundary(&self, received: u64) -> bool {
        let ends = self.events.iter().scan(self.before, |end, event| {
            *end = end.saturating_add(event.weight());
            Some(*end)
        });
        received == self.before || ends.take_while(|&end| end <= received).last() == Some(received)
    }

    /// Returns false if the gateway has the event already.
    pub fn push(&mut self, event: SentEvent) -> bool {
        self.events.push_back(event);
        self.pop_received().is_none()
    }

    /// Call `pop_received` until it gives `None`.
    pub fn set_received(&mut self, received: u64) {
        self.received = self.received.max(received);
    }

    pub fn pop_received(&mut self) -> Option<SentEvent> {
        let end = |event: &SentEvent| self.before.saturating_add(event.weight());
        let event = self.events.pop_front_if(|oldest| end(oldest) <= self.received)?;
        self.before = end(&event);
        Some(event)
    }

    /// Returns whether any delivery is for the consumer, which has ended.
    pub fn readdress(&mut self, consumer: ConsumerId, tag: &Name) -> bool {
        let mut has_any = false;
        for event in &mut self.events {
            if let SentEvent::Delivery(sent) = event
                && sent.consumer() == Some(consumer)
            {
                (sent.addressee, has_any) = (Addressee::EndedConsumer(tag.clone()), true);
            }
        }
        has_any
    }

    /// Replaces a delivery whose body is lost by an event without its message. `from_end` is 1 for
    /// the newest event.
    pub fn withdraw(&mut self, from_end: usize) -> Option<&SentEvent> {
        let event = self.events.get_mut(self.events.len().checked_sub(from_end)?)?;
        event.body()?;
        *event = SentEvent::Other(match event.delivery() {
            Some(&SentDelivery { session, addressee: Addressee::Get { token, .. }, .. }) => {
                Event::Reply { session, token, reply: Reply::Empty }
            }
            _ => Event::Skipped,
        });
        Some(event)
    }
}

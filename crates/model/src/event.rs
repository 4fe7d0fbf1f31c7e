//! What the engine tells a client, in no protocol's terms. An event is given out only when all that it
//! reports is durable, and a connection's events keep their order.
//!
//! A cluster journals events, so their field numbers never change.

use minicbor::{Decode, Encode};

use crate::definitions::QueueType;
use crate::delivery::Delivery;
use crate::error::Error;
use crate::gateway::RequestProgress;
use crate::ids::QueueId;
use crate::message::Message;
use crate::mqtt::MqttReply;
use crate::name::{Arguments, Name};
use crate::request::Token;
use crate::stream::{StreamDelivery, StreamReply};

/// What whoever runs a connection is to do.
#[derive(Debug, Encode, Decode)]
pub enum Output {
    /// Pass these on to the client, and then report their `bytes` as sent.
    #[n(0)]
    Events(#[n(0)] Events),
    /// A connection whose last `Flow` was not `Open` has a new one.
    #[n(1)]
    Flow(#[n(0)] Flow),
    /// It is being closed for the memory that it holds. Throw its input away, and close the socket as soon as
    /// that is full. `Close` follows.
    #[n(2)]
    Shed,
    /// Close the socket after what was sent, and report the connection as disconnected.
    #[n(3)]
    Close,
}

/// Whether the engine wants more requests from a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Flow {
    #[default]
    #[n(0)]
    Open,
    /// Not until those that it has have been carried out, which is soon.
    #[n(1)]
    Paused,
    /// Not until an alarm ends, which may take hours.
    #[n(2)]
    Blocked,
}

#[derive(Debug, Default, Encode, Decode)]
pub struct Events {
    #[n(0)]
    pub events: Vec<Event>,
    /// What they count for in the connection's output window. It is about their size on the wire.
    #[n(1)]
    pub bytes: usize,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Event {
    #[n(0)]
    Deliver {
        #[n(0)]
        session: u16,
        /// `None` if the event before it in the same list is a delivery to the same consumer. That saves two atomic
        /// operations for each message.
        #[n(1)]
        consumer_tag: Option<Name>,
        #[n(2)]
        delivery: Delivery,
    },
    /// The same outcome for `count` publishes in a row. A session numbers its publishes from 1.
    #[n(1)]
    Confirm {
        #[n(0)]
        session: u16,
        #[n(1)]
        last: u64,
        #[n(2)]
        count: u64,
        #[n(3)]
        outcome: PublishOutcome,
    },
    /// A mandatory publish has reached no queue. Its confirm follows.
    #[n(2)]
    Returned {
        #[n(0)]
        session: u16,
        #[n(1)]
        message: Message,
    },
    /// The broker has ended the consumer, because its queue or its permission is gone.
    #[n(3)]
    Cancelled {
        #[n(0)]
        session: u16,
        #[n(1)]
        consumer_tag: Name,
    },
    #[n(4)]
    Reply {
        #[n(0)]
        session: u16,
        #[n(1)]
        token: Token,
        #[n(2)]
        reply: Reply,
    },
    /// The session's later requests are ignored, up to its `Close`. The token is that of the request at fault.
    #[n(5)]
    SessionClosed {
        #[n(0)]
        session: u16,
        #[n(1)]
        token: Token,
        #[n(2)]
        error: Error,
    },
    #[n(6)]
    ConnectionClosed {
        #[n(0)]
        token: Token,
        #[n(1)]
        error: Error,
    },
    /// A publish waits for this alarm to end, and so does all behind it.
    #[n(7)]
    Blocked(#[n(0)] String),
    #[n(8)]
    Unblocked,
    /// For the connection's gateway, which does not pass it on: how far a session's requests have got.
    #[n(9)]
    Progress {
        #[n(0)]
        session: u16,
        #[n(1)]
        requests: RequestProgress,
    },
    /// For the gateway too. It stands for a delivery that was lost on its way, and can no longer be made.
    #[n(10)]
    Skipped,
    #[n(11)]
    StreamDelivery {
        #[n(0)]
        session: u16,
        #[n(1)]
        delivery: Box<StreamDelivery>,
    },
    /// The session's stream publishers and subscriptions on this stream have ended, because the stream or their
    /// permission is gone.
    #[n(12)]
    StreamGone {
        #[n(0)]
        session: u16,
        #[n(1)]
        stream: Name,
    },
    /// A subscription is to become its group's single active consumer, or to stop being that. Nothing goes on until
    /// it answers with `StreamRequest::ConsumerUpdated`.
    #[n(13)]
    ConsumerUpdate {
        #[n(0)]
        session: u16,
        #[n(1)]
        subscription: u8,
        #[n(2)]
        is_active: bool,
    },
    /// A request that [fails alone](crate::RequestHeader::fails_alone) has failed, and has changed nothing. For a publish
    /// with confirms, a confirm with `PublishOutcome::Refused` comes next.
    #[n(14)]
    Refused {
        #[n(0)]
        session: u16,
        #[n(1)]
        token: Token,
        #[n(2)]
        error: Error,
    },
    /// The answer to a grant. It comes after the deliveries that it counts.
    #[n(15)]
    Credit {
        #[n(0)]
        session: u16,
        #[n(1)]
        consumer_tag: Name,
        /// The consumer's deliveries, and the credit that drains have used.
        #[n(2)]
        used: u64,
        /// The queue's ready messages.
        #[n(3)]
        available: u64,
        /// It ends a drain.
        #[n(4)]
        is_drained: bool,
    },
}

impl Event {
    /// What it adds to the count of events by which a connection is resumed. The count does not depend on how
    /// confirms are merged.
    pub fn weight(&self) -> u64 {
        match self {
            Self::Confirm { count, .. } => *count,
            Self::Progress { .. } => 0,
            _ => 1,
        }
    }

    /// What it counts for in the connection's output window.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Deliver { consumer_tag, delivery, .. } => {
                    consumer_tag.as_ref().map_or(0, |tag| tag.len()) + delivery.bytes()
                }
                Self::StreamDelivery { delivery, .. } => delivery.bytes(),
                Self::Returned { message, .. } => message.encoded_len(),
                Self::Reply { reply: Reply::Stream(reply), .. } => reply.heap_bytes(),
                Self::Reply { reply: Reply::Mqtt(reply), .. } => reply.bytes(),
                Self::Reply { reply: Reply::Bindings(all), .. } => all.iter().map(Arguments::len).sum(),
                Self::Reply { reply: Reply::QueueDescription(queue), .. } => {
                    size_of_val(&**queue) + queue.name.len() + queue.arguments.len()
                }
                Self::Reply { reply: Reply::Message { delivery, .. }, .. } => delivery.bytes(),
                Self::Reply {
                    reply: Reply::Queue { name, .. } | Reply::Subscribed { tag: name, .. },
                    ..
                }
                | Self::Reply { reply: Reply::Cancelled(name), .. }
                | Self::StreamGone { stream: name, .. }
                | Self::Credit { consumer_tag: name, .. }
                | Self::Cancelled { consumer_tag: name, .. } => name.len(),
                Self::SessionClosed { error, .. }
                | Self::Refused { error, .. }
                | Self::ConnectionClosed { error, .. } => error.reason.len(),
                _ => 0,
            }
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Reply {
    #[n(0)]
    Done,
    #[n(1)]
    Greeting {
        #[n(0)]
        cluster_name: String,
    },
    /// `Output::Close` follows. The client is not to be told which part of the login was wrong.
    #[n(2)]
    LoginRefused,
    #[n(3)]
    Queue {
        #[n(0)]
        name: Name,
        #[n(1)]
        ready: u64,
        #[n(2)]
        consumers: u64,
        /// This declaration has created it.
        #[cbor(n(3), default)]
        is_new: bool,
    },
    /// The messages that were purged or deleted.
    #[n(4)]
    Count(#[n(0)] u64),
    /// Direct reply-to has no queue, but an address.
    #[n(5)]
    Subscribed {
        #[n(0)]
        tag: Name,
        #[n(1)]
        queue: Option<QueueId>,
        #[n(2)]
        reply_address: Option<Name>,
    },
    #[n(6)]
    Cancelled(#[n(0)] Name),
    /// `remaining` is the number of ready messages behind it.
    #[n(7)]
    Message {
        #[n(0)]
        delivery: Delivery,
        #[n(1)]
        remaining: u64,
    },
    #[n(8)]
    Empty,
    #[n(9)]
    Stream(#[n(0)] StreamReply),
    #[n(10)]
    QueueDescription(#[n(0)] Box<QueueDescription>),
    /// The arguments of each.
    #[n(11)]
    Bindings(#[n(0)] Vec<Arguments>),
    #[n(12)]
    Mqtt(#[n(0)] Box<MqttReply>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct QueueDescription {
    #[n(0)]
    pub name: Name,
    #[n(1)]
    pub vhost: Name,
    /// `None` for a reply address.
    #[n(2)]
    pub kind: Option<QueueType>,
    #[n(3)]
    pub durable: bool,
    #[n(4)]
    pub exclusive: bool,
    #[n(5)]
    pub auto_delete: bool,
    #[n(6)]
    pub arguments: Arguments,
    #[n(7)]
    pub ready: u64,
    #[n(8)]
    pub consumers: u64,
    /// The name of the node that leads.
    #[n(9)]
    pub node: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum PublishOutcome {
    #[n(0)]
    Routed,
    /// It reached no queue.
    #[n(1)]
    Unroutable,
    /// At least one of its queues had its deduplication key. With another body, it is kept as undelivered.
    #[n(2)]
    Duplicate {
        #[n(0)]
        is_kept_as_undelivered: bool,
    },
    /// At least one of its queues was full, and did not take it.
    #[n(3)]
    QueueFull,
    /// It reached no queue, and its exchange is set to refuse such messages.
    #[n(4)]
    RefusedAsUnroutable,
    /// The queue that it names for its receipt does not exist.
    #[n(5)]
    NoReceiptQueue,
    /// It was appended for a stream publisher that the session does not have.
    #[n(6)]
    NoPublisher,
    /// The `Event::Refused` before it says why.
    #[n(7)]
    Refused,
}

impl PublishOutcome {
    /// Whether the publisher gets an ack, and not a nack.
    pub fn is_accepted(self) -> bool {
        matches!(self, Self::Routed | Self::Unroutable | Self::Duplicate { .. })
    }

    /// As `is_accepted`, unless the message is returned.
    pub fn is_taken(self, is_mandatory: bool) -> bool {
        self.is_accepted() && !(is_mandatory && self == Self::Unroutable)
    }
}

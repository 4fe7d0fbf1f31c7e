//! What the engine tells a client, in no protocol's terms. An event is given out only when all that it
//! reports is durable, and a connection's events keep their order.

use crate::delivery::Delivery;
use crate::error::Error;
use crate::ids::QueueId;
use crate::message::Message;
use crate::name::Name;
use crate::request::Token;

/// What whoever runs a connection is to do.
#[derive(Debug)]
pub enum Output {
    /// Pass these on to the client, and then report their `bytes` as sent.
    Events(Events),
    /// A connection whose last `Flow` was not `Open` has a new one.
    Flow(Flow),
    /// It is being closed for the memory that it holds. Throw its input away, and close the socket as soon as
    /// that is full. `Close` follows.
    Shed,
    /// Close the socket after what was sent, and report the connection as disconnected.
    Close,
}

/// Whether the engine wants more requests from a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Open,
    /// Not until those that it has have been carried out, which is soon.
    Paused,
    /// Not until an alarm ends, which may take hours.
    Blocked,
}

#[derive(Debug, Default)]
pub struct Events {
    pub events: Vec<Event>,
    /// What they count for in the connection's output window. It is about their size on the wire.
    pub bytes: usize,
}

#[derive(Debug)]
pub enum Event {
    Deliver {
        session: u16,
        /// `None` if the event before it in the same list is a delivery to the same consumer. That saves two atomic
        /// operations for each message.
        consumer_tag: Option<Name>,
        delivery: Delivery,
    },
    /// The same outcome for `count` publishes in a row. A session numbers its publishes from 1.
    Confirm {
        session: u16,
        last: u64,
        count: u64,
        outcome: PublishOutcome,
    },
    /// A mandatory publish has reached no queue. Its confirm follows.
    Returned {
        session: u16,
        message: Message,
    },
    /// The broker has ended the consumer, because its queue or its permission is gone.
    Cancelled {
        session: u16,
        consumer_tag: Name,
    },
    Reply {
        session: u16,
        token: Token,
        reply: Reply,
    },
    /// The session's later requests are ignored, up to its `Close`. The token is that of the request at fault.
    SessionClosed {
        session: u16,
        token: Token,
        error: Error,
    },
    ConnectionClosed {
        token: Token,
        error: Error,
    },
    /// A publish waits for this alarm to end, and so does all behind it.
    Blocked(String),
    Unblocked,
}

impl Event {
    /// What it counts for in the connection's output window.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Deliver { consumer_tag, delivery, .. } => {
                    consumer_tag.as_ref().map_or(0, |tag| tag.len()) + delivery.bytes()
                }
                Self::Returned { message, .. } => message.encoded_len(),
                Self::Reply { reply: Reply::Message { delivery, .. }, .. } => delivery.bytes(),
                Self::Reply {
                    reply: Reply::Queue { name, .. } | Reply::Subscribed { tag: name, .. },
                    ..
                }
                | Self::Reply { reply: Reply::Cancelled(name), .. }
                | Self::Cancelled { consumer_tag: name, .. } => name.len(),
                Self::SessionClosed { error, .. } | Self::ConnectionClosed { error, .. } => {
                    error.reason.len()
                }
                _ => 0,
            }
    }
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Greeting {
        cluster_name: String,
    },
    /// `Output::Close` follows. The client is not to be told which part of the login was wrong.
    LoginRefused,
    Queue {
        name: Name,
        ready: u64,
        consumers: u64,
    },
    /// The messages that were purged or deleted.
    Count(u64),
    /// Direct reply-to has no queue.
    Subscribed {
        tag: Name,
        queue: Option<QueueId>,
    },
    Cancelled(Name),
    /// `remaining` is the number of ready messages behind it.
    Message {
        delivery: Delivery,
        remaining: u64,
    },
    Empty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublishOutcome {
    Routed,
    /// It reached no queue.
    Unroutable,
    /// At least one of its queues had its deduplication key. With another body, it is kept as undelivered.
    Duplicate {
        is_kept_as_undelivered: bool,
    },
    /// At least one of its queues was full, and did not take it.
    QueueFull,
    /// It reached no queue, and its exchange is set to refuse such messages.
    RefusedAsUnroutable,
    /// The queue that it names for its receipt does not exist.
    NoReceiptQueue,
}

impl PublishOutcome {
    /// Whether the publisher gets an ack, and not a nack.
    pub fn is_accepted(self) -> bool {
        matches!(self, Self::Routed | Self::Unroutable | Self::Duplicate { .. })
    }
}

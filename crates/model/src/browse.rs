//! Looking at a queue's messages, a page at a time.

use crate::client::ConnectionIdentity;
use crate::message::Message;
use crate::name::Name;
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MessageState {
    #[default]
    Ready,
    /// For a retry, or for its delay to pass.
    Waiting,
    Unacked,
}

impl MessageState {
    pub const ALL: [Self; 3] = [Self::Ready, Self::Waiting, Self::Unacked];
    /// The states in which a message can expire.
    pub const IDLE: [Self; 2] = [Self::Ready, Self::Waiting];

    pub fn name(self) -> &'static str {
        ["ready", "waiting", "unacked"][self as usize]
    }
}

/// What holds messages, by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MessageHolder {
    Queue(String),
    /// One of the type `x-delayed-message`.
    Exchange(String),
}

impl MessageHolder {
    pub fn kind(&self) -> &'static str {
        if matches!(self, Self::Queue(_)) { "queue" } else { "exchange" }
    }

    pub fn name(&self) -> &str {
        let (Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }
}

/// Asks for one page of messages, and changes nothing.
#[derive(Clone, Debug)]
pub struct Peek {
    pub vhost: String,
    pub holder: MessageHolder,
    pub state: MessageState,
    /// The cursor of the last message of the page before.
    pub after: Option<String>,
    pub limit: usize,
    /// The page ends early once it has this much.
    pub max_bytes: usize,
}

#[derive(Debug, Default)]
pub struct Page {
    pub messages: Vec<PeekedMessage>,
    pub has_more: bool,
    /// All the holder's messages in the state that was asked for.
    pub total: u64,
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
    /// Its time to live is over, so no consumer will get it.
    pub is_expired: bool,
    /// The stamps of its earlier deliveries.
    pub stamps: String,
    pub held_by: Option<HeldBy>,
}

/// Who has an unacked message.
#[derive(Clone, Debug)]
pub struct HeldBy {
    pub connection: ConnectionIdentity,
    pub channel: u16,
    /// `None` for `basic.get`, and for a consumer that has been cancelled.
    pub consumer_tag: Option<Name>,
    pub since: Time,
}

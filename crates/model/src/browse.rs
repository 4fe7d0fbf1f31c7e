//! The commands that go through a queue's messages, and their answers.

use std::collections::BTreeMap;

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
#[derive(Clone, Debug)]
pub enum MessageHolder {
    Queue(String),
    /// One of the type `x-delayed-message`.
    Exchange(String),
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

/// Moves dead letters back to the queue that they last died in, and routes undelivered messages again.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub vhost: String,
    pub queue: String,
    pub message_id: Option<String>,
    /// Only the messages that a peek gave these cursors. Those that have left are passed over.
    pub cursors: Option<Vec<String>>,
    /// How many may leave the queue.
    pub limit: Option<u64>,
    /// A dry run counts as a real one would, except that it does not see what its own moves would duplicate,
    /// or what consumers would take meanwhile.
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ReplayOutcome {
    /// How many messages went to some queue.
    pub moved: u64,
    /// By the queue that they went to. An undelivered message may go to several.
    pub replayed: BTreeMap<Name, u64>,
    /// They left, and their queue dropped them since it holds their key.
    pub duplicates: u64,
    /// They stay. By the reason, in words.
    pub skipped: BTreeMap<String, u64>,
}

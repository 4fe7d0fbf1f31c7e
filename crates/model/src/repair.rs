//! The commands that move, copy, delete, export and import chosen messages, and their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use crate::MessageId;
use crate::audit::Origin;
use crate::browse::{MessageHolder, MessageState};
use crate::error::Error;
use crate::message::Message;
use crate::name::Name;
use crate::table::{ArrayBuf, TableBuf, Value};
use crate::time::Time;

/// The audit trail names no more ids than this in one entry.
pub const AUDITED_IDS: usize = 100;

/// The moment at which messages were chosen. Later arrivals are left alone, and ages count from then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AsOf {
    /// That of the newest message.
    pub sequence: u64,
    pub time: Time,
    /// If a limit has ended the choice: the priority level and the id of its last message.
    pub through: Option<(u8, MessageId)>,
}

impl fmt::Display for AsOf {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.sequence, self.time.0)?;
        self.through.map_or(Ok(()), |(level, id)| write!(out, "-{level}-{}", id.0))
    }
}

impl FromStr for AsOf {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers: Option<Vec<u64>> = text.splitn(5, '-').map(|number| number.parse().ok()).collect();
        let (sequence, time, through) = match numbers.as_deref() {
            Some(&[sequence, time]) => (sequence, time, None),
            Some(&[sequence, time, level @ ..256, id]) => {
                (sequence, time, Some((level as u8, MessageId(id))))
            }
            _ => return Err(Error::invalid(format!("'{text}' is not the as_of of an earlier answer"))),
        };
        Ok(Self { sequence, time: Time(time), through })
    }
}

/// Which of the ready and the waiting messages are meant. One must meet every condition.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Without one, both. Never `Unacked`.
    pub state: Option<MessageState>,
    /// Its `message_id`, or the header that the ledger takes for that, is among these.
    pub ids: Option<Vec<String>>,
    /// A peek gave it one of these cursors.
    pub cursors: Option<Vec<String>>,
    /// Names, and values as text.
    pub headers: Vec<(String, String)>,
    /// That of its latest death, or why it is undelivered.
    pub reason: Option<String>,
    /// Of its time in this queue.
    pub older_than_ms: Option<u64>,
    pub newer_than_ms: Option<u64>,
    /// Without one, the moment at which the command begins.
    pub as_of: Option<AsOf>,
}

impl Selection {
    /// Whether the operator has picked each message.
    pub fn names_messages(&self) -> bool {
        self.ids.is_some() || self.cursors.is_some()
    }

    /// For the audit trail. The values of headers are left out, as one may be a token.
    pub fn describe(&self, limit: Option<u64>) -> TableBuf {
        let number = |number: u64| Value::Integer(number.cast_signed());
        let ids: Option<ArrayBuf> =
            self.ids.as_ref().map(|ids| ids.iter().take(AUDITED_IDS).map(|id| Value::text(id)).collect());
        let headers: ArrayBuf = self.headers.iter().map(|(name, _)| Value::text(name)).collect();
        TableBuf::of_present([
            ("state", self.state.map(|state| Value::text(state.name()))),
            ("ids", ids.as_ref().map(ArrayBuf::as_value)),
            ("cursors", self.cursors.as_ref().map(|cursors| number(cursors.len() as u64))),
            ("headers", Some(headers.as_value()).filter(|_| !self.headers.is_empty())),
            ("reason", self.reason.as_deref().map(Value::text)),
            ("older_than_ms", self.older_than_ms.map(number)),
            ("newer_than_ms", self.newer_than_ms.map(number)),
            ("limit", limit.map(number)),
        ])
    }
}

/// Where messages are sent.
#[derive(Clone, Debug)]
pub struct Target {
    /// Without one, that of the messages.
    pub vhost: Option<String>,
    pub place: TargetPlace,
}

#[derive(Clone, Debug)]
pub enum TargetPlace {
    Queue(String),
    /// Without a routing key, each message has its own.
    Exchange {
        name: String,
        routing_key: Option<String>,
    },
}

impl Target {
    pub fn queue(name: &str) -> Self {
        Self { vhost: None, place: TargetPlace::Queue(name.into()) }
    }
}

/// What a message is to have in the place of its own.
#[derive(Clone, Debug)]
pub struct Edit {
    pub properties: Vec<u8>,
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub enum RepairAction {
    /// Takes away a failed message's history, and sends it back to the queue that it failed in, or to the target.
    Replay(Option<Target>),
    Move(Target),
    Copy(Target),
    Delete,
    /// As `Replay`, with changes. A message that has failed nowhere goes to the back of its own queue.
    Edit(Edit, Option<Target>),
}

impl RepairAction {
    /// The verb, and what a message then has been.
    pub fn words(&self) -> (&'static str, &'static str) {
        match self {
            Self::Replay(_) => ("replay", "replayed"),
            Self::Move(_) => ("move", "moved"),
            Self::Copy(_) => ("copy", "copied"),
            Self::Delete => ("delete", "deleted"),
            Self::Edit(..) => ("edit", "edited"),
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Replay(target) | Self::Edit(_, target) => target.as_ref(),
            Self::Move(target) | Self::Copy(target) => Some(target),
            Self::Delete => None,
        }
    }
}

/// Does one thing to each chosen message, atomically, in the order of the queue.
#[derive(Clone, Debug)]
pub struct Repair {
    pub vhost: String,
    pub holder: MessageHolder,
    pub selection: Selection,
    pub action: RepairAction,
    /// To how many it may be done.
    pub limit: Option<u64>,
    pub per_second: Option<u64>,
    /// How many messages their targets may drop as duplicates. Any more stay.
    pub max_duplicates: Option<u64>,
    /// A message that would reach a queue of another name stays.
    pub only_to: Option<BTreeSet<Name>>,
    /// A dry run counts as a real one would, except that it does not see what its own moves would duplicate,
    /// or what consumers would take meanwhile.
    pub is_dry_run: bool,
}

impl Repair {
    /// For all ready and waiting messages of a queue.
    pub fn new(vhost: &str, queue: &str, action: RepairAction) -> Self {
        let (holder, selection) = (MessageHolder::Queue(queue.into()), Selection::default());
        Self {
            vhost: vhost.into(),
            holder,
            selection,
            action,
            limit: None,
            per_second: None,
            max_duplicates: None,
            only_to: None,
            is_dry_run: false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct RepairOutcome {
    /// How many messages have been looked at, of about `total`.
    pub examined: u64,
    pub total: u64,
    /// How many went to some queue, or were deleted.
    pub done: u64,
    /// By the queue that they went to. One message may go to several.
    pub by_queue: BTreeMap<Name, u64>,
    /// Their target dropped them, since it holds their key.
    pub duplicates: u64,
    /// They stay. By the reason, in words.
    pub skipped: BTreeMap<String, u64>,
    /// Of the selection's ids, the first that no message has matched. It is empty unless all were looked at.
    pub not_found: Vec<String>,
    /// Those of the first messages that it has dealt with.
    pub ids: Vec<Name>,
    /// For a dry run: those of all the messages that it has counted, unless they are too many.
    pub cursors: Option<Vec<String>>,
    /// How targets may lose the messages, in words.
    pub warnings: Vec<String>,
    /// Why it has ended early, such as a full target. The rest of the messages stay.
    pub stopped: Option<String>,
    /// The holder's messages that consumers had at the end, which no repair touches.
    pub unacked: u64,
    pub as_of: AsOf,
}

/// A repair that runs, or has lately ended.
#[derive(Clone, Debug)]
pub struct RepairStatus {
    pub id: Name,
    pub origin: Origin,
    pub vhost: String,
    pub holder: MessageHolder,
    pub action: &'static str,
    pub target: Option<Target>,
    pub is_dry_run: bool,
    pub began: Time,
    pub ended: Option<Time>,
    pub outcome: RepairOutcome,
}

/// Asks for the next of the chosen messages, and changes nothing.
#[derive(Clone, Debug)]
pub struct Export {
    pub vhost: String,
    pub holder: MessageHolder,
    pub selection: Selection,
    /// The `next` of the part before.
    pub after: Option<String>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub struct ExportPart {
    /// Each with its cursor.
    pub messages: Vec<(String, Message)>,
    /// There while there is more to search, even if this part is empty.
    pub next: Option<String>,
    pub as_of: AsOf,
}

/// A message of a file that is being imported. Its properties are well-formed.
#[derive(Clone, Debug)]
pub struct ImportedMessage {
    /// For an error to name.
    pub line: u64,
    pub exchange: String,
    pub routing_key: String,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

//! The value of a ledger row, in CBOR. Only the first line of a history spells out the id and the queue.

use leveret_model::{Envelope, Name, Outcome, QueueDefinition, REPAIRED, Table, Time, Value, VhostId};
use minicbor::bytes::ByteSlice;
use minicbor::{Decode, Encode};

use crate::journal::action::PendingAction;
use crate::queue::retry::RedeliveryCause;
use crate::storage::Storage;
use crate::storage::index::key::{Key, Salt};

/// A duplicate gets no id, so its history has an owner from here on, which no message has.
pub(super) const DUPLICATE_OWNERS: u64 = 1 << 62;

/// A copy with this original replaces all earlier messages with its id.
pub(super) const UNKNOWN_ORIGINAL: u64 = 0;

/// Whom a message was delivered to.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Recipient {
    /// Empty for `basic.get`.
    #[n(0)]
    pub consumer_tag: Name,
    /// The name that the client gave it, or else its address.
    #[n(1)]
    pub connection: Name,
    #[n(2)]
    pub user: Name,
}

/// Where a message has come from that no client has published to the queue.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Transfer {
    /// The action of a repair, such as `replay`. `None` for a dead letter.
    #[n(0)]
    pub repair: Option<Name>,
    /// A queue. A repair may also take from a delayed exchange, or from another virtual host.
    #[n(1)]
    pub from: Name,
}

impl Transfer {
    /// Only the broker writes annotations, so no publisher can forge this.
    pub(super) fn of(message: &Envelope<'_>) -> Option<Self> {
        let text = |table: Table<'_>, name| table.get(name)?.as_text().map(Name::from);
        match message.annotations.get(REPAIRED).and_then(Value::as_table) {
            Some(repair) => Some(Self { repair: Some(text(repair, "action")?), from: text(repair, "from")? }),
            None => Some(Self { repair: None, from: text(message.death_headers(), "x-last-death-queue")? }),
        }
    }
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(super) struct Subject<'a> {
    #[b(0)]
    pub message_id: &'a ByteSlice,
    #[b(1)]
    pub queue: &'a ByteSlice,
}

#[derive(Clone, Debug, Encode, Decode)]
#[cbor(flat)]
pub(super) enum LedgerEvent<'a> {
    /// With the exchange, the routing key and, for a consumer's copy, the sequence number of its original.
    #[n(0)]
    Published(
        #[b(0)] Subject<'a>,
        #[b(1)] &'a ByteSlice,
        #[b(2)] &'a ByteSlice,
        #[n(3)] Option<u64>,
        #[n(4)] Option<Transfer>,
    ),
    #[n(1)]
    Delivered(#[n(0)] Recipient),
    /// With the time of the retry.
    #[n(2)]
    Failed(#[n(0)] RedeliveryCause, #[n(1)] Option<Time>),
    /// With the error queue that it was set aside in, and the queues that took its dead letter. A later line of this
    /// kind corrects an earlier one.
    #[n(3)]
    Left(#[n(0)] PendingAction, #[n(1)] Option<Name>, #[n(2)] Option<Vec<Name>>),
    /// With whether the first copy had been acked, its sequence number, and whether its body differed.
    #[n(4)]
    Duplicate(#[b(0)] Subject<'a>, #[n(1)] bool, #[n(2)] Option<u64>, #[cbor(n(3), default)] bool),
    /// A message has left that had the correlation id which the row's key stands for. It is part of no history.
    #[n(5)]
    Correlated(#[b(0)] Subject<'a>),
}

/// How a message has left its queue.
#[derive(Debug)]
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub set_aside_in: Option<Name>,
    pub dead_letter_queues: Vec<Name>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, set_aside_in: None, dead_letter_queues: Vec::new() }
    }
}

impl From<Ending> for LedgerEvent<'_> {
    fn from(ending: Ending) -> Self {
        let queues = Some(ending.dead_letter_queues).filter(|queues| !queues.is_empty());
        Self::Left(PendingAction::Report(ending.outcome), ending.set_aside_in, queues)
    }
}

/// A time, and a number that orders what happens within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Moment(#[n(0)] pub(super) Time, #[n(1)] u64);

impl Moment {
    pub fn next(storage: &mut Storage, now: Time) -> Self {
        Self(now, storage.next_ledger_event())
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Line<'a>(#[n(0)] pub Moment, #[b(1)] pub LedgerEvent<'a>);

impl Line<'_> {
    /// Its place in its history. Time alone would not do: the clock may be set back between two starts.
    pub fn rank(&self) -> (u8, Moment) {
        let stage = match self.1 {
            LedgerEvent::Published(..) | LedgerEvent::Duplicate(..) => 0,
            LedgerEvent::Delivered(_) | LedgerEvent::Failed(..) => 1,
            LedgerEvent::Left(..) | LedgerEvent::Correlated(_) => 2,
        };
        (stage, self.0)
    }
}

pub(crate) fn ledger_key(salt: Salt, vhost: VhostId, message_id: &[u8]) -> u64 {
    salt.hash(vhost.0, message_id).0
}

/// The key and the scope. They are apart from those of all histories, so a scan of a ledger passes these rows over.
pub(crate) fn correlation_key(salt: Salt, vhost: VhostId, correlation_id: &[u8]) -> Key {
    salt.hash(!vhost.0, correlation_id)
}

/// The scope of a queue's rows.
pub(crate) fn ledger_scope(salt: Salt, queue: &QueueDefinition) -> u64 {
    salt.hash(queue.vhost.0, &queue.name).1
}

//! The ledger: the history of each message that has an id, as rows.
//!
//! A row's key stands for the id within its virtual host, and its scope for the queue's name. Its value
//! is a `Line` in CBOR. Only the first line of a story spells out the id and the queue.

mod census;
mod story;
mod trace;

use minicbor::bytes::ByteSlice;
use minicbor::{Decode, Encode};

pub use self::census::{Census, Standing, StandingKind};
pub(crate) use self::story::Vantage;
pub use self::trace::{Trace, TraceEvent};
use crate::definitions::QueueDefinition;
use crate::fate::{Fate, Outcome};
use crate::ids::{Map, MessageId, Time, VhostId};
use crate::message::Envelope;
use crate::name::Name;
use crate::queue::deduplication::{Duplicate, FirstCopy};
use crate::queue::delivery::Original;
use crate::queue::eras::{Era, LedgerEnd};
use crate::queue::ids::IdSource;
use crate::queue::retry::Setback;
use crate::rows::{Row, Salt};
use crate::storage::Storage;

/// Later deliveries and failures of a message are left out, or one that spins would fill the disk.
pub(crate) const MAX_RECORDED_ATTEMPTS: u32 = 100;
/// A duplicate gets no id, so its story has an owner from here on, which no message has.
const DUPLICATE_OWNERS: u64 = 1 << 62;

/// A copy with this original replaces all earlier messages with its id.
const UNKNOWN_ORIGINAL: u64 = 0;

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

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Subject<'a> {
    #[b(0)]
    message_id: &'a ByteSlice,
    #[b(1)]
    queue: &'a ByteSlice,
}

#[derive(Clone, Debug, Encode, Decode)]
#[cbor(flat)]
enum Happening<'a> {
    /// With the exchange, the routing key and, for a consumer's copy, the sequence number of its original.
    #[n(0)]
    Published(#[b(0)] Subject<'a>, #[b(1)] &'a ByteSlice, #[b(2)] &'a ByteSlice, #[n(3)] Option<u64>),
    #[n(1)]
    Delivered(#[n(0)] Recipient),
    /// With the time of the retry.
    #[n(2)]
    Failed(#[n(0)] Setback, #[n(1)] Option<Time>),
    /// With the error queue that it was set aside in. A later line of this kind corrects an earlier one.
    #[n(3)]
    Left(#[n(0)] Fate, #[n(1)] Option<Name>),
    /// With whether the first copy had been acked, its sequence number, and whether its body differed.
    #[n(4)]
    Duplicate(#[b(0)] Subject<'a>, #[n(1)] bool, #[n(2)] Option<u64>, #[cbor(n(3), default)] bool),
}

/// How a message has left its queue.
#[derive(Debug)]
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub set_aside_in: Option<Name>,
}

impl From<Ending> for Happening<'_> {
    fn from(ending: Ending) -> Self {
        Self::Left(Fate::Ended(ending.outcome), ending.set_aside_in)
    }
}

/// A time, and a number that orders what happens within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Moment(#[n(0)] Time, #[n(1)] u64);

impl Moment {
    pub fn next(storage: &mut Storage, now: Time) -> Self {
        storage.ledger_events += 1;
        Self(now, storage.ledger_events)
    }
}

#[derive(Clone, Debug, Encode, Decode)]
struct Line<'a>(#[n(0)] Moment, #[b(1)] Happening<'a>);

impl Line<'_> {
    /// Its place in its story. Time alone would not do: the clock may be set back between two starts.
    fn rank(&self) -> (u8, Moment) {
        let stage = match self.1 {
            Happening::Published(..) | Happening::Duplicate(..) => 0,
            Happening::Delivered(_) | Happening::Failed(..) => 1,
            Happening::Left(..) => 2,
        };
        (stage, self.0)
    }
}

pub(crate) fn key(salt: Salt, vhost: VhostId, message_id: &[u8]) -> u64 {
    salt.hash(vhost.0, message_id).0
}

/// The scope of a queue's rows.
pub(crate) fn scope(salt: Salt, queue: &QueueDefinition) -> u64 {
    salt.hash(queue.vhost.0, &queue.name).1
}

/// One queue's way into the ledger.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub ttl_ms: u64,
    pub era: Era,
    pub ids: IdSource,
    /// Once it is switched off: the last message that has a history.
    pub last_sequence: Option<u64>,
    scope: u64,
    vhost: VhostId,
    queue: Name,
    /// Those of the unacked messages, whose bodies may have left memory by the time they fail.
    keys: Map<MessageId, u64>,
    buffer: Vec<u8>,
}

impl Ledger {
    pub fn new(queue: &QueueDefinition, era: Era, salt: Salt) -> Self {
        Self {
            ttl_ms: 0,
            era,
            ids: IdSource::default(),
            last_sequence: None,
            scope: scope(salt, queue),
            vhost: queue.vhost,
            queue: queue.name.clone(),
            keys: Map::default(),
            buffer: Vec::new(),
        }
    }

    /// It knows of every message that has come since.
    pub fn kept_since(&self, now: Time) -> Time {
        self.era.kept_since(self.ttl_ms, now)
    }

    /// What it needs to finish its histories, when it is switched off after this message.
    pub fn end(&self, last_sequence: u64) -> LedgerEnd {
        LedgerEnd { last_sequence, ttl_ms: self.ttl_ms, ids: self.ids.clone(), drained_at: None }
    }

    fn write(&mut self, storage: &mut Storage, key: u64, owner: u64, line: &Line<'_>) {
        let ends_story = matches!(line.1, Happening::Left(..) | Happening::Duplicate(..));
        let until = ends_story.then(|| line.0.0.plus_ms(self.ttl_ms).0);
        self.buffer.clear();
        minicbor::encode(line, &mut self.buffer).expect("a vector takes any number of bytes");
        storage.write_row(Row { key, scope: self.scope, owner, until, value: &self.buffer });
    }

    /// Returns false if the message should have a history, and has no id.
    fn begin<'a>(
        &mut self,
        storage: &mut Storage,
        owner: u64,
        envelope: &Envelope<'a>,
        now: Time,
        happening: impl for<'s> FnOnce(Subject<'s>, &'s Envelope<'a>) -> Happening<'s>,
    ) -> bool {
        if self.last_sequence.is_some() {
            return true;
        }
        let Some(message_id) = self.ids.of(envelope) else { return false };
        let queue = self.queue.clone();
        let subject = Subject { message_id: message_id[..].into(), queue: queue[..].into() };
        let line = Line(Moment::next(storage, now), happening(subject, envelope));
        self.write(storage, key(storage.salt, self.vhost, &message_id), owner, &line);
        true
    }

    /// Returns what `begin` does.
    pub fn published(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        envelope: &Envelope<'_>,
        original: Option<Original>,
        now: Time,
    ) -> bool {
        self.begin(storage, id.sequence(), envelope, now, |subject, envelope| {
            let original = original.map(|it| it.message.map_or(UNKNOWN_ORIGINAL, MessageId::sequence));
            Happening::Published(subject, envelope.exchange.into(), envelope.routing_key.into(), original)
        })
    }

    pub fn duplicate(&mut self, storage: &mut Storage, envelope: &Envelope<'_>, of: Duplicate, now: Time) {
        self.begin(storage, DUPLICATE_OWNERS + storage.ledger_events, envelope, now, |subject, _| {
            Happening::Duplicate(subject, of.first == FirstCopy::Acked, Some(of.original), of.body_differs)
        });
    }

    /// `None` if the message has no story.
    fn key_of(&self, salt: Salt, id: MessageId, envelope: &Envelope<'_>) -> Option<u64> {
        let is_covered = self.era.covers(id) && self.last_sequence.is_none_or(|last| id.sequence() <= last);
        Some(key(salt, self.vhost, &self.ids.of(envelope).filter(|_| is_covered)?))
    }

    pub fn delivered(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        envelope: &Envelope<'_>,
        to: Recipient,
        now: Time,
    ) {
        let Some(key) = self.key_of(storage.salt, id, envelope) else { return };
        self.keys.insert(id, key);
        let line = Line(Moment::next(storage, now), Happening::Delivered(to));
        self.write(storage, key, id.sequence(), &line);
    }

    pub fn failed(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        setback: Setback,
        retry_at: Option<Time>,
        now: Time,
    ) {
        if let Some(key) = self.keys.remove(&id) {
            let line = Line(Moment::next(storage, now), Happening::Failed(setback, retry_at));
            self.write(storage, key, id.sequence(), &line);
        }
    }

    pub fn left(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        envelope: &Envelope<'_>,
        ending: Ending,
        at: Moment,
    ) {
        if let Some(key) = self.keys.remove(&id).or_else(|| self.key_of(storage.salt, id, envelope)) {
            self.write(storage, key, id.sequence(), &Line(at, ending.into()));
        }
    }

    /// The message has left before, and it has turned out since that it ended otherwise.
    pub fn corrected(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        message_id: &[u8],
        ending: Ending,
        now: Time,
    ) {
        let line = Line(Moment::next(storage, now), ending.into());
        self.write(storage, key(storage.salt, self.vhost, message_id), id.sequence(), &line);
    }
}

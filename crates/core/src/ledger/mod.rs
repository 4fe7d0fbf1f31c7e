//! The ledger: the history of each message that has a `message_id`, as rows.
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
use crate::fate::Fate;
use crate::ids::{Map, MessageId, Time, VhostId};
use crate::message::Envelope;
use crate::name::Name;
use crate::queue::deduplication::FirstCopy;
use crate::queue::retry::Setback;
use crate::record::Era;
use crate::rows::{Row, Salt};
use crate::storage::Storage;

/// Later deliveries and failures of a message are left out, or one that spins would fill the disk.
pub(crate) const MAX_RECORDED_ATTEMPTS: u32 = 100;
/// A duplicate gets no id, so its story has an owner from here on, which no message has.
const DUPLICATE_OWNERS: u64 = 1 << 62;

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
    /// With the exchange and the routing key.
    #[n(0)]
    Published(#[b(0)] Subject<'a>, #[b(1)] &'a ByteSlice, #[b(2)] &'a ByteSlice),
    #[n(1)]
    Delivered(#[n(0)] Recipient),
    /// With the time of the retry.
    #[n(2)]
    Failed(#[n(0)] Setback, #[n(1)] Option<Time>),
    #[n(3)]
    Left(#[n(0)] Fate),
    /// With whether the first copy had been acked.
    #[n(4)]
    Duplicate(#[b(0)] Subject<'a>, #[n(1)] bool),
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
            Happening::Left(_) => 2,
        };
        (stage, self.0)
    }
}

pub(crate) fn key(salt: Salt, vhost: VhostId, message_id: &[u8]) -> u64 {
    salt.hash(vhost.0, message_id).0
}

/// One queue's way into the ledger.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub ttl_ms: u64,
    pub era: Era,
    pub scope: u64,
    vhost: VhostId,
    queue: Name,
    /// Those of the unacked messages, whose bodies may have left memory by the time they fail.
    keys: Map<MessageId, u64>,
    buffer: Vec<u8>,
}

impl Ledger {
    pub fn new(queue: &QueueDefinition, era: Era, salt: Salt) -> Self {
        let (vhost, scope) = (queue.vhost, salt.hash(queue.vhost.0, &queue.name).1);
        Self {
            ttl_ms: 0,
            era,
            scope,
            vhost,
            queue: queue.name.clone(),
            keys: Map::default(),
            buffer: Vec::new(),
        }
    }

    /// It knows of every message that has come since.
    pub fn kept_since(&self, now: Time) -> Time {
        self.era.since.max(Time(now.0.saturating_sub(self.ttl_ms)))
    }

    fn write(&mut self, storage: &mut Storage, key: u64, owner: u64, line: &Line<'_>) {
        let ends_story = matches!(line.1, Happening::Left(_) | Happening::Duplicate(..));
        let until = ends_story.then(|| line.0.0.plus_ms(self.ttl_ms).0);
        self.buffer.clear();
        minicbor::encode(line, &mut self.buffer).expect("a vector takes any number of bytes");
        storage.write_row(Row { key, scope: self.scope, owner, until, value: &self.buffer });
    }

    fn begin<'a>(
        &mut self,
        storage: &mut Storage,
        owner: u64,
        envelope: &Envelope<'a>,
        now: Time,
        happening: impl for<'s> FnOnce(Subject<'s>, &'s Envelope<'a>) -> Happening<'s>,
    ) {
        let Some(message_id) = envelope.message_id() else { return };
        let queue = self.queue.clone();
        let subject = Subject { message_id: message_id.into(), queue: queue[..].into() };
        let line = Line(Moment::next(storage, now), happening(subject, envelope));
        self.write(storage, key(storage.salt, self.vhost, message_id), owner, &line);
    }

    pub fn published(&mut self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>, now: Time) {
        self.begin(storage, id.sequence(), envelope, now, |subject, envelope| {
            Happening::Published(subject, envelope.exchange.into(), envelope.routing_key.into())
        });
    }

    pub fn duplicate(&mut self, storage: &mut Storage, envelope: &Envelope<'_>, first: FirstCopy, now: Time) {
        self.begin(storage, DUPLICATE_OWNERS + storage.ledger_events, envelope, now, |subject, _| {
            Happening::Duplicate(subject, first == FirstCopy::Acked)
        });
    }

    /// `None` if the message has no story.
    fn key_of(&self, salt: Salt, id: MessageId, envelope: &Envelope<'_>) -> Option<u64> {
        Some(key(salt, self.vhost, envelope.message_id().filter(|_| self.era.covers(id))?))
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
        fate: Fate,
        at: Moment,
    ) {
        if let Some(key) = self.keys.remove(&id).or_else(|| self.key_of(storage.salt, id, envelope)) {
            self.write(storage, key, id.sequence(), &Line(at, Happening::Left(fate)));
        }
    }
}

//! The ledger: the history of each message that has an id, as rows.
//!
//! A row's key stands for the id within its virtual host, and its scope for the queue's name. A message with a
//! correlation id gets one more row when it leaves, which leads from that to its id.

pub(crate) mod correlation;
pub(crate) mod history;
pub(crate) mod line;
pub(crate) mod scan;
pub(crate) mod trace;

use leveret_model::{Envelope, FirstCopy, Map, MessageId, Name, Properties, QueueDefinition, Time, VhostId};

use self::line::{
    DUPLICATE_OWNERS, Ending, LedgerEvent, Line, Moment, Recipient, Subject, Transfer, UNKNOWN_ORIGINAL,
    correlation_key, ledger_key, ledger_scope,
};
use super::deduplication::Duplicate;
use super::identity::Original;
use super::retry::RedeliveryCause;
use crate::journal::features::{EnabledSince, LedgerEnd};
use crate::journal::id_source::IdSource;
use crate::journal::row::Row;
use crate::storage::Storage;
use crate::storage::index::key::{Key, Salt};

/// Later deliveries and failures of a message are left out, or one that spins would fill the disk.
pub(crate) const MAX_RECORDED_ATTEMPTS: u32 = 100;
/// Writes one queue's rows of the ledger.
#[derive(Debug)]
pub(crate) struct Ledger {
    ttl_ms: u64,
    enabled: EnabledSince,
    ids: IdSource,
    /// Once it is switched off: the last message that has a history.
    last_sequence: Option<u64>,
    scope: u64,
    vhost: VhostId,
    queue: Name,
    /// Those of the unacked messages, whose bodies may have left memory by the time they fail.
    keys: Map<MessageId, u64>,
    buffer: Vec<u8>,
}

impl Ledger {
    pub fn new(queue: &QueueDefinition, enabled: EnabledSince, salt: Salt) -> Self {
        Self {
            ttl_ms: 0,
            enabled,
            ids: IdSource::default(),
            last_sequence: None,
            scope: ledger_scope(salt, queue),
            vhost: queue.vhost,
            queue: queue.name.clone(),
            keys: Map::default(),
            buffer: Vec::new(),
        }
    }

    pub(super) fn configure(
        &mut self,
        ttl_ms: u64,
        enabled: EnabledSince,
        ids: IdSource,
        last_sequence: Option<u64>,
    ) {
        (self.ttl_ms, self.enabled, self.ids, self.last_sequence) = (ttl_ms, enabled, ids, last_sequence);
    }

    pub fn ttl_ms(&self) -> u64 {
        self.ttl_ms
    }

    pub fn is_switched_off(&self) -> bool {
        self.last_sequence.is_some()
    }

    /// It knows of every message that has come since.
    pub fn kept_since(&self, now: Time) -> Time {
        self.enabled.kept_since(self.ttl_ms, now)
    }

    /// What it needs to finish its histories, when it is switched off after this message.
    pub fn end(&self, last_sequence: u64) -> LedgerEnd {
        LedgerEnd { last_sequence, ttl_ms: self.ttl_ms, ids: self.ids.clone(), drained_at: None }
    }

    fn write(&mut self, storage: &mut Storage, key: u64, owner: u64, line: &Line<'_>) {
        self.write_under(storage, Key(key, self.scope), owner, line);
    }

    fn write_under(&mut self, storage: &mut Storage, Key(key, scope): Key, owner: u64, line: &Line<'_>) {
        let ends_history =
            matches!(line.1, LedgerEvent::Left(..) | LedgerEvent::Duplicate(..) | LedgerEvent::Correlated(_));
        let until = ends_history.then(|| line.0.0.plus_ms(self.ttl_ms).0);
        self.buffer.clear();
        minicbor::encode(line, &mut self.buffer).expect("a vector takes any number of bytes");
        storage.write_row(Row { key, scope, owner, until, value: &self.buffer });
    }

    /// Returns false if the message should have a history, and has no id.
    fn begin<'a>(
        &mut self,
        storage: &mut Storage,
        owner: u64,
        envelope: &Envelope<'a>,
        now: Time,
        event: impl for<'s> FnOnce(Subject<'s>, &'s Envelope<'a>) -> LedgerEvent<'s>,
    ) -> bool {
        if self.last_sequence.is_some() {
            return true;
        }
        let Some(message_id) = self.ids.of(envelope) else { return false };
        let queue = self.queue.clone();
        let subject = Subject { message_id: message_id[..].into(), queue: queue[..].into() };
        let line = Line(Moment::next(storage, now), event(subject, envelope));
        self.write(storage, ledger_key(storage.salt, self.vhost, &message_id), owner, &line);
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
            let (exchange, routing_key) = (envelope.exchange.into(), envelope.routing_key.into());
            LedgerEvent::Published(subject, exchange, routing_key, original, Transfer::of(envelope))
        })
    }

    pub fn duplicate(&mut self, storage: &mut Storage, envelope: &Envelope<'_>, of: Duplicate, now: Time) {
        self.begin(storage, DUPLICATE_OWNERS + storage.ledger_events(), envelope, now, |subject, _| {
            LedgerEvent::Duplicate(subject, of.first == FirstCopy::Acked, Some(of.original), of.body_differs)
        });
    }

    /// `None` if the message has no history.
    fn key_of(&self, salt: Salt, id: MessageId, envelope: &Envelope<'_>) -> Option<u64> {
        let is_covered =
            self.enabled.covers(id) && self.last_sequence.is_none_or(|last| id.sequence() <= last);
        Some(ledger_key(salt, self.vhost, &self.ids.of(envelope).filter(|_| is_covered)?))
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
        let line = Line(Moment::next(storage, now), LedgerEvent::Delivered(to));
        self.write(storage, key, id.sequence(), &line);
    }

    pub fn failed(
        &mut self,
        storage: &mut Storage,
        id: MessageId,
        cause: RedeliveryCause,
        retry_at: Option<Time>,
        now: Time,
    ) {
        if let Some(key) = self.keys.remove(&id) {
            let line = Line(Moment::next(storage, now), LedgerEvent::Failed(cause, retry_at));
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
            self.correlate(storage, id, envelope, at);
        }
    }

    /// Until a message leaves, a search finds its correlation id by reading it.
    fn correlate(&mut self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>, at: Moment) {
        let Some(correlation_id) = Properties::trusted(envelope.properties).correlation_id else { return };
        let Some(message_id) = self.ids.of(envelope).filter(|it| **it != *correlation_id) else { return };
        let (key, queue) = (correlation_key(storage.salt, self.vhost, correlation_id), self.queue.clone());
        let subject = Subject { message_id: message_id[..].into(), queue: queue[..].into() };
        self.write_under(storage, key, id.sequence(), &Line(at, LedgerEvent::Correlated(subject)));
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
        self.write(storage, ledger_key(storage.salt, self.vhost, message_id), id.sequence(), &line);
    }
}

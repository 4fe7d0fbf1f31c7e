//! A queue's deduplication keys. A key is held while its message is in the queue, and for a window after
//! its ack. So a message that leaves in any other way frees its key without a record.

use leveret_amqp::{Table, Value};

use super::Queue;
use crate::duration;
use crate::fate::{Fate, Outcome};
use crate::ids::{MessageId, Time};
use crate::message::Envelope;
use crate::name::Name;
use crate::rows::{Claim, Key, Row};
use crate::storage::Storage;

pub(super) const WINDOW: &str = "x-deduplication-window";
/// As an argument it names the header that holds the key. In the plugin's form it is that header.
pub(super) const HEADER: &str = "x-deduplication-header";
pub(super) const PLUGIN_SWITCH: &str = "x-message-deduplication";
pub(super) const PLUGIN_WINDOW: &str = "x-cache-ttl";

#[derive(Clone, Debug)]
pub(crate) struct Deduplication {
    /// Without one, the key is the `message_id`.
    header: Option<Name>,
    pub window_ms: u64,
}

impl Deduplication {
    pub(super) fn new(arguments: Table<'_>) -> Option<Self> {
        let ms = |name| arguments.get(name).and_then(duration::milliseconds);
        let (mut header, mut window_ms) = (arguments.get(HEADER).and_then(Value::as_text), ms(WINDOW));
        if arguments.get(PLUGIN_SWITCH) == Some(Value::Bool(true)) {
            (header, window_ms) = (header.or(Some(HEADER.as_bytes())), window_ms.or(ms(PLUGIN_WINDOW)));
        }
        (header.is_some() || window_ms.is_some())
            .then(|| Self { header: header.map(Name::from), window_ms: window_ms.unwrap_or(0) })
    }
}

/// What has become of the first copy of a duplicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstCopy {
    Pending,
    Acked,
}

impl FirstCopy {
    pub fn name(self) -> &'static str {
        ["pending", "acked"][self as usize]
    }
}

impl Queue {
    #[inline]
    pub fn key_of(&self, storage: &Storage, envelope: &Envelope<'_>) -> Option<Key> {
        // The id of a queue that no restart finds may be given to another, which must not inherit its keys.
        let within = self.definition.id.0 ^ if self.definition.survives_restart() { 0 } else { storage.run };
        Some(match &self.rules.deduplication.as_ref()?.header {
            Some(name) => storage.salt.hash(within, &envelope.header_as_key(name)?),
            None => storage.salt.hash(within, envelope.message_id()?),
        })
    }

    /// The claim forgets owners that are gone, so a key that is used again and again stays cheap.
    #[inline]
    pub fn first_copy(&self, claim: &mut Claim, now: Time) -> Option<FirstCopy> {
        if claim.until > now {
            return Some(FirstCopy::Acked);
        }
        loop {
            if let Some(first) = self.copy_with(*claim.owners.last()?) {
                return Some(first);
            }
            claim.owners.pop();
        }
    }

    fn copy_with(&self, sequence: u64) -> Option<FirstCopy> {
        let ids = [true, false].map(|is_stored| MessageId::new(sequence, is_stored));
        if ids.iter().any(|&id| self.contents.locate(id).is_some()) {
            return Some(FirstCopy::Pending);
        }
        let is_acked = |&id| self.contents.leaving().fate_of(id) == Some(Fate::Ended(Outcome::Acked));
        ids.iter().any(|id| self.keeps_key(*id) && is_acked(id)).then_some(FirstCopy::Acked)
    }

    /// Whether the message's key outlasts its ack.
    #[inline]
    pub(super) fn keeps_key(&self, id: MessageId) -> bool {
        self.rules.deduplication.as_ref().is_some_and(|it| it.window_ms > 0)
            && self.contents.eras.deduplication.is_some_and(|era| era.covers(id))
    }

    pub(super) fn take_key(&self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>) {
        if let Some(key) = self.key_of(storage, envelope) {
            storage.write_row(Row {
                key: key.0,
                scope: key.1,
                owner: id.sequence(),
                until: None,
                value: &[],
            });
            storage.lookups.forget(key);
        }
    }

    /// The message has been acked.
    pub fn open_window(&self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>, now: Time) {
        if let Some(deduplication) = self.rules.deduplication.as_ref().filter(|_| self.keeps_key(id))
            && let Some(Key(key, scope)) = self.key_of(storage, envelope)
        {
            let until = Some(now.plus_ms(deduplication.window_ms).0);
            storage.write_row(Row { key, scope, owner: id.sequence(), until, value: &[] });
        }
    }
}

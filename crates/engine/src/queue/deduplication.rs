//! A queue's deduplication keys. A key is held while its message is in the queue, and for a window after
//! its ack. So a message that leaves in any other way frees its key without a record.

use leveret_model::{Envelope, FirstCopy, MessageId, Outcome, QueueDefinition, Time};
use minicbor::{Decode, Encode};

use super::contents::Contents;
use super::identity::{Identities, Original};
use super::rules::Rules;
use super::stamp::{Stamps, UNKNOWN_FIRST};
use super::{failures, stamp};
use crate::storage::Storage;
use crate::storage::index::key::{Claim, Key, Owner};

/// The answer has to come from the index on disk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IndexAsked;

/// What keeps a key from being used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KeyHolder {
    Nothing,
    Message,
    /// A message that has been acked, and is about to open its window.
    FinalizingAck,
    Window,
}

/// A message whose key its queue holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Duplicate {
    pub first: FirstCopy,
    /// The sequence number of the message that has the key.
    pub original: u64,
    /// That message's `first`, as in a stamp.
    pub published: u64,
    pub body_differs: bool,
}

/// The keys that a message holds, each with the checksum of the body that a duplicate would have.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) struct Keys {
    /// For a consumer's copy, which may have another body, the checksum is that of the producer's.
    #[n(0)]
    own: (Key, u32),
    /// A consumer's copy also holds the delivery that it came from, which no second copy may. In an error
    /// queue, it holds the queue that it failed in.
    #[n(1)]
    delivery: Option<(Key, u32)>,
    #[n(2)]
    first: u64,
}

impl Keys {
    fn write(&self, storage: &mut Storage, id: MessageId, until: Option<Time>, awaits_retry: bool) {
        for (key, checksum) in [self.own].into_iter().chain(self.delivery) {
            let owner = Owner {
                sequence: id.sequence(),
                checksum: Some(checksum),
                first: self.first,
                has_released: false,
                awaits_retry,
            };
            owner.with_row(key, until, |row| storage.write_row(row));
        }
    }
}

fn delivery_key(storage: &Storage, own: Key, original: Original) -> Key {
    storage.salt.hash(own.1, &original.delivery.to_le_bytes())
}

/// The sequence number of the latest message whose failure has freed the key, or 0.
fn latest_release(storage: &mut Storage, key: Key) -> Result<u64, IndexAsked> {
    let on_disk = storage.lookups.claim(key).ok_or(IndexAsked)?.released_by;
    Ok(storage.memtable.claims(key).map(|claim| claim.released_by).fold(on_disk, u64::max))
}

#[inline]
fn failure_key(storage: &Storage, own: Key, envelope: &Envelope<'_>) -> Option<Key> {
    envelope.is_stamped.then(|| stamp::errors_in(envelope.headers()))??;
    let failed_in = Stamps::of(envelope, storage.salt).latest()?.queue;
    Some(storage.salt.hash(own.0, &failed_in.0.to_le_bytes()))
}

/// The parts of a queue by which it tells a duplicate.
#[derive(Clone, Copy)]
pub(crate) struct Deduplicator<'a> {
    identities: Identities<'a>,
    rules: &'a Rules,
    contents: &'a Contents,
}

impl<'a> Deduplicator<'a> {
    #[inline]
    pub(super) fn new(definition: &'a QueueDefinition, rules: &'a Rules, contents: &'a Contents) -> Self {
        Self { identities: Identities::new(definition, rules), rules, contents }
    }

    #[inline]
    fn own_key(&self, storage: &Storage, envelope: &Envelope<'_>) -> Option<Key> {
        Some(
            storage.salt.hash(
                self.identities.key_scope(storage),
                &self.rules.deduplication.as_ref()?.key_in(envelope)?,
            ),
        )
    }

    /// The key that makes the message a duplicate, if the queue holds it.
    #[inline]
    pub fn key_of(&self, storage: &Storage, envelope: &Envelope<'_>) -> Option<Key> {
        let own = self.own_key(storage, envelope)?;
        Some(
            self.identities
                .original_of(storage, envelope)
                .map_or(own, |original| delivery_key(storage, own, original)),
        )
    }

    pub fn keys_of(&self, storage: &Storage, id: MessageId, envelope: &Envelope<'_>) -> Option<Keys> {
        let own = self.own_key(storage, envelope)?;
        let (original, checksum) =
            (self.identities.original_of(storage, envelope), storage.checksums.of(id, envelope.body));
        Some(Keys {
            own: (own, original.and_then(|original| original.first_body).unwrap_or(checksum)),
            delivery: (original.map(|original| delivery_key(storage, own, original)))
                .or_else(|| failure_key(storage, own, envelope))
                .map(|key| (key, checksum)),
            first: self.identities.first_of(storage, id, envelope, original),
        })
    }

    /// What makes the message a duplicate, if anything does.
    #[inline]
    pub fn holder_for(
        &self,
        storage: &mut Storage,
        envelope: &Envelope<'_>,
        now: Time,
    ) -> Result<Option<(FirstCopy, Owner)>, IndexAsked> {
        let Some(own) = self.own_key(storage, envelope) else { return Ok(None) };
        let Some(original) = self.identities.original_of(storage, envelope) else {
            return self.holder(storage, own, now);
        };
        let earlier_copy = self.holder(storage, delivery_key(storage, own, original), now);
        // Celery counts a task's attempts from 0 again when it is sent anew after a failure.
        if let (None, Ok(Some((_, earlier)))) = (original.message, earlier_copy)
            && self.copy_with(earlier.sequence).is_none()
            && latest_release(storage, own)? > earlier.sequence
        {
            return Ok(None);
        }
        if original.is_new || original.first == UNKNOWN_FIRST {
            return earlier_copy;
        }
        // While it was away, the producer may have sent the message again.
        let is_another = |(_, owner): &(FirstCopy, Owner)| {
            ![original.first, UNKNOWN_FIRST].contains(&owner.first)
                && !failures::differ(original.first, owner.first)
                && original.message.is_some_and(|message| owner.sequence > message.sequence())
        };
        let another = self.holder(storage, own, now)?.filter(is_another);
        Ok(earlier_copy?.or(another))
    }

    /// Whether it still has a copy that the same queue's consumer has set aside.
    pub fn holds_failure(
        &self,
        storage: &mut Storage,
        copy: &Envelope<'_>,
        now: Time,
    ) -> Result<bool, IndexAsked> {
        let key = self.own_key(storage, copy).and_then(|own| failure_key(storage, own, copy));
        let holder = key.map_or(Ok(None), |key| self.holder(storage, key, now))?;
        Ok(holder.is_some_and(|(first, _)| first == FirstCopy::Pending))
    }

    #[inline]
    fn holder(
        &self,
        storage: &mut Storage,
        key: Key,
        now: Time,
    ) -> Result<Option<(FirstCopy, Owner)>, IndexAsked> {
        let mut is_released = false;
        match storage.memtable.claims(key).find_map(|claim| self.holder_in(claim, &mut is_released, now)) {
            None => Ok(self.holder_in(storage.lookups.claim(key).ok_or(IndexAsked)?, &mut is_released, now)),
            found => Ok(found),
        }
    }

    /// `is_released` says whether a newer claim has ended the window. The claim forgets owners that are gone, so
    /// a key that is used again and again stays cheap.
    #[inline]
    fn holder_in(&self, claim: &mut Claim, is_released: &mut bool, now: Time) -> Option<(FirstCopy, Owner)> {
        *is_released |= claim.last.has_released;
        if claim.until > now && !*is_released {
            let first = if claim.last.awaits_retry { FirstCopy::Pending } else { FirstCopy::Acked };
            return Some((first, claim.last));
        }
        loop {
            let owner = *claim.owners.last()?;
            if let Some(first) = self.copy_with(owner.sequence) {
                return Some((first, owner));
            }
            claim.owners.pop();
        }
    }

    fn copy_with(&self, sequence: u64) -> Option<FirstCopy> {
        let ids = [true, false].map(|is_stored| MessageId::new(sequence, is_stored));
        if ids.iter().any(|&id| self.contents.locate(id).is_some()) {
            return Some(FirstCopy::Pending);
        }
        let is_acked = |&id| {
            self.contents.finalizing().action_for(id).is_some_and(|action| action.outcome().opens_window())
        };
        ids.iter().any(|id| self.keeps_key(*id) && is_acked(id)).then_some(FirstCopy::Acked)
    }

    /// Whether the message's key outlasts its ack.
    #[inline]
    pub fn keeps_key(&self, id: MessageId) -> bool {
        self.rules.deduplication.as_ref().is_some_and(|it| it.window_ms > 0)
            && self.contents.features.deduplication.is_some_and(|enabled| enabled.covers(id))
    }

    /// Returns false if the message has no key.
    pub(super) fn take_key(&self, storage: &mut Storage, id: MessageId, envelope: &Envelope<'_>) -> bool {
        let Some(keys) = self.keys_of(storage, id, envelope) else { return false };
        keys.write(storage, id, None, false);
        storage.lookups.forget(keys.delivery.unwrap_or(keys.own).0);
        true
    }

    /// A retry has failed, so the ack of its original, which opened the window, has finished nothing.
    pub fn close_window(&self, storage: &mut Storage, id: MessageId, copy: &Envelope<'_>, now: Time) {
        if let Some((key, deduplication)) = self.own_key(storage, copy).zip(self.rules.deduplication.as_ref())
        {
            let owner = Owner { sequence: id.sequence(), has_released: true, ..Owner::default() };
            owner.with_row(key, Some(now.plus_ms(deduplication.window_ms)), |row| storage.write_row(row));
        }
    }

    /// Ends the window of this key, unless a message that is still here holds it. Returns what has held it.
    pub fn forget(&self, storage: &mut Storage, key: &[u8], now: Time) -> Result<KeyHolder, IndexAsked> {
        let key = storage.salt.hash(self.identities.key_scope(storage), key);
        let (mut window, mut held) = (Claim::default(), None);
        let mut inspect = |claim: &mut Claim| {
            held = held.or(self.holder_in(claim, &mut true, now));
            window.absorb(&Claim { until: claim.until, last: claim.last, ..Claim::default() });
        };
        inspect(storage.lookups.claim(key).ok_or(IndexAsked)?);
        storage.memtable.claims(key).for_each(inspect);
        Ok(match held {
            Some((FirstCopy::Pending, _)) => KeyHolder::Message,
            Some((FirstCopy::Acked, _)) => KeyHolder::FinalizingAck,
            None if window.until <= now || window.last.has_released => KeyHolder::Nothing,
            None => {
                // With the owner and the end of the window, this row outranks the one that has opened it.
                let owner = Owner { sequence: window.last.sequence, has_released: true, ..Owner::default() };
                owner.with_row(key, Some(window.until), |row| storage.write_row(row));
                KeyHolder::Window
            }
        })
    }

    /// The message has been acked.
    pub fn open_window(
        &self,
        storage: &mut Storage,
        id: MessageId,
        keys: &Keys,
        outcome: Outcome,
        now: Time,
    ) {
        if let Some(deduplication) = self.rules.deduplication.as_ref().filter(|_| self.keeps_key(id)) {
            keys.write(
                storage,
                id,
                Some(now.plus_ms(deduplication.window_ms)),
                outcome == Outcome::RetriedLater,
            );
        }
    }
}

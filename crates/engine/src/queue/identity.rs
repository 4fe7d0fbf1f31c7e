//! How a queue tells its messages apart, and recognises a copy that a consumer has published of one.

use leveret_model::{
    Envelope, FIRST_SEQUENCE, Message, MessageId, Properties, QueueDefinition, ReceiptRequest, Role,
};

use super::rules::Rules;
use super::stamp::{Stamp, Stamps, UNKNOWN_FIRST};
use super::{failures, stamp};
use crate::storage::Storage;

/// The delivery that a copy came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Original {
    /// Only a stamp tells this.
    pub message: Option<MessageId>,
    pub delivery: u64,
    /// These three are as in the stamp.
    pub is_new: bool,
    pub first: u64,
    pub first_body: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Identities<'a> {
    definition: &'a QueueDefinition,
    rules: &'a Rules,
}

impl<'a> Identities<'a> {
    #[inline]
    pub(super) fn new(definition: &'a QueueDefinition, rules: &'a Rules) -> Self {
        Self { definition, rules }
    }

    /// The id of a queue that no restart finds may be given to another, which must not inherit its keys.
    #[inline]
    pub(super) fn key_scope(&self, storage: &Storage) -> u64 {
        self.definition.id.0 ^ if self.definition.is_journalled() { 0 } else { storage.run() }
    }

    /// Whether deliveries of this message get a stamp.
    pub fn are_stamped(&self, envelope: &Envelope<'_>) -> bool {
        self.rules.tracks_messages() || (envelope.owes_receipt && self.definition.role != Role::Undelivered)
    }

    /// The hash of what tells this queue's messages apart, and whether the message has any such thing.
    pub fn identity(&self, storage: &Storage, envelope: &Envelope<'_>) -> (u64, bool) {
        let id = self.rules.deduplication.as_ref().and_then(|it| it.key_in(envelope));
        let id = id.or_else(|| self.rules.ids.of(envelope));
        let or_else = || Properties::trusted(envelope.properties).correlation_id.unwrap_or_default().into();
        let has_id = id.is_some();
        (storage.salt.hash(self.key_scope(storage), &id.unwrap_or_else(or_else)).0, has_id)
    }

    pub fn id_checksum(&self, envelope: &Envelope<'_>) -> u32 {
        crc32fast::hash(&self.rules.ids.of(envelope).unwrap_or_default())
    }

    /// What the message is a consumer's copy of, in this queue.
    #[inline]
    pub fn original_of(&self, storage: &Storage, envelope: &Envelope<'_>) -> Option<Original> {
        let stamps = Stamps::of(envelope, storage.salt);
        match stamps
            .of_queue(self.definition.id)
            .filter(|it| it.identity == self.identity(storage, envelope).0)
        {
            Some(stamp) => Some(Original {
                message: Some(stamp.message),
                delivery: stamp.delivery,
                is_new: stamp.is_new,
                first: stamp.first,
                first_body: stamp.first_body,
            }),
            None => stamp::celery_attempt(envelope.headers()).map(|delivery| Original {
                message: None,
                delivery,
                is_new: true,
                first: UNKNOWN_FIRST,
                first_body: None,
            }),
        }
    }

    /// What a stamp's `first` is for this message, given what it is a copy of.
    #[inline]
    pub fn first_of(
        &self,
        storage: &Storage,
        id: MessageId,
        envelope: &Envelope<'_>,
        original: Option<Original>,
    ) -> u64 {
        if let Some(original) = original {
            return original.first;
        }
        let failures = failures::checksum(envelope, self.definition, storage.salt);
        failures.or_else(|| envelope.number_annotation(FIRST_SEQUENCE)).unwrap_or(id.sequence())
    }

    /// The stamp for a delivery of the message, which has the `earlier` stamps.
    pub(super) fn stamp(
        &self,
        storage: &Storage,
        id: MessageId,
        message: &Message,
        earlier: &Stamps,
        delivery: u64,
        redeliveries: u32,
    ) -> Stamp {
        let (envelope, attempts) = (message.envelope(), redeliveries.saturating_add(1));
        let identity = self.identity(storage, &envelope).0;
        let original = earlier.of_queue(self.definition.id).filter(|stamp| stamp.identity == identity);
        let own_body = || self.rules.deduplication.as_ref().map(|_| storage.checksums.of(id, envelope.body));
        Stamp {
            first: self.first_of(storage, id, &envelope, self.original_of(storage, &envelope)),
            first_body: original.and_then(|stamp| stamp.first_body).or_else(own_body),
            queue: self.definition.id,
            message: id,
            delivery,
            identity,
            id: self.id_checksum(&envelope),
            is_new: true,
            errors: stamp::errors_in(envelope.headers()),
            error_route: original.and_then(|stamp| stamp.error_route),
            receipt: ReceiptRequest::of(&envelope, message.arrival(), attempts),
        }
    }
}

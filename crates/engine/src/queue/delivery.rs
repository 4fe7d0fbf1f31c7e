//! The properties that a consumer sees: those that were published, less the request for a receipt, and with
//! what the queue has to say about the delivery.

use leveret_amqp091::{Properties, TableBuf, Value};

use super::{Offer, Queue};
use crate::definitions::Role;
use crate::failures;
use crate::ids::{ChannelId, MessageId};
use crate::message::{Envelope, FIRST_SEQUENCE, Message};
use crate::receipt::{RECEIPT_TO, ReceiptRequest};
use crate::stamp::{self, Stamp, Stamps, UNKNOWN_FIRST};
use crate::storage::Storage;
use crate::undelivered::Undelivered;

const DELIVERY_COUNT: &str = "x-delivery-count";
const FINISHED_LATE: &str = "x-finished-late";
const UNDELIVERED_REASON: &str = "x-undelivered-reason";

/// Who gets a message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Receiver {
    /// A channel, which must settle this delivery tag.
    Holding(ChannelId, u64),
    /// One that settles at once.
    Settled,
    /// An operator who only looks. That is no delivery, so it has no stamp.
    Looking,
}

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

impl Queue {
    /// Whether consumers see other properties than the message has.
    #[inline]
    pub fn alters(&self, offer: &Offer, envelope: &Envelope<'_>) -> bool {
        offer.failure_count > 0
            || envelope.owes_receipt
            || envelope.is_stamped
            || !envelope.notes.is_empty()
            || self.rules.tracks_messages()
    }

    pub fn stamps(&self, envelope: &Envelope<'_>) -> bool {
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
        let failures = failures::checksum(envelope, &self.definition, storage.salt);
        failures.or_else(|| envelope.noted_number(FIRST_SEQUENCE)).unwrap_or(id.sequence())
    }

    /// The headers that it adds are left out if the properties would not `fit` a frame.
    #[inline(never)]
    pub fn delivered_properties(
        &mut self,
        storage: &Storage,
        id: MessageId,
        message: &Message,
        failure_count: u32,
        receiver: Receiver,
        fits: impl Fn(&[u8]) -> bool,
    ) -> Vec<u8> {
        let envelope = message.envelope();
        let mut stamps = Stamps::of(&envelope, storage.salt);
        if self.stamps(&envelope) && !matches!(receiver, Receiver::Looking) {
            let stamp = self.stamp(storage, id, message, &stamps);
            if let Receiver::Holding(channel, tag) = receiver {
                self.outstanding.get_or_insert_default().insert(channel, tag, stamp.clone());
            }
            stamps.push(stamp);
        }

        let (stamps, reason) = (stamps.text(storage.salt), Undelivered::of(&envelope).map(|it| it.reason));
        let added = [
            (DELIVERY_COUNT, (failure_count > 0).then_some(Value::Integer(failure_count.into()))),
            (FINISHED_LATE, self.contents.is_finished_late(id).then_some(Value::Bool(true))),
            (UNDELIVERED_REASON, reason.map(|reason| Value::text(reason.name()))),
            (stamp::HEADER, (!stamps.is_empty()).then(|| Value::text(&stamps))),
        ];
        let added = || added.iter().filter_map(|&(name, value)| Some((name.as_bytes(), value?)));
        let is_hidden = |name: &[u8]| name == RECEIPT_TO.as_bytes() || added().any(|it| it.0 == name);
        let properties = Properties::trusted(envelope.properties);
        let kept: TableBuf = envelope.headers().entries().filter(|entry| !is_hidden(entry.name)).collect();
        let encode = |headers: &TableBuf| {
            let headers =
                Some(headers.as_table()).filter(|it| properties.headers.is_some() || !it.is_empty());
            Properties { headers, ..properties }.encode()
        };
        let whole = encode(&added().fold(kept.clone(), |headers, (name, value)| headers.with(name, value)));
        if fits(&whole) { whole } else { encode(&kept) }
    }

    fn stamp(&mut self, storage: &Storage, id: MessageId, message: &Message, earlier: &Stamps) -> Stamp {
        let (envelope, attempts) = (message.envelope(), self.contents.setback_count(id).saturating_add(1));
        let identity = self.identity(storage, &envelope).0;
        let original = earlier.of_queue(self.definition.id).filter(|stamp| stamp.identity == identity);
        let own_body = || self.rules.deduplication.as_ref().map(|_| storage.checksums.of(id, envelope.body));
        Stamp {
            first: self.first_of(storage, id, &envelope, self.original_of(storage, &envelope)),
            first_body: original.and_then(|stamp| stamp.first_body).or_else(own_body),
            queue: self.definition.id,
            message: id,
            delivery: self.outstanding.get_or_insert_default().next_delivery(storage.run),
            identity,
            id: self.id_checksum(&envelope),
            is_new: true,
            errors: stamp::errors_in(envelope.headers()),
            error_route: original.and_then(|stamp| stamp.error_route),
            receipt: ReceiptRequest::of(&envelope, message.arrival(), attempts),
        }
    }
}

//! A message on its way to a consumer, and what its queue has to say about it.

use minicbor::{Decode, Encode};

use crate::ids::{DeliveryTag, MessageId};
use crate::message::{Envelope, Message};
use crate::name::Arguments;
use crate::properties::Properties;
use crate::publish::STAMP_HEADER;
use crate::receipt::RECEIPT_TO;
use crate::table::{Table, TableBuf, Value};
use crate::undelivered::Undelivered;

const DELIVERY_COUNT: &str = "x-delivery-count";
const FINISHED_LATE: &str = "x-finished-late";
const UNDELIVERED_REASON: &str = "x-undelivered-reason";

#[derive(Clone, Debug, Encode, Decode)]
pub struct Delivery {
    #[n(0)]
    pub tag: DeliveryTag,
    /// With the ids of the queue and the cluster, it names the message for good. Direct replies have none.
    #[n(1)]
    pub message_id: MessageId,
    #[n(2)]
    pub message: Message,
    #[n(3)]
    pub redelivered: bool,
    /// `None` if the consumer is to get the message exactly as it is stored.
    #[n(4)]
    pub annotations: Option<Box<DeliveryAnnotations>>,
}

impl Delivery {
    #[inline]
    pub fn bytes(&self) -> usize {
        let annotations = self.annotations.as_ref();
        self.message.encoded_len()
            + annotations
                .map_or(0, |it| size_of_val(&**it) + it.stamps.len() + it.added_headers().as_bytes().len())
    }
}

/// They belong to one delivery and are not stored. The protocol shows them in its own way.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct DeliveryAnnotations {
    /// The earlier deliveries that have failed, in a queue that counts them.
    #[n(0)]
    pub failure_count: u32,
    /// It is a dead letter whose consumer has acked after all.
    #[n(1)]
    pub is_finished_late: bool,
    /// The signed text by which the queue recognises a consumer's copy of the message. It may be empty.
    #[n(2)]
    pub stamps: String,
    /// The headers that consumers have [added](crate::SessionRequest::Annotate). They replace those of the same name.
    #[n(3)]
    pub added: Option<Arguments>,
}

impl DeliveryAnnotations {
    pub fn added_headers(&self) -> Table<'_> {
        self.added.as_ref().map(Arguments::table).unwrap_or_default()
    }

    /// The headers in which the queue speaks for itself. They replace any others of the same name.
    pub fn queue_headers(
        &self,
        message: &Envelope<'_>,
    ) -> impl Iterator<Item = (&[u8], Value<'_>)> + Clone + use<'_> {
        let reason = Undelivered::of(message).map(|it| it.reason);
        let headers = [
            (DELIVERY_COUNT, (self.failure_count > 0).then_some(Value::Integer(self.failure_count.into()))),
            (FINISHED_LATE, self.is_finished_late.then_some(Value::Bool(true))),
            (UNDELIVERED_REASON, reason.map(|reason| Value::text(reason.name()))),
            (STAMP_HEADER, (!self.stamps.is_empty()).then(|| Value::text(&self.stamps))),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name.as_bytes(), value?)))
    }

    /// The message's properties with the annotations as headers, and without the request for a receipt. The
    /// annotations are left out if the result would be longer than `max_bytes`.
    pub fn as_properties(&self, message: &Envelope<'_>, max_bytes: usize) -> Vec<u8> {
        let added = self.queue_headers(message);
        let added = || added.clone();
        let is_hidden = |name: &[u8]| name == RECEIPT_TO.as_bytes() || added().any(|it| it.0 == name);
        let properties = Properties::trusted(message.properties);
        let headers = message.headers().entries().chain(message.death_headers().entries());
        let kept: TableBuf = headers.filter(|entry| !is_hidden(entry.name)).collect();
        let encode = |headers: &TableBuf| {
            let headers =
                Some(headers.as_table()).filter(|it| properties.headers.is_some() || !it.is_empty());
            Properties { headers, ..properties }.encode()
        };
        let by_consumers = self.added_headers();
        let unreplaced = kept.as_table().entries().filter(|it| by_consumers.entry(it.name).is_none());
        let annotated = unreplaced.chain(by_consumers.entries().filter(|it| !is_hidden(it.name))).collect();
        let whole =
            encode(&added().fold(annotated, |headers: TableBuf, (name, value)| headers.with(name, value)));
        if whole.len() <= max_bytes { whole } else { encode(&kept) }
    }
}

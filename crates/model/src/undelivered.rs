//! What a message in `amq.leveret.undelivered` says about why it is there, and where it was going.

use crate::message::Envelope;
use crate::name::Name;
use crate::table::{ArrayBuf, TableBuf, Value};

/// The queue in which each virtual host keeps the persistent messages that have no other place.
pub const UNDELIVERED: &str = "amq.leveret.undelivered";

const REASON: &str = "undelivered";
const EXCHANGE: &str = "undelivered_exchange";
const QUEUES: &str = "undelivered_queues";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UndeliveredReason {
    /// No queue took a publish, or a delayed message when it was due.
    Unroutable,
    /// It was waiting in a delayed exchange that was deleted.
    ExchangeDeleted,
    /// It is a receipt, and its queue was gone.
    NoReceiptQueue,
    /// Its key was that of a message with another body.
    Duplicate,
    /// It ran out of deliveries in a queue without a dead-letter exchange.
    DeliveryLimit,
    /// Its dead-letter exchange was absent, had no route, or led in a circle.
    DeadLetterUnroutable,
    /// A queue behind its dead-letter exchange was full.
    DeadLetterRefused,
    /// Dead-lettering it would have gone past the limits on copies.
    TooManyCopies,
    /// It was a dead letter in a `.dead` queue that was deleted with its temporary queue.
    QueueDeleted,
    /// It is a consumer's copy that a full queue refused, on a channel without confirms.
    CopyRefused,
    /// Its consumer could not be sent it, and its queue has no dead-letter exchange.
    Undeliverable,
}

impl UndeliveredReason {
    /// Messages store these names.
    const NAMES: [(Self, &str); 11] = [
        (Self::Unroutable, "unroutable"),
        (Self::ExchangeDeleted, "exchange_deleted"),
        (Self::NoReceiptQueue, "no_receipt_queue"),
        (Self::Duplicate, "duplicate"),
        (Self::DeliveryLimit, "delivery_limit"),
        (Self::DeadLetterUnroutable, "dead_letter_unroutable"),
        (Self::DeadLetterRefused, "dead_letter_refused"),
        (Self::TooManyCopies, "too_many_copies"),
        (Self::QueueDeleted, "queue_deleted"),
        (Self::CopyRefused, "copy_refused"),
        (Self::Undeliverable, "undeliverable"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES.into_iter().find(|(_, known)| known.as_bytes() == name).map(|(reason, _)| reason)
    }

    pub fn is_dead_letter(self) -> bool {
        !matches!(
            self,
            Self::Unroutable
                | Self::ExchangeDeleted
                | Self::NoReceiptQueue
                | Self::Duplicate
                | Self::CopyRefused
        )
    }
}

/// Where a message could not go on from, which is where a replay sends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UndeliveredOrigin {
    Exchange(Name),
    /// The one that it died in, or those that had its key or were full.
    Queues(Vec<Name>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undelivered {
    pub reason: UndeliveredReason,
    pub origin: UndeliveredOrigin,
}

impl Undelivered {
    pub fn at_exchange(reason: UndeliveredReason, exchange: &[u8]) -> Self {
        Self { reason, origin: UndeliveredOrigin::Exchange(exchange.into()) }
    }

    pub fn at_queue(reason: UndeliveredReason, queue: &[u8]) -> Self {
        Self { reason, origin: UndeliveredOrigin::Queues(vec![queue.into()]) }
    }

    pub fn of(message: &Envelope<'_>) -> Option<Self> {
        let reason = UndeliveredReason::named(message.annotations.get(REASON)?.as_text()?)?;
        let origin = match message.array_annotation(QUEUES) {
            Some(queues) => UndeliveredOrigin::Queues(queues.texts().map(Name::from).collect()),
            None => UndeliveredOrigin::Exchange(message.annotations.get(EXCHANGE)?.as_text()?.into()),
        };
        Some(Self { reason, origin })
    }

    /// The message's own annotations, and these.
    pub fn added_to(&self, message: &Envelope<'_>) -> TableBuf {
        let annotations = Self::removed_from(message).with(REASON, Value::text(self.reason.name()));
        match &self.origin {
            UndeliveredOrigin::Exchange(name) => annotations.with(EXCHANGE, Value::Text(name)),
            UndeliveredOrigin::Queues(names) => annotations
                .with(QUEUES, names.iter().map(|name| Value::Text(name)).collect::<ArrayBuf>().as_value()),
        }
    }

    pub fn removed_from(message: &Envelope<'_>) -> TableBuf {
        message
            .annotations
            .entries()
            .filter(|annotation| !annotation.name.starts_with(REASON.as_bytes()))
            .collect()
    }

    /// The queue or exchange whose share of the room the message takes. The default exchange stands for all
    /// queues, so there it is the one that the routing key names, unless the broker made that name up.
    pub fn source<'a>(&'a self, routing_key: &'a [u8]) -> (SourceKind, &'a [u8]) {
        match &self.origin {
            UndeliveredOrigin::Queues(names) => (SourceKind::Queue, names.first().map_or(&[], |name| name)),
            UndeliveredOrigin::Exchange(name) if name.is_empty() && !routing_key.starts_with(b"amq.") => {
                (SourceKind::RoutingKey, routing_key)
            }
            UndeliveredOrigin::Exchange(name) => (SourceKind::Exchange, name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Exchange,
    Queue,
    /// Of the default exchange.
    RoutingKey,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_is_read_back_from_its_name() {
        for (reason, name) in UndeliveredReason::NAMES {
            assert_eq!((reason.name(), UndeliveredReason::named(name.as_bytes())), (name, Some(reason)));
        }
    }
}

//! What RabbitMQ 4.2 makes of each policy key.

use leveret_model::{QueueType, Table};

use crate::catalog::arguments::stream::only_for_queues;

/// The keys that mean the same to both brokers.
pub(super) const SHARED: [&str; 13] = [
    "alternate-exchange",
    "consumer-timeout",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "expires",
    "max-age",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
    "stream-max-segment-size-bytes",
];

const NOT_FOR_CLASSIC: [&str; 6] = [
    "initial-cluster-size",
    "max-age",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "stream-max-segment-size-bytes",
    "target-group-size",
];

const NOT_FOR_QUORUM: [&str; 10] = [
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-age",
    "queue-master-locator",
    "queue-mode",
    "stream-max-segment-size-bytes",
];

/// Beside the keys of the arguments that are only for queues.
const NOT_FOR_STREAMS: [&str; 10] = [
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-mode",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-master-locator",
    "queue-mode",
    "target-group-size",
];

fn first_of(keys: &[&'static str], definition: Table<'_>) -> Option<&'static str> {
    keys.iter().copied().find(|key| definition.get(key).is_some())
}

/// Whether a key is only for another type, which keeps the whole policy from matching such a queue.
pub(super) fn is_for_another_type(definition: Table<'_>, kind: QueueType) -> bool {
    let keys: &[_] = match kind {
        QueueType::Classic => &NOT_FOR_CLASSIC,
        QueueType::Quorum => &NOT_FOR_QUORUM,
        QueueType::Stream if only_for_queues().any(|it| definition.get(&it.name["x-".len()..]).is_some()) => {
            return true;
        }
        QueueType::Stream => &NOT_FOR_STREAMS,
    };
    first_of(keys, definition).is_some()
}

/// A key that keeps the policy from matching such a queue in RabbitMQ, but not here.
pub(crate) fn barred_in_rabbitmq(definition: Table<'_>, kind: QueueType) -> Option<&'static str> {
    match kind {
        QueueType::Classic => first_of(&["delivery-limit", "dead-letter-strategy"], definition),
        QueueType::Quorum => first_of(&["max-priority"], definition),
        QueueType::Stream => None,
    }
}

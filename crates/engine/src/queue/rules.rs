//! What a queue's arguments ask of it.

use std::fmt::Display;

use leveret_amqp091::{Exception, Table, Value};

use super::deduplication::{self, Deduplication};
use super::groups::GroupBy;
use super::ids::IdSource;
use super::retry::{self, Pauses};
use super::two_priorities;
use crate::arguments::Redeclared::{Compared, ComparedAsDurations, ComparedWithDefault, Ignored};
use crate::arguments::{self, Accepts, Argument, Redeclared};
use crate::definitions::{QueueDefinition, QueueType, Role};
use crate::duration;
use crate::name::Name;

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
const CONSUMER_TIMEOUT_ACTION: &str = "x-consumer-timeout-action";
const CONSUMER_TIMEOUT_MAX: &str = "x-consumer-timeout-max";
const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
const DEAD_LETTER_STRATEGY: &str = "x-dead-letter-strategy";
const DELIVERY_LIMIT: &str = "x-delivery-limit";
const EXPIRES: &str = "x-expires";
const GROUP_BY: &str = "x-group-by";
const LEDGER_HEADER: &str = "x-ledger-header";
const LEDGER_TTL: &str = "x-ledger-ttl";
const MAX_LENGTH: &str = "x-max-length";
const MAX_LENGTH_BYTES: &str = "x-max-length-bytes";
const MAX_PRIORITY: &str = "x-max-priority";
const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const OVERFLOW: &str = "x-overflow";
const SINGLE_ACTIVE_CONSUMER: &str = "x-single-active-consumer";

const QUORUM_DELIVERY_LIMIT: u64 = 20;
const LONGEST_LEASE_MS: u64 = 24 * 3_600_000;

const fn argument(name: &'static str, accepts: Accepts, redeclared: Redeclared) -> Argument {
    Argument { name, accepts, redeclared }
}

/// Any other argument is kept and ignored, such as RabbitMQ's hints on storage and placement.
pub(crate) const ARGUMENTS: &[Argument] = &[
    argument(EXPIRES, Accepts::PositiveTtl, Compared),
    argument(MESSAGE_TTL, Accepts::Ttl, Compared),
    argument(DEAD_LETTER_EXCHANGE, Accepts::ExchangeName, Compared),
    argument(DEAD_LETTER_ROUTING_KEY, Accepts::Text, Compared),
    argument(
        DEAD_LETTER_STRATEGY,
        Accepts::OneOf(&["at-most-once", "at-least-once"], "invalid_dlx_strategy"),
        ComparedWithDefault(Value::Text(b"at-most-once")),
    ),
    argument(MAX_LENGTH, Accepts::Count, Compared),
    argument(MAX_LENGTH_BYTES, Accepts::Count, Compared),
    argument(MAX_PRIORITY, Accepts::Priority, ComparedWithDefault(Value::Integer(0))),
    argument(
        OVERFLOW,
        Accepts::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"], "invalid_overflow"),
        ComparedWithDefault(Value::Text(b"drop-head")),
    ),
    argument(SINGLE_ACTIVE_CONSUMER, Accepts::Flag, ComparedWithDefault(Value::Bool(false))),
    argument(DELIVERY_LIMIT, Accepts::Integer, Compared),
    argument(CONSUMER_TIMEOUT, Accepts::Timeout, Ignored),
    argument(
        CONSUMER_TIMEOUT_ACTION,
        Accepts::OneOf(&["close", "requeue"], "\"expected close or requeue\""),
        ComparedWithDefault(Value::Text(b"close")),
    ),
    argument(CONSUMER_TIMEOUT_MAX, Accepts::Timeout, Ignored),
    argument(retry::INTERVALS, Accepts::Durations, ComparedAsDurations),
    argument(retry::MIN, Accepts::Duration, ComparedAsDurations),
    argument(retry::MAX, Accepts::Duration, ComparedAsDurations),
    argument(retry::MULTIPLIER, Accepts::Factor, Compared),
    argument(
        retry::TYPE,
        Accepts::OneOf(
            &["all", "failed", "returned", "disabled"],
            "\"expected all, failed, returned or disabled\"",
        ),
        ComparedWithDefault(Value::Text(b"all")),
    ),
    argument(deduplication::WINDOW, Accepts::Duration, ComparedAsDurations),
    argument(deduplication::HEADER, Accepts::HeaderName, Compared),
    argument(deduplication::PLUGIN_SWITCH, Accepts::Flag, Ignored),
    argument(deduplication::PLUGIN_WINDOW, Accepts::Duration, Ignored),
    argument(GROUP_BY, Accepts::GroupBy, Compared),
    argument(LEDGER_TTL, Accepts::Duration, ComparedAsDurations),
    argument(LEDGER_HEADER, Accepts::HeaderName, Compared),
    // The definition has the type with its default filled in, and is compared instead.
    argument(QUEUE_TYPE, Accepts::QueueType, Ignored),
];

pub(crate) fn check(given: Table<'_>, resource: impl Display) -> Result<(), Exception> {
    arguments::check(ARGUMENTS, given, &resource)?;
    if let Some((name, complaint)) = retry::complaint(given) {
        return Err(arguments::invalid(name, resource, &complaint));
    }
    if given.get(DEAD_LETTER_ROUTING_KEY).is_some() && given.get(DEAD_LETTER_EXCHANGE).is_none() {
        return Err(arguments::invalid(DEAD_LETTER_ROUTING_KEY, resource, "routing_key_but_no_dlx_defined"));
    }
    match given.get(DEAD_LETTER_ROUTING_KEY).and_then(Value::as_text) {
        Some(key) if key.len() > usize::from(u8::MAX) => {
            Err(arguments::invalid(DEAD_LETTER_ROUTING_KEY, resource, "\"longer than 255 bytes\""))
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    Reject,
    RejectAndDeadLetter,
}

#[derive(Clone, Debug)]
pub(crate) struct DeadLetterTarget {
    pub exchange: Name,
    pub routing_key: Option<Name>,
    /// A letter that no queue takes waits until one does.
    pub at_least_once: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub max_priority: u8,
    /// Whether messages are high or normal, as in a quorum queue without `x-max-priority`.
    pub has_two_priorities: bool,
    pub message_ttl_ms: Option<u64>,
    pub expires_ms: Option<u64>,
    pub max_length: u64,
    pub max_length_bytes: u64,
    pub overflow: Overflow,
    pub dead_letters: Option<DeadLetterTarget>,
    pub counts_failures: bool,
    pub delivery_limit: Option<u64>,
    /// Whether `x-delivery-limit` is given.
    pub has_chosen_limit: bool,
    pub pauses: Option<Pauses>,
    pub deduplication: Option<Deduplication>,
    pub group_by: Option<GroupBy>,
    pub ledger_ttl_ms: Option<u64>,
    pub ids: IdSource,
    pub single_active_consumer: bool,
    pub consumer_timeout_ms: Option<u64>,
    /// Whether a timeout takes back one message instead of closing the channel.
    pub requeues_late: bool,
    longest_lease_ms: Option<u64>,
}

impl Rules {
    /// Cannot fail, so that no stored table stops a start. What `check` would refuse counts as absent.
    pub fn new(queue: &QueueDefinition, arguments: Table<'_>) -> Self {
        let integer = |name| arguments.get(name).and_then(Value::as_integer);
        let count = |name| integer(name).and_then(|value| u64::try_from(value).ok());
        let word = |name| arguments.get(name).and_then(Value::as_text);
        let ms = |name| arguments.get(name).and_then(duration::milliseconds);
        let pauses = Pauses::new(arguments, queue.arguments.table());
        let is_quorum = queue.kind == QueueType::Quorum && queue.role == Role::Ordinary;
        let default_limit =
            pauses.as_ref().and_then(Pauses::default_limit).or(is_quorum.then_some(QUORUM_DELIVERY_LIMIT));
        let has_chosen_limit = integer(DELIVERY_LIMIT).is_some();
        let requeues_late = word(CONSUMER_TIMEOUT_ACTION) == Some(b"requeue");
        let deduplication = Deduplication::new(arguments);
        let key_header = deduplication.as_ref().and_then(|it| it.header.clone());
        let max_priority = count(MAX_PRIORITY).and_then(|value| value.try_into().ok()).unwrap_or(0);
        let group_by = arguments.get(GROUP_BY).and_then(GroupBy::parse);
        Self {
            max_priority,
            // Groups take priorities strictly, which would starve the normal messages.
            has_two_priorities: is_quorum && max_priority == 0 && group_by.is_none(),
            message_ttl_ms: count(MESSAGE_TTL),
            expires_ms: count(EXPIRES),
            max_length: count(MAX_LENGTH).unwrap_or(u64::MAX),
            max_length_bytes: count(MAX_LENGTH_BYTES).unwrap_or(u64::MAX),
            overflow: match word(OVERFLOW) {
                Some(b"reject-publish") => Overflow::Reject,
                Some(b"reject-publish-dlx") => Overflow::RejectAndDeadLetter,
                _ => Overflow::DropHead,
            },
            dead_letters: word(DEAD_LETTER_EXCHANGE).map(|exchange| DeadLetterTarget {
                exchange: exchange.into(),
                routing_key: word(DEAD_LETTER_ROUTING_KEY).map(Name::from),
                at_least_once: word(DEAD_LETTER_STRATEGY) == Some(b"at-least-once"),
            }),
            counts_failures: has_chosen_limit || default_limit.is_some() || pauses.is_some() || requeues_late,
            delivery_limit: if has_chosen_limit { count(DELIVERY_LIMIT) } else { default_limit },
            has_chosen_limit,
            pauses,
            deduplication,
            ids: IdSource { ledger_header: word(LEDGER_HEADER).map(Name::from), key_header },
            group_by,
            ledger_ttl_ms: ms(LEDGER_TTL),
            single_active_consumer: arguments.get(SINGLE_ACTIVE_CONSUMER) == Some(Value::Bool(true)),
            consumer_timeout_ms: ms(CONSUMER_TIMEOUT),
            requeues_late,
            longest_lease_ms: ms(CONSUMER_TIMEOUT_MAX),
        }
    }

    #[inline]
    pub fn level_of(&self, priority: u8) -> u8 {
        if self.has_two_priorities {
            two_priorities::level_of(priority)
        } else {
            priority.min(self.max_priority)
        }
    }

    /// Whether the queue may search the headers of each message that arrives.
    pub fn reads_headers(&self) -> bool {
        self.deduplication.is_some() || self.group_by.is_some() || self.ledger_ttl_ms.is_some()
    }

    pub fn longest_lease_ms(&self) -> u64 {
        self.longest_lease_ms.unwrap_or(LONGEST_LEASE_MS)
    }

    /// Whether it remembers messages by their key or id, and so must know a consumer's copy from a new one.
    #[inline]
    pub fn tracks_messages(&self) -> bool {
        self.deduplication.is_some() || self.ledger_ttl_ms.is_some()
    }

    /// Whether the queue uses a guarantee, and so drops no dead letter for want of a place.
    pub fn is_guarded(&self) -> bool {
        self.pauses.is_some()
            || self.deduplication.is_some()
            || self.group_by.is_some()
            || self.ledger_ttl_ms.is_some()
            || self.requeues_late
            || self.longest_lease_ms.is_some()
    }

    /// The rules for a message that a webhook did not take.
    pub fn for_webhook(&self) -> Self {
        if self.pauses.is_some() {
            return self.clone();
        }
        let pauses = Pauses::of_webhooks();
        let delivery_limit = if self.has_chosen_limit { self.delivery_limit } else { pauses.default_limit() };
        Self { pauses: Some(pauses), delivery_limit, counts_failures: true, ..self.clone() }
    }
}

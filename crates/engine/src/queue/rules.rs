//! What a queue's arguments ask of it.

use leveret_model::federation::{INTERNAL_PURPOSE, UpstreamChoice};
use leveret_model::{Message, Name, QueueDefinition, QueueType, Role, Table, Time, Value};

use super::contents::Contents;
use super::deduplication_rule::Deduplication;
use super::retry::RetryDelays;
use super::two_priorities;
use crate::catalog::arguments::duration;
use crate::catalog::arguments::group_by::GroupBy;
use crate::catalog::arguments::queue::{
    CONSUMER_TIMEOUT, CONSUMER_TIMEOUT_ACTION, CONSUMER_TIMEOUT_MAX, DEAD_LETTER_EXCHANGE,
    DEAD_LETTER_ROUTING_KEY, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, EXPIRES, GROUP_BY, LEDGER_HEADER,
    LEDGER_TTL, MAX_LENGTH, MAX_LENGTH_BYTES, MAX_PRIORITY, MESSAGE_TTL, OVERFLOW, SINGLE_ACTIVE_CONSUMER,
};
use crate::catalog::policy;
use crate::catalog::policy::{PoliciesInForce, Subject};
use crate::journal::id_source::IdSource;
use crate::journal::record::MessageFlags;
use crate::stream::retention::Retention;

const QUORUM_DELIVERY_LIMIT: u64 = 20;
const LONGEST_LEASE_MS: u64 = 24 * 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    Reject,
    RejectAndDeadLetter,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeadLetterTarget {
    pub exchange: Name,
    pub routing_key: Option<Name>,
    /// A dead letter that no queue takes waits until one does.
    pub at_least_once: bool,
}

#[derive(Clone, Debug, PartialEq)]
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
    pub retry_delays: Option<RetryDelays>,
    pub deduplication: Option<Deduplication>,
    pub group_by: Option<GroupBy>,
    pub ledger_ttl_ms: Option<u64>,
    pub ids: IdSource,
    pub single_active_consumer: bool,
    pub consumer_timeout_ms: Option<u64>,
    /// Whether a timeout takes back one message instead of closing the channel.
    pub requeues_late: bool,
    longest_lease_ms: Option<u64>,
    pub is_federated: bool,
    /// Only a stream has it.
    pub retention: Option<Box<Retention>>,
}

impl Rules {
    /// Cannot fail, so that no stored table stops a start. What `check` would refuse counts as absent.
    pub fn new(queue: &QueueDefinition, arguments: Table<'_>) -> Self {
        let integer = |name| arguments.get(name).and_then(Value::as_integer);
        let count = |name| integer(name).and_then(|value| u64::try_from(value).ok());
        let word = |name| arguments.get(name).and_then(Value::as_text);
        let ms = |name| arguments.get(name).and_then(duration::milliseconds);
        let retry_delays = RetryDelays::new(arguments, queue.arguments.table());
        let is_quorum = queue.kind == QueueType::Quorum && queue.role == Role::Ordinary;
        let is_stream = queue.kind == QueueType::Stream;
        let default_limit = retry_delays
            .as_ref()
            .and_then(RetryDelays::default_limit)
            .or(is_quorum.then_some(QUORUM_DELIVERY_LIMIT));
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
            max_length_bytes: count(MAX_LENGTH_BYTES).filter(|_| !is_stream).unwrap_or(u64::MAX),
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
            counts_failures: has_chosen_limit
                || default_limit.is_some()
                || retry_delays.is_some()
                || requeues_late,
            delivery_limit: if has_chosen_limit { count(DELIVERY_LIMIT) } else { default_limit },
            has_chosen_limit,
            retry_delays,
            deduplication,
            ids: IdSource { ledger_header: word(LEDGER_HEADER).map(Name::from), key_header },
            group_by,
            ledger_ttl_ms: ms(LEDGER_TTL),
            single_active_consumer: arguments.get(SINGLE_ACTIVE_CONSUMER) == Some(Value::Bool(true)),
            consumer_timeout_ms: ms(CONSUMER_TIMEOUT),
            requeues_late,
            longest_lease_ms: ms(CONSUMER_TIMEOUT_MAX),
            is_federated: false,
            retention: is_stream.then(|| Retention::new(arguments).into()),
        }
    }

    /// The rules that the queue has under these policies.
    pub fn under(queue: &QueueDefinition, policies: Option<&PoliciesInForce>) -> Self {
        let arguments = policy::effective_arguments(Subject::Queue(queue.kind), &queue.arguments, policies);
        let is_federated = policies.is_some_and(|it| UpstreamChoice::of(it.definition.table()).is_some())
            && queue.kind != QueueType::Stream
            && queue.arguments.table().get(INTERNAL_PURPOSE).is_none();
        Self { is_federated, ..Self::new(queue, arguments.as_table()) }
    }

    pub fn dead_letters_refusals(&self) -> bool {
        self.overflow == Overflow::RejectAndDeadLetter && self.dead_letters.is_some()
    }

    /// Whether any of these messages can expire.
    #[inline]
    pub fn expires_messages(&self, contents: &Contents) -> bool {
        self.message_ttl_ms.is_some() || contents.flags().has(MessageFlags::HAS_TTL)
    }

    /// When the message expires.
    #[inline]
    pub fn deadline(&self, message: &Message, own_ttl_ms: Option<u64>) -> Time {
        let ttl_ms = own_ttl_ms.into_iter().chain(self.message_ttl_ms).min();
        ttl_ms.map_or(Time::NEVER, |ttl_ms| message.arrival().plus_ms(ttl_ms))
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
        self.retry_delays.is_some()
            || self.deduplication.is_some()
            || self.group_by.is_some()
            || self.ledger_ttl_ms.is_some()
            || self.requeues_late
            || self.longest_lease_ms.is_some()
    }

    /// The rules for a message that a webhook did not take.
    pub fn for_webhook(&self) -> Self {
        if self.retry_delays.is_some() {
            return self.clone();
        }
        let retry_delays = RetryDelays::of_webhooks();
        let delivery_limit =
            if self.has_chosen_limit { self.delivery_limit } else { retry_delays.default_limit() };
        Self { retry_delays: Some(retry_delays), delivery_limit, counts_failures: true, ..self.clone() }
    }
}

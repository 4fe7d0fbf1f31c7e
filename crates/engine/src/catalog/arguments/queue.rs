//! The arguments that a queue knows, and which of them go together.

use std::fmt::Display;

use leveret_model::{Error, Table, Value};

use super::Redeclared::{Compared, ComparedAsDurations, ComparedWithDefault, Ignored};
use super::{Accepts, Argument, Redeclared, check_arguments, duration, invalid_argument};

pub(crate) const QUEUE_TYPE: &str = "x-queue-type";
pub(crate) const CONSUMER_TIMEOUT: &str = "x-consumer-timeout";
pub(crate) const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";
pub(crate) const CONSUMER_TIMEOUT_ACTION: &str = "x-consumer-timeout-action";
pub(crate) const CONSUMER_TIMEOUT_MAX: &str = "x-consumer-timeout-max";
pub(crate) const DEAD_LETTER_ROUTING_KEY: &str = "x-dead-letter-routing-key";
pub(crate) const DEAD_LETTER_STRATEGY: &str = "x-dead-letter-strategy";
pub(crate) const DELIVERY_LIMIT: &str = "x-delivery-limit";
pub(crate) const EXPIRES: &str = "x-expires";
pub(crate) const GROUP_BY: &str = "x-group-by";
pub(crate) const LEDGER_HEADER: &str = "x-ledger-header";
pub(crate) const LEDGER_TTL: &str = "x-ledger-ttl";
pub(crate) const MAX_LENGTH: &str = "x-max-length";
pub(crate) const MAX_LENGTH_BYTES: &str = "x-max-length-bytes";
pub(crate) const MAX_PRIORITY: &str = "x-max-priority";
pub(crate) const MESSAGE_TTL: &str = "x-message-ttl";
pub(crate) const OVERFLOW: &str = "x-overflow";
pub(crate) const SINGLE_ACTIVE_CONSUMER: &str = "x-single-active-consumer";
pub(crate) const RETRY_INTERVALS: &str = "x-delayed-retry-intervals";
pub(crate) const RETRY_MIN: &str = "x-delayed-retry-min";
pub(crate) const RETRY_MAX: &str = "x-delayed-retry-max";
pub(crate) const RETRY_MULTIPLIER: &str = "x-delayed-retry-multiplier";
pub(crate) const RETRY_TYPE: &str = "x-delayed-retry-type";
const RETRY_FORMULA: [&str; 4] = [RETRY_MIN, RETRY_MAX, RETRY_MULTIPLIER, RETRY_TYPE];
pub(crate) const RETRY_DISABLED: Value<'_> = Value::Text(b"disabled");

pub(crate) const DEDUPLICATION_WINDOW: &str = "x-deduplication-window";
/// As an argument it names the header that holds the key. In the plugin's form it is that header.
pub(crate) const DEDUPLICATION_HEADER: &str = "x-deduplication-header";
pub(crate) const DEDUPLICATION_PLUGIN_SWITCH: &str = "x-message-deduplication";
pub(crate) const DEDUPLICATION_PLUGIN_WINDOW: &str = "x-cache-ttl";

pub(super) const fn argument(name: &'static str, accepts: Accepts, redeclared: Redeclared) -> Argument {
    Argument { name, accepts, redeclared }
}

/// Any other argument is kept and ignored, such as RabbitMQ's hints on storage and placement.
pub(crate) const QUEUE_ARGUMENTS: &[Argument] = &[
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
    argument(RETRY_INTERVALS, Accepts::Durations, ComparedAsDurations),
    argument(RETRY_MIN, Accepts::Duration, ComparedAsDurations),
    argument(RETRY_MAX, Accepts::Duration, ComparedAsDurations),
    argument(RETRY_MULTIPLIER, Accepts::Factor, Compared),
    argument(
        RETRY_TYPE,
        Accepts::OneOf(
            &["all", "failed", "returned", "disabled"],
            "\"expected all, failed, returned or disabled\"",
        ),
        ComparedWithDefault(Value::Text(b"all")),
    ),
    argument(DEDUPLICATION_WINDOW, Accepts::Duration, ComparedAsDurations),
    argument(DEDUPLICATION_HEADER, Accepts::HeaderName, Compared),
    argument(DEDUPLICATION_PLUGIN_SWITCH, Accepts::Flag, Ignored),
    argument(DEDUPLICATION_PLUGIN_WINDOW, Accepts::Duration, Ignored),
    argument(GROUP_BY, Accepts::GroupBy, Compared),
    argument(LEDGER_TTL, Accepts::Duration, ComparedAsDurations),
    argument(LEDGER_HEADER, Accepts::HeaderName, Compared),
    // The definition has the type with its default filled in, and is compared instead.
    argument(QUEUE_TYPE, Accepts::QueueType, Ignored),
];

pub(crate) fn check_queue_arguments(given: Table<'_>, resource: impl Display) -> Result<(), Error> {
    check_arguments(QUEUE_ARGUMENTS, given, &resource)?;
    if let Some((name, complaint)) = retry_complaint(given) {
        return Err(invalid_argument(name, resource, &complaint));
    }
    if given.get(DEAD_LETTER_ROUTING_KEY).is_some() && given.get(DEAD_LETTER_EXCHANGE).is_none() {
        return Err(invalid_argument(DEAD_LETTER_ROUTING_KEY, resource, "routing_key_but_no_dlx_defined"));
    }
    match given.get(DEAD_LETTER_ROUTING_KEY).and_then(Value::as_text) {
        Some(key) if key.len() > usize::from(u8::MAX) => {
            Err(invalid_argument(DEAD_LETTER_ROUTING_KEY, resource, "\"longer than 255 bytes\""))
        }
        _ => Ok(()),
    }
}

/// The argument that does not fit the others, and why. `has` tells whether an argument is given.
pub(crate) fn retry_conflict(has: impl Fn(&str) -> bool) -> Option<(&'static str, String)> {
    let formula = RETRY_FORMULA.into_iter().find(|name| has(name)).filter(|_| has(RETRY_INTERVALS))?;
    Some((formula, format!("\"give either {RETRY_INTERVALS} or the formula, not both\"")))
}

/// Whether the argument belongs to one form of retry delays, and the other has been `chosen`.
pub(crate) fn is_displaced(name: &str, chosen: impl Fn(&str) -> bool) -> bool {
    if name == RETRY_INTERVALS {
        chosen(RETRY_MIN)
    } else {
        RETRY_FORMULA.contains(&name) && chosen(RETRY_INTERVALS)
    }
}

/// Whether the argument must give way to these overrides, which are by policy key.
pub(crate) fn yields_to(name: &str, overrides: Table<'_>) -> bool {
    let given = |name: &str| overrides.get(&name["x-".len()..]).filter(|&value| value != Value::Void);
    is_displaced(name, |name| given(name).is_some())
        || (name == RETRY_INTERVALS && given(RETRY_TYPE) == Some(RETRY_DISABLED))
}

/// As `retry_conflict`, for a queue's own arguments.
fn retry_complaint(given: Table<'_>) -> Option<(&'static str, String)> {
    let ms = |name| given.get(name).and_then(duration::milliseconds);
    let is_inverted = ms(RETRY_MIN).zip(ms(RETRY_MAX)).is_some_and(|(min, max)| max < min);
    let inverted =
        is_inverted.then(|| (RETRY_MAX, format!("\"expected a duration of at least {RETRY_MIN}\"")));
    retry_conflict(|name| given.get(name).is_some()).or(inverted)
}

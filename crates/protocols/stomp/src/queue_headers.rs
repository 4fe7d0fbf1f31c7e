//! The headers that describe a queue or a consumer, as the typed arguments that the engine takes.

use leveret_model::{Arguments, ArrayBuf, Name, QueueDeclaration, STREAM_OFFSET, TableBuf, Value};

use crate::destination::Destination;
use crate::frame::{Frame, parse_flag, parse_number};

/// A value that is not of its kind stays text, and the engine says what is wrong with it.
#[derive(Clone, Copy)]
enum Kind {
    Text,
    /// Or a duration, which may have a unit.
    Number,
    Flag,
}

const DEDUPLICATION_HEADER: &str = "x-deduplication-header";
const DEDUPLICATION_WINDOW: &str = "x-deduplication-window";
const DEDUPLICATION_PLUGIN_SWITCH: &str = "x-message-deduplication";
const STREAM_FILTER: &str = "x-stream-filter";

const QUEUE_ARGUMENTS: &[(&str, Kind)] = &[
    ("x-queue-type", Kind::Text),
    ("x-expires", Kind::Number),
    ("x-message-ttl", Kind::Number),
    ("x-max-length", Kind::Number),
    ("x-max-length-bytes", Kind::Number),
    ("x-overflow", Kind::Text),
    ("x-max-priority", Kind::Number),
    ("x-single-active-consumer", Kind::Flag),
    ("x-dead-letter-exchange", Kind::Text),
    ("x-dead-letter-routing-key", Kind::Text),
    ("x-dead-letter-strategy", Kind::Text),
    ("x-max-age", Kind::Text),
    ("x-stream-max-segment-size-bytes", Kind::Number),
    ("x-stream-filter-size-bytes", Kind::Number),
    ("x-delivery-limit", Kind::Number),
    ("x-delayed-retry-intervals", Kind::Text),
    ("x-delayed-retry-min", Kind::Number),
    ("x-delayed-retry-max", Kind::Number),
    ("x-delayed-retry-multiplier", Kind::Number),
    ("x-delayed-retry-type", Kind::Text),
    ("x-consumer-timeout-action", Kind::Text),
    ("x-consumer-timeout-max", Kind::Number),
    (DEDUPLICATION_WINDOW, Kind::Number),
    (DEDUPLICATION_HEADER, Kind::Text),
    (DEDUPLICATION_PLUGIN_SWITCH, Kind::Flag),
    ("x-cache-ttl", Kind::Number),
    ("x-group-by", Kind::Text),
    ("x-ledger-ttl", Kind::Number),
    ("x-ledger-header", Kind::Text),
];

const CONSUMER_ARGUMENTS: &[(&str, Kind)] = &[
    ("x-priority", Kind::Number),
    ("x-consumer-timeout", Kind::Number),
    ("x-stream-match-unfiltered", Kind::Flag),
    ("x-stream-consumer-name", Kind::Text),
];

fn typed(value: &[u8], kind: Kind) -> Value<'_> {
    let value = value.trim_ascii();
    let converted = match kind {
        Kind::Text => None,
        Kind::Number => {
            parse_number(value).map(Value::Integer).or_else(|| parse_number(value).map(Value::Float))
        }
        Kind::Flag => parse_flag(value).map(Value::Bool),
    };
    converted.unwrap_or(Value::Text(value))
}

fn arguments<'k>(frame: &Frame<'_>, known: impl Iterator<Item = &'k (&'k str, Kind)>) -> TableBuf {
    TableBuf::of_present(known.map(|&(name, kind)| (name, frame.header(name).map(|it| typed(it, kind)))))
}

/// Whether a SUBSCRIBE or an UNSUBSCRIBE is about a durable subscription.
pub(crate) fn is_durable(frame: &Frame<'_>) -> bool {
    frame.flag("durable") == Some(true) || frame.flag("persistent") == Some(true)
}

/// The queue that a SEND or a SUBSCRIBE declares for its destination.
pub(crate) fn declaration(frame: &Frame<'_>, destination: &Destination<'_>, name: Name) -> QueueDeclaration {
    let is_send = frame.command == b"SEND";
    // In a SEND, `persistent` is about the message. So is the deduplication header, in the form of RabbitMQ's plugin.
    let durable = frame.flag("durable").or(frame.flag("persistent").filter(|_| !is_send));
    let may_have_key =
        frame.header(DEDUPLICATION_WINDOW).is_none() || frame.header(DEDUPLICATION_PLUGIN_SWITCH).is_some();
    let known =
        QUEUE_ARGUMENTS.iter().filter(|it| !(is_send && may_have_key && it.0 == DEDUPLICATION_HEADER));

    let (durable, exclusive, auto_delete) = match destination {
        Destination::Topic(_) => (durable == Some(true), false, true),
        Destination::Exchange { .. } => (durable == Some(true), true, true),
        _ if durable == Some(false) => (false, true, true),
        _ => (true, false, false),
    };
    QueueDeclaration {
        name,
        durable,
        exclusive: frame.flag("exclusive").unwrap_or(exclusive),
        auto_delete: frame.flag("auto-delete").unwrap_or(auto_delete),
        arguments: arguments(frame, known).as_table().into(),
    }
}

pub(crate) fn consumer_arguments(frame: &Frame<'_>) -> Arguments {
    let mut table = arguments(frame, CONSUMER_ARGUMENTS.iter());
    if let Some(start) = frame.header(STREAM_OFFSET) {
        let time = start.strip_prefix(b"timestamp=").and_then(parse_number).map(Value::Timestamp);
        let offset = parse_number(start.strip_prefix(b"offset=").unwrap_or(start)).map(Value::Integer);
        table.push(STREAM_OFFSET, time.or(offset).unwrap_or(Value::Text(start)));
    }
    if let Some(values) = frame.header(STREAM_FILTER) {
        let values: ArrayBuf = values.split(|&byte| byte == b',').map(Value::Text).collect();
        table.push(STREAM_FILTER, values.as_value());
    }
    table.as_table().into()
}

//! Bindings of a headers exchange: the arguments that a message's headers must match.

use leveret_amqp::{Entry, Exception, ReplyCode, Table, Value};

use crate::name::text;

const MATCH: &str = "x-match";

pub(crate) fn check(arguments: Table<'_>) -> Result<(), Exception> {
    let Some(entry) = arguments.entry(MATCH) else { return Ok(()) };
    Err(ReplyCode::PreconditionFailed.because(match entry.value {
        Value::Text(b"all" | b"any" | b"all-with-x" | b"any-with-x") => return Ok(()),
        Value::Text(other) => format!(
            "Invalid x-match field value <<\"{}\">>; expected all, any, all-with-x, or any-with-x",
            text(other)
        ),
        other => {
            format!("Invalid x-match field type {} (value {other}); expected longstr", entry.type_name())
        }
    }))
}

pub(super) fn matches(arguments: Table<'_>, headers: Table<'_>) -> bool {
    let mode = arguments.get(MATCH).and_then(Value::as_text).unwrap_or(b"all");
    let counts = |entry: &Entry<'_>| {
        entry.name != MATCH.as_bytes() && (mode.ends_with(b"-with-x") || !entry.name.starts_with(b"x-"))
    };
    let is_met = |entry: Entry<'_>| {
        headers.get(entry.name).is_some_and(|value| entry.value == Value::Void || entry.value == value)
    };
    let mut conditions = arguments.entries().filter(counts);
    if mode.starts_with(b"any") { conditions.any(is_met) } else { conditions.all(is_met) }
}

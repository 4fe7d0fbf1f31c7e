//! The argument of an `x-recent-history` exchange, which routes as a fanout and remembers its last messages.

use leveret_model::{Error, Table, Value};

const LENGTH: &str = "x-recent-history-length";
const DEFAULT_LENGTH: usize = 20;

/// How many messages an exchange with these arguments remembers.
pub(crate) fn length(arguments: Table<'_>) -> Result<usize, Error> {
    match arguments.get(LENGTH) {
        None => Ok(DEFAULT_LENGTH),
        Some(Value::Integer(length @ 1..)) => Ok(length.try_into().unwrap_or(usize::MAX)),
        Some(other) => {
            Err(Error::invalid(format!("Invalid argument {other}, '{LENGTH}' must be a positive integer")))
        }
    }
}

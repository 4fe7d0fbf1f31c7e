//! The arguments that a stream knows.

use std::fmt::Display;

use leveret_model::{Error, Table, Value};

use super::Redeclared::{Compared, Ignored};
use super::queue::{CONSUMER_TIMEOUT, MAX_LENGTH_BYTES, QUEUE_ARGUMENTS, QUEUE_TYPE, argument};
use super::{Accepts, Argument, check_arguments};

pub(crate) const MAX_AGE: &str = "x-max-age";
pub(crate) const MAX_SEGMENT_BYTES: &str = "x-stream-max-segment-size-bytes";
const FILTER_BYTES: &str = "x-stream-filter-size-bytes";
const LARGEST_SEGMENT_BYTES: i64 = 3_000_000_000;

const DAY_MS: u64 = 86_400_000;
const AGE_UNITS_MS: [(u8, u64); 6] = [
    (b'Y', 365 * DAY_MS),
    (b'M', 30 * DAY_MS),
    (b'D', DAY_MS),
    (b'h', 3_600_000),
    (b'm', 60_000),
    (b's', 1000),
];

pub(crate) const STREAM_ARGUMENTS: &[Argument] = &[
    argument(MAX_LENGTH_BYTES, Accepts::Count, Compared),
    argument(MAX_AGE, Accepts::Age, Compared),
    argument(MAX_SEGMENT_BYTES, Accepts::Count, Compared),
    argument(CONSUMER_TIMEOUT, Accepts::Timeout, Ignored),
    argument(QUEUE_TYPE, Accepts::QueueType, Ignored),
];

/// They have no effect, since every node has every stream. RabbitMQ's clients expect them to be checked.
const PLACEMENT: &[Argument] = &[
    argument("x-initial-cluster-size", Accepts::PositiveTtl, Ignored),
    argument(
        "x-queue-leader-locator",
        Accepts::OneOf(&["client-local", "balanced", "random", "least-leaders"], "invalid_queue_locator_arg"),
        Ignored,
    ),
];

/// A whole number above zero and a unit, such as `7D`.
pub(crate) fn age_ms(value: Value<'_>) -> Option<u64> {
    let (unit, number) = value.as_text()?.split_last()?;
    let (_, unit_ms) = AGE_UNITS_MS.iter().find(|(known, _)| known == unit)?;
    let number: u64 = str::from_utf8(number).ok()?.parse().ok()?;
    (number > 0).then(|| number.saturating_mul(*unit_ms))
}

/// The arguments of queues that a stream has no use for.
pub(crate) fn only_for_queues() -> impl Iterator<Item = &'static Argument> {
    QUEUE_ARGUMENTS.iter().filter(|it| STREAM_ARGUMENTS.iter().all(|own| own.name != it.name))
}

pub(crate) fn not_for_streams(argument: &str, resource: impl Display) -> Error {
    Error::invalid(format!("invalid arg '{argument}' for {resource} of queue type rabbit_stream_queue"))
}

pub(crate) fn check_stream_arguments(given: Table<'_>, resource: impl Display) -> Result<(), Error> {
    if let Some(foreign) = only_for_queues().find(|it| given.get(it.name).is_some()) {
        return Err(not_for_streams(foreign.name, resource));
    }
    [STREAM_ARGUMENTS, PLACEMENT]
        .into_iter()
        .try_for_each(|known| check_arguments(known, given, &resource))?;
    if given.get(MAX_SEGMENT_BYTES).and_then(Value::as_integer) > Some(LARGEST_SEGMENT_BYTES) {
        return Err(Error::invalid(format!("Exceeded max value for {MAX_SEGMENT_BYTES}")));
    }
    // Filters are exact, so the size of RabbitMQ's Bloom filter has no effect.
    if given.get(FILTER_BYTES).is_some_and(|size| !matches!(size, Value::Integer(16..=255))) {
        return Err(Error::invalid(format!("Invalid value for {FILTER_BYTES}: expected 16 to 255")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_a_number_above_zero_and_a_unit_in_its_own_case() {
        let read = |text| age_ms(Value::text(text));
        assert_eq!(["90s", "2m", "2M"].map(read), [Some(90_000), Some(120_000), Some(60 * DAY_MS)]);
        for text in ["", "D", "7", "7d", "0s", "-1s", "1.5h", "1h30m", "soon", "5é"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}

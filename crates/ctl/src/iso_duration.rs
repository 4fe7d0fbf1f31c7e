//! Durations in ISO 8601 with whole numbers, as `rabbitmq-streams` takes them.

const DAY: u64 = 86_400;
/// A year and a month are as long as in a stream's `max-age`.
const DATE_UNITS: [(char, u64); 4] = [('Y', 365 * DAY), ('M', 30 * DAY), ('W', 7 * DAY), ('D', DAY)];
const TIME_UNITS: [(char, u64); 3] = [('H', 3600), ('M', 60), ('S', 1)];

/// `None` unless it is well-formed and above zero.
pub(crate) fn seconds(text: &str) -> Option<u64> {
    let parts = text.strip_prefix('P')?;
    let (date, time) = parts.split_once('T').unwrap_or((parts, ""));
    sum(date, &DATE_UNITS)?.checked_add(sum(time, &TIME_UNITS)?).filter(|&seconds| seconds > 0)
}

fn sum(mut text: &str, units: &[(char, u64)]) -> Option<u64> {
    let mut seconds = 0_u64;
    for &(letter, unit) in units {
        if let Some((number, rest)) = text.split_once(letter) {
            (seconds, text) = (seconds.checked_add(number.parse::<u64>().ok()?.checked_mul(unit)?)?, rest);
        }
    }
    text.is_empty().then_some(seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn months_come_before_the_t_and_minutes_after_it() {
        assert_eq!(["P1M", "PT1M", "P1DT1H30S"].map(seconds), [Some(30 * DAY), Some(60), Some(DAY + 3630)]);
        for text in ["", "P", "PT", "PT0S", "7D", "P1H", "P1D1Y", "PT1.5S", "P-1D", "P999999999999999Y"] {
            assert_eq!(seconds(text), None, "{text}");
        }
    }
}

//! Durations in arguments: an integer of milliseconds, or text such as `500ms`, `30s`, `5m`, `2h` or `7d`.

use leveret_model::Value;

pub(crate) const ACCEPTED: &str = "an integer of milliseconds, or text such as 500ms, 30s, 5m, 2h or 7d";

const UNITS_MS: [(&str, u64); 6] =
    [("", 1), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

fn parse(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim();
    let number = text.trim_end_matches(|dead_letter: char| !dead_letter.is_ascii_digit());
    let (_, unit_ms) = UNITS_MS.iter().find(|(unit, _)| *unit == text[number.len()..].trim_start())?;
    number.parse::<u64>().ok()?.checked_mul(*unit_ms)
}

pub(crate) fn milliseconds(value: Value<'_>) -> Option<u64> {
    match value {
        Value::Integer(ms) => ms.try_into().ok(),
        Value::Text(text) => parse(text),
        _ => None,
    }
}

/// One duration or more: an array, or text with commas.
pub(crate) fn list(value: Value<'_>) -> Option<Vec<u64>> {
    let list: Vec<u64> = match value {
        Value::Array(array) => array.values().map(milliseconds).collect::<Option<_>>()?,
        Value::Text(text) => text.split(|&byte| byte == b',').map(parse).collect::<Option<_>>()?,
        _ => vec![milliseconds(value)?],
    };
    (!list.is_empty()).then_some(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_has_one_whole_number_and_one_unit() {
        let read = |text| list(Value::text(text));
        assert_eq!(
            read("250, 500ms,30 s,5m,2h,7d"),
            Some(vec![250, 500, 30_000, 300_000, 7_200_000, 604_800_000])
        );
        for text in ["", "s", "1m,", "-1s", "1.5s", "1m30s", "1M", "5é", "1w", "99999999999999999d"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}

//! Durations as `rabbitmq.conf` writes them: milliseconds, or amounts with units, such as `1h30m`.

use crate::InvalidValue;

const DAY_MS: f64 = 86_400_000.0;
const UNITS_MS: [(&str, f64); 7] = [
    ("ms", 1.0),
    ("s", 1000.0),
    ("m", 60_000.0),
    ("h", 3_600_000.0),
    ("d", DAY_MS),
    ("w", 7.0 * DAY_MS),
    ("f", 14.0 * DAY_MS),
];

pub fn parse_duration_ms(text: &str) -> Result<u64, InvalidValue> {
    let text = text.trim();
    text.parse()
        .ok()
        .or_else(|| with_units(text))
        .ok_or_else(|| InvalidValue::expected("milliseconds, or a duration such as 90s, 1h30m or 7d"))
}

fn with_units(mut text: &str) -> Option<u64> {
    let mut total_ms = 0.0;
    loop {
        let (amount, rest) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic())?);
        let (unit, rest) =
            rest.split_at(rest.find(|digit: char| digit.is_ascii_digit()).unwrap_or(rest.len()));
        let (_, unit_ms) = UNITS_MS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
        total_ms += amount.trim().parse::<f64>().ok().filter(|amount| *amount >= 0.0)? * unit_ms;
        if rest.is_empty() {
            return Some(total_ms.round() as u64);
        }
        text = rest;
    }
}

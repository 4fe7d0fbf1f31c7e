//! Durations, points in time and sizes, as people type them. Durations and sizes are compared with a second,
//! plainer reading of the same text.

use leveret_config::{parse_fraction, parse_ratio, parse_size};
use leveret_model::Value;
use leveret_reconcile::Period;
use time::OffsetDateTime;

// The engine keeps its parser to itself.
#[expect(dead_code)]
#[path = "../../crates/engine/src/catalog/arguments/duration.rs"]
mod duration;

pub fn check(input: &[u8]) {
    let (one, list) = (duration::milliseconds(Value::Text(input)), duration::list(Value::Text(input)));
    let Ok(text) = str::from_utf8(input) else { return assert_eq!((one, list), (None, None)) };
    assert_eq!(one, plain_duration(text));
    assert_eq!(list, text.split(',').map(plain_duration).collect());
    check_size(text);
    check_period(text);
    if let Ok(fraction) = parse_fraction(text) {
        assert!((0.0..=1.0).contains(&fraction) && parse_ratio(text) == Ok(fraction));
    }
}

/// The whole number at the front, and the rest.
fn number_and_unit(text: &str) -> Option<(u64, &str)> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, unit.trim_start()))
}

fn plain_duration(text: &str) -> Option<u64> {
    let (number, unit) = number_and_unit(text)?;
    number.checked_mul(match unit {
        "" | "ms" => 1,
        "s" => 1000,
        "m" => 60 * 1000,
        "h" => 60 * 60 * 1000,
        "d" => 24 * 60 * 60 * 1000,
        _ => return None,
    })
}

fn plain_size(text: &str) -> Option<u64> {
    let (number, unit) = number_and_unit(text)?;
    let mut units = vec![(String::new(), 1)];
    for (letter, power) in "kmgtp".chars().zip(1..) {
        units.extend([
            (format!("{letter}"), 1000_u64.pow(power)),
            (format!("{letter}i"), 1024_u64.pow(power)),
        ]);
    }
    let is_meant =
        |name: &str| unit.eq_ignore_ascii_case(name) || unit.eq_ignore_ascii_case(&format!("{name}b"));
    number.checked_mul(units.iter().find(|(name, _)| is_meant(name))?.1)
}

fn check_size(text: &str) {
    let size = parse_size(text).ok();
    match text.split_once('.') {
        None => assert_eq!(size, plain_size(text)),
        Some((whole, rest)) => {
            let Some(size) = size else { return };
            let unit = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let whole = if whole.trim().trim_start_matches('+').is_empty() { "0" } else { whole };
            let (floor, step) = (plain_size(&format!("{whole}{unit}")), plain_size(&format!("1{unit}")));
            assert!(size - floor.unwrap() < step.unwrap(), "the decimals add less than one unit");
        }
    }
}

fn check_period(text: &str) {
    let now = OffsetDateTime::from_unix_timestamp(1_800_000_000).unwrap();
    match Period::parse(Some(text), Some(text), now) {
        Ok(period) => assert!(period.contains(period.since.unwrap()) && period.note().is_some()),
        Err(error) => assert!(error.to_string().starts_with("the option `since`"), "{error}"),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let durations = ["250", "500ms", "1m, 2h,7 d", "18446744073709551615", "213503982334d"];
    let sizes = ["1.5GiB", "500 MB", "16383Pi", "0.6"];
    let times =
        ["2026-03-01", "2026-03-01T10:20:30.5+01:00", "2026-03-01 10:20", "9999-12-31T23:59:59-23:59"];
    [&durations[..], &sizes, &times].concat().into_iter().map(Vec::from).collect()
}

//! Numbers, times and long texts, for people.

use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

pub fn number(count: u64) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// `1 message`, `2 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub(super) fn parse_time(text: &str) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text, &Rfc3339).ok()
}

/// A time of the API, which is in UTC, to the millisecond.
pub(super) fn precise_time(text: &str) -> String {
    let Some(time) = parse_time(text) else { return text.to_owned() };
    format!("{}.{:03}", short_time(text), time.millisecond())
}

/// The same to the second.
pub(super) fn short_time(text: &str) -> String {
    let Some(time) = parse_time(text) else { return text.to_owned() };
    format!("{} {:02}:{:02}:{:02}", time.date(), time.hour(), time.minute(), time.second())
}

/// The time from one moment to another, in its two largest units.
pub(super) fn between(earlier: &str, later: &str) -> Option<String> {
    let span = (parse_time(later)? - parse_time(earlier)?).max(Duration::ZERO);
    let seconds = span.whole_seconds();
    let two = |large, unit, small, small_unit| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    };
    Some(match seconds {
        0 => format!("{}ms", span.whole_milliseconds()),
        1..60 => format!("{}s", (span.whole_milliseconds() / 100) as f64 / 10.0),
        60..3600 => two(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => two(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => two(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

pub(super) fn shortened(text: &str, characters: usize) -> String {
    text.char_indices()
        .nth(characters)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_has_two_units_at_most() {
        let ends = ["01T00:00:00.012", "01T00:00:01.55", "01T00:05:00", "01T02:03:04", "03T01:00:00"];
        let spans = ends.map(|end| between("2026-01-01T00:00:00Z", &format!("2026-01-{end}Z")).unwrap());
        assert_eq!(spans, ["12ms", "1.5s", "5m", "2h 3m", "2d 1h"]);
    }
}

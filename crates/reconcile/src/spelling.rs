//! Times as people type them. A spelling with two meanings is refused.

use regex::{Captures, Regex};
use time::{Date, Duration, Month, OffsetDateTime, Time, UtcOffset};

const UNKNOWN: &str = "expected a time such as 2026-01-31, \"2026-01-31 14:30\", 2026-01-31T14:30:00+01:00, \
                       or a time ago such as 2h";
const AMBIGUOUS: &str = "ambiguous, since either the day or the month may come first. Write YYYY-MM-DD";
const SHORT_YEAR: &str = "ambiguous, since the year does not have four digits. Write YYYY-MM-DD";
const ZONE: &str = "the name of a time zone is ambiguous. Write UTC or an offset such as +01:00";
const MONTHS: &str = "ambiguous, since M may be months or minutes. Write 30d or 30m";
const NO_SUCH_DATE: &str = "there is no such date";
const NO_SUCH_TIME: &str = "there is no such time of day or offset";
const TOO_LONG: &str = "that is too long ago";

const CLOCK: &str = r"(?x) ^(?<date>.+?) (?:t|_|,?\s+(?:at\s+)?)
    (?<hour>[0-9]{1,2})
    (?: :(?<minute>[0-9]{2}) (?: :(?<second>[0-9]{2}) (?:[.,](?<fraction>[0-9]+))? )? \s*(?<half>[ap]m)?
      | \s*(?<only_half>[ap]m) )
    \s*(?<zone>[a-z/_]*) \s*(?: (?<sign>[+-]) (?<hours>[0-9]{1,2}) (?: :?(?<minutes>[0-9]{2}) )? )? (?:\s*utc)? $";

type Parsed<T> = Result<T, &'static str>;

pub(crate) enum Moment {
    Exact(OffsetDateTime),
    Day(Date),
}

pub(crate) fn parse(typed: &str, now: OffsetDateTime) -> Parsed<Moment> {
    let text = typed.trim().to_lowercase();
    if text == "now" {
        return Ok(Moment::Exact(now));
    }
    if let Some(seconds) = seconds_ago(&text) {
        if typed.trim().strip_suffix('M').is_some_and(|count| count.trim().parse::<u64>().is_ok()) {
            return Err(MONTHS);
        }
        return now.checked_sub(Duration::seconds_f64(seconds.min(1e15))).map(Moment::Exact).ok_or(TOO_LONG);
    }
    let Some(parts) = pattern(CLOCK).captures(&text) else { return date(&text, now).map(Moment::Day) };
    let local = date(&parts["date"], now)?.with_time(time_of_day(&parts)?);
    Ok(Moment::Exact(local.assume_offset(offset(&parts)?)))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constants")
}

fn seconds_ago(text: &str) -> Option<f64> {
    let mut rest = text.strip_suffix("ago").unwrap_or(text).trim_start_matches('-');
    let term = pattern(r"^([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)\s*");
    let mut seconds = None;
    while !rest.is_empty() {
        let (whole, [count, unit]) = term.captures(rest)?.extract();
        let unit = match unit {
            "ms" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => return None,
        };
        *seconds.get_or_insert(0.0) += count.parse::<f64>().ok()? * unit;
        rest = &rest[whole.len()..];
    }
    seconds
}

fn date(text: &str, now: OffsetDateTime) -> Parsed<Date> {
    let words: Vec<_> = text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty()).collect();
    let (year, month, day) = match words[..] {
        ["today"] => return Ok(now.date()),
        ["yesterday"] => return now.date().previous_day().ok_or(NO_SUCH_DATE),
        [digits] if digits.len() == 8 && digits.is_ascii() => (&digits[..4], &digits[4..6], &digits[6..]),
        [year, month, day] if year.len() == 4 && year.parse::<u16>().is_ok() => (year, month, day),
        [month, day, year] | [day, month, year] if month_named(month).is_some() => (year, month, day),
        [first, second, year] => match (first.parse::<u8>(), second.parse::<u8>()) {
            (Ok(13..), Ok(_)) => (year, second, first),
            (Ok(_), Ok(13..)) => (year, first, second),
            (Ok(one), Ok(other)) if one == other => (year, first, second),
            (Ok(_), Ok(_)) => return Err(AMBIGUOUS),
            _ => return Err(UNKNOWN),
        },
        _ => return Err(UNKNOWN),
    };
    let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day);
    let month = month_named(month).or_else(|| month.parse().ok());
    let (Ok(year), Some(month), Ok(day)) = (year.parse(), month, day.parse()) else { return Err(UNKNOWN) };
    if year < 1000 {
        return Err(SHORT_YEAR);
    }
    Month::try_from(month).and_then(|month| Date::from_calendar_date(year, month, day)).or(Err(NO_SUCH_DATE))
}

fn month_named(word: &str) -> Option<u8> {
    let is_named = |month: Month| word.len() >= 3 && month.to_string().to_lowercase().starts_with(word);
    (1..=12).find(|&number| Month::try_from(number).is_ok_and(is_named))
}

/// Of two digits at most. One that was left out is zero.
fn number(parts: &Captures, name: &str) -> u8 {
    parts.name(name).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0)
}

fn time_of_day(parts: &Captures) -> Parsed<Time> {
    let half = parts.name("half").or(parts.name("only_half")).map(|half| half.as_str());
    let hour = match (number(parts, "hour"), half) {
        (hour, None) => hour,
        (hour @ 1..=12, Some("am")) => hour % 12,
        (hour @ 1..=12, Some(_)) => hour % 12 + 12,
        _ => return Err(NO_SUCH_TIME),
    };
    let fraction = parts.name("fraction").map_or("", |digits| digits.as_str());
    let nanosecond = format!("{fraction:0<9.9}").parse().or(Err(NO_SUCH_TIME))?;
    Time::from_hms_nano(hour, number(parts, "minute"), number(parts, "second"), nanosecond)
        .or(Err(NO_SUCH_TIME))
}

fn offset(parts: &Captures) -> Parsed<UtcOffset> {
    if !matches!(&parts["zone"], "" | "z" | "utc" | "gmt") {
        return Err(ZONE);
    }
    let sign = if parts.name("sign").is_some_and(|sign| sign.as_str() == "-") { -1 } else { 1 };
    let [hours, minutes] = ["hours", "minutes"].map(|name| sign * number(parts, name).cast_signed());
    UtcOffset::from_hms(hours, minutes, 0).or(Err(NO_SUCH_TIME))
}

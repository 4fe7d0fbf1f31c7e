//! The time in which an arrival that the list lacks counts as unexpected.

use time::format_description::well_known::Rfc3339;
use time::{OffsetDateTime, Time};

use crate::spelling::{self, Moment};

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<OffsetDateTime>,
    pub until: Option<OffsetDateTime>,
}

#[derive(Debug, thiserror::Error)]
pub enum PeriodError {
    #[error("the option `{end}`, \"{text}\": {cause}")]
    Spelling { end: &'static str, text: String, cause: &'static str },
    #[error("`since` ({since}) is later than `until` ({until})")]
    Backwards { since: String, until: String },
}

impl Period {
    /// From times as people type them. A bare date stands for the whole of that day.
    pub fn parse(since: Option<&str>, until: Option<&str>, now: OffsetDateTime) -> Result<Self, PeriodError> {
        let read = |end, text: &str, time_of_day| match spelling::parse(text, now) {
            Ok(Moment::Exact(time)) => Ok(time),
            Ok(Moment::Day(date)) => Ok(date.with_time(time_of_day).assume_utc()),
            Err(cause) => Err(PeriodError::Spelling { end, text: text.into(), cause }),
        };
        let since = since.map(|text| read("since", text, Time::MIDNIGHT)).transpose()?;
        let until = until.map(|text| read("until", text, Time::MAX)).transpose()?;
        match since.zip(until).filter(|(since, until)| since > until) {
            Some((since, until)) => Err(PeriodError::Backwards { since: shown(since), until: shown(until) }),
            None => Ok(Self { since, until }),
        }
    }

    pub fn contains(&self, time: OffsetDateTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time <= until)
    }

    /// How the ends were understood, if any was given.
    pub fn note(&self) -> Option<String> {
        let since = self.since.map(|since| format!(" from {}", shown(since)));
        let until = self.until.map(|until| format!(" up to {}", shown(until)));
        let ends: String = since.into_iter().chain(until).collect();
        (!ends.is_empty()).then(|| format!("only arrivals{ends} can count as unexpected"))
    }
}

/// To the second.
pub(crate) fn shown(time: OffsetDateTime) -> String {
    time.replace_nanosecond(0).unwrap_or(time).format(&Rfc3339).unwrap_or_else(|_| time.to_string())
}

//! Points in time.

use std::fmt;

use minicbor::{Decode, Encode};
use serde::{Serialize, Serializer};
use time::UtcDateTime;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Time(#[n(0)] pub u64);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    #[must_use]
    pub fn plus_ms(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms))
    }

    /// The same moment, on a clock that has been set forwards by `ms`, or back if that is negative.
    #[must_use]
    pub fn shifted(self, ms: i64) -> Self {
        Self(self.0.saturating_add_signed(ms))
    }
}

/// RFC 3339 in UTC, to the millisecond.
impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time =
            UtcDateTime::from_unix_timestamp((self.0 / 1000).cast_signed()).unwrap_or(UtcDateTime::MAX);
        let ((year, month, day), (hour, minute, second)) = (time.to_calendar_date(), time.as_hms());
        let (month, ms) = (u8::from(month), self.0 % 1000);
        write!(out, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{ms:03}Z")
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

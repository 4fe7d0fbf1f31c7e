//! Pausing a webhook whose endpoint has asked for no more requests. That is no message's failure.

use std::time::{Duration, Instant, SystemTime};

use hyper::StatusCode;

use crate::endpoint::POSTS_AT_ONCE;

const AFTER_GONE: Duration = Duration::from_secs(60);
const SHORTEST: Duration = Duration::from_secs(1);
/// A mistyped date must not stop a queue for years.
const LONGEST: Duration = Duration::from_secs(3600);

/// How long an answer asks the sender to wait, if it does.
pub(crate) fn asked_by(status: StatusCode, retry_after: Option<&str>, now: SystemTime) -> Option<Duration> {
    let given = retry_after.map(str::trim).and_then(|text| match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default()),
    });
    let length = match status {
        StatusCode::GONE => given.unwrap_or(AFTER_GONE),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => given?,
        _ => return None,
    };
    Some(length.clamp(SHORTEST, LONGEST))
}

/// It lasts beyond its time, with one request at once, until the endpoint no longer asks for it.
#[derive(Default)]
pub(crate) struct Pause {
    until: Option<Instant>,
}

impl Pause {
    /// Returns whether this begins the pause.
    pub fn extend(&mut self, length: Duration, now: Instant) -> bool {
        let before = self.until;
        self.until = before.max(Some(now + length));
        before.is_none()
    }

    pub fn ends_at(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|until| *until > now)
    }

    /// For any other result of a request. Returns whether this ends the pause.
    pub fn end_if_due(&mut self, now: Instant) -> bool {
        self.until.take_if(|until| *until <= now).is_some()
    }

    pub fn posts_at_once(&self, now: Instant) -> usize {
        self.until.map_or(POSTS_AT_ONCE, |until| usize::from(until <= now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_comes_from_the_status_and_the_header() {
        let now = httpdate::parse_http_date("Fri, 15 Jan 2027 08:00:00 GMT").unwrap();
        for (status, header, seconds) in [
            (410, None, Some(60)),
            (410, Some("5"), Some(5)),
            (429, Some(" 120 "), Some(120)),
            (429, Some("0"), Some(1)),
            (429, Some("18446744073709551615"), Some(3600)),
            (429, Some("Fri, 15 Jan 2027 08:00:30 GMT"), Some(30)),
            (429, Some("Fri, 15 Jan 2027 07:00:00 GMT"), Some(1)),
            (503, Some("7"), Some(7)),
            (429, Some("soon"), None),
            (429, None, None),
            (500, Some("7"), None),
        ] {
            let length = asked_by(StatusCode::from_u16(status).unwrap(), header, now);
            assert_eq!(length, seconds.map(Duration::from_secs), "{status} {header:?}");
        }
    }

    #[test]
    fn nothing_is_posted_during_a_pause_and_one_message_after_it() {
        let (mut pause, start) = (Pause::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        assert!(pause.extend(Duration::from_secs(10), start) && !pause.extend(SHORTEST, start));
        assert!(!pause.end_if_due(after(5)), "that request was made before the pause");
        assert_eq!([9, 10].map(|seconds| pause.posts_at_once(after(seconds))), [0, 1]);
        assert!(pause.end_if_due(after(11)));
        assert_eq!(pause.posts_at_once(after(11)), POSTS_AT_ONCE);
    }
}

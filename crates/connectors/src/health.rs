//! Telling when trouble begins and ends, so that it is logged once and not for each message.

use std::time::{Duration, Instant};

/// An endpoint that fails every other message has not recovered in between.
const CALM: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) enum Health {
    #[default]
    Well,
    Failing,
    /// All has succeeded since then.
    Mending(Instant),
}

impl Health {
    /// Returns whether this begins the trouble.
    pub fn fail(&mut self) -> bool {
        matches!(std::mem::replace(self, Self::Failing), Self::Well)
    }

    pub fn succeed(&mut self) {
        if matches!(self, Self::Failing) {
            *self = Self::Mending(Instant::now());
        }
    }

    /// Returns whether the trouble has just ended.
    pub fn take_recovery(&mut self) -> bool {
        let has_recovered = matches!(self, Self::Mending(since) if since.elapsed() >= CALM);
        if has_recovered {
            *self = Self::Well;
        }
        has_recovered
    }
}

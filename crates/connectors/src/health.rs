//! Telling when trouble begins and ends, so that it is logged once and not for each message.

use std::time::{Duration, Instant};

/// An endpoint that fails every other message has not recovered in between.
const RECOVERY_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) enum Health {
    #[default]
    Healthy,
    Failing,
    /// All has succeeded since then.
    Recovering(Instant),
}

impl Health {
    /// Returns whether this begins the trouble.
    pub fn fail(&mut self) -> bool {
        matches!(std::mem::replace(self, Self::Failing), Self::Healthy)
    }

    pub fn succeed(&mut self) {
        if matches!(self, Self::Failing) {
            *self = Self::Recovering(Instant::now());
        }
    }

    /// When `take_recovery` is due.
    pub fn recovered_at(self) -> Option<Instant> {
        if let Self::Recovering(since) = self { Some(since + RECOVERY_TIME) } else { None }
    }

    /// Returns whether the trouble has just ended.
    pub fn take_recovery(&mut self) -> bool {
        let has_recovered = matches!(self, Self::Recovering(since) if since.elapsed() >= RECOVERY_TIME);
        if has_recovered {
            *self = Self::Healthy;
        }
        has_recovered
    }
}

//! How attempts end, how many have ended in each way, and how each webhook has last failed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::StatusCode;
use parking_lot::Mutex;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the answer was {0}")]
    Refused(StatusCode),
    /// The endpoint asks for a pause of this length.
    #[error("the answer was {0}")]
    Deferred(StatusCode, Duration),
    #[error("no answer came in time")]
    TimedOut,
    #[error("{0}")]
    Unreachable(String),
}

const RESULTS: [&str; 5] = ["delivered", "refused", "timeout", "unreachable", "paused"];

/// Of all webhooks, since the process began.
#[derive(Debug, Default)]
pub struct Attempts {
    counts: [AtomicU64; RESULTS.len()],
    /// By virtual host and name.
    last_errors: Mutex<HashMap<(String, String), String>>,
}

impl Attempts {
    pub(crate) fn count(&self, result: &Result<(), Failure>) {
        let index = match result {
            Ok(()) => 0,
            Err(Failure::Refused(_)) => 1,
            Err(Failure::TimedOut) => 2,
            Err(Failure::Unreachable(_)) => 3,
            Err(Failure::Deferred(..)) => 4,
        };
        self.counts[index].fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn note_failure(&self, vhost: &str, name: &str, failure: &Failure) {
        self.last_errors.lock().insert((vhost.into(), name.into()), failure.to_string());
    }

    pub(crate) fn forget(&self, vhost: &str, name: &str) {
        self.last_errors.lock().remove(&(vhost.into(), name.into()));
    }

    pub fn last_error(&self, vhost: &str, name: &str) -> Option<String> {
        self.last_errors.lock().get(&(vhost.into(), name.into())).cloned()
    }

    pub fn by_result(&self) -> [(&'static str, u64); RESULTS.len()] {
        std::array::from_fn(|index| (RESULTS[index], self.counts[index].load(Ordering::Relaxed)))
    }
}

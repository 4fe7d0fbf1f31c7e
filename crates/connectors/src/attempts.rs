//! How attempts end, and how many have ended in each way.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::StatusCode;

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
pub struct Attempts([AtomicU64; RESULTS.len()]);

impl Attempts {
    pub(crate) fn count(&self, result: &Result<(), Failure>) {
        let index = match result {
            Ok(()) => 0,
            Err(Failure::Refused(_)) => 1,
            Err(Failure::TimedOut) => 2,
            Err(Failure::Unreachable(_)) => 3,
            Err(Failure::Deferred(..)) => 4,
        };
        self.0[index].fetch_add(1, Ordering::Relaxed);
    }

    pub fn by_result(&self) -> [(&'static str, u64); RESULTS.len()] {
        std::array::from_fn(|index| (RESULTS[index], self.0[index].load(Ordering::Relaxed)))
    }
}

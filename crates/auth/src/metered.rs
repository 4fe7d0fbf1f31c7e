//! Counts the calls to a backend, and logs those that fail.

use std::time::{Duration, Instant};

use leveret_model::{BackendRefusal, BackendSession, ExternalUser, LoginAttempt, Question};
use parking_lot::Mutex;
use tracing::warn;

use crate::{Backend, Pending};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// The calls that have reached a backend: logins and questions, without those that the cache has answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallCounts {
    pub allowed: u64,
    pub refused: u64,
    pub failed: u64,
    pub microseconds: u64,
}

pub(crate) struct Metered {
    name: &'static str,
    backend: Box<dyn Backend>,
    counts: Mutex<CallCounts>,
    last_logged: Mutex<Option<Instant>>,
}

impl Metered {
    pub fn new(name: &'static str, backend: Box<dyn Backend>) -> Self {
        Self { name, backend, counts: Mutex::default(), last_logged: Mutex::default() }
    }

    pub fn counts(&self) -> (&'static str, CallCounts) {
        (self.name, *self.counts.lock())
    }

    pub fn count(&self, began: Instant, outcome: Result<bool, &String>) {
        let mut counts = self.counts.lock();
        counts.microseconds += began.elapsed().as_micros() as u64;
        match outcome {
            Ok(true) => counts.allowed += 1,
            Ok(false) => counts.refused += 1,
            Err(cause) => {
                counts.failed += 1;
                let mut last_logged = self.last_logged.lock();
                if last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                    *last_logged = Some(Instant::now());
                    warn!(backend = self.name, cause, "an auth backend is unavailable");
                }
            }
        }
    }

    async fn log_in(
        &self,
        call: Pending<'_, Result<ExternalUser, BackendRefusal>>,
    ) -> Result<ExternalUser, BackendRefusal> {
        let (began, verdict) = (Instant::now(), call.await);
        match &verdict {
            Err(BackendRefusal::Unavailable(cause)) => self.count(began, Err(cause)),
            verdict => self.count(began, Ok(verdict.is_ok())),
        }
        verdict
    }
}

impl Backend for Metered {
    fn authenticate<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        Box::pin(self.log_in(self.backend.authenticate(attempt)))
    }

    fn authorize<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        Box::pin(self.log_in(self.backend.authorize(attempt)))
    }

    fn permits<'a>(
        &'a self,
        user: &'a ExternalUser,
        session: &'a BackendSession,
        question: &'a Question,
    ) -> Pending<'a, Result<bool, String>> {
        Box::pin(async {
            let (began, answer) = (Instant::now(), self.backend.permits(user, session, question).await);
            self.count(began, answer.as_ref().copied());
            answer
        })
    }
}

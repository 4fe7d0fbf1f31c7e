//! A document of a provider's that one task keeps up to date, by a timer and on demand.
//!
//! However many ask, fetches are `MIN_GAP` apart. One that fails leaves the last good document in use, so that an
//! outage of the provider does not lock out the holders of its tokens.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

pub(super) const MIN_GAP: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(15);

struct State<T> {
    document: Option<Arc<T>>,
    /// Why the last fetch has failed.
    failure: Option<String>,
    /// The last fetch began after this many demands.
    demands_met: u64,
}

pub(super) struct Refreshed<T> {
    state: watch::Receiver<State<T>>,
    demands: watch::Sender<u64>,
}

impl<T: Send + Sync + 'static> Refreshed<T> {
    /// Nothing is fetched before the first demand. `subject` is for the log.
    pub fn spawn<F>(subject: &'static str, interval: Duration, fetch: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T, String>> + Send,
    {
        let (publish, state) = watch::channel(State { document: None, failure: None, demands_met: 0 });
        let (demands, mut demanded) = watch::channel(0);
        tokio::spawn(async move {
            let mut wait = Duration::MAX;
            while !matches!(timeout(wait, demanded.changed()).await, Ok(Err(_))) {
                let (began, demands_met) = (Instant::now(), *demanded.borrow_and_update());
                let outcome = fetch().await;
                wait = if outcome.is_ok() { interval } else { interval.min(RETRY) };
                publish.send_modify(|state| state.update(subject, outcome, demands_met));
                sleep_until(began + MIN_GAP).await;
                wait = wait.saturating_sub(began.elapsed().min(MIN_GAP));
            }
        });
        Self { state, demands }
    }

    pub fn current(&self) -> Option<Arc<T>> {
        self.state.borrow().document.clone()
    }

    /// Asks for a fetch, and returns the number of this demand.
    pub fn demand(&self) -> u64 {
        self.demands.send_modify(|count| *count += 1);
        *self.demands.borrow()
    }

    /// The outcome of a fetch that begins after this call. One that is under way counts if it fails, or if its
    /// document `is_enough`.
    pub async fn fetch(&self, is_enough: impl Fn(&T) -> bool) -> Result<Arc<T>, String> {
        let mut changes = self.state.clone();
        changes.mark_unchanged();
        let demand = self.demand();
        while changes.changed().await.is_ok() {
            match &*changes.borrow_and_update() {
                State { failure: Some(cause), .. } => return Err(cause.clone()),
                State { document: Some(it), demands_met, .. } if *demands_met >= demand || is_enough(it) => {
                    return Ok(it.clone());
                }
                _ => {}
            }
        }
        Err("the broker is stopping".into())
    }

    pub async fn current_or_fetch(&self) -> Result<Arc<T>, String> {
        match self.current() {
            Some(document) => Ok(document),
            None => self.fetch(|_| true).await,
        }
    }
}

impl<T> State<T> {
    fn update(&mut self, subject: &str, outcome: Result<T, String>, demands_met: u64) {
        match (&outcome, &self.failure) {
            (Err(cause), None) => warn!(cause, "cannot fetch the identity provider's {subject}"),
            (Ok(_), Some(_)) => info!("fetched the identity provider's {subject} again"),
            _ => {}
        }
        self.demands_met = demands_met;
        self.failure = outcome.map(|document| self.document = Some(document.into())).err();
    }
}

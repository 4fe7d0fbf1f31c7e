//! The time for which a leader knows that no other node leads. Outside that time it answers no operator, and sends
//! no heartbeat to a gateway. Events need no lease, as each waits for its own commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Check [`Self::is_valid`], or wait for it, just before sending anything. The sender reads the clock itself,
/// so the lease also ends in time if the process was paused.
#[derive(Clone)]
pub struct Lease {
    origin: Instant,
    /// When the lease ends, in microseconds since `origin`.
    end_us: Arc<AtomicU64>,
    step_down: watch::Receiver<bool>,
}

impl Lease {
    pub(crate) fn new(step_down: watch::Receiver<bool>) -> Self {
        Self { origin: Instant::now(), end_us: Arc::default(), step_down }
    }

    /// Whether the leader has stepped down, after which the lease can only get shorter.
    pub(crate) fn is_final(&self) -> bool {
        *self.step_down.borrow()
    }

    /// Moves the end of the lease. `None` ends it at once.
    pub(crate) fn set_end(&self, end: Option<Instant>) {
        let since_origin = end.map_or(Duration::ZERO, |end| end.saturating_duration_since(self.origin));
        let end_us = since_origin.as_micros() as u64;
        if self.is_final() {
            self.end_us.fetch_min(end_us, Ordering::Relaxed);
        } else {
            self.end_us.store(end_us, Ordering::Relaxed);
        }
    }

    pub fn is_valid(&self) -> bool {
        (self.origin.elapsed().as_micros() as u64) < self.end_us.load(Ordering::Relaxed)
    }

    /// Waits until it is valid. Returns false if it never will be again.
    pub async fn wait(&self) -> bool {
        loop {
            match self.outcome() {
                Some(is_valid) => return is_valid,
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// `None` while it has run out, and may yet be renewed.
    fn outcome(&self) -> Option<bool> {
        if self.is_valid() { Some(true) } else { self.is_final().then_some(false) }
    }
}

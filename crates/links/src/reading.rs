//! How much a link may hold before it stops reading its source.
//!
//! RabbitMQ closes a connection that has not been read for 30 seconds, and counts a failed delivery for all that it
//! held. So a link slows its source only briefly, and then takes its whole prefetch.

use std::time::Duration;

use tokio::time::Instant;

const USUAL_MAX_BYTES: usize = 16 << 20;
const MAX_PAUSE: Duration = Duration::from_secs(8);
pub(crate) const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Reading {
    paused_since: Option<Instant>,
}

impl Reading {
    /// It must be asked at least every few seconds.
    pub fn goes_on(&mut self, held_bytes: usize) -> bool {
        if held_bytes < USUAL_MAX_BYTES {
            self.paused_since = None;
            return true;
        }
        self.paused_since.get_or_insert_with(Instant::now).elapsed() >= MAX_PAUSE && held_bytes < MAX_BYTES
    }
}

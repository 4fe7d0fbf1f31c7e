//! When a link offers again what its destination has not taken, and how long it reports that as trouble.

use std::time::Duration;

use leveret_model::DeliveryTag;
use tokio::time::Instant;

use crate::window::Window;

const FIRST_DELAY: Duration = Duration::from_millis(20);
const MAX_DELAY: Duration = Duration::from_secs(2);
/// A full queue that takes a few messages now and then has not recovered in between.
const RECOVERY_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    Full,
    Unroutable(String),
}

#[derive(Default)]
pub(crate) struct Retries {
    due_at: Option<Instant>,
    last_delay: Duration,
    /// With when it was last met.
    trouble: Option<(Trouble, Instant)>,
    /// The last delivery that has met it.
    last_affected: DeliveryTag,
}

impl Retries {
    pub fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref().map(|(trouble, _)| trouble)
    }

    /// The first trouble before a retry stands for all.
    pub fn note(&mut self, affected: DeliveryTag, trouble: impl FnOnce() -> Trouble) {
        self.last_affected = self.last_affected.max(affected);
        if self.due_at.is_none() {
            self.last_delay = (2 * self.last_delay).clamp(FIRST_DELAY, MAX_DELAY);
            (self.due_at, self.trouble) =
                (Some(Instant::now() + self.last_delay), Some((trouble(), Instant::now())));
        }
    }

    /// The destination has taken a message, so a full queue is being consumed.
    pub fn note_room(&mut self) {
        if self.trouble() == Some(&Trouble::Full) {
            self.last_delay = Duration::ZERO;
        }
    }

    pub fn begin(&mut self) {
        self.due_at = None;
    }

    pub fn end_if_over(&mut self, window: &Window) {
        let is_old = self.trouble.as_ref().is_some_and(|(_, met_at)| met_at.elapsed() >= RECOVERY_TIME);
        if is_old
            && self.due_at.is_none()
            && window.oldest().is_none_or(|oldest| oldest.tag > self.last_affected)
        {
            *self = Self::default();
        }
    }
}

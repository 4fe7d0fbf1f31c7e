//! The priorities that a quorum queue has without an argument, as in RabbitMQ: a message is high or normal.
//!
//! Every third delivery is of the oldest message of either kind, so that the normal ones are never starved.

use leveret_model::MessageState;

use super::contents::Contents;
use super::level::Position;

/// The lowest priority that counts as high, and the level of all such messages.
const HIGH: u8 = 5;
const ROUND: u8 = 3;

#[inline]
pub(super) fn level_of(priority: u8) -> u8 {
    if priority >= HIGH { HIGH } else { 0 }
}

/// Counts the deliveries.
#[derive(Debug, Default)]
pub(super) struct Round(u8);

impl Round {
    #[inline]
    pub fn advance(&mut self, deliveries: u64) {
        self.0 = ((u64::from(self.0) + deliveries) % u64::from(ROUND)) as u8;
    }

    #[inline]
    pub fn next(&self, contents: &Contents) -> Option<Position> {
        let head = contents.head()?;
        if self.0 < ROUND - 1 || head.level != HIGH {
            return Some(head);
        }
        contents.levels().iter().filter_map(|level| level.first(MessageState::Ready)).min_by_key(|it| it.id)
    }
}

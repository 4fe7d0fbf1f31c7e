//! What the exchanges on one message's way share.

use leveret_model::{Destination, Envelope, ExchangeId, MORE_KEYS};

use super::budget::{Budget, OverLimit};

/// The routing key, then those from CC and BCC.
#[inline]
pub(super) fn for_each_key(
    envelope: &Envelope<'_>,
    search: &mut Search,
    mut visit: impl FnMut(&[u8], &mut Search) -> Result<(), OverLimit>,
) -> Result<(), OverLimit> {
    search.budget.spend_on(envelope.routing_key)?;
    visit(envelope.routing_key, search)?;
    if !envelope.annotations.is_empty() {
        for key in envelope.array_annotation(MORE_KEYS).unwrap_or_default().texts() {
            search.budget.spend_on(key)?;
            visit(key, search)?;
        }
    }
    Ok(())
}

#[derive(Debug)]
pub(super) struct Search {
    pub budget: Budget,
    /// The destinations that are still to be followed. One may be there more than once.
    pub found: Vec<Destination>,
    /// The `x-recent-history` exchanges that the message has passed.
    pub histories: Vec<ExchangeId>,
    /// For the exchanges that choose at random.
    pub random: fastrand::Rng,
}

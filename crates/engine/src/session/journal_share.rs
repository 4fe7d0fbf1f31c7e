//! Keeps a publisher of few messages from waiting behind the megabytes of others.
//!
//! One sync serves all, so it takes as long as its largest share needs. While a *light* publisher is about, a
//! *bulk* one is therefore read only a little for each sync. Alone, it keeps the journal as full as it can.

use leveret_model::Time;

use crate::journal::batches::PendingBatches;

/// A connection that journals so many bytes of messages in one read is a bulk publisher.
const BULK_BYTES: u64 = 16 << 10;
/// A connection counts as bulk, and a light publisher as being about, for this long.
const MEMORY_MS: u64 = 1000;
/// About what a disk writes in the time that the smallest sync takes. Bulk publishers share it.
const SHARE_BYTES: usize = 192 << 10;

/// When something last happened, if that was lately.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lately(Time);

impl Lately {
    /// A clock that has been set back ends it too.
    fn holds(self, now: Time) -> bool {
        now.0.abs_diff(self.0.0) < MEMORY_MS
    }
}

#[derive(Debug, Default)]
pub(super) struct JournalShare {
    light_publish: Lately,
    bulk_publish: Lately,
}

impl JournalShare {
    /// One read of a connection has journalled so many bytes of messages. `own_bulk_publish` is that connection's.
    /// Returns whether it must wait for a sync before it is read again.
    pub fn published(
        &mut self,
        own_bulk_publish: &mut Lately,
        bytes: u64,
        journal: &PendingBatches,
        now: Time,
    ) -> bool {
        if bytes >= BULK_BYTES {
            (*own_bulk_publish, self.bulk_publish) = (Lately(now), Lately(now));
        } else if !own_bulk_publish.holds(now) {
            self.light_publish = Lately(now);
            return false;
        }
        self.light_publish.holds(now) && journal.pending_bytes() >= SHARE_BYTES / 2
    }

    pub fn has_light_publisher(&self, now: Time) -> bool {
        self.light_publish.holds(now)
    }

    /// The most that one read should take, while so many connections wait.
    pub fn read_bytes(&self, waiting: usize, now: Time) -> usize {
        let is_shared = self.light_publish.holds(now) && self.bulk_publish.holds(now);
        // A smaller read would make a bulk publisher look light.
        if is_shared { (SHARE_BYTES / waiting.max(1)).max(2 * BULK_BYTES as usize) } else { usize::MAX }
    }
}

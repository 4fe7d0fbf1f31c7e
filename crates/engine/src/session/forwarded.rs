//! The part of a connection that comes through a node's gateway, as all in a cluster do.
//!
//! Both ends count its requests and its events. The gateway keeps each request until it hears that no leader
//! will need it, and the cluster keeps each event until it hears that the gateway has it. So each end can send
//! again what the other lacks, and neither takes anything twice.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::{BatchNumber, ConnectionId, RequestProgress};

use crate::journal::batches::PendingBatches;
use crate::state::connections::ConnectionChange;
use crate::state::connections::event_log::{SentEvent, UnreceivedEvents};
use crate::state::connections::image::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attached {
    No,
    /// The gateway is being sent the events that it lacks. So many at the end of the log are still to go.
    Resending(usize),
    Live,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Requests {
    /// Those that this engine has been given, or does not need. It lags behind `done` while the publishes of an
    /// open transaction come again.
    pub taken: u64,
    pub progress: RequestProgress,
}

#[derive(Debug)]
pub(super) struct Forwarded {
    id: ConnectionId,
    pub origin: Origin,
    /// Set once it is open. A stranger's handshake must not cost a write.
    pub is_journalled: bool,
    pub attached: Attached,
    pub requests: BTreeMap<u16, Requests>,
    /// The session numbers whose progress the gateway has not been sent.
    pub unreported: BTreeSet<u16>,
    pub events: UnreceivedEvents,
    /// The size of the events since it was last live, which no outbox counts.
    pub withheld_bytes: usize,
    /// It ends because its node does, which to its queues is as a restart of the broker.
    pub ends_with_node: bool,
}

impl Forwarded {
    pub fn new(id: ConnectionId, origin: Origin, attached: Attached) -> Self {
        let (requests, unreported, events) = Default::default();
        let (is_journalled, withheld_bytes, ends_with_node) = Default::default();
        Self {
            id,
            origin,
            is_journalled,
            attached,
            requests,
            unreported,
            events,
            withheld_bytes,
            ends_with_node,
        }
    }

    pub fn record(&self, journal: &mut PendingBatches, change: &ConnectionChange) {
        if self.is_journalled {
            change.write(journal, self.id);
        }
    }

    /// Notes an event that would wait for `batch`. If it is to go to the outbox now, returns what it waits for.
    #[inline(never)]
    pub fn log(
        &mut self,
        journal: &mut PendingBatches,
        batch: BatchNumber,
        event: SentEvent,
    ) -> Option<BatchNumber> {
        if let (SentEvent::Other(event), false) = (&event, self.attached == Attached::Live) {
            self.withheld_bytes += event.bytes();
        }
        let change = ConnectionChange::Sent(event);
        self.record(journal, &change);
        let ConnectionChange::Sent(event) = change else { unreachable!("it has just been made") };
        let (is_new, batch) =
            (self.events.push(event), if self.is_journalled { journal.await_all() } else { batch });
        if let Attached::Resending(left) = &mut self.attached {
            *left += usize::from(is_new);
        }
        (is_new && self.attached == Attached::Live).then_some(batch)
    }

    /// So many more requests are done. Call it in the batch that has their effects.
    #[inline(never)]
    pub fn count(
        &mut self,
        journal: &mut PendingBatches,
        session: u16,
        count: u64,
        has_staged_publishes: bool,
    ) {
        let progress = &mut self.requests.entry(session).or_default().progress;
        progress.done += count;
        if !has_staged_publishes {
            progress.released = progress.done;
        }
        let change = ConnectionChange::Progressed(session, *progress);
        self.record(journal, &change);
        self.unreported.insert(session);
    }
}

//! Connects the engine's rows to the store's index: adding, finding and merging.

use std::sync::Arc;

use leveret_engine::{KeyLookup, LedgerScan, MessageStatus, Row, Snapshot, Trace, Traced};
use leveret_model::Time;
use leveret_store::{Error, Index};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

/// The messages that some queue held at a checkpoint, among those up to `last_sequence`.
#[derive(Default)]
struct LiveMessages {
    live: RoaringTreemap,
    last_sequence: u64,
}

/// The on-disk index of deduplication keys and ledgers, shared between threads. The checkpointer adds rows,
/// the pager looks up keys, and one background thread calls [`Self::merge`] from time to time.
pub struct Indexer {
    index: Index,
    live_messages: Mutex<Arc<LiveMessages>>,
}

fn from_store(leveret_store::Row { key, scope, owner, until, value }: leveret_store::Row<'_>) -> Row<'_> {
    Row { key, scope, owner, until, value }
}

fn to_store(Row { key, scope, owner, until, value }: Row<'_>) -> leveret_store::Row<'_> {
    leveret_store::Row { key, scope, owner, until, value }
}

impl Indexer {
    pub(crate) fn new(index: Index) -> Self {
        Self { index, live_messages: Mutex::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.index.bytes()
    }

    pub(crate) fn add(&self, snapshot: &Snapshot) -> Result<(), Error> {
        self.index.add(snapshot.rows().map(to_store))
    }

    /// Lets merges drop the rows of dead messages. The rows of the snapshot that `live` is from must have
    /// been added already.
    pub(crate) fn set_live_messages(&self, live: RoaringTreemap, last_sequence: u64) {
        *self.live_messages.lock() = Arc::new(LiveMessages { live, last_sequence });
    }

    pub(crate) fn look_up(&self, mut lookup: KeyLookup) -> Result<KeyLookup, Error> {
        self.index.find(&lookup.keys(), |row| lookup.found(from_store(row)))?;
        Ok(lookup)
    }

    pub fn trace(&self, mut trace: Trace) -> Result<Traced, Error> {
        self.index.find(&trace.keys(), |row| trace.found(from_store(row)))?;
        Ok(trace.finish())
    }

    pub fn scan(&self, scan: &LedgerScan, emit: impl FnMut(MessageStatus<'_>) -> bool) -> Result<(), Error> {
        scan.run(|visit| self.index.scan(scan.scope(), |row| visit(from_store(row))), emit)
    }

    /// Does one merge if any is due, and returns whether it did. It gives up when `should_continue` returns
    /// false.
    pub fn merge(&self, now: Time, should_continue: impl Fn() -> bool) -> Result<bool, Error> {
        let live_messages = Arc::clone(&self.live_messages.lock());
        self.index.merge(now.0, &live_messages.live, live_messages.last_sequence, should_continue)
    }
}

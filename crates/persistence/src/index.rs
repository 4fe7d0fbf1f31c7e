//! Between the core's rows and the store's index: adding, finding and merging.

use std::sync::Arc;

use leveret_engine::{Census, KeyLookup, Row, Snapshot, Standing, Time, Trace, TraceEvent};
use leveret_store::{Error, Index};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

/// The messages that some queue held at a checkpoint, among those up to `last_sequence`.
#[derive(Default)]
struct Owners {
    live: RoaringTreemap,
    last_sequence: u64,
}

pub struct Indexer {
    index: Index,
    owners: Mutex<Arc<Owners>>,
}

fn from_store(leveret_store::Row { key, scope, owner, until, value }: leveret_store::Row<'_>) -> Row<'_> {
    Row { key, scope, owner, until, value }
}

fn to_store(Row { key, scope, owner, until, value }: Row<'_>) -> leveret_store::Row<'_> {
    leveret_store::Row { key, scope, owner, until, value }
}

impl Indexer {
    pub(crate) fn new(index: Index) -> Self {
        Self { index, owners: Mutex::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.index.bytes()
    }

    pub(crate) fn add(&self, snapshot: &Snapshot) -> Result<(), Error> {
        self.index.add(snapshot.rows().map(to_store))
    }

    /// The rows of the snapshot that these are from have been added.
    pub(crate) fn set_owners(&self, live: RoaringTreemap, last_sequence: u64) {
        *self.owners.lock() = Arc::new(Owners { live, last_sequence });
    }

    pub(crate) fn look_up(&self, mut lookup: KeyLookup) -> Result<KeyLookup, Error> {
        self.index.find(&lookup.keys(), |row| lookup.found(from_store(row)))?;
        Ok(lookup)
    }

    pub fn trace(&self, mut trace: Trace) -> Result<Vec<TraceEvent>, Error> {
        self.index.find(&[trace.key()], |row| trace.found(from_store(row)))?;
        Ok(trace.events())
    }

    pub fn census(&self, census: &Census, emit: impl FnMut(Standing<'_>) -> bool) -> Result<(), Error> {
        census.run(|visit| self.index.scan(census.scope(), |row| visit(from_store(row))), emit)
    }

    /// Does one merge if any is due, and returns whether it did. It gives up when `goes_on` says no.
    pub fn merge(&self, now: Time, goes_on: impl Fn() -> bool) -> Result<bool, Error> {
        let owners = Arc::clone(&self.owners.lock());
        self.index.merge(now.0, &owners.live, owners.last_sequence, goes_on)
    }
}

//! Between the core's rows and the store's index: adding, finding, and the thread that merges.

use std::sync::Arc;
use std::time::Duration;

use leveret_core::{Census, KeyLookup, Row, Snapshot, Standing, Trace, TraceEvent};
use leveret_store::Index;
use parking_lot::{Condvar, Mutex};
use roaring::RoaringTreemap;
use tracing::warn;

use crate::Error;
use crate::node::{Node, Stage};

const TICK: Duration = Duration::from_secs(1);

/// The messages that some queue held at a checkpoint, among those up to `last_sequence`.
#[derive(Default)]
struct Owners {
    live: RoaringTreemap,
    last_sequence: u64,
}

pub(crate) struct Indexer {
    index: Index,
    owners: Mutex<Arc<Owners>>,
    pub bell: Condvar,
}

fn from_store(leveret_store::Row { key, scope, owner, until, value }: leveret_store::Row<'_>) -> Row<'_> {
    Row { key, scope, owner, until, value }
}

impl Indexer {
    pub fn new(index: Index) -> Self {
        Self { index, owners: Mutex::default(), bell: Condvar::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.index.bytes()
    }

    pub fn add(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let rows = snapshot.rows().map(|Row { key, scope, owner, until, value }| leveret_store::Row {
            key,
            scope,
            owner,
            until,
            value,
        });
        Ok(self.index.add(rows)?)
    }

    /// The rows of the snapshot that these are from have been added.
    pub fn set_owners(&self, live: RoaringTreemap, last_sequence: u64) {
        *self.owners.lock() = Arc::new(Owners { live, last_sequence });
    }

    pub fn look_up(&self, mut lookup: KeyLookup) -> Result<KeyLookup, Error> {
        self.index.find(&lookup.keys(), |row| lookup.found(from_store(row)))?;
        Ok(lookup)
    }

    pub fn trace(&self, mut trace: Trace) -> Result<Vec<TraceEvent>, Error> {
        self.index.find(&[trace.key()], |row| trace.found(from_store(row)))?;
        Ok(trace.events())
    }

    pub fn census(&self, census: &Census, emit: impl FnMut(Standing<'_>) -> bool) -> Result<(), Error> {
        Ok(census.run(|visit| self.index.scan(census.scope(), |row| visit(from_store(row))), emit)?)
    }
}

/// A merge can take long, and checkpoints must not wait for it.
pub(crate) fn run(node: &Node) -> Result<(), Error> {
    let (indexer, mut disk_is_full, mut has_merged) = (&node.indexer, false, false);
    loop {
        let mut shared = node.lock();
        if shared.stage == Stage::Running && !has_merged {
            indexer.bell.wait_for(&mut shared, TICK);
        }
        if shared.stage != Stage::Running {
            return Ok(());
        }
        drop(shared);
        let owners = Arc::clone(&indexer.owners.lock());
        let merged =
            indexer.index.merge(node.clock.now().0, &owners.live, owners.last_sequence, || node.is_running());
        (disk_is_full, has_merged) = match merged {
            Ok(has_merged) => (false, has_merged),
            Err(error) if error.is_disk_full() => {
                if !disk_is_full {
                    warn!(%error, "no room to merge the index; trying again");
                }
                (true, false)
            }
            Err(error) => return Err(error.into()),
        };
    }
}

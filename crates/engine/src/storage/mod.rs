//! Where the queues' changes, bodies and index rows are kept until the disk has them, and afterwards.

pub(crate) mod cache;
pub(crate) mod checksums;
pub(crate) mod index;

use self::cache::BodyCache;
use self::cache::chunks::ChunkCache;
use self::checksums::Checksums;
use self::index::key::Salt;
use self::index::lookups::Lookups;
use self::index::memtable::Memtable;
use crate::journal::batches::PendingBatches;
use crate::journal::row::Row;

#[derive(Debug)]
pub(crate) struct Storage {
    pub journal: PendingBatches,
    pub cache: BodyCache,
    pub chunks: ChunkCache,
    pub memtable: Memtable,
    pub lookups: Lookups,
    pub checksums: Checksums,
    pub salt: Salt,
    run: u64,
    ledger_events: u64,
}

impl Storage {
    pub fn new(memtable: Memtable, journal: PendingBatches, cache_bytes: usize, run: u64) -> Self {
        let (lookups, checksums, salt) = Default::default();
        let (cache, chunks) = (BodyCache::new(cache_bytes), ChunkCache::new(cache_bytes));
        Self { journal, cache, chunks, memtable, lookups, checksums, salt, run, ledger_events: 0 }
    }

    /// Evicts what is over the caches' budgets.
    pub fn trim(&mut self) {
        self.cache.trim(&self.journal);
        self.chunks.trim(&self.journal);
    }

    /// A random number that tells this run of the broker from others.
    #[inline]
    pub fn run(&self) -> u64 {
        self.run
    }

    /// Counts the events that this run has put in a ledger.
    pub fn next_ledger_event(&mut self) -> u64 {
        self.ledger_events += 1;
        self.ledger_events
    }

    pub fn ledger_events(&self) -> u64 {
        self.ledger_events
    }

    #[inline]
    pub fn write_row(&mut self, row: Row<'_>) {
        self.journal.write_row(self.memtable.add(row));
    }

    /// Whether messages must wait for the disk that they would go to: the journal, or else the spill.
    #[inline]
    pub fn is_behind(&self, stored: bool) -> bool {
        if stored || self.journal.takes_transient() {
            self.journal.is_behind()
        } else {
            self.cache.is_behind()
        }
    }

    /// Whether even the work that finishes messages must wait. Publishers stop far earlier.
    #[inline]
    pub fn is_far_behind(&self) -> bool {
        self.journal.is_far_behind() || self.memtable.is_behind()
    }
}

//! The engine's side of the index on disk, which holds deduplication keys and the ledger.

pub(crate) mod key;
pub(crate) mod lookups;
pub(crate) mod memtable;

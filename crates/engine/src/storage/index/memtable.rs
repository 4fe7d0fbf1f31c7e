//! What is remembered of messages beyond their time in a queue: deduplication keys and the ledger.
//!
//! A row is journalled like any record, and stays in memory until a checkpoint hands it to the index on
//! disk. Rows are only ever added, and one that is added twice means the same.

use bytes::Bytes;
use leveret_model::Map;

use super::key::{Claim, Key};
use crate::journal::row::Row;

const CHUNK_BYTES: usize = 256 << 10;
/// Whatever makes more rows waits at this many bytes of them, and a checkpoint is wanted at a third.
const SOFT_LIMIT_BYTES: usize = 48 << 20;
/// Rows take room in the journal and then in the index, while more are written.
const DISK_BYTES_PER_ROW_BYTE: u64 = 4;
/// Rows leave this much of the disk to the acks, purges and deletes that free it.
const DISK_RESERVE_BYTES: u64 = 8 << 20;

/// The rows that were written between two snapshots.
#[derive(Debug, Default)]
pub(crate) struct Generation {
    chunks: Vec<Bytes>,
    pub claims: Map<Key, Claim>,
}

/// The rows that the index on disk may not have yet.
#[derive(Debug, Default)]
pub(crate) struct Memtable {
    open_chunk: Vec<u8>,
    current: Generation,
    /// Those that a snapshot has taken.
    frozen: Vec<Generation>,
    current_bytes: usize,
    frozen_bytes: usize,
    /// How much of `SOFT_LIMIT_BYTES` the disk has no room for.
    shortfall_bytes: usize,
}

impl Memtable {
    /// Returns the row as it is written.
    #[inline]
    pub fn add(&mut self, row: Row<'_>) -> &[u8] {
        if self.open_chunk.len() >= CHUNK_BYTES {
            self.close_chunk();
        }
        let before = self.open_chunk.len();
        row.write(&mut self.open_chunk);
        self.current_bytes += self.open_chunk.len() - before;
        if let Some((key, claim)) = Claim::of(&row) {
            self.current.claims.entry(key).or_default().absorb(&claim);
        }
        &self.open_chunk[before..]
    }

    fn close_chunk(&mut self) {
        self.current.chunks.push(Bytes::copy_from_slice(&self.open_chunk));
        self.open_chunk.clear();
    }

    fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.frozen.iter().chain([&self.current])
    }

    /// Newest first.
    #[inline]
    pub fn claims(&mut self, key: Key) -> impl Iterator<Item = &mut Claim> {
        self.frozen.iter_mut().chain([&mut self.current]).rev().filter_map(move |it| it.claims.get_mut(&key))
    }

    /// All the rows, for `Row::all_in`.
    pub fn chunks(&self) -> Vec<Bytes> {
        let closed = self.generations().flat_map(|generation| generation.chunks.iter().cloned());
        closed.chain([Bytes::copy_from_slice(&self.open_chunk)]).collect()
    }

    /// As `chunks`. These are the rows that `release` gives up.
    pub fn freeze(&mut self) -> Vec<Bytes> {
        if self.current_bytes == 0 {
            self.current = Generation::default();
        } else {
            self.close_chunk();
            // The next will have about as many keys, and growing to that would hold up the engine.
            let claims = Map::with_capacity_and_hasher(self.current.claims.len(), Default::default());
            self.frozen.push(std::mem::replace(&mut self.current, Generation { chunks: Vec::new(), claims }));
            self.frozen_bytes += std::mem::take(&mut self.current_bytes);
        }
        self.chunks()
    }

    pub fn release(&mut self) -> Vec<Generation> {
        self.frozen_bytes = 0;
        std::mem::take(&mut self.frozen)
    }

    pub fn fit_into(&mut self, disk_bytes: u64) {
        let fitting = disk_bytes.saturating_sub(DISK_RESERVE_BYTES) / DISK_BYTES_PER_ROW_BYTE;
        let allowed = fitting.min(SOFT_LIMIT_BYTES as u64) as usize;
        // In whole chunks, or the last of the room would go in ever smaller checkpoints.
        self.shortfall_bytes = SOFT_LIMIT_BYTES - allowed / CHUNK_BYTES * CHUNK_BYTES;
    }

    pub fn has_disk_room(&self) -> bool {
        self.shortfall_bytes < SOFT_LIMIT_BYTES
    }

    pub fn is_worth_indexing(&self) -> bool {
        self.current_bytes + self.frozen_bytes
            >= (SOFT_LIMIT_BYTES - self.shortfall_bytes).max(CHUNK_BYTES) / 3
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.current_bytes + self.frozen_bytes + self.shortfall_bytes >= SOFT_LIMIT_BYTES
    }
}

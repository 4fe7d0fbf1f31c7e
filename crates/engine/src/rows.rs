//! What is remembered of messages beyond their time in a queue: deduplication keys and the ledger.
//!
//! A row is journalled like any record, and stays in memory until a checkpoint hands it to the index on
//! disk. Rows are only ever added, and one that is added twice means the same.

use std::hash::Hasher;

use bytes::Bytes;
use siphasher::sip128::{Hasher128, SipHasher13};
use smallvec::{SmallVec, smallvec};

use crate::ids::{Map, Time};
use crate::varint;

/// The first byte of a deduplication key's value. No line of the ledger begins with one of these.
const TAKEN: u8 = 0;
const TAKEN_BY_COPY: u8 = 1;
const RELEASED: u8 = 2;
const HELD_FOR_RETRY: u8 = 3;
const CHUNK_BYTES: usize = 256 << 10;
/// Whatever makes more rows waits at this many bytes of them, and a checkpoint is wanted at a third.
const CONGESTED_BYTES: usize = 48 << 20;
/// Rows take room in the journal and then in the index, while more are written.
const DISK_BYTES_PER_ROW_BYTE: u64 = 4;
/// Rows leave this much of the disk to the acks, purges and deletes that free it.
const DISK_RESERVE_BYTES: u64 = 8 << 20;

/// The rows with one key, scope and owner tell one story. It lasts while its owner is in a queue, and
/// then until the time that a later row gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row<'a> {
    pub key: u64,
    pub scope: u64,
    /// The sequence number of a message.
    pub owner: u64,
    pub until: Option<u64>,
    /// For a deduplication key, what `Owner::with_row` writes. Format 1 has nothing there.
    pub value: &'a [u8],
}

impl<'a> Row<'a> {
    /// The key and the scope are little-endian. Varints follow: the owner, `until` or 0, the value's length.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.key.to_le_bytes());
        out.extend_from_slice(&self.scope.to_le_bytes());
        varint::write(out, self.owner);
        varint::write(out, self.until.map_or(0, |until| until.max(1)));
        varint::write(out, self.value.len() as u64);
        out.extend_from_slice(self.value);
    }

    pub(crate) fn read(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut fixed = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        let (key, scope) = (fixed()?, fixed()?);
        let (owner, until) = (varint::read(bytes)?, Some(varint::read(bytes)?).filter(|&until| until > 0));
        let length = usize::try_from(varint::read(bytes)?).ok()?;
        Some(Self { key, scope, owner, until, value: bytes.split_off(..length)? })
    }

    pub(crate) fn all_in(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::read(&mut bytes))
    }

    pub(crate) fn as_claim(&self) -> Option<(Key, Claim)> {
        let mut owner = Owner { sequence: self.owner, first: self.owner, ..Owner::default() };
        match *self.value {
            [] => {}
            [RELEASED] => owner.has_released = true,
            [kind @ (TAKEN | TAKEN_BY_COPY | HELD_FOR_RETRY), a, b, c, d, ref first @ ..] => {
                owner.awaits_retry = kind == HELD_FOR_RETRY;
                owner.checksum = Some(u32::from_le_bytes([a, b, c, d]));
                owner.first = first.try_into().map_or(self.owner, u64::from_le_bytes);
            }
            _ => return None,
        }
        let claim = match self.until {
            None => Claim { owners: smallvec![owner], ..Claim::default() },
            Some(until) => {
                let released_by = if owner.has_released { owner.sequence } else { 0 };
                Claim { until: Time(until), last: owner, released_by, ..Claim::default() }
            }
        };
        Some((Key(self.key, self.scope), claim))
    }
}

/// A hash of 128 bits. As a deduplication key, its halves are a row's key and scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub u64, pub u64);

/// The data directory's secret, which keeps clients from making keys collide.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Salt(pub u64, pub u64);

impl Salt {
    /// `within` is the id of a queue or a virtual host, or something else that sets equal texts apart.
    #[inline]
    pub fn hash(self, within: u64, text: &[u8]) -> Key {
        let mut hasher = SipHasher13::new_with_keys(self.0, self.1);
        hasher.write(&within.to_le_bytes());
        hasher.write(text);
        let hash = hasher.finish128();
        Key(hash.h1, hash.h2)
    }
}

/// A message that has taken a deduplication key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Owner {
    pub sequence: u64,
    /// That of its body.
    pub checksum: Option<u32>,
    /// The sequence number of the producer's message that it is a copy of, or else its own. As in a stamp.
    pub first: u64,
    /// It has failed, which ends the window that an ack before it has opened.
    pub has_released: bool,
    /// It has opened the window for a copy that waits elsewhere, and so has not been processed.
    pub awaits_retry: bool,
}

impl Owner {
    #[inline]
    pub fn with_row(self, key: Key, until: Option<Time>, write: impl FnOnce(Row<'_>)) {
        let mut value = [TAKEN; 13];
        value[1..5].copy_from_slice(&self.checksum.unwrap_or_default().to_le_bytes());
        value[5..].copy_from_slice(&self.first.to_le_bytes());
        let (kind, length) = match (self.has_released, self.first == self.sequence) {
            (true, _) => (RELEASED, 1),
            _ if self.awaits_retry => (HELD_FOR_RETRY, value.len()),
            (false, true) => (TAKEN, 5),
            (false, false) => (TAKEN_BY_COPY, value.len()),
        };
        value[0] = kind;
        let until = until.map(|until| until.0);
        write(Row { key: key.0, scope: key.1, owner: self.sequence, until, value: &value[..length] });
    }
}

/// What some rows say of one deduplication key.
#[derive(Debug, Default)]
pub(crate) struct Claim {
    /// Dead letters and consumers' copies take a key that is held, so several messages may have it at once,
    /// and leave in any order.
    pub owners: SmallVec<[Owner; 1]>,
    /// The end of the latest window, and the message that has opened or released it.
    pub until: Time,
    pub last: Owner,
    /// The highest sequence number of a message that has released it, or 0.
    pub released_by: u64,
}

impl Claim {
    #[inline]
    pub fn absorb(&mut self, other: &Self) {
        self.owners.extend_from_slice(&other.owners);
        self.released_by = self.released_by.max(other.released_by);
        // The index gives all of an owner's rows its last time, so what an owner writes last must rank highest.
        let order =
            |Self { until, last, .. }: &Self| (*until, last.sequence, last.has_released, last.awaits_retry);
        if order(other) > order(self) {
            (self.until, self.last) = (other.until, other.last);
        }
    }
}

/// The rows that were written between two snapshots.
#[derive(Debug, Default)]
pub(crate) struct Generation {
    chunks: Vec<Bytes>,
    pub claims: Map<Key, Claim>,
}

/// The rows that the index on disk may not have yet.
#[derive(Debug, Default)]
pub(crate) struct Rows {
    open_chunk: Vec<u8>,
    current: Generation,
    /// Those that a snapshot has taken.
    frozen: Vec<Generation>,
    current_bytes: usize,
    frozen_bytes: usize,
    /// How much of `CONGESTED_BYTES` the disk has no room for.
    shortfall_bytes: usize,
}

impl Rows {
    /// Returns the row as it is written.
    #[inline]
    pub fn add(&mut self, row: Row<'_>) -> &[u8] {
        if self.open_chunk.len() >= CHUNK_BYTES {
            self.close_chunk();
        }
        let before = self.open_chunk.len();
        row.write(&mut self.open_chunk);
        self.current_bytes += self.open_chunk.len() - before;
        if let Some((key, claim)) = row.as_claim() {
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
            // The next will have about as many keys, and growing to that would hold up the core.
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
        let allowed = fitting.min(CONGESTED_BYTES as u64) as usize;
        // In whole chunks, or the last of the room would go in ever smaller checkpoints.
        self.shortfall_bytes = CONGESTED_BYTES - allowed / CHUNK_BYTES * CHUNK_BYTES;
    }

    pub fn has_disk_room(&self) -> bool {
        self.shortfall_bytes < CONGESTED_BYTES
    }

    pub fn is_worth_indexing(&self) -> bool {
        self.current_bytes + self.frozen_bytes
            >= (CONGESTED_BYTES - self.shortfall_bytes).max(CHUNK_BYTES) / 3
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.current_bytes + self.frozen_bytes + self.shortfall_bytes >= CONGESTED_BYTES
    }
}

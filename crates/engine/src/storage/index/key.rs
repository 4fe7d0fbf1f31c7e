//! Deduplication keys, and what the rows of the index say about each.

use std::hash::Hasher;

use leveret_model::Time;
use minicbor::{Decode, Encode};
use siphasher::sip128::{Hasher128, SipHasher13};
use smallvec::SmallVec;
use smallvec::smallvec;

use crate::journal::row::Row;

/// The first byte of a deduplication key's value. No line of the ledger begins with one of these.
const TAKEN: u8 = 0;
const TAKEN_BY_COPY: u8 = 1;
const RELEASED: u8 = 2;
const HELD_FOR_RETRY: u8 = 3;

/// A hash of 128 bits. As a deduplication key, its halves are a row's key and scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct Key(#[n(0)] pub u64, #[n(1)] pub u64);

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
    /// What the row says, if it is about a deduplication key.
    pub fn of(row: &Row<'_>) -> Option<(Key, Self)> {
        let mut owner = Owner { sequence: row.owner, first: row.owner, ..Owner::default() };
        match *row.value {
            [] => {}
            [RELEASED] => owner.has_released = true,
            [kind @ (TAKEN | TAKEN_BY_COPY | HELD_FOR_RETRY), a, b, c, d, ref first @ ..] => {
                owner.awaits_retry = kind == HELD_FOR_RETRY;
                owner.checksum = Some(u32::from_le_bytes([a, b, c, d]));
                owner.first = first.try_into().map_or(row.owner, u64::from_le_bytes);
            }
            _ => return None,
        }
        let claim = match row.until {
            None => Claim { owners: smallvec![owner], ..Claim::default() },
            Some(until) => {
                let released_by = if owner.has_released { owner.sequence } else { 0 };
                Claim { until: Time(until), last: owner, released_by, ..Claim::default() }
            }
        };
        Some((Key(row.key, row.scope), claim))
    }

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

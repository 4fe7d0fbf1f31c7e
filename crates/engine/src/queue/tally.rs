//! Counting messages and their bytes.

use leveret_model::MessageId;
use minicbor::{Decode, Encode};

/// Messages and the bytes of their bodies: all of them, and those that are in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Tally {
    #[cbor(skip)]
    pub count: u64,
    #[cbor(skip)]
    pub bytes: u64,
    #[n(0)]
    pub stored_count: u64,
    #[n(1)]
    pub stored_bytes: u64,
}

impl Tally {
    pub(super) fn all_stored(count: u64, bytes: u64) -> Self {
        Self { count, bytes, stored_count: count, stored_bytes: bytes }
    }

    #[inline]
    pub(super) fn add(&mut self, id: MessageId, size: u32) {
        let stored = u64::from(id.is_stored());
        self.count += 1;
        self.bytes += u64::from(size);
        self.stored_count += stored;
        self.stored_bytes += stored * u64::from(size);
    }

    #[inline]
    pub(super) fn can_lose(&self, size: u32) -> bool {
        self.stored_count <= 1 || u64::from(size) <= self.stored_bytes
    }

    /// A damaged message leaves with a size of zero, its own being unreadable. Its bytes are written
    /// off when the last message leaves.
    #[inline]
    pub(super) fn subtract(&mut self, id: MessageId, size: u32) {
        let stored = u64::from(id.is_stored());
        self.count -= 1;
        self.stored_count -= stored;
        self.bytes = if self.count == 0 { 0 } else { self.bytes - u64::from(size) };
        self.stored_bytes =
            if self.stored_count == 0 { 0 } else { self.stored_bytes - stored * u64::from(size) };
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.stored_count += other.stored_count;
        self.stored_bytes += other.stored_bytes;
    }
}

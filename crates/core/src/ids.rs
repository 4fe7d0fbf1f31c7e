//! The numbers that stand for things. Each rises, and none is used twice.

use minicbor::{Decode, Encode};

/// A map with a fixed hash function, so that a run can be repeated exactly.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
pub(crate) type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub u64);
    )*};
}

ids! {
    /// One arrival of a message, in however many queues. The lowest bit says whether it is in the
    /// journal; the rest is its sequence number, which is also the key of its body in the store.
    MessageId,
    /// A batch of records, numbered from 1 at each start. Batch 0 is always durable.
    BatchNumber,
    VhostId,
    ExchangeId,
    QueueId,
    ConnectionId,
    ConsumerId,
}

impl MessageId {
    pub(crate) fn new(sequence: u64, stored: bool) -> Self {
        Self(sequence << 1 | u64::from(stored))
    }

    pub fn sequence(self) -> u64 {
        self.0 >> 1
    }

    pub fn is_stored(self) -> bool {
        self.0 & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelId {
    pub connection: ConnectionId,
    pub number: u16,
}

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[must_use]
    pub fn plus_ms(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms))
    }
}

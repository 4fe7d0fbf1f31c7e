//! The numbers that stand for things. Each rises, and none is used twice.

use std::fmt;

use minicbor::{Decode, Encode};
use serde::{Serialize, Serializer};
use time::UtcDateTime;

/// A map with a fixed hash function, so that a run can be repeated exactly.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
pub(crate) type Set<K> = std::collections::HashSet<K, foldhash::fast::FixedState>;

/// Gives back the room of a map that has lost most of its entries, which no limit would count.
pub(crate) fn shrink<K: Eq + std::hash::Hash, V>(map: &mut Map<K, V>) {
    if map.len() <= map.capacity() / 4 {
        map.shrink_to_fit();
    }
}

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Time(#[n(0)] pub u64);

impl Time {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[must_use]
    pub fn plus_ms(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms))
    }

    /// The same moment, on a clock that has been set forwards by `ms`, or back if that is negative.
    #[must_use]
    pub fn shifted(self, ms: i64) -> Self {
        Self(self.0.saturating_add_signed(ms))
    }
}

/// RFC 3339 in UTC, to the millisecond.
impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time =
            UtcDateTime::from_unix_timestamp((self.0 / 1000).cast_signed()).unwrap_or(UtcDateTime::MAX);
        let ((year, month, day), (hour, minute, second)) = (time.to_calendar_date(), time.as_hms());
        let (month, ms) = (u8::from(month), self.0 % 1000);
        write!(out, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{ms:03}Z")
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

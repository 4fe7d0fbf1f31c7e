//! The numbers that stand for things. Each rises, and none is used twice.

use minicbor::{Decode, Encode};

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
    /// The number of a delivery within its session, from 1.
    DeliveryTag,
    /// An operator's command that takes more than one step.
    JobId,
}

impl MessageId {
    pub fn new(sequence: u64, stored: bool) -> Self {
        Self(sequence << 1 | u64::from(stored))
    }

    pub fn sequence(self) -> u64 {
        self.0 >> 1
    }

    pub fn is_stored(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The unit of order and of waiting within a connection, such as an AMQP 0-9-1 channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    pub connection: ConnectionId,
    pub number: u16,
}

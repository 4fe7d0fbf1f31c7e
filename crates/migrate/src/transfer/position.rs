//! All that a later run needs to know of a queue. Leveret stores it with each batch, in CBOR, so its field numbers never
//! change.

use minicbor::{Decode, Encode};

use super::doubts::Unsettled;
use super::offsets::OffsetMap;
use crate::error::Error;
use crate::leveret::QueueMigration;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(crate) struct Position {
    /// What RabbitMQ had when the first run began.
    #[n(0)]
    pub at_start: Option<u64>,
    /// The messages that runs have read and sent to Leveret.
    #[n(1)]
    pub taken: u64,
    /// How often the messages at the head of the queue may have been given back by a run that was interrupted.
    #[n(2)]
    pub interruptions: u32,
    #[n(3)]
    pub(super) unsettled: Unsettled,
    #[n(4)]
    pub offsets: OffsetMap,
    /// How many messages the largest of those readings had.
    #[n(5)]
    pub given_back: usize,
    #[n(6)]
    pub(super) last_copy: Option<Fingerprint>,
}

/// Tells an entry of a stream from the one at its offset in a later stream of that name. RabbitMQ shows no id of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct Fingerprint {
    #[n(0)]
    pub offset: u64,
    #[n(1)]
    pub written_at_ms: u64,
    #[n(2)]
    pub digest: u64,
    /// Whether it was read through the stream protocol. AMQP gives other bytes, and no time.
    #[n(3)]
    pub is_stream_entry: bool,
}

impl Position {
    pub fn of(migration: &QueueMigration) -> Result<Self, Error> {
        let decode = |bytes: Vec<u8>| {
            if bytes.is_empty() { Some(Self::default()) } else { minicbor::decode(&bytes).ok() }
        };
        let unreadable =
            || Error::Refused(format!("this version cannot read the position of {}", migration.name()));
        migration.position().and_then(decode).ok_or_else(unreadable)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        minicbor::to_vec(self).expect("a vector takes any number of bytes")
    }
}

//! What `leveret migrate` asks of one queue, and what the queue remembers of it. The steps travel in CBOR, and the
//! progress is journalled, so their field numbers never change.

use minicbor::{Decode, Encode};

use crate::chunk::EntryContent;
use crate::name::Name;

/// A batch is stored in one step of the engine, which this keeps short.
pub const MAX_MIGRATED_AT_ONCE: usize = 4096;
/// A position is in memory and in every checkpoint.
pub const MAX_POSITION_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Encode, Decode)]
pub enum MigrationStep {
    /// From now on only this run may store batches, and whatever else arrives is held back.
    #[n(0)]
    Claim {
        /// Names the broker that the messages come from.
        #[n(0)]
        source: Name,
        #[n(1)]
        run: u64,
    },
    /// Is stored wholly or not at all. It is `NotAllowed` unless its run has the claim, and `ResourceExhausted` if it
    /// does not fit the queue's length limit.
    #[n(1)]
    Store(#[n(0)] MigrationBatch),
    /// Lets the held messages up to this sequence number into the queue. It is `ResourceExhausted` from the first
    /// that would push another message out.
    #[n(2)]
    Release(#[n(0)] u64),
    /// Raises what a stream remembers by name.
    #[n(3)]
    Track {
        /// For each consumer, how many of the moved messages it has had.
        #[n(0)]
        consumed: Vec<(Name, u64)>,
        /// For each publisher, its highest publishing id.
        #[n(1)]
        sequences: Vec<(Name, u64)>,
    },
    /// Releases all held messages, and then holds no more and ends the claim. The progress stays.
    #[n(4)]
    Finish,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct MigrationBatch {
    #[n(0)]
    pub run: u64,
    /// One more than the last. A batch that is sent again is stored once.
    #[n(1)]
    pub number: u64,
    #[n(2)]
    pub messages: Vec<MigratedMessage>,
    /// All that the next run needs to go on after this batch. It means nothing to the broker.
    #[cbor(n(3), with = "minicbor::bytes")]
    pub position: Vec<u8>,
    /// Describes each of the messages that may have been copied before.
    #[n(4)]
    pub possible_duplicates: Vec<Name>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct MigratedMessage {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub exchange: Vec<u8>,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub routing_key: Vec<u8>,
    #[cbor(n(2), with = "minicbor::bytes")]
    pub properties: Vec<u8>,
    #[cbor(n(3), with = "minicbor::bytes")]
    pub body: Vec<u8>,
    #[n(4)]
    pub redelivered: bool,
    /// Its failed deliveries so far, which count toward the queue's delivery limit.
    #[n(5)]
    pub delivery_count: u32,
    /// Its body is one entry as the stream protocol has it, and it has no properties.
    #[n(6)]
    pub is_stream_entry: bool,
    /// Only of such an entry.
    #[n(7)]
    pub filter_value: Option<Name>,
}

impl MigratedMessage {
    /// What a stream would store of it. `None` for a malformed entry.
    pub fn content(&self) -> Option<EntryContent<'_>> {
        let mut body = &self.body[..];
        if !self.is_stream_entry {
            return Some(EntryContent::Amqp091 { properties: &self.properties, body });
        }
        EntryContent::read(&mut body).filter(|content| body.is_empty() && content.has_sound_count())
    }

    /// An entry may be a batch of many.
    pub fn count(&self) -> u64 {
        self.content().map_or(0, |content| content.count().into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct MigrationProgress {
    #[n(0)]
    pub source: Name,
    /// The run that has the claim.
    #[n(1)]
    pub run: Option<u64>,
    /// The number of the last batch.
    #[n(2)]
    pub batch: u64,
    #[cbor(n(3), with = "minicbor::bytes")]
    pub position: Vec<u8>,
    /// The messages of all batches.
    #[n(4)]
    pub moved: u64,
    /// In a stream, how many of those come before any other message. Each has its number as its offset.
    #[n(5)]
    pub leading: u64,
    #[n(6)]
    pub possible_duplicates: u64,
}

//! What clients ask of streams, and what they get from them.
//!
//! A consumer of AMQP 0-9-1 subscribes to a stream as to any queue. The requests here are for the stream protocol,
//! which has one session for a connection, with confirms enabled. None of them closes the session: one that fails
//! is answered with [`StreamReply::Refused`].

use minicbor::{Decode, Encode};

use crate::chunk::{ChunkEntries, ChunkEntry, ChunkPosition};
use crate::error::Error;
use crate::ids::{DeliveryTag, MessageId};
use crate::message::Message;
use crate::name::{Arguments, Name};
use crate::time::Time;

/// The header with a delivery's offset, and the consumer's argument that says where to start.
pub const STREAM_OFFSET: &str = "x-stream-offset";
/// The longest name under which an offset or a publisher's sequence is stored, as in RabbitMQ.
pub const MAX_REFERENCE_BYTES: usize = 256;

/// Where a consumer starts. A place outside the stream means its nearer end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum OffsetSpec {
    #[n(0)]
    First,
    /// The start of the last chunk.
    #[n(1)]
    Last,
    #[default]
    #[n(2)]
    Next,
    #[n(3)]
    Offset(#[n(0)] u64),
    /// The first chunk that arrived at this time or later.
    #[n(4)]
    Time(#[n(0)] Time),
    /// So many messages before the end.
    #[n(5)]
    Latest(#[n(0)] u64),
}

/// Unless a request says otherwise, its reply is `Reply::Done`.
#[derive(Clone, Debug, Encode, Decode)]
pub enum StreamRequest {
    /// The arguments are a queue's, such as `x-max-age`, with their types and without `x-queue-type`.
    #[n(0)]
    Create {
        #[n(0)]
        stream: Name,
        #[n(1)]
        arguments: Arguments,
    },
    #[n(1)]
    Delete(#[n(0)] Name),
    /// Each partition is a stream's name and its binding key. The arguments are for those streams.
    #[n(2)]
    CreateSuperStream {
        #[n(0)]
        name: Name,
        #[n(1)]
        partitions: Vec<(Name, Name)>,
        #[n(2)]
        arguments: Arguments,
    },
    #[n(3)]
    DeleteSuperStream(#[n(0)] Name),
    /// The reply has the `Names` of a super stream's streams, in their order.
    #[n(4)]
    Partitions(#[n(0)] Name),
    /// The reply has the `Names` of the streams that the key leads to.
    #[n(5)]
    Route {
        #[n(0)]
        super_stream: Name,
        #[n(1)]
        routing_key: Name,
    },
    /// The reply is `Found`.
    #[n(6)]
    Find(#[n(0)] Vec<Name>),
    /// The reply is `Range`.
    #[n(7)]
    Range(#[n(0)] Name),
    /// With a `reference`, the stream drops the entries whose sequence it has had under that name.
    #[n(8)]
    DeclarePublisher {
        #[n(0)]
        publisher: u8,
        #[n(1)]
        reference: Option<Name>,
        #[n(2)]
        stream: Name,
    },
    #[n(9)]
    DeletePublisher(#[n(0)] u8),
    /// It has no reply. It counts as one publish of its session, and so gets `Event::Confirm`.
    #[n(10)]
    Append {
        #[n(0)]
        publisher: u8,
        /// An `Amqp10Chunk`. The engine sets its route and its time.
        #[n(1)]
        chunk: Message,
        /// The publishing id of each entry. It may be empty if the publisher has no reference.
        #[n(2)]
        sequences: Vec<u64>,
    },
    /// The reply is the highest `Number` that was appended under the reference, or 0.
    #[n(11)]
    QuerySequence {
        #[n(0)]
        reference: Name,
        #[n(1)]
        stream: Name,
    },
    /// It has a reply only if it is refused.
    #[n(12)]
    StoreOffset {
        #[n(0)]
        reference: Name,
        #[n(1)]
        stream: Name,
        #[n(2)]
        offset: u64,
    },
    /// The reply is a `Number`.
    #[n(13)]
    QueryOffset {
        #[n(0)]
        reference: Name,
        #[n(1)]
        stream: Name,
    },
    /// `Event::StreamDelivery` follows, and each chunk uses one credit.
    #[n(14)]
    Subscribe {
        #[n(0)]
        subscription: u8,
        #[n(1)]
        stream: Name,
        #[n(2)]
        start: OffsetSpec,
        #[n(3)]
        credit: u16,
        /// Texts, under RabbitMQ's names: `name`, `single-active-consumer`, `super-stream`, `filter.0` and so on,
        /// and `match-unfiltered`.
        #[n(4)]
        properties: Arguments,
    },
    /// It has a reply only if it is refused.
    #[n(15)]
    Credit {
        #[n(0)]
        subscription: u8,
        #[n(1)]
        credit: u16,
    },
    #[n(16)]
    Unsubscribe(#[n(0)] u8),
    /// The answer to `Event::ConsumerUpdate`. It has no reply. Without a `start`, that of the subscription holds.
    #[n(17)]
    ConsumerUpdated {
        #[n(0)]
        subscription: u8,
        #[n(1)]
        start: Option<OffsetSpec>,
    },
}

impl StreamRequest {
    /// Roughly the memory that it takes.
    pub(crate) fn heap_bytes(&self) -> usize {
        /// The request's box, and two names of the usual greatest length.
        const NAMES: usize = 700;
        let of_name = |name: &Name| size_of::<Name>() + name.len();
        match self {
            Self::Append { chunk, sequences, .. } => {
                size_of::<Self>() + chunk.encoded_len() + size_of_val(&sequences[..])
            }
            Self::Create { arguments, .. } | Self::Subscribe { properties: arguments, .. } => {
                NAMES + arguments.len()
            }
            Self::CreateSuperStream { partitions, arguments, .. } => {
                let names = partitions.iter().map(|(stream, key)| of_name(stream) + of_name(key));
                NAMES + arguments.len() + names.sum::<usize>()
            }
            Self::Find(names) => NAMES + names.iter().map(of_name).sum::<usize>(),
            Self::Credit { .. } | Self::ConsumerUpdated { .. } => size_of::<Self>(),
            _ => NAMES,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum StreamReply {
    #[n(0)]
    Refused(#[n(0)] StreamRefusal),
    #[n(1)]
    Number(#[n(0)] u64),
    #[n(2)]
    Names(#[n(0)] Vec<Name>),
    /// Each name that was asked for, and whether it is a stream's.
    #[n(3)]
    Found(#[n(0)] Vec<(Name, bool)>),
    /// `None` if the stream has no messages.
    #[n(4)]
    Range(#[n(0)] Option<OffsetRange>),
}

impl StreamReply {
    pub(crate) fn heap_bytes(&self) -> usize {
        let of_name = |name: &Name| size_of::<(Name, bool)>() + name.len();
        match self {
            Self::Refused(StreamRefusal::Error(error)) => error.reason.len(),
            Self::Names(names) => names.iter().map(of_name).sum(),
            Self::Found(found) => found.iter().map(|(name, _)| of_name(name)).sum(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum StreamRefusal {
    /// `NotFound` is about the stream, and `AccessRefused` about a permission. Any other kind is a precondition
    /// that has failed.
    #[n(0)]
    Error(#[n(0)] Error),
    #[n(1)]
    StreamExists,
    #[n(2)]
    SubscriptionExists,
    #[n(3)]
    NoSubscription,
    #[n(4)]
    NoPublisher,
    #[n(5)]
    NoOffset,
}

impl From<Error> for StreamRefusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct OffsetRange {
    #[n(0)]
    pub first: u64,
    /// The first offset of the last chunk.
    #[n(1)]
    pub last_chunk: u64,
    #[n(2)]
    pub last: u64,
}

/// Messages of one chunk with consecutive offsets.
#[derive(Clone, Debug, Encode, Decode)]
pub struct StreamSlice {
    #[n(0)]
    pub chunk: Message,
    #[n(1)]
    pub first_offset: u64,
    /// The entry that has the first message.
    #[n(2)]
    pub start: ChunkPosition,
    /// If that is a batch, the messages in it that come before the slice.
    #[n(3)]
    pub skip: u32,
    /// At least one. It may end within a batch too.
    #[n(4)]
    pub count: u32,
    /// What its entries take in the chunk. For a reader of single messages, also what decompressing them adds.
    #[n(5)]
    pub bytes: u32,
}

impl StreamSlice {
    /// The entries that have its messages.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = ChunkEntry<'_>> {
        let mut entries = ChunkEntries::of(&self.chunk.envelope(), self.start);
        let end = self.start.message + self.skip + self.count;
        std::iter::from_fn(move || if entries.position().message < end { entries.next() } else { None })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum StreamRecipient {
    /// It gets a delivery for each message, with tags that count up from `first_tag`.
    #[n(0)]
    Consumer {
        #[n(0)]
        tag: Name,
        #[n(1)]
        first_tag: DeliveryTag,
        #[n(2)]
        redelivered: bool,
    },
    /// It gets whole entries, as one chunk.
    #[n(1)]
    Subscription {
        #[n(0)]
        number: u8,
        /// The first offset of the stream's last chunk.
        #[n(1)]
        last_chunk: u64,
        /// The next event has the slice that follows. They make one chunk, and use one credit.
        #[n(2)]
        continues: bool,
    },
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StreamDelivery {
    #[n(0)]
    pub recipient: StreamRecipient,
    #[n(1)]
    pub chunk_id: MessageId,
    #[n(2)]
    pub slice: StreamSlice,
}

impl StreamDelivery {
    /// About its size on the wire. A consumer of AMQP 0-9-1 gets three frames and a header for each message.
    pub fn bytes(&self) -> usize {
        const FRAME_BYTES: usize = 100;
        let StreamSlice { chunk, count, bytes, .. } = &self.slice;
        let chunk = chunk.envelope();
        let beside_each = match &self.recipient {
            StreamRecipient::Consumer { tag, .. } => {
                FRAME_BYTES + tag.len() + chunk.exchange.len() + chunk.routing_key.len()
            }
            StreamRecipient::Subscription { .. } => 0,
        };
        size_of::<Self>() + *bytes as usize + *count as usize * beside_each
    }
}

/// An operator's look at a stream, which changes nothing.
#[derive(Clone, Debug)]
pub struct ReadStream {
    pub vhost: String,
    pub stream: String,
    pub start: OffsetSpec,
    pub limit: u32,
    /// The page ends once its chunks have so many bytes.
    pub max_bytes: usize,
}

#[derive(Debug, Default)]
pub struct StreamPage {
    pub slices: Vec<StreamSlice>,
    /// Where the next page starts.
    pub next_offset: u64,
    pub has_more: bool,
}

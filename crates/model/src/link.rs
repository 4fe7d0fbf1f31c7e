//! What the engine does for a shovel or a federation link beyond what any client gets: it takes each message once.

use minicbor::{Decode, Encode};

use crate::ids::{ConnectionId, DeliveryTag};
use crate::message::Message;
use crate::name::Name;
use crate::publish::StoredPublish;

/// Names a message at a link's source, alike in each of its deliveries. Older messages sort first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct SourceId {
    /// It keeps a number that a restored backup gives out again from naming an earlier message.
    #[n(0)]
    pub arrival_ms: u64,
    /// The message's id in a queue, or its offset in a stream.
    #[n(1)]
    pub number: u64,
}

impl SourceId {
    /// In a stream, `stored` is the message's chunk.
    #[inline]
    pub fn of(stored: &Message, number: u64) -> Self {
        Self { arrival_ms: stored.arrival().0, number }
    }
}

/// How the engine keeps a forwarded message from being forwarded again.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub enum LinkSource {
    /// The id is journalled with the message, and any later one with that id is a duplicate.
    #[n(0)]
    Remote(#[n(0)] SourceId),
    /// A local link's connection holds this delivery. Its ack is journalled with the message, and once it
    /// is no longer held, the message is a duplicate.
    #[n(1)]
    Local(#[n(0)] ConnectionId, #[n(1)] DeliveryTag),
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum LinkRequest {
    /// Makes the connection one end of the user's link of this name, and closes any earlier connection that is. So
    /// nothing that was under way on a broken connection can arrive late, or stay held. The reply is `Reply::Count`, with a
    /// number that the link always gets here, and from no other broker.
    ///
    /// A link's deliveries have no ack timeout, and count no failure when its connection ends.
    #[n(0)]
    Claim(#[n(0)] Name),
    /// A publish that all its queues take, or none. Once one is full, the session refuses all others until the next
    /// `Claim`, so that none overtakes it. The session must have confirms.
    #[n(1)]
    Forward(#[n(0)] StoredPublish, #[n(1)] LinkSource),
    /// The source will never deliver these again.
    #[n(2)]
    Forget(#[n(0)] Vec<SourceId>),
    /// Stores one number for the link, or none.
    #[n(3)]
    SetOffset(#[n(0)] Option<u64>),
    /// The reply is `Reply::Count` with that number, or `Reply::Empty`.
    #[n(4)]
    Offset,
}

impl LinkRequest {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Claim(name) => name.len(),
                Self::Forward(publish, _) => publish.message.encoded_len(),
                Self::Forget(ids) => size_of_val(&ids[..]),
                Self::SetOffset(_) | Self::Offset => 0,
            }
    }
}

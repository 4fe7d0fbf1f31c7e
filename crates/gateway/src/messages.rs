//! What a gateway and the leader send each other. Between nodes, a list of these is one CBOR array.
//!
//! Connections have the gateway's numbers here.

use std::sync::Arc;

use bytes::Bytes;
use leveret_model::{Attachment, ConnectionId, Input, Output, PublishRun, StoredRequest};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder};

const MESSAGE_BYTES: usize = 256;
/// A size is only a count that a message carries, so no more than this is set aside for a list.
const MAX_RESERVED_BYTES: usize = 16 << 20;

#[derive(Debug, Encode, Decode)]
pub enum ToLeader {
    #[n(0)]
    Attach(#[n(0)] Attachment),
    /// Any other connection that the leader knows of this gateway has ended.
    #[n(1)]
    AllAttached,
    #[n(2)]
    Requests(#[n(0)] ConnectionId, #[n(1)] Requests),
    /// `received` is a total. The sizes are those of what the socket has taken since the last report.
    #[n(3)]
    Report {
        #[n(0)]
        connection: ConnectionId,
        #[n(1)]
        received: u64,
        #[n(2)]
        sent_bytes: usize,
        #[n(3)]
        wire_bytes: usize,
    },
    /// The socket is gone, for this cause or else by the client's own doing.
    #[n(4)]
    Disconnect(#[n(0)] ConnectionId, #[n(1)] Option<String>),
}

#[derive(Debug, Encode, Decode)]
pub enum FromLeader {
    /// It still leads. Deliveries have waited so long for sockets to take their output.
    #[n(0)]
    Heartbeat {
        #[n(0)]
        output_wait_ms: u64,
    },
    #[n(1)]
    Output(#[n(0)] ConnectionId, #[n(1)] Output),
    /// The connection cannot go on, for this reason.
    #[n(2)]
    Refused(#[n(0)] ConnectionId, #[n(1)] String),
}

/// Requests in a row with one session number. Clones share them.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Requests {
    /// How many with that number have come before.
    #[n(0)]
    pub first: u64,
    /// What they took on the client's socket.
    #[n(1)]
    pub wire_bytes: usize,
    #[n(2)]
    pub(crate) inputs: StoredInputs,
}

#[derive(Debug, Encode, Decode)]
pub(crate) enum StoredInput {
    #[n(0)]
    Request(#[n(0)] StoredRequest),
    #[n(1)]
    Run(#[n(0)] PublishRun),
}

#[derive(Clone, Debug)]
pub(crate) struct StoredInputs(pub Arc<[StoredInput]>);

impl Requests {
    pub fn inputs(&self) -> Vec<Input<'_>> {
        self.inputs.0.iter().map(StoredInput::input).collect()
    }

    /// Roughly the memory that they take.
    pub(crate) fn bytes(&self) -> usize {
        self.inputs.0.iter().map(StoredInput::bytes).sum()
    }
}

impl StoredInput {
    fn input(&self) -> Input<'_> {
        match self {
            Self::Request(stored) => Input::Request(stored.request()),
            Self::Run(run) => Input::Run(run.clone()),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Request(stored) => stored.bytes(),
            Self::Run(run) => run.messages().iter().map(|it| size_of_val(it) + it.encoded_len()).sum(),
        }
    }
}

impl<C> Encode<C> for StoredInputs {
    fn encode<W: Write>(
        &self,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        self.0.encode(encoder, context)
    }
}

impl<C> Decode<'_, C> for StoredInputs {
    fn decode(decoder: &mut Decoder<'_>, context: &mut C) -> Result<Self, minicbor::decode::Error> {
        Vec::decode(decoder, context).map(|inputs| Self(inputs.into()))
    }
}

/// A message in either direction.
pub trait Message: Encode<()> + for<'a> Decode<'a, ()> {
    /// Roughly its size.
    fn bytes(&self) -> usize;
}

impl Message for ToLeader {
    fn bytes(&self) -> usize {
        MESSAGE_BYTES + if let Self::Requests(_, requests) = self { requests.bytes() } else { 0 }
    }
}

impl Message for FromLeader {
    fn bytes(&self) -> usize {
        let events = if let Self::Output(_, Output::Events(group)) = self { group.bytes } else { 0 };
        MESSAGE_BYTES.saturating_add(events)
    }
}

pub fn encode<T: Message>(messages: Vec<T>) -> Bytes {
    let claimed = messages.iter().map(T::bytes).fold(0, usize::saturating_add);
    let mut bytes = Vec::with_capacity(claimed.min(MAX_RESERVED_BYTES));
    minicbor::encode(messages, &mut bytes).expect("a vector takes any number of bytes");
    bytes.into()
}

pub fn decode<T: Message>(bytes: &[u8]) -> Result<Vec<T>, String> {
    minicbor::decode(bytes).map_err(|error| format!("a message of a gateway's link is malformed: {error}"))
}

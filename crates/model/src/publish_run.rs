//! Publishes in a row that go the same way, so that the engine can check and route them once.
//!
//! A protocol encodes their messages outside the engine's lock, all in one buffer.

use bytes::{Bytes, BytesMut};
use minicbor::bytes::ByteSlice;
use minicbor::{Decode, Decoder, Encode, decode};

use crate::message::{Envelope, Format, LARGE_BODY_BYTES, Message};
use crate::name::is_same_name;
use crate::publish::{Publish, StoredPublish};
use crate::request::{Operation, Request, RequestHeader};
use crate::time::Time;

/// One message that stays in memory keeps the whole buffer of its run.
const MAX_RUN_BYTES: usize = 64 << 10;

/// What a connection gives the engine.
#[derive(Debug)]
pub enum Input<'a> {
    Request(Request<'a>),
    Run(PublishRun),
}

impl Input<'_> {
    /// The number that its requests are counted under. Those to the connection have one too.
    pub fn session(&self) -> u16 {
        match self {
            Self::Request(request) => request.header.session,
            Self::Run(run) => run.session(),
        }
    }

    pub fn request_count(&self) -> u64 {
        if let Self::Run(run) = self { run.messages.len() as u64 } else { 1 }
    }
}

impl<'a> From<Request<'a>> for Input<'a> {
    #[inline]
    fn from(request: Request<'a>) -> Self {
        Self::Request(request)
    }
}

/// It means the same as its [`Self::requests`]. Its messages share their format, exchange, routing key and
/// delivery mode, and each [is plain](Publish::is_plain) and has no time to live.
#[derive(Clone, Debug, Encode, Decode)]
pub struct PublishRun {
    #[n(0)]
    header: RequestHeader,
    #[n(1)]
    mandatory: bool,
    #[cbor(n(2), decode_with = "decode_into_one_buffer")]
    messages: Vec<Message>,
    #[n(3)]
    body_bytes: u64,
}

fn decode_into_one_buffer<C>(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Vec<Message>, decode::Error> {
    let parts: Vec<&ByteSlice> = decoder.decode()?;
    let mut buffer = BytesMut::with_capacity(parts.iter().map(|part| part.len()).sum());
    let message = |part: &ByteSlice| {
        buffer.extend_from_slice(part);
        Message::decode(buffer.split().freeze())
            .ok_or_else(|| decode::Error::message("a message is malformed"))
    };
    parts.into_iter().map(message).collect()
}

impl PublishRun {
    /// Fewer publishes are cheaper one by one.
    pub const MIN_WORTHWHILE: usize = 4;

    /// Takes the first of `contents`, each of which is well-formed properties and a body, for as long as they
    /// fit. Gives `None` if the very first does not.
    #[inline]
    pub fn gather<'a>(
        header: RequestHeader,
        like: &Publish<'_>,
        contents: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])>,
        arrival: Time,
    ) -> Option<Self> {
        let (exchange, routing_key) = (like.envelope.exchange, like.envelope.routing_key);
        let (mut buffer, mut lengths, mut body_bytes) = (Vec::new(), Vec::new(), 0);
        let count = contents.len();
        for (properties, body) in contents {
            let Publish { envelope, is_plain, .. } = Publish::new(exchange, routing_key, properties, body);
            let length = envelope.arena_bytes();
            let is_alike =
                is_plain && envelope.ttl_ms.is_none() && envelope.persistent == like.envelope.persistent;
            if !is_alike || body.len() >= LARGE_BODY_BYTES || buffer.len() + length > MAX_RUN_BYTES {
                break;
            }
            if lengths.is_empty() {
                let expected = count.min(MAX_RUN_BYTES / length);
                buffer.reserve_exact(expected * length);
                lengths.reserve_exact(expected);
            }
            envelope.encode(arrival, |bytes| buffer.extend_from_slice(bytes));
            lengths.push(length as u32);
            body_bytes += body.len() as u64;
        }
        if lengths.is_empty() {
            return None;
        }
        let mut buffer = Bytes::from(buffer.into_boxed_slice());
        let messages = lengths.iter().map(|&length| Message::encoded(buffer.split_to(length as usize)));
        Some(Self { header, mandatory: like.mandatory, messages: messages.collect(), body_bytes })
    }

    pub fn session(&self) -> u16 {
        self.header.session
    }

    /// There is at least one, until they are taken.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn body_bytes(&self) -> u64 {
        self.body_bytes
    }

    pub fn take_messages(&mut self) -> impl Iterator<Item = Message> {
        self.messages.drain(..)
    }

    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> {
        self.messages.iter().map(|message| {
            let publish = Publish { envelope: message.envelope(), mandatory: self.mandatory, is_plain: true };
            Request { header: self.header, operation: Operation::Publish(publish) }
        })
    }
}

/// Gathers a run from publishes that come one by one. Its buffers are used again.
#[derive(Debug, Default)]
pub(crate) struct RunBuilder {
    header: RequestHeader,
    /// The format, whether they are persistent, and whether they are mandatory.
    flags: (Format, bool, bool),
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    buffer: Vec<u8>,
    lengths: Vec<u32>,
    body_bytes: u64,
}

impl RunBuilder {
    #[inline]
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    pub fn bytes(&self) -> usize {
        self.buffer.len()
    }

    #[inline]
    fn could_hold(Publish { envelope, is_plain, .. }: &Publish<'_>) -> bool {
        *is_plain
            && envelope.ttl_ms.is_none()
            && envelope.annotations.is_empty()
            && envelope.body.len() < LARGE_BODY_BYTES
            && envelope.arena_bytes() < MAX_RUN_BYTES / PublishRun::MIN_WORTHWHILE
    }

    /// Whether the publish goes with those that it has.
    #[inline]
    pub fn continues_with(&self, header: RequestHeader, publish: &Publish<'_>) -> bool {
        let Envelope { format, persistent, exchange, routing_key, .. } = publish.envelope;
        (self.header, self.flags) == (header, (format, persistent, publish.mandatory))
            && is_same_name(&self.routing_key, routing_key)
            && is_same_name(&self.exchange, exchange)
            && Self::could_hold(publish)
            && self.buffer.len() + publish.envelope.arena_bytes() <= MAX_RUN_BYTES
    }

    /// The builder is empty, or `continues_with` the publish. Returns false if no run could hold that.
    #[inline]
    pub fn push(&mut self, header: RequestHeader, publish: &Publish<'_>, arrival: Time) -> bool {
        let envelope = &publish.envelope;
        if self.lengths.is_empty() {
            if !Self::could_hold(publish) {
                return false;
            }
            (self.header, self.flags) = (header, (envelope.format, envelope.persistent, publish.mandatory));
            envelope.exchange.clone_into(&mut self.exchange);
            envelope.routing_key.clone_into(&mut self.routing_key);
        }
        let before = self.buffer.len();
        envelope.encode(arrival, |bytes| self.buffer.extend_from_slice(bytes));
        self.lengths.push((self.buffer.len() - before) as u32);
        self.body_bytes += envelope.body.len() as u64;
        true
    }

    /// `copy` has what was in the buffer.
    fn take_messages(&mut self, mut copy: Bytes) -> impl Iterator<Item = Message> {
        self.buffer.clear();
        self.body_bytes = 0;
        self.lengths.drain(..).map(move |length| Message::encoded(copy.split_to(length as usize)))
    }

    pub fn finish(&mut self) -> PublishRun {
        let (header, mandatory, body_bytes) = (self.header, self.flags.2, self.body_bytes);
        let messages = self.take_messages(Bytes::copy_from_slice(&self.buffer)).collect();
        PublishRun { header, mandatory, messages, body_bytes }
    }

    /// For too few publishes to be worth a run.
    pub fn finish_singly(
        &mut self,
        arena: &mut BytesMut,
    ) -> impl Iterator<Item = (RequestHeader, StoredPublish)> {
        let (header, mandatory) = (self.header, self.flags.2);
        arena.extend_from_slice(&self.buffer);
        let messages = self.take_messages(arena.split().freeze());
        messages.map(move |message| (header, StoredPublish { message, mandatory, is_plain: true }))
    }
}

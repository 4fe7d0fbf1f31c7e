//! A message, in the form that memory and the store share. Integers are little-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 6 | arrival time |
//! | 1 | 1 if the names are long, else 0 |
//! | 1 | its [`Format`] |
//! | 8 | time to live in milliseconds, or all ones |
//! | 1, 1 | priority; flags: 1 if persistent, 2 if it owes a receipt, 4 if it is one, 8 if stamped, 16 × `copies_log2` |
//! | 1, 1 | the lengths of the exchange and the routing key, or zeros if they are long |
//! | 4, 4 | the lengths of the properties and the annotations |
//! | 4, 4 | only if the names are long: their lengths |
//! | 4 | only if its format has a native part: the length of that |
//! | the rest | native part, exchange, routing key, properties, annotations, body |

use std::borrow::Cow;

use bytes::{BufMut, Bytes, BytesMut};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::properties::Properties;
use crate::table::{Array, Table, TableBuf, Value};
use crate::time::Time;

const FIXED_BYTES: usize = 28;
const LONG_LENGTHS_BYTES: usize = 8;
/// In the year 10889.
const MAX_ARRIVAL: u64 = (1 << 48) - 1;
const NO_TTL: u64 = u64::MAX;
/// From this size on, a body has a buffer of its own, which sockets share. Below it, a copy costs
/// less than the counted reference and the extra piece in a vectored write.
pub(crate) const LARGE_BODY_BYTES: usize = 8 << 10;

/// The header with a dead letter's history.
pub const DEATHS: &str = "x-death";

/// The annotation with a dead letter's history: a table of `x-death` and its summaries, which consumers get as
/// headers. A dead letter of format 1 has them in its properties, as has a copy that a consumer publishes.
pub const DEATH_HISTORY: &str = "deaths";
/// The annotation with further routing keys, from the CC and BCC headers.
pub const MORE_KEYS: &str = "keys";
/// The annotation with the queues that a dead letter has left since a consumer last gave it up.
/// Every dead letter has it, which tells the broker's own `x-death` from a publisher's.
pub const DEATH_TRAIL: &str = "trail";
/// The annotation of a message whose `x-death` header is from a publisher who may not write to the queue that it names.
pub const UNTRUSTED_DEATH: &str = "untrusted";
/// The annotation of a message whose error headers name a queue or an exchange, with the user who published it. It
/// is left out for a user who may write to any queue.
pub const PUBLISHER: &str = "publisher";
/// The annotation of a message that an operator has sent into a queue with a ledger: a table of the `action`, such
/// as `replay`, and the name of the queue or the exchange that it is `from`.
pub const REPAIRED: &str = "repaired";
/// The annotation of a message that another broker had delivered before it was migrated.
pub const REDELIVERED: &str = "redelivered";
/// The annotation with the number of deliveries before a message's death, in a queue that counts them.
pub const DEATH_ATTEMPTS: &str = "attempts";

/// The annotation of a dead letter that has only ever expired: the sequence number under which it was published.
pub const FIRST_SEQUENCE: &str = "first";
/// The annotation of any other dead letter: a table of the queues in which it has died other than by expiring, and
/// the sequence number that it last had in each.
pub const FAILED_SEQUENCES: &str = "failed";
/// The annotation that stands for the queues in an `x-death` header which the message has lost.
pub const EARLIER_FAILURES: &str = "failures";
/// The annotation that replaces the header with a copy's stamps.
pub const STAMPS: &str = "stamps";
/// The annotation of a consumer's copy that waits elsewhere before it comes back to its queue.
pub const WAITING_RETRY: &str = "retry";
/// The annotation with the request for a receipt that a copy has taken over.
pub const RECEIPT_REQUEST: &str = "receipt";
/// The most that the flags have room for.
const MAX_COPIES_LOG2: u8 = 15;

/// The protocol in whose encoding a message came, and is kept. The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Format {
    #[default]
    Amqp091 = 0,
    /// Several messages for a stream, with one route and one time: see [`ChunkEntries`](crate::ChunkEntries).
    Amqp091Chunk = 1,
    Amqp10Chunk = 2,
    /// The properties and the body are what a consumer of AMQP 0-9-1 gets, and are all that the engine reads.
    /// [`Envelope::native`] has what else it takes to give the message back as it came.
    Amqp10 = 3,
    Mqtt = 4,
}

impl Format {
    #[inline]
    fn from_tag(tag: u8) -> Option<Self> {
        let all = [Self::Amqp091, Self::Amqp091Chunk, Self::Amqp10Chunk, Self::Amqp10, Self::Mqtt];
        all.get(usize::from(tag)).copied()
    }

    #[inline]
    pub fn has_native_part(self) -> bool {
        matches!(self, Self::Amqp10 | Self::Mqtt)
    }
}

/// A view of a message, or of one that is about to be made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope<'a> {
    pub format: Format,
    /// Empty unless the format [has a native part](Format::has_native_part), whose layout `leveret_convert` gives.
    pub native: &'a [u8],
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub properties: &'a [u8],
    /// What the broker has noted about the message.
    pub annotations: Table<'a>,
    pub body: &'a [u8],
    /// A buffer that contains the body, if there is one that may be kept.
    pub body_owner: Option<&'a Bytes>,
    pub ttl_ms: Option<u64>,
    pub priority: u8,
    pub persistent: bool,
    /// It names a queue in `x-receipt-to`, and its publisher was allowed to.
    pub owes_receipt: bool,
    pub is_receipt: bool,
    /// A consumer has published it with the stamps of earlier deliveries.
    pub is_stamped: bool,
    /// At most two to this power queues have got it, since it was published or a consumer gave it up.
    pub copies_log2: u8,
}

impl<'a> Envelope<'a> {
    pub fn headers(&self) -> Table<'a> {
        Properties::trusted(self.properties).headers.unwrap_or_default()
    }

    /// The headers that the broker adds for the message's deaths.
    #[inline]
    pub fn death_headers(&self) -> Table<'a> {
        self.annotations.get(DEATH_HISTORY).and_then(Value::as_table).unwrap_or_default()
    }

    /// One of `headers` or `death_headers`.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.death_headers().get(&name).or_else(|| self.headers().get(&name))
    }

    /// The properties with `death_headers` after the publisher's own.
    #[inline]
    pub fn properties_with_deaths(&self) -> Cow<'a, [u8]> {
        if self.annotations.is_empty() || self.death_headers().is_empty() {
            return self.properties.into();
        }
        let headers: TableBuf = self.headers().entries().chain(self.death_headers().entries()).collect();
        Properties { headers: Some(headers.as_table()), ..Properties::trusted(self.properties) }
            .encode()
            .into()
    }

    pub fn message_id(&self) -> Option<&'a [u8]> {
        Properties::trusted(self.properties).message_id.filter(|id| !id.is_empty())
    }

    /// Clients differ in the type that they give a number, so 42 and "42" are one key.
    pub fn header_as_key(&self, name: &[u8]) -> Option<Cow<'a, [u8]>> {
        let key: Cow<'a, [u8]> = match self.header(name)? {
            Value::Void => return None,
            Value::Text(bytes) | Value::Bytes(bytes) => bytes.into(),
            whole @ (Value::Array(_) | Value::Table(_)) => {
                TableBuf::default().with("", whole).as_table().as_bytes().to_vec().into()
            }
            scalar => scalar.to_string().into_bytes().into(),
        };
        Some(key).filter(|key| !key.is_empty())
    }

    #[inline]
    pub fn is_waiting_retry(&self) -> bool {
        self.is_stamped && self.annotations.get(WAITING_RETRY).is_some()
    }

    pub fn array_annotation(&self, name: &str) -> Option<Array<'a>> {
        self.annotations.get(name).and_then(Value::as_array)
    }

    pub fn number_annotation(&self, name: &str) -> Option<u64> {
        self.annotations.get(name).and_then(Value::as_integer).map(i64::cast_unsigned)
    }

    /// The annotations that hold wherever the message goes.
    pub fn lasting_annotations(&self) -> TableBuf {
        let lasts =
            |name| [STAMPS, WAITING_RETRY, RECEIPT_REQUEST, PUBLISHER].map(str::as_bytes).contains(&name);
        self.annotations.entries().filter(|annotation| lasts(annotation.name)).collect()
    }

    /// What `copies_log2` would be once it has gone to this many queues.
    pub fn copies_log2_in(&self, queues: usize) -> u8 {
        self.copies_log2.saturating_add(queues.next_power_of_two().ilog2() as u8)
    }

    pub fn attempts_before_death(&self) -> Option<i64> {
        self.annotations.get(DEATH_ATTEMPTS).and_then(Value::as_integer)
    }

    /// The body as a shared buffer, if it is large.
    #[inline]
    pub fn large_body(&self) -> Option<Bytes> {
        (self.body.len() >= LARGE_BODY_BYTES).then(|| match self.body_owner {
            Some(owner) => owner.slice_ref(self.body),
            None => Bytes::copy_from_slice(self.body),
        })
    }

    #[inline]
    fn has_long_names(&self) -> bool {
        self.exchange.len().max(self.routing_key.len()) > u8::MAX.into()
    }

    /// Writes the message, without its body if that is large.
    #[inline(always)]
    pub(crate) fn encode(&self, arrival: Time, mut write: impl FnMut(&[u8])) {
        let Self { exchange, routing_key, properties, .. } = *self;
        let (annotations, is_long) = (self.annotations.as_bytes(), self.has_long_names());
        let mut fixed = [0; FIXED_BYTES];
        let mut out = &mut fixed[..];
        out.put_u64_le(arrival.0.min(MAX_ARRIVAL) | u64::from(is_long) << 48 | (self.format as u64) << 56);
        out.put_u64_le(self.ttl_ms.unwrap_or(NO_TTL));
        let flags = u8::from(self.persistent)
            | u8::from(self.owes_receipt) << 1
            | u8::from(self.is_receipt) << 2
            | u8::from(self.is_stamped) << 3
            | self.copies_log2.min(MAX_COPIES_LOG2) << 4;
        out.put_slice(&[self.priority, flags]);
        out.put_slice(&if is_long { [0, 0] } else { [exchange.len() as u8, routing_key.len() as u8] });
        out.put_u32_le(properties.len() as u32);
        out.put_u32_le(annotations.len() as u32);
        write(&fixed);
        if is_long {
            write(&(exchange.len() as u32).to_le_bytes());
            write(&(routing_key.len() as u32).to_le_bytes());
        }
        if self.format.has_native_part() {
            write(&(self.native.len() as u32).to_le_bytes());
            write(self.native);
        }
        let small_body = if self.body.len() < LARGE_BODY_BYTES { self.body } else { &[] };
        for part in [exchange, routing_key, properties, annotations, small_body] {
            if !part.is_empty() {
                write(part);
            }
        }
    }

    /// The bytes that `Message::new` takes from its arena.
    #[inline]
    pub fn arena_bytes(&self) -> usize {
        self.bytes_beside_body() + if self.body.len() < LARGE_BODY_BYTES { self.body.len() } else { 0 }
    }

    #[inline]
    pub fn bytes_beside_body(&self) -> usize {
        let names = self.exchange.len() + self.routing_key.len();
        let fixed = FIXED_BYTES + if self.has_long_names() { LONG_LENGTHS_BYTES } else { 0 };
        let native = if self.format.has_native_part() { size_of::<u32>() + self.native.len() } else { 0 };
        fixed + native + names + self.properties.len() + self.annotations.as_bytes().len()
    }
}

/// The default is empty. It only holds the place of a message, and has no envelope.
#[derive(Clone, Debug, Default)]
pub struct Message {
    encoded: Bytes,
    /// The body, if it is not at the end of `encoded`.
    large_body: Option<Box<Bytes>>,
}

impl Message {
    #[inline]
    pub fn new(envelope: &Envelope<'_>, arrival: Time, arena: &mut BytesMut) -> Self {
        arena.reserve(envelope.arena_bytes());
        envelope.encode(arrival, |bytes| arena.extend_from_slice(bytes));
        Self { encoded: arena.split().freeze(), large_body: envelope.large_body().map(Box::new) }
    }

    /// For what `Envelope::encode` has written, if the body is not large.
    #[inline]
    pub(crate) fn encoded(encoded: Bytes) -> Self {
        Self { encoded, large_body: None }
    }

    /// Takes the two `parts` joined, as the store returns them.
    pub fn decode(encoded: Bytes) -> Option<Self> {
        let message = Self::encoded(encoded);
        message.try_envelope().is_some().then_some(message)
    }

    #[inline]
    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.encoded, self.large_body.as_deref().map_or(&[], |body| body)]
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.parts().iter().map(|part| part.len()).sum()
    }

    pub fn arrival(&self) -> Time {
        Time(self.encoded.first_chunk().copied().map_or(0, u64::from_le_bytes) & MAX_ARRIVAL)
    }

    #[inline(always)]
    pub fn envelope(&self) -> Envelope<'_> {
        self.try_envelope().expect("a message is checked when it is made")
    }

    #[inline(always)]
    fn try_envelope(&self) -> Option<Envelope<'_>> {
        let (fixed, mut rest) = self.encoded.split_first_chunk::<FIXED_BYTES>()?;
        let length = |bytes: &[u8]| bytes.first_chunk().map(|bytes| u32::from_le_bytes(*bytes) as usize);
        let (exchange_bytes, key_bytes) = match fixed[6] {
            0 => (fixed[18].into(), fixed[19].into()),
            1 => (length(rest.split_off(..4)?)?, length(rest.split_off(..4)?)?),
            _ => return None,
        };
        let ttl_ms = u64::from_le_bytes(*fixed[8..].first_chunk()?);
        let format = Format::from_tag(fixed[7])?;
        let native_bytes = if format.has_native_part() { length(rest.split_off(..4)?)? } else { 0 };
        Some(Envelope {
            format,
            native: rest.split_off(..native_bytes)?,
            exchange: rest.split_off(..exchange_bytes)?,
            routing_key: rest.split_off(..key_bytes)?,
            properties: rest.split_off(..length(&fixed[20..])?)?,
            annotations: Table::trusted(rest.split_off(..length(&fixed[24..])?)?),
            body: self.large_body.as_deref().map_or(rest, |body| body),
            body_owner: Some(self.large_body.as_deref().unwrap_or(&self.encoded)),
            ttl_ms: (ttl_ms != NO_TTL).then_some(ttl_ms),
            priority: fixed[16],
            persistent: fixed[17] & 1 != 0,
            owes_receipt: fixed[17] & 2 != 0,
            is_receipt: fixed[17] & 4 != 0,
            is_stamped: fixed[17] & 8 != 0,
            copies_log2: fixed[17] >> 4,
        })
    }
}

impl<C> Encode<C> for Message {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        let writer = encoder.bytes_len(self.encoded_len() as u64)?.writer_mut();
        self.parts().into_iter().try_for_each(|part| writer.write_all(part)).map_err(encode::Error::write)
    }
}

impl<C> Decode<'_, C> for Message {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let encoded = Bytes::copy_from_slice(decoder.bytes()?);
        Self::decode(encoded).ok_or_else(|| decode::Error::message("a message is malformed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(routing_key: &[u8]) -> Vec<u8> {
        let envelope = Envelope {
            exchange: b"x",
            routing_key,
            properties: &[0, 0],
            body: b"body",
            ..Envelope::default()
        };
        let bytes = Message::new(&envelope, Time(1_800_000_000_000), &mut BytesMut::new()).parts().concat();
        assert_eq!(bytes.len(), envelope.arena_bytes());
        bytes
    }

    #[test]
    fn a_routing_key_of_any_length_comes_back_whole() {
        for length in [0, 255, 256, 65_535, 70_000] {
            let key = vec![b'k'; length];
            let message = Message::decode(stored(&key).into()).unwrap();
            let Envelope { exchange, routing_key, body, .. } = message.envelope();
            assert_eq!((exchange, routing_key, body), (&b"x"[..], &key[..], &b"body"[..]));
            assert_eq!(message.arrival(), Time(1_800_000_000_000));
        }
    }

    #[test]
    fn a_message_with_short_names_begins_with_its_arrival_as_in_format_1() {
        assert_eq!(stored(b"key")[..8], 1_800_000_000_000_u64.to_le_bytes());
    }

    #[test]
    fn a_native_part_comes_back_beside_long_names() {
        let (key, native) = (vec![b'k'; 300], &b"as it came"[..]);
        let given = Envelope {
            format: Format::Mqtt,
            native,
            routing_key: &key,
            body: b"body",
            ..Envelope::default()
        };
        let bytes = Message::new(&given, Time(1), &mut BytesMut::new()).parts().concat();
        assert_eq!(bytes.len(), given.arena_bytes());
        let message = Message::decode(bytes.into()).unwrap();
        let found = message.envelope();
        assert_eq!((found.native, found.routing_key, found.body), (native, &key[..], &b"body"[..]));
    }

    #[test]
    fn a_message_of_an_unknown_format_is_not_taken_for_another() {
        let mut bytes = stored(b"key");
        bytes[7] = 200;
        assert!(Message::decode(bytes.into()).is_none());
    }
}

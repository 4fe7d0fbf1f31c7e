//! A message, in the form that memory and the store share. Integers are little-endian.
//!
//! | Bytes | Field |
//! |---|---|
//! | 8 | arrival time |
//! | 8 | time to live in milliseconds, or all ones |
//! | 1, 1 | priority; flags: 1 if persistent, 2 if it owes a receipt, 4 if it is one, 8 if stamped, 16 × `copies_log2` |
//! | 1, 1 | the lengths of the exchange and the routing key |
//! | 4, 4 | the lengths of the properties and the notes |
//! | the rest | exchange, routing key, properties, notes, body |

use std::borrow::Cow;

use bytes::{BufMut, Bytes, BytesMut};
use leveret_amqp091::{Array, Properties, Table, TableBuf, Value};

use crate::ids::Time;
use crate::record::Traits;

const FIXED_BYTES: usize = 28;
const NO_TTL: u64 = u64::MAX;
/// From this size on, a body has a buffer of its own, which sockets share. Below it, a copy costs
/// less than the counted reference and the extra piece in a vectored write.
const LARGE_BODY_BYTES: usize = 8 << 10;

/// The header with a dead letter's history.
pub(crate) const DEATHS: &str = "x-death";

/// The note with further routing keys, from the CC and BCC headers.
pub(crate) const MORE_KEYS: &str = "keys";
/// The note with the queues that a dead letter has left since a consumer last gave it up.
/// Every dead letter has it, which tells the broker's own `x-death` from a publisher's.
pub(crate) const DEATH_TRAIL: &str = "trail";
/// The note of a message whose `x-death` header is from a publisher who may not write to the queue that it names.
pub(crate) const UNTRUSTED_DEATH: &str = "untrusted";
/// The note with the number of deliveries before a letter's death, in a queue that counts them.
pub(crate) const DEATH_ATTEMPTS: &str = "attempts";

/// The note of a dead letter that has only ever expired: the sequence number under which it was published.
pub(crate) const FIRST_SEQUENCE: &str = "first";
/// The note of any other dead letter: a table of the queues in which it has died other than by expiring, and
/// the sequence number that it last had in each.
pub(crate) const FAILED_SEQUENCES: &str = "failed";
/// The note that stands for the queues in an `x-death` header which the message has lost.
pub(crate) const EARLIER_FAILURES: &str = "failures";
/// The note that replaces the header with a copy's stamps.
pub(crate) const STAMPS: &str = "stamps";
/// The note of a consumer's copy that waits elsewhere before it comes back to its queue.
pub(crate) const WAITING_RETRY: &str = "retry";
/// The note with the request for a receipt that a copy has taken over.
pub(crate) const RECEIPT_REQUEST: &str = "receipt";
/// The most that the flags have room for.
const MAX_COPIES_LOG2: u8 = 15;

/// A view of a message, or of one that is about to be made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub properties: &'a [u8],
    /// What the broker remembers about the message, and shows no client.
    pub notes: Table<'a>,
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

    pub fn message_id(&self) -> Option<&'a [u8]> {
        Properties::trusted(self.properties).message_id.filter(|id| !id.is_empty())
    }

    /// Clients differ in the type that they give a number, so 42 and "42" are one key.
    pub(crate) fn header_as_key(&self, name: &[u8]) -> Option<Cow<'a, [u8]>> {
        let key: Cow<'a, [u8]> = match self.headers().get(name)? {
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
    pub(crate) fn traits(&self) -> Traits {
        Traits::HAS_TTL.when(self.ttl_ms.is_some())
            | Traits::OWES_RECEIPT.when(self.owes_receipt)
            | Traits::IS_RECEIPT.when(self.is_receipt)
            | Traits::IS_RETRY.when(self.is_waiting_retry())
    }

    #[inline]
    pub(crate) fn is_waiting_retry(&self) -> bool {
        self.is_stamped && self.notes.get(WAITING_RETRY).is_some()
    }

    pub(crate) fn note(&self, name: &str) -> Option<Array<'a>> {
        self.notes.get(name).and_then(Value::as_array)
    }

    pub(crate) fn noted_number(&self, name: &str) -> Option<u64> {
        self.notes.get(name).and_then(Value::as_integer).map(i64::cast_unsigned)
    }

    /// The notes that hold wherever the message goes.
    pub(crate) fn lasting_notes(&self) -> TableBuf {
        let lasts = |name| [STAMPS, WAITING_RETRY, RECEIPT_REQUEST].map(str::as_bytes).contains(&name);
        self.notes.entries().filter(|note| lasts(note.name)).collect()
    }

    /// What `copies_log2` would be once it has gone to this many queues.
    pub(crate) fn copies_log2_in(&self, queues: usize) -> u8 {
        self.copies_log2.saturating_add(queues.next_power_of_two().ilog2() as u8)
    }

    pub fn attempts_before_death(&self) -> Option<i64> {
        self.notes.get(DEATH_ATTEMPTS).and_then(Value::as_integer)
    }

    /// The body as a shared buffer, if it is large.
    #[inline]
    pub(crate) fn large_body(&self) -> Option<Bytes> {
        (self.body.len() >= LARGE_BODY_BYTES).then(|| match self.body_owner {
            Some(owner) => owner.slice_ref(self.body),
            None => Bytes::copy_from_slice(self.body),
        })
    }

    /// The bytes that `Message::new` takes from its arena.
    #[inline]
    pub(crate) fn arena_bytes(&self) -> usize {
        self.bytes_beside_body() + if self.body.len() < LARGE_BODY_BYTES { self.body.len() } else { 0 }
    }

    #[inline]
    pub(crate) fn bytes_beside_body(&self) -> usize {
        let names = self.exchange.len() + self.routing_key.len();
        FIXED_BYTES + names + self.properties.len() + self.notes.as_bytes().len()
    }
}

#[derive(Clone, Debug)]
pub struct Message {
    encoded: Bytes,
    /// The body, if it is not at the end of `encoded`.
    large_body: Option<Box<Bytes>>,
}

impl Message {
    #[inline]
    pub(crate) fn new(envelope: &Envelope<'_>, arrival: Time, arena: &mut BytesMut) -> Self {
        let Envelope { exchange, routing_key, properties, .. } = *envelope;
        let (notes, large_body) = (envelope.notes.as_bytes(), envelope.large_body().map(Box::new));
        let mut fixed = [0; FIXED_BYTES];
        let mut out = &mut fixed[..];
        out.put_u64_le(arrival.0);
        out.put_u64_le(envelope.ttl_ms.unwrap_or(NO_TTL));
        let flags = u8::from(envelope.persistent)
            | u8::from(envelope.owes_receipt) << 1
            | u8::from(envelope.is_receipt) << 2
            | u8::from(envelope.is_stamped) << 3
            | envelope.copies_log2.min(MAX_COPIES_LOG2) << 4;
        out.put_slice(&[envelope.priority, flags]);
        out.put_slice(&[exchange.len() as u8, routing_key.len() as u8]);
        out.put_u32_le(properties.len() as u32);
        out.put_u32_le(notes.len() as u32);
        let small_body = if large_body.is_none() { envelope.body } else { &[] };
        arena.reserve(envelope.arena_bytes());
        for part in [&fixed, exchange, routing_key, properties, notes, small_body] {
            if !part.is_empty() {
                arena.extend_from_slice(part);
            }
        }
        Self { encoded: arena.split().freeze(), large_body }
    }

    /// Takes the two `parts` joined, as the store returns them.
    pub fn decode(encoded: Bytes) -> Option<Self> {
        let message = Self { encoded, large_body: None };
        message.try_envelope().is_some().then_some(message)
    }

    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.encoded, self.large_body.as_deref().map_or(&[], |body| body)]
    }

    pub(crate) fn encoded_len(&self) -> usize {
        self.parts().iter().map(|part| part.len()).sum()
    }

    pub fn arrival(&self) -> Time {
        Time(self.encoded.first_chunk().copied().map_or(0, u64::from_le_bytes))
    }

    #[inline]
    pub fn envelope(&self) -> Envelope<'_> {
        self.try_envelope().expect("a message is checked when it is made")
    }

    #[inline]
    fn try_envelope(&self) -> Option<Envelope<'_>> {
        let (fixed, mut rest) = self.encoded.split_first_chunk::<FIXED_BYTES>()?;
        let length = |at: usize| fixed[at..].first_chunk().map(|bytes| u32::from_le_bytes(*bytes) as usize);
        let ttl_ms = u64::from_le_bytes(*fixed[8..].first_chunk()?);
        Some(Envelope {
            exchange: rest.split_off(..usize::from(fixed[18]))?,
            routing_key: rest.split_off(..usize::from(fixed[19]))?,
            properties: rest.split_off(..length(20)?)?,
            notes: Table::trusted(rest.split_off(..length(24)?)?),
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

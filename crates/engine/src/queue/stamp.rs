//! The header `x-leveret-delivery`, by which a queue recognises a consumer's copy of a delivered message.
//!
//! Frameworks retry, or give up, by publishing a copy with the same headers and then acking. The header
//! holds one stamp for each queue that the message came through, oldest first and separated by spaces. A
//! stamp is its CBOR and a keyed hash of that, in base64, so that no client can make one up.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_model::{Envelope, MessageId, QueueId, ReceiptRequest, STAMP_HEADER, STAMPS, Table, Value, text};
use minicbor::{Decode, Encode};

use crate::storage::index::key::Salt;

/// Stands for the first message of a Celery task that came again without a stamp.
pub(crate) const UNKNOWN_FIRST: u64 = 0;
const MAX_STAMPS: usize = 16;
/// A stamp with the longest name of a receipt queue is shorter than this.
const MAX_STAMP_BYTES: usize = 512;
/// Sets the signatures apart from the hashes of keys, which are within the id of a queue or a virtual host.
const SIGNATURES: u64 = u64::MAX;

/// What Spring, MassTransit and NServiceBus add to a message that they move to an error queue.
const ERROR_HEADERS: [&str; 7] = [
    "x-exception-message",
    "x-exception-stacktrace",
    "MT-Reason",
    "MT-Fault-Message",
    "MT-Fault-Timestamp",
    "NServiceBus.FailedQ",
    "NServiceBus.TimeOfFailure",
];

/// What the names of error queues usually contain.
const ERROR_QUEUE_WORDS: [&str; 6] = ["error", "dlq", "dead", "fail", "park", "poison"];

/// One delivery of one message.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Stamp {
    #[n(0)]
    pub queue: QueueId,
    #[n(1)]
    pub message: MessageId,
    /// Differs between the deliveries of a queue, also across restarts.
    #[n(2)]
    pub delivery: u64,
    /// The hash of the message's key or id. A message with another is no copy, whatever its headers.
    #[n(3)]
    pub identity: u64,
    /// True until a message with this stamp has reached a queue. Later consumers pass the header on too,
    /// and their failures say nothing about this delivery.
    #[n(4)]
    pub is_new: bool,
    /// The checksum of the error headers that the delivered message already had.
    #[n(5)]
    pub errors: Option<u32>,
    /// The checksum of the exchange and routing key by which the message was last set aside.
    #[n(6)]
    pub error_route: Option<u32>,
    #[n(7)]
    pub receipt: Option<ReceiptRequest>,
    /// The checksum of the id by which the ledger and the receipts name the message.
    #[n(8)]
    pub id: u32,
    /// In a queue that deduplicates: the checksum of the body that the producer sent.
    #[n(9)]
    pub first_body: Option<u32>,
    /// The sequence number of the message that the producer sent, or `UNKNOWN_FIRST`, or a `failures::checksum`.
    #[n(10)]
    pub first: u64,
}

/// The checksum of a message's error headers, if it has any.
pub(crate) fn errors_in(headers: Table<'_>) -> Option<u32> {
    let mut checksum = None;
    for entry in headers.entries().filter(|it| ERROR_HEADERS.iter().any(|name| name.as_bytes() == it.name)) {
        let value = if let Value::Text(bytes) | Value::Bytes(bytes) = entry.value { bytes } else { &[] };
        // Clients keep headers in maps, so their order must not count.
        *checksum.get_or_insert(0) ^= checksum_of([entry.name, value]);
    }
    checksum
}

pub(crate) fn is_celery_task(headers: Table<'_>) -> bool {
    headers.get("task").is_some() && headers.get("retries").is_some()
}

/// Celery's count of a task's retries and replacements, if there were any. Celery publishes a replacement
/// without the stamp, and before version 5.3 a retry too.
pub(crate) fn celery_attempt(headers: Table<'_>) -> Option<u64> {
    is_celery_task(headers).then_some(())?;
    let count =
        |name| headers.get(name).and_then(Value::as_integer).map_or(0, |count| u64::from(count as u32));
    Some(count("replaced_task_nesting") << u32::BITS | count("retries")).filter(|&attempt| attempt > 0)
}

pub(crate) fn route_of(message: &Envelope<'_>) -> u32 {
    checksum_of([message.exchange, message.routing_key])
}

fn checksum_of([first, second]: [&[u8]; 2]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    [first, &[0], second].into_iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

impl Stamp {
    /// Whether the consumer of this delivery has given up, by publishing `copy` to this queue. A message keeps
    /// the error headers of an earlier failure when it succeeds and is passed on. So the same ones count only on
    /// the way that it was set aside by before, or to a queue that is named like an error queue.
    pub fn is_set_aside_by(&self, copy: &Envelope<'_>, queue: &[u8]) -> bool {
        let errors = errors_in(copy.headers());
        let is_error_queue =
            || ERROR_QUEUE_WORDS.iter().any(|word| text(queue).to_lowercase().contains(word));
        errors.is_some()
            && (errors != self.errors || self.error_route == Some(route_of(copy)) || is_error_queue())
    }

    fn write(&self, salt: Salt, out: &mut String) {
        let mut bytes = Vec::with_capacity(64);
        minicbor::encode(self, &mut bytes).expect("a vector takes any number of bytes");
        bytes.extend(salt.hash(SIGNATURES, &bytes).0.to_le_bytes());
        BASE64_URL_SAFE_NO_PAD.encode_string(bytes, out);
    }

    fn read(salt: Salt, text: &[u8]) -> Option<Self> {
        let mut buffer = [0; MAX_STAMP_BYTES];
        let length = BASE64_URL_SAFE_NO_PAD.decode_slice(text, &mut buffer).ok()?;
        let (bytes, signature) = buffer[..length].split_last_chunk()?;
        let is_signed = salt.hash(SIGNATURES, bytes).0 == u64::from_le_bytes(*signature);
        is_signed.then(|| minicbor::decode(bytes).ok())?
    }
}

/// The stamps of one message, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Stamps(Vec<Stamp>);

impl Stamps {
    /// What the broker has noted replaces the header. Stamps of other brokers are left out.
    #[inline]
    pub fn of(message: &Envelope<'_>, salt: Salt) -> Self {
        if message.is_stamped { Self::read(message, salt) } else { Self::default() }
    }

    fn read(message: &Envelope<'_>, salt: Salt) -> Self {
        let value = message.annotations.get(STAMPS).or_else(|| message.headers().get(STAMP_HEADER));
        let Some(Value::Text(text) | Value::Bytes(text)) = value else { return Self::default() };
        let latest = text.rsplit(|&byte| byte == b' ').take(MAX_STAMPS);
        let mut stamps: Vec<_> = latest.filter_map(|stamp| Stamp::read(salt, stamp)).collect();
        stamps.reverse();
        Self(stamps)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stamp> {
        self.0.iter()
    }

    pub fn of_queue(&self, queue: QueueId) -> Option<&Stamp> {
        self.0.iter().find(|stamp| stamp.queue == queue)
    }

    pub fn latest(&self) -> Option<&Stamp> {
        self.0.last()
    }

    pub fn latest_mut(&mut self) -> Option<&mut Stamp> {
        self.0.last_mut()
    }

    /// Replaces the earlier stamp of the same queue.
    pub fn push(&mut self, stamp: Stamp) {
        self.0.retain(|earlier| earlier.queue != stamp.queue);
        if self.0.len() == MAX_STAMPS {
            self.0.remove(0);
        }
        self.0.push(stamp);
    }

    /// The value of the header.
    pub fn text(&self, salt: Salt) -> String {
        let mut text = String::new();
        for stamp in &self.0 {
            if !text.is_empty() {
                text.push(' ');
            }
            stamp.write(salt, &mut text);
        }
        text
    }
}

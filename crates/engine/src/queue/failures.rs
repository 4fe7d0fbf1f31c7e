//! Telling apart messages that have one key and have failed in different queues.
//!
//! Each subscriber of a fanout may fail with the same message, and they may share an error queue or a wait. Each
//! needs its own copy back. So in such a queue a message goes by a checksum of the queues that it has failed
//! in, in the place of the sequence number under which its producer published it.

use leveret_model::{
    DEATHS, DeathReason, EARLIER_FAILURES, Envelope, QueueDefinition, QueueId, Table, TableBuf, Value,
};

use super::stamp;
use super::stamp::Stamps;
use crate::storage::index::key::Salt;

/// No sequence number has this bit.
const IS_CHECKSUM: u64 = 1 << 63;
/// How many of the latest deaths count.
pub(crate) const MAX_DEATHS: usize = 16;

/// The queue of an entry in `x-death`, unless the message only expired there.
pub(crate) fn failed_queue(death: Table<'_>) -> Option<&[u8]> {
    let has_expired = death.get("reason") == Some(Value::text(DeathReason::Expired.name()));
    death.get("queue").filter(|_| !has_expired)?.as_text()
}

/// The queues in which the message has died other than by expiring, latest first.
pub(crate) fn died_in<'a>(message: &Envelope<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let deaths = message.header(DEATHS).and_then(Value::as_array).unwrap_or_default();
    deaths.values().filter_map(Value::as_table).filter_map(failed_queue).take(MAX_DEATHS)
}

/// The queues that a message with error headers has come through.
pub(crate) fn delivered_by(message: &Envelope<'_>, salt: Salt) -> Vec<QueueId> {
    match message.is_stamped && stamp::errors_in(message.headers()).is_some() {
        true => Stamps::of(message, salt).iter().map(|stamp| stamp.queue).collect(),
        false => Vec::new(),
    }
}

/// A sum, as the order of `x-death` changes with each death.
fn sum_of_deaths(message: &Envelope<'_>, besides: &[u8]) -> u64 {
    let names = died_in(message).filter(|name| *name != besides);
    let earlier = message.number_annotation(EARLIER_FAILURES).unwrap_or(0);
    names.map(|name| u64::from(crc32fast::hash(name))).fold(earlier, u64::wrapping_add)
}

/// For a message that is about to lose its `x-death` header, and may come back to this queue.
pub(crate) fn note_deaths(message: &Envelope<'_>, queue: &[u8], annotations: &mut TableBuf) {
    let sum = sum_of_deaths(message, queue);
    if sum != 0 {
        annotations.push(EARLIER_FAILURES, Value::Integer(sum.cast_signed()));
    }
}

/// The checksum of the other queues in which the message has failed, if there are any.
pub(crate) fn checksum(message: &Envelope<'_>, queue: &QueueDefinition, salt: Salt) -> Option<u64> {
    let others = delivered_by(message, salt).into_iter().filter(|id| *id != queue.id);
    let sum = (others.map(|id| u64::from(crc32fast::hash(&id.0.to_le_bytes()))))
        .fold(sum_of_deaths(message, &queue.name), u64::wrapping_add);
    (sum != 0).then_some(sum | IS_CHECKSUM)
}

pub(crate) fn is_checksum(first: u64) -> bool {
    first & IS_CHECKSUM != 0
}

/// Whether two messages have both failed, and in different queues.
pub(crate) fn differ(first: u64, other: u64) -> bool {
    is_checksum(first) && is_checksum(other) && first != other
}

//! The ids of AMQP 1.0 as the short text that 0-9-1 has for them.

use sha2::{Digest, Sha256};

use crate::amqp10::{Value, Writer};
use crate::short_text::{ShortText, decimal, hex_digits};
use crate::uuid;

const BINARY_PREFIX: &[u8] = b"urn:leveret:binary:";
const DIGEST_PREFIX: &[u8] = b"urn:leveret:sha256:";
const MAX_BYTES: usize = u8::MAX as usize;

#[inline]
pub(crate) fn as_text(id: Value<'_>) -> Option<ShortText> {
    Some(match id {
        Value::String(text) | Value::Symbol(text) if text.len() <= MAX_BYTES => ShortText::from_slice(text),
        Value::Uuid(uuid) => uuid::to_urn(uuid),
        Value::ULong(number) => decimal(number),
        // The specification allows none of these, but the clients for Go and Python send what they are given.
        Value::UInt(number) => decimal(number),
        Value::Int(number) => decimal(number),
        Value::Long(number) => decimal(number),
        _ => return None,
    })
}

/// What stands for an id that has no [text](as_text), so that deduplication, receipts and the ledger can tell it from
/// every other. Queues keep these, so their form never changes.
pub(crate) fn substitute(id: Value<'_>) -> Option<ShortText> {
    let in_hex = |prefix: &[u8], bytes: &[u8]| {
        Some(prefix.iter().copied().chain(bytes.iter().copied().flat_map(hex_digits)).collect())
    };
    match id {
        Value::Null | Value::Binary([]) => None,
        Value::Binary(bytes) if BINARY_PREFIX.len() + 2 * bytes.len() <= MAX_BYTES => {
            in_hex(BINARY_PREFIX, bytes)
        }
        // The encoding has the type, so a string and a binary of the same bytes differ.
        _ => {
            let mut encoded = Vec::new();
            Writer::new(&mut encoded).value(id);
            in_hex(DIGEST_PREFIX, &Sha256::digest(&encoded))
        }
    }
}

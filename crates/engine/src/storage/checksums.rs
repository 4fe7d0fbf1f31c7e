//! The checksums of bodies, by which a queue tells a duplicate from another message with the same key.

use std::cell::RefCell;

use leveret_model::{Map, MessageId};

/// From this size on, a body is read once for all the queues that it is in.
const LARGE_BODY_BYTES: usize = 8 << 10;
/// More large bodies than the usual budget keeps in memory.
const MAX_REMEMBERED: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Checksums(RefCell<Map<MessageId, u32>>);

impl Checksums {
    #[inline]
    pub fn of(&self, id: MessageId, body: &[u8]) -> u32 {
        if body.len() < LARGE_BODY_BYTES {
            return crc32fast::hash(body);
        }
        let mut known = self.0.borrow_mut();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        *known.entry(id).or_insert_with(|| crc32fast::hash(body))
    }
}

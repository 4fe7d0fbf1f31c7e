//! The messages that share a key, in a byte or a few for each.

use leveret_model::{BatchNumber, MessageId, MessageState};
use smallvec::SmallVec;

use crate::journal::varint;
use crate::queue::contents::Contents;
use crate::queue::level::Position;

/// The default stands for no group.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub key: u64,
    pub first: MessageId,
    pub last: MessageId,
    /// The batch in which the message before the first left.
    pub awaits: BatchNumber,
    /// The steps from each id to the next, as varints. Some lead to messages that have left.
    pub steps: SmallVec<[u8; 16]>,
    pub used_bytes: usize,
}

impl Group {
    pub fn push(&mut self, id: MessageId) {
        varint::emit(id.0 - self.last.0, |byte| self.steps.push(byte));
        self.last = id;
    }

    pub fn unused_steps(&self) -> &[u8] {
        &self.steps[self.used_bytes..]
    }

    /// Moves on to the next message that is still in the queue.
    pub fn advance(&mut self, contents: &Contents) -> Option<(Position, MessageState)> {
        let (mut rest, mut id) = (self.unused_steps(), self.first);
        let next = loop {
            id.0 += varint::read(&mut rest)?;
            if let Some(found) = contents.locate(id) {
                break found;
            }
        };
        let used_bytes = self.steps.len() - rest.len();
        if used_bytes > rest.len() {
            (self.steps, self.used_bytes) = (SmallVec::from_slice(rest), 0);
        } else {
            self.used_bytes = used_bytes;
        }
        self.first = id;
        Some(next)
    }
}

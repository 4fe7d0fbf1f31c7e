//! Messages that wait in a link, in their order. Each change also goes into the session's `held_bytes`.

use std::collections::VecDeque;

use leveret_convert::KeptPayload;
use leveret_model::DeliveryTag;

/// It has no tag if the engine does not hold it.
pub(crate) type KeptMessage = (Option<DeliveryTag>, KeptPayload);

#[derive(Debug, Default)]
pub(crate) struct KeptMessages {
    messages: VecDeque<KeptMessage>,
    bytes: usize,
}

impl KeptMessages {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.messages.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, message: KeptMessage, held_bytes: &mut usize) {
        self.bytes += bytes_of(&message);
        *held_bytes += bytes_of(&message);
        self.messages.push_back(message);
    }

    pub fn pop(&mut self, held_bytes: &mut usize) -> Option<KeptMessage> {
        let message = self.messages.pop_front()?;
        self.bytes -= bytes_of(&message);
        *held_bytes -= bytes_of(&message);
        if self.messages.is_empty() {
            self.messages = VecDeque::new();
        }
        Some(message)
    }

    /// Drops them all, and gives their tags.
    pub fn clear(&mut self, held_bytes: &mut usize) -> impl Iterator<Item = DeliveryTag> + use<> {
        let Self { messages, bytes } = std::mem::take(self);
        *held_bytes -= bytes;
        messages.into_iter().filter_map(|(tag, _)| tag)
    }
}

fn bytes_of((_, payload): &KeptMessage) -> usize {
    size_of::<KeptMessage>() + payload.payload().len()
}

//! The newest messages, in order of arrival. While consumers keep up, every delivery comes from here.

use std::collections::VecDeque;

use bytes::BytesMut;
use leveret_model::{Envelope, Message, MessageId, Time};

const ARENA_BYTES: usize = 64 << 10;

/// A full arena is replaced.
#[inline(always)]
pub(super) fn encode_in(arena: &mut BytesMut, envelope: &Envelope<'_>, arrival: Time) -> Message {
    let bytes = envelope.arena_bytes();
    if arena.capacity() < bytes && !arena.try_reclaim(bytes) {
        *arena = BytesMut::with_capacity(bytes.max(ARENA_BYTES));
    }
    Message::new(envelope, arrival, arena)
}

#[derive(Debug)]
struct Slot {
    message: Option<Message>,
    /// The queues that hold it.
    references: u32,
    /// Small messages share arenas, and one that lives keeps its dead neighbours' bytes. So these
    /// count until the slot leaves the window.
    arena_bytes: u32,
    stored: bool,
}

#[derive(Debug, Default)]
pub(super) struct Recent {
    /// One slot for each sequence number from `first_sequence` on. The first is never empty.
    slots: VecDeque<Slot>,
    first_sequence: u64,
    arena: BytesMut,
    bytes: usize,
}

impl Recent {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `id` follows the one before it directly.
    #[inline]
    pub fn insert(
        &mut self,
        id: MessageId,
        envelope: &Envelope<'_>,
        arrival: Time,
        references: u32,
    ) -> &Message {
        if self.slots.is_empty() {
            self.first_sequence = id.sequence();
        }
        let arena_bytes = envelope.arena_bytes();
        let message = encode_in(&mut self.arena, envelope, arrival);
        self.bytes += size_of::<Slot>() + message.encoded_len();
        let slot =
            Slot { message: None, references, arena_bytes: arena_bytes as u32, stored: id.is_stored() };
        self.slots.push_back_mut(slot).message.insert(message)
    }

    /// The next id is that of a message which is kept elsewhere.
    pub fn skip(&mut self) {
        if !self.slots.is_empty() {
            self.bytes += size_of::<Slot>();
            self.slots.push_back(Slot { message: None, references: 1, arena_bytes: 0, stored: true });
        }
    }

    /// `first` follows the id before it directly. The messages share one buffer, as those of an arena do.
    pub fn insert_run(&mut self, first: MessageId, messages: impl Iterator<Item = Message>) {
        if self.slots.is_empty() {
            self.first_sequence = first.sequence();
        }
        let mut bytes = 0;
        self.slots.extend(messages.map(|message| {
            let arena_bytes = message.encoded_len() as u32;
            bytes += size_of::<Slot>() + arena_bytes as usize;
            Slot { message: Some(message), references: 1, arena_bytes, stored: first.is_stored() }
        }));
        self.bytes += bytes;
    }

    #[inline]
    fn index(&self, id: MessageId) -> Option<usize> {
        let index = usize::try_from(id.sequence().checked_sub(self.first_sequence)?).ok()?;
        (index < self.slots.len()).then_some(index)
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        self.slots[self.index(id)?].message.as_ref()
    }

    /// One queue has let go of the message. `None` if it is not here. The inner value is there if that was the last queue.
    #[inline(always)]
    pub fn release(&mut self, id: MessageId) -> Option<Option<Message>> {
        let index = self.index(id)?;
        self.slots[index].references -= 1;
        Some(if self.slots[index].references == 0 { self.vacate(index) } else { None })
    }

    /// Releases the message into `target`, if it is here and only one queue holds it.
    #[inline(always)]
    pub fn hand_over(&mut self, id: MessageId, target: &mut Message) -> bool {
        let slot = self.index(id).map(|index| &mut self.slots[index]);
        let Some(Slot { message: place @ Some(_), references: 1, arena_bytes, .. }) = slot else {
            return false;
        };
        if let Some(message) = place {
            self.bytes -= message.encoded_len() - *arena_bytes as usize;
            std::mem::swap(message, target);
        }
        *place = None;
        self.drop_empty_slots();
        true
    }

    pub fn oldest(&self) -> Option<MessageId> {
        self.slots.front().map(|slot| MessageId::new(self.first_sequence, slot.stored))
    }

    pub fn evict_oldest(&mut self) -> Option<Message> {
        self.vacate(0)
    }

    #[inline(always)]
    fn vacate(&mut self, index: usize) -> Option<Message> {
        let slot = self.slots.get_mut(index)?;
        self.bytes -= slot.message.as_ref()?.encoded_len() - slot.arena_bytes as usize;
        let message = slot.message.take();
        self.drop_empty_slots();
        message
    }

    #[inline(always)]
    fn drop_empty_slots(&mut self) {
        while let Some(empty) = self.slots.pop_front_if(|slot| slot.message.is_none()) {
            self.bytes -= size_of::<Slot>() + empty.arena_bytes as usize;
            self.first_sequence += 1;
        }
    }
}

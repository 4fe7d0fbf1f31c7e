//! The deliveries that a session has not settled, in the order of their tags.

use std::collections::VecDeque;

use leveret_model::{ConsumerId, DeliveryTag, QueueId, SessionId, TagRange, Time};

use crate::queue::level::Position;
use crate::queue::settlement::Delivered;

const IDLE_CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub tag: DeliveryTag,
    pub queue: QueueId,
    pub position: Position,
    pub size: u32,
    /// `None` for a `Get`.
    pub consumer: Option<ConsumerId>,
    /// These three are readings of the session's clock.
    pub delivered_at: Time,
    pub renewed_at: Time,
    pub deadline: Time,
    /// It has timed out, and its message has gone back. It uses credit until it is settled.
    pub is_late: bool,
}

impl Held {
    #[inline]
    pub fn in_queue(&self, session: SessionId) -> Delivered {
        Delivered { session, tag: self.tag, position: self.position, size: self.size }
    }
}

#[derive(Debug, Default)]
pub(super) struct Unacked {
    /// A settled delivery leaves a gap, so that settling one in the middle moves nothing.
    slots: VecDeque<(DeliveryTag, Option<Held>)>,
    len: usize,
}

impl Unacked {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn newest(&self) -> Option<&Held> {
        self.slots.back()?.1.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Held> {
        self.slots.iter().filter_map(|(_, delivery)| delivery.as_ref())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Held> {
        self.slots.iter_mut().filter_map(|(_, delivery)| delivery.as_mut())
    }

    pub fn get(&self, tag: DeliveryTag) -> Option<&Held> {
        self.index(tag).and_then(|index| self.slots[index].1.as_ref())
    }

    pub fn get_mut(&mut self, tag: DeliveryTag) -> Option<&mut Held> {
        self.index(tag).and_then(|index| self.slots[index].1.as_mut())
    }

    /// Its tag is higher than any before.
    #[inline]
    pub fn push(&mut self, delivery: Held) {
        self.slots.push_back((delivery.tag, Some(delivery)));
        self.len += 1;
    }

    #[inline]
    pub fn extend(&mut self, deliveries: impl ExactSizeIterator<Item = Held>) {
        self.len += deliveries.len();
        self.slots.extend(deliveries.map(|delivery| (delivery.tag, Some(delivery))));
    }

    /// Puts back deliveries that were taken.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = Held>) {
        self.slots.retain(|(_, delivery)| delivery.is_some());
        deliveries.for_each(|delivery| self.push(delivery));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }

    /// Moves the deliveries to `taken`. Fails with the tag, and takes nothing, if that is not held.
    #[inline]
    pub fn take(&mut self, range: TagRange, taken: &mut Vec<Held>) -> Result<(), DeliveryTag> {
        let before = taken.len();
        let slots = match range {
            TagRange::One(tag) => {
                let index = self.index(tag).ok_or(tag)?;
                taken.extend(self.slots[index].1.take());
                0
            }
            TagRange::Through(tag) => self.index(tag).ok_or(tag)? + 1,
            TagRange::All => self.slots.len(),
        };
        if slots > 0 {
            taken.extend(self.slots.drain(..slots).filter_map(|(_, delivery)| delivery));
        }
        self.len -= taken.len() - before;
        while self.slots.pop_front_if(|(_, delivery)| delivery.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + IDLE_CAPACITY {
            self.slots.retain(|(_, delivery)| delivery.is_some());
        }
        if self.slots.is_empty() {
            self.slots.shrink_to(IDLE_CAPACITY);
        }
        Ok(())
    }

    #[inline]
    fn index(&self, tag: DeliveryTag) -> Option<usize> {
        // Tags are usually consecutive, which spares the search.
        let guess = usize::try_from(tag.0.checked_sub(self.slots.front()?.0.0)?).ok()?;
        let index = match self.slots.get(guess) {
            Some((found, _)) if *found == tag => guess,
            _ => self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?,
        };
        self.slots[index].1.is_some().then_some(index)
    }
}

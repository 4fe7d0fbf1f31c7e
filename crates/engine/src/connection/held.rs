//! The deliveries that a channel has not settled, in the order of their tags.

use std::collections::VecDeque;

use crate::ids::{ConsumerId, QueueId, Time};
use crate::queue::level::Place;

const IDLE_CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Delivery {
    pub tag: u64,
    pub queue: QueueId,
    pub place: Place,
    pub size: u32,
    /// `None` for `basic.get`.
    pub consumer: Option<ConsumerId>,
    /// These three are readings of the connection's clock.
    pub delivered_at: Time,
    pub renewed_at: Time,
    pub deadline: Time,
    /// It has timed out, and its message has gone back. It keeps its prefetch slot until it is answered.
    pub is_late: bool,
}

impl Delivery {
    #[inline]
    pub fn new(
        tag: u64,
        queue: QueueId,
        place: Place,
        size: u32,
        consumer: Option<ConsumerId>,
        now: Time,
        timeout_ms: Option<u64>,
    ) -> Self {
        let deadline = timeout_ms.map_or(Time::NEVER, |ms| now.plus_ms(ms));
        Self {
            tag,
            queue,
            place,
            size,
            consumer,
            delivered_at: now,
            renewed_at: now,
            deadline,
            is_late: false,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Held {
    /// A settled delivery leaves a gap, so that settling one in the middle moves nothing.
    slots: VecDeque<(u64, Option<Delivery>)>,
    len: usize,
}

impl Held {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Delivery> {
        self.slots.iter().filter_map(|(_, delivery)| delivery.as_ref())
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Delivery> {
        self.slots.iter_mut().filter_map(|(_, delivery)| delivery.as_mut())
    }

    pub fn get_mut(&mut self, tag: u64) -> Option<&mut Delivery> {
        self.index(tag).and_then(|index| self.slots[index].1.as_mut())
    }

    /// Its tag is higher than any before.
    #[inline]
    pub fn push(&mut self, delivery: Delivery) {
        self.slots.push_back((delivery.tag, Some(delivery)));
        self.len += 1;
    }

    /// Puts back deliveries that were taken.
    pub fn restore(&mut self, deliveries: impl Iterator<Item = Delivery>) {
        self.slots.retain(|(_, delivery)| delivery.is_some());
        deliveries.for_each(|delivery| self.push(delivery));
        self.slots.make_contiguous().sort_by_key(|(tag, _)| *tag);
    }

    /// Moves the delivery with this tag to `taken`; with `multiple`, all before it too. Tag 0 with
    /// `multiple` means all. Returns false, and takes nothing, if the tag is not held.
    #[inline]
    pub fn take(&mut self, tag: u64, multiple: bool, taken: &mut Vec<Delivery>) -> bool {
        let before = taken.len();
        match (self.index(tag), multiple) {
            (Some(index), false) => taken.extend(self.slots[index].1.take()),
            (Some(index), true) => {
                taken.extend(self.slots.drain(..=index).filter_map(|(_, delivery)| delivery))
            }
            (None, true) if tag == 0 => {
                taken.extend(self.slots.drain(..).filter_map(|(_, delivery)| delivery))
            }
            (None, _) => return false,
        }
        self.len -= taken.len() - before;
        while self.slots.pop_front_if(|(_, delivery)| delivery.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + IDLE_CAPACITY {
            self.slots.retain(|(_, delivery)| delivery.is_some());
        }
        if self.slots.is_empty() {
            self.slots.shrink_to(IDLE_CAPACITY);
        }
        true
    }

    #[inline]
    fn index(&self, tag: u64) -> Option<usize> {
        // Tags are usually consecutive, which spares the search.
        let guess = usize::try_from(tag.checked_sub(self.slots.front()?.0)?).ok()?;
        let index = match self.slots.get(guess) {
            Some((found, _)) if *found == tag => guess,
            _ => self.slots.binary_search_by_key(&tag, |(tag, _)| *tag).ok()?,
        };
        self.slots[index].1.is_some().then_some(index)
    }
}

//! The deliveries that the client has still to settle. The engine's ranges span a session, and STOMP's cumulative ack
//! only a subscription, so the tags of each are kept here.

use std::collections::{BTreeMap, VecDeque};

use leveret_model::{DeliveryTag, Disposition, Error};

use crate::error::ErrorFrame;
use crate::requests::Requests;
use crate::subscriptions::SubscriptionNumber;

const IDLE_CAPACITY: usize = 8;

/// An ACK or a NACK.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ack {
    pub subscription: SubscriptionNumber,
    pub tag: DeliveryTag,
    /// It is also for the subscription's earlier deliveries.
    pub is_cumulative: bool,
    pub disposition: Disposition,
}

/// In ascending order. A settled one leaves a gap, but never at the front.
#[derive(Debug, Default)]
struct Tags {
    slots: VecDeque<Slot>,
    count: usize,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    tag: DeliveryTag,
    is_settled: bool,
}

impl Tags {
    #[inline]
    fn find(&self, tag: DeliveryTag) -> Option<usize> {
        if self.slots.front()?.tag == tag {
            return Some(0);
        }
        self.slots.binary_search_by_key(&tag, |slot| slot.tag).ok().filter(|&at| !self.slots[at].is_settled)
    }

    #[inline]
    fn close_gaps(&mut self) {
        while self.slots.pop_front_if(|slot| slot.is_settled).is_some() {}
        if self.slots.len() > 2 * self.count + IDLE_CAPACITY {
            self.slots.retain(|slot| !slot.is_settled);
        }
        if self.slots.is_empty() {
            self.slots.shrink_to(IDLE_CAPACITY);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Unacked {
    by_subscription: BTreeMap<SubscriptionNumber, Tags>,
    count: usize,
    /// Those that have ended, and whose deliveries are to go back to their queues.
    ended: Vec<SubscriptionNumber>,
}

impl Unacked {
    #[inline]
    pub fn extend(&mut self, subscription: SubscriptionNumber, delivered: impl Iterator<Item = DeliveryTag>) {
        let tags = self.by_subscription.entry(subscription).or_default();
        let before = tags.slots.len();
        tags.slots.extend(delivered.map(|tag| Slot { tag, is_settled: false }));
        tags.count += tags.slots.len() - before;
        self.count += tags.slots.len() - before;
    }

    #[inline]
    pub fn settle(&mut self, ack: Ack, requests: &mut Requests<'_>) -> Result<(), ErrorFrame> {
        let covers_all_before = self.by_subscription.get(&ack.subscription).is_some_and(|tags| {
            tags.count == self.count && (ack.is_cumulative || tags.find(ack.tag) == Some(0))
        });
        if covers_all_before {
            self.take(ack, drop)?;
            requests.settle_through(ack.tag, ack.disposition);
            Ok(())
        } else {
            self.take(ack, |tag| requests.settle_one(tag, ack.disposition))
        }
    }

    /// Gives each delivery that the ack is for to `taken`.
    #[inline]
    pub fn take(&mut self, ack: Ack, mut taken: impl FnMut(DeliveryTag)) -> Result<(), ErrorFrame> {
        let unknown =
            || ErrorFrame::of_engine(&Error::invalid(format!("unknown delivery tag {}", ack.tag.0)));
        let tags = self.by_subscription.get_mut(&ack.subscription).ok_or_else(unknown)?;
        let last = tags.find(ack.tag).ok_or_else(unknown)?;
        let first = if ack.is_cumulative { 0 } else { last };
        for slot in tags.slots.range_mut(first..=last).filter(|slot| !slot.is_settled) {
            slot.is_settled = true;
            tags.count -= 1;
            self.count -= 1;
            taken(slot.tag);
        }
        tags.close_gaps();
        Ok(())
    }

    pub fn end(&mut self, subscription: SubscriptionNumber) {
        if self.by_subscription.contains_key(&subscription) {
            self.ended.push(subscription);
        }
    }

    pub fn ended(&self) -> impl Iterator<Item = SubscriptionNumber> {
        self.ended.iter().copied()
    }

    pub fn release_ended(
        &mut self,
        is_due: impl Fn(SubscriptionNumber) -> bool,
        requests: &mut Requests<'_>,
    ) {
        for subscription in self.ended.extract_if(.., |it| is_due(*it)) {
            let tags = self.by_subscription.remove(&subscription).unwrap_or_default();
            let is_alone = tags.count == self.count;
            self.count -= tags.count;
            for slot in tags.slots.iter().filter(|slot| !slot.is_settled) {
                if is_alone {
                    requests.settle_through(slot.tag, Disposition::Released);
                } else {
                    requests.settle_one(slot.tag, Disposition::Released);
                }
            }
        }
    }
}

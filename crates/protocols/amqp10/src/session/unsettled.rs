//! The deliveries that the engine's session holds, and the settlements that it has yet to hear of.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use leveret_model::{DeliveryTag, Disposition, RequestHeader, SessionRequest, TagRange};

use crate::link::LinkId;
use crate::requests::Requests;
use crate::wire::state::TransactionId;

#[derive(Debug, Default)]
pub(super) struct Unsettled {
    /// Those that the client is to settle. A delivery id counts on here where it wraps on the wire.
    by_id: BTreeMap<u64, (DeliveryTag, LinkId)>,
    /// Those that have their outcomes in open transactions, and that the client has not settled.
    retired: BTreeMap<u64, TransactionId>,
    /// All tags that the engine holds, as ranges from a start to an end. They include those of deliveries that wait
    /// to be written, and those in transactions, which settling "all through a tag" must not reach.
    held_tags: BTreeMap<u64, u64>,
    settlements: Vec<(DeliveryTag, Disposition)>,
    /// The lowest and the highest id of those that have gone back with their links.
    released: Option<(u64, u64)>,
}

impl Unsettled {
    /// Tags rise.
    #[inline]
    pub fn hold(&mut self, DeliveryTag(tag): DeliveryTag) {
        match self.held_tags.last_entry() {
            Some(mut last) if *last.get() == tag => *last.get_mut() += 1,
            _ => _ = self.held_tags.insert(tag, tag + 1),
        }
    }

    pub fn holds_any(&self) -> bool {
        !self.held_tags.is_empty()
    }

    #[inline]
    pub fn await_client(&mut self, id: u64, tag: DeliveryTag, link: LinkId) {
        self.by_id.insert(id, (tag, link));
    }

    pub fn awaits_any(&self, ids: RangeInclusive<u64>) -> bool {
        self.by_id.range(ids).next().is_some()
    }

    /// Takes the first delivery in the range, and leaves it to the caller to settle.
    pub fn take(&mut self, ids: RangeInclusive<u64>) -> Option<(u64, DeliveryTag, LinkId)> {
        let (id, (tag, link)) = self.by_id.extract_if(ids, |_, _| true).next()?;
        Some((id, tag, link))
    }

    /// `each` hears of every delivery in the range before the engine does.
    #[inline]
    pub fn settle_range(
        &mut self,
        ids: RangeInclusive<u64>,
        disposition: Disposition,
        mut each: impl FnMut(u64, DeliveryTag),
    ) {
        for (id, (tag, _)) in self.by_id.extract_if(ids, |_, _| true) {
            each(id, tag);
            self.settlements.push((tag, disposition));
        }
    }

    pub fn retire(&mut self, id: u64, transaction: TransactionId) {
        self.retired.insert(id, transaction);
    }

    /// The transaction of each delivery in the range that has its outcome in one.
    pub fn retired_in(&self, ids: RangeInclusive<u64>) -> impl Iterator<Item = TransactionId> {
        self.retired.range(ids).map(|(_, &transaction)| transaction)
    }

    /// Returns whether there were any.
    #[inline]
    pub fn forget_retired(&mut self, ids: RangeInclusive<u64>) -> bool {
        !self.retired.is_empty() && self.retired.extract_if(ids, |_, _| true).count() > 0
    }

    pub fn release_link(&mut self, link: LinkId) {
        let of_link = self.by_id.extract_if(.., |_, delivery| delivery.1 == link);
        for (id, (tag, _)) in of_link {
            self.released = Some(self.released.map_or((id, id), |(low, high)| (low.min(id), high.max(id))));
            self.settlements.push((tag, Disposition::Released));
        }
    }

    /// Whether the range may name a delivery that has gone back with its link.
    pub fn may_name_released(&self, ids: RangeInclusive<u64>) -> bool {
        let Some((low, high)) = self.released else { return false };
        (low.max(*ids.start())..=high.min(*ids.end()))
            .any(|id| !self.by_id.contains_key(&id) && !self.retired.contains_key(&id))
    }

    #[inline]
    pub fn settle(&mut self, tag: DeliveryTag, disposition: Disposition) {
        self.settlements.push((tag, disposition));
    }

    /// The engine has settled these tags, up to `end`. They lie in one range.
    pub fn forget(&mut self, start: u64, end: u64) {
        let Some((&first, last)) = self.held_tags.range_mut(..=start).next_back() else { return };
        let old_end = *last;
        if first < start {
            *last = start.min(old_end)
        } else {
            _ = self.held_tags.remove(&first)
        }
        if end < old_end {
            self.held_tags.insert(end, old_end);
        }
    }

    #[inline]
    pub fn flush(&mut self, session: u16, requests: &mut Requests) {
        if !self.settlements.is_empty() {
            self.send_settlements(session, requests);
        }
    }

    /// Those before the first tag that is still held go as ranges.
    fn send_settlements(&mut self, session: u16, requests: &mut Requests) {
        let mut settlements = std::mem::take(&mut self.settlements);
        settlements.sort_unstable_by_key(|&(tag, _)| tag);
        for run in settlements.chunk_by(|one, next| one.0.0 + 1 == next.0.0) {
            self.forget(run[0].0.0, run[0].0.0 + run.len() as u64);
        }
        let first_held = self.held_tags.first_key_value().map_or(u64::MAX, |(&tag, _)| tag);
        let (oldest, others) = settlements.split_at(settlements.partition_point(|it| it.0.0 < first_held));
        let runs = oldest.chunk_by(|one, next| one.1 == next.1).filter_map(<[_]>::last);
        let ranges = runs.map(|&(tag, disposition)| (TagRange::Through(tag), disposition));
        let single = others.iter().map(|&(tag, disposition)| (TagRange::One(tag), disposition));
        // Were one refused, closing the session would give its messages back.
        let header = RequestHeader { session, ..RequestHeader::default() };
        for (range, disposition) in ranges.chain(single) {
            requests.push(header, SessionRequest::Settle(range, disposition));
        }
    }

    pub fn held_bytes(&self) -> usize {
        // A tree's nodes are about half full.
        2 * (self.by_id.len() * size_of::<(u64, DeliveryTag, LinkId)>()
            + self.held_tags.len() * size_of::<[u64; 2]>())
    }
}

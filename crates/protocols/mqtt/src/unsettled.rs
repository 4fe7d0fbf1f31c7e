//! The deliveries that the engine waits to have settled. It finds the acks in a row, which become one request.

use std::collections::VecDeque;

use leveret_model::{DeliveryTag, Disposition, SessionRequest, TagRange};

use crate::requests::{Purpose, Requests};

/// The room that an idle connection keeps in each of its lists.
pub(crate) const IDLE_CAPACITY: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Unsettled {
    /// In rising order, each with whether it is still unsettled. The first is.
    tags: VecDeque<(DeliveryTag, bool)>,
    count: usize,
}

impl Unsettled {
    #[inline]
    pub fn push(&mut self, tag: DeliveryTag) {
        self.tags.push_back((tag, true));
        self.count += 1;
    }

    #[inline]
    pub fn settle(&mut self, tag: DeliveryTag, disposition: Disposition, requests: &mut Requests) {
        if disposition == Disposition::Accepted && self.tags.front() == Some(&(tag, true)) {
            requests.accept_through(tag);
        } else {
            requests.send(Purpose::None, SessionRequest::Settle(TagRange::One(tag), disposition));
        }
        self.remove(tag);
    }

    /// For a delivery that another request settles.
    #[inline]
    pub fn remove(&mut self, tag: DeliveryTag) {
        let is_first = self.tags.front().is_some_and(|first| first.0 == tag);
        let Ok(index) = (if is_first { Ok(0) } else { self.tags.binary_search_by_key(&tag, |it| it.0) })
        else {
            return;
        };
        self.count -= usize::from(std::mem::take(&mut self.tags[index].1));
        while self.tags.pop_front_if(|(_, is_unsettled)| !*is_unsettled).is_some() {}
        if self.tags.len() > 2 * self.count + IDLE_CAPACITY {
            self.tags.retain(|(_, is_unsettled)| *is_unsettled);
        }
        if self.count == 0 {
            self.tags.shrink_to(IDLE_CAPACITY);
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.tags.len() * size_of::<(DeliveryTag, bool)>()
    }
}

//! The publishes that the engine has not confirmed yet, in their order.

use std::collections::VecDeque;

use crate::fault::Fault;
use crate::link::{Head, LinkId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Published {
    pub link: LinkId,
    pub delivery_id: u32,
    pub is_settled: bool,
    pub settles_second: bool,
    tag_bytes: u8,
}

#[derive(Debug, Default)]
pub(super) struct Unconfirmed {
    publishes: VecDeque<Published>,
    /// The delivery tags that an error would have to name, one after another.
    tags: VecDeque<u8>,
    /// Why the engine has refused the publish whose confirm comes next.
    pub refusal: Option<Fault>,
}

impl Unconfirmed {
    #[inline]
    pub fn push(&mut self, link: LinkId, head: &Head, keeps_tag: bool) {
        let tag = if keeps_tag { head.tag() } else { &[] };
        self.tags.extend(tag);
        let &Head { delivery_id, is_settled, settles_second, .. } = head;
        self.publishes.push_back(Published {
            link,
            delivery_id,
            is_settled,
            settles_second,
            tag_bytes: tag.len() as u8,
        });
    }

    /// `tag` gets its delivery tag, if that was kept.
    #[inline]
    pub fn pop(&mut self, tag: &mut Vec<u8>) -> Option<Published> {
        let published = self.publishes.pop_front()?;
        tag.clear();
        if published.tag_bytes > 0 {
            tag.extend(self.tags.drain(..usize::from(published.tag_bytes)));
        }
        if self.publishes.is_empty() {
            (self.publishes, self.tags) = Default::default();
        }
        Some(published)
    }

    pub fn held_bytes(&self) -> usize {
        self.publishes.capacity() * size_of::<Published>() + self.tags.capacity()
    }
}

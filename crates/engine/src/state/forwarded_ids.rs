//! The messages that links have brought, and that their sources may still deliver again.
//!
//! A link has each id forgotten as soon as its source's ack is durable. Only a break leaves some behind.

use std::collections::{BTreeMap, BTreeSet};

use leveret_model::SourceId;

use crate::journal::record::{Change, LinkKey};

/// The ids of all links together take about 8 MiB at most.
const MAX_IDS: usize = 1 << 18;
const MAX_LINKS: usize = 1 << 12;

#[derive(Debug, Default)]
pub(crate) struct ForwardedIds {
    /// No set is empty.
    by_link: BTreeMap<LinkKey, BTreeSet<SourceId>>,
    count: usize,
}

impl ForwardedIds {
    pub fn contains(&self, link: LinkKey, id: SourceId) -> bool {
        self.by_link.get(&link).is_some_and(|ids| ids.contains(&id))
    }

    pub fn newest(&self, link: LinkKey) -> Option<SourceId> {
        self.by_link.get(&link)?.last().copied()
    }

    pub fn add(&mut self, link: LinkKey, ids: Vec<SourceId>) {
        for id in ids {
            self.count += usize::from(self.by_link.entry(link).or_default().insert(id));
        }
    }

    pub fn remove(&mut self, link: LinkKey, ids: &[SourceId]) {
        let Some(kept) = self.by_link.get_mut(&link) else { return };
        self.count -= ids.iter().filter(|id| kept.remove(id)).count();
        if kept.is_empty() {
            self.by_link.remove(&link);
        }
    }

    /// What to forget when a limit is passed: the older half of the largest set, or the links that have been silent
    /// longest. That can cost a duplicate, but never a message.
    pub fn excess(&self) -> Vec<Change> {
        let forget = |link, ids: &BTreeSet<SourceId>, count| {
            Change::LinkForgot(link, ids.iter().copied().take(count).collect())
        };
        if self.count > MAX_IDS {
            let largest = self.by_link.iter().max_by_key(|(_, ids)| ids.len());
            largest.map(|(&link, ids)| forget(link, ids, ids.len() / 2)).into_iter().collect()
        } else if self.by_link.len() > MAX_LINKS {
            let mut links: Vec<_> = self.by_link.iter().collect();
            links.sort_by_key(|(_, ids)| ids.last());
            links.into_iter().take(MAX_LINKS / 8).map(|(&link, ids)| forget(link, ids, ids.len())).collect()
        } else {
            Vec::new()
        }
    }

    pub fn as_changes(&self) -> impl Iterator<Item = Change> {
        self.by_link.iter().map(|(&link, ids)| Change::LinkForwarded(link, ids.iter().copied().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(range: std::ops::Range<usize>) -> Vec<SourceId> {
        range.map(|number| SourceId { arrival_ms: number as u64, number: 0 }).collect()
    }

    fn trim(all: &mut ForwardedIds) {
        for change in all.excess() {
            let Change::LinkForgot(link, ids) = change else { panic!("{change:?}") };
            all.remove(link, &ids);
        }
    }

    #[test]
    fn a_link_that_never_has_ids_forgotten_loses_its_own_oldest() {
        let (mut all, modest, greedy) = (ForwardedIds::default(), LinkKey(1), LinkKey(2));
        all.add(modest, ids(0..10));
        all.add(greedy, ids(0..MAX_IDS));
        trim(&mut all);
        assert_eq!(all.count, 10 + MAX_IDS / 2);
        assert!(all.contains(modest, ids(0..1)[0]) && !all.contains(greedy, ids(0..1)[0]));
        assert!(all.contains(greedy, ids(MAX_IDS - 1..MAX_IDS)[0]));
    }

    #[test]
    fn of_too_many_links_those_with_the_oldest_messages_go() {
        let mut all = ForwardedIds::default();
        (0..=MAX_LINKS).for_each(|link| all.add(LinkKey(link as u64), ids(link..link + 1)));
        trim(&mut all);
        assert_eq!(all.by_link.keys().next(), Some(&LinkKey(MAX_LINKS as u64 / 8)));
    }
}

//! The messages of a queue, as ids. This is what the journal and the checkpoints keep of it.
//!
//! `apply` and `purge` are the only durable changes, and serve the live core and replay alike. Whether a
//! message is ready or unacked is not durable: after a restart all are ready.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::id_set::IdSet;
use crate::ids::{MessageId, Time};
use crate::record::{DeathReason, Event, Spared};

/// Messages and the bytes of their bodies: all of them, and those that are in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Tally {
    #[cbor(skip)]
    pub count: u64,
    #[cbor(skip)]
    pub bytes: u64,
    #[n(0)]
    pub stored_count: u64,
    #[n(1)]
    pub stored_bytes: u64,
}

impl Tally {
    fn all_stored(count: u64, bytes: u64) -> Self {
        Self { count, bytes, stored_count: count, stored_bytes: bytes }
    }

    #[inline]
    fn add(&mut self, id: MessageId, size: u32) {
        let stored = u64::from(id.is_stored());
        self.count += 1;
        self.bytes += u64::from(size);
        self.stored_count += stored;
        self.stored_bytes += stored * u64::from(size);
    }

    /// A damaged message leaves with a size of zero, its own being unreadable. Its bytes are written
    /// off when the last message leaves.
    #[inline]
    fn subtract(&mut self, id: MessageId, size: u32) {
        let stored = u64::from(id.is_stored());
        self.count -= 1;
        self.stored_count -= stored;
        self.bytes = if self.count == 0 { 0 } else { self.bytes - u64::from(size) };
        self.stored_bytes =
            if self.stored_count == 0 { 0 } else { self.stored_bytes - stored * u64::from(size) };
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.stored_count += other.stored_count;
        self.stored_bytes += other.stored_bytes;
    }
}

/// The messages of one priority.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Level {
    #[n(0)]
    pub priority: u8,
    #[n(1)]
    ready: IdSet,
    #[n(2)]
    unacked: IdSet,
    /// The journal's word on `delivered`, which runs ahead of it.
    #[n(3)]
    mark: MessageId,
    /// The highest id that may have been delivered.
    #[cbor(skip)]
    pub delivered: MessageId,
    /// When the message that was last seen at the head expires, so that it need not be read again.
    #[cbor(skip)]
    pub head_deadline: Option<(MessageId, Time)>,
}

impl Level {
    #[inline]
    pub fn head(&self) -> Option<Place> {
        self.ready.first().map(|id| Place { id, level: self.priority })
    }

    pub fn head_if_possibly_expired(&self, now: Time) -> Option<MessageId> {
        self.ready
            .first()
            .filter(|&head| self.head_deadline.is_none_or(|(known, at)| known != head || at <= now))
    }

    pub fn mark(&self) -> MessageId {
        self.mark
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub id: MessageId,
    pub level: u8,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Contents {
    /// The levels that have had a message, highest priority first.
    #[n(0)]
    levels: Vec<Level>,
    #[n(1)]
    ready: Tally,
    #[n(2)]
    unacked: Tally,
    /// The messages that have failed, by how often.
    #[n(3)]
    failures: BTreeMap<u32, IdSet>,
    #[n(4)]
    condemned: BTreeMap<DeathReason, IdSet>,
    /// Whether a message with a time to live of its own has come since the queue was last empty.
    #[n(5)]
    has_ttls: bool,
}

impl Contents {
    pub fn ready(&self) -> Tally {
        self.ready
    }

    pub fn unacked(&self) -> Tally {
        self.unacked
    }

    pub fn has_ttls(&self) -> bool {
        self.has_ttls
    }

    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    #[inline]
    pub fn level(&mut self, priority: u8) -> &mut Level {
        let index =
            self.levels.binary_search_by(|level| priority.cmp(&level.priority)).unwrap_or_else(|index| {
                self.levels.reserve_exact(1);
                self.levels.insert(index, Level { priority, ..Level::default() });
                index
            });
        &mut self.levels[index]
    }

    /// The next message to deliver.
    #[inline]
    pub fn head(&self) -> Option<Place> {
        self.levels.iter().find_map(Level::head)
    }

    /// The ready messages, in the order of delivery.
    pub fn ready_ids(&self) -> impl Iterator<Item = MessageId> {
        self.levels.iter().flat_map(|level| level.ready.iter())
    }

    /// The ready messages that are delivered later than `last`.
    pub fn ready_after(&self, last: Option<Place>) -> impl Iterator<Item = Place> {
        let levels =
            self.levels.iter().filter(move |level| last.is_none_or(|last| level.priority <= last.level));
        levels.flat_map(move |level| {
            let first = last.filter(|last| last.level == level.priority).map_or(0, |last| last.id.0 + 1);
            level.ready.iter_from(MessageId(first)).map(|id| Place { id, level: level.priority })
        })
    }

    pub fn oldest_ready(&self) -> Option<MessageId> {
        self.levels.iter().filter_map(|level| level.ready.first()).min()
    }

    pub fn oldest_unacked(&self) -> Option<MessageId> {
        self.levels.iter().filter_map(|level| level.unacked.first()).min()
    }

    pub fn forget_deadlines(&mut self) {
        self.levels.iter_mut().for_each(|level| level.head_deadline = None);
    }

    pub fn ready_place(&self, id: MessageId) -> Option<Place> {
        self.levels
            .iter()
            .find(|level| level.ready.contains(id))
            .map(|level| Place { id, level: level.priority })
    }

    pub fn condemned(&self) -> impl Iterator<Item = (MessageId, DeathReason)> {
        self.condemned.iter().flat_map(|(&reason, ids)| ids.iter().map(move |id| (id, reason)))
    }

    pub fn death_reason(&self, id: MessageId) -> Option<DeathReason> {
        self.condemned.iter().find(|(_, ids)| ids.contains(id)).map(|(&reason, _)| reason)
    }

    pub fn has_condemned(&self) -> bool {
        !self.condemned.is_empty()
    }

    #[inline]
    pub fn failure_count(&self, id: MessageId) -> u32 {
        self.failures.iter().find(|(_, ids)| ids.contains(id)).map_or(0, |(&count, _)| count)
    }

    pub fn id_sets(&self) -> impl Iterator<Item = &IdSet> {
        self.levels.iter().flat_map(|level| [&level.ready, &level.unacked]).chain(self.condemned.values())
    }

    /// Returns false if the event cannot have happened to this queue.
    #[inline]
    #[must_use]
    pub fn apply(&mut self, id: MessageId, event: Event) -> bool {
        match event {
            Event::Arrived { level, size, has_ttl } => {
                self.has_ttls = has_ttl || (self.has_ttls && self.ready.count + self.unacked.count > 0);
                self.ready.add(id, size);
                self.level(level).ready.insert(id)
            }
            Event::Left { level, size } => {
                let level = self.level(level);
                if level.unacked.remove(id) {
                    self.unacked.subtract(id, size);
                } else if level.ready.remove(id) {
                    self.ready.subtract(id, size);
                } else {
                    return false;
                }
                self.forget_failures(id);
                true
            }
            Event::Condemned(reason) => self.condemned.entry(reason).or_default().insert(id),
            Event::Buried(reason) => {
                let found = self.condemned.get_mut(&reason).is_some_and(|ids| ids.remove(id));
                self.condemned.retain(|_, ids| !ids.is_empty());
                found
            }
            Event::Failed { count } => {
                self.forget_failures(id);
                self.failures.entry(count).or_default().insert(id)
            }
            Event::Marked { level } => {
                self.level(level).mark = id;
                true
            }
        }
    }

    #[inline]
    fn forget_failures(&mut self, id: MessageId) {
        if !self.failures.is_empty() {
            self.failures.retain(|_, ids| !(ids.remove(id) && ids.is_empty()));
        }
    }

    /// Makes a ready message unacked.
    #[inline]
    pub fn hold(&mut self, Place { id, level }: Place, size: u32) {
        let level = self.level(level);
        assert!(level.ready.remove(id) && level.unacked.insert(id), "only a ready message is delivered");
        self.ready.subtract(id, size);
        self.unacked.add(id, size);
    }

    /// Makes an unacked message ready, in its old place.
    pub fn requeue(&mut self, Place { id, level }: Place, size: u32) {
        let level = self.level(level);
        assert!(level.unacked.remove(id) && level.ready.insert(id), "only an unacked message is requeued");
        self.unacked.subtract(id, size);
        self.ready.add(id, size);
    }

    pub fn spared_by_purge(&self) -> Spared {
        let by_level = self.levels.iter().map(|level| (level.priority, level.unacked.clone())).collect();
        Spared { by_level, stored_bytes: self.unacked.stored_bytes }
    }

    /// Returns the sets that were ready. In replay, which has nothing unacked, the spared stay ready.
    pub fn purge(&mut self, spared: Spared) -> Vec<IdSet> {
        let removed = self.levels.iter_mut().map(|level| std::mem::take(&mut level.ready)).collect();
        self.ready = Tally::default();
        if !self.failures.is_empty() {
            let mut failures = BTreeMap::<u32, IdSet>::new();
            for id in spared.by_level.iter().flat_map(|(_, ids)| ids.iter()) {
                if let count @ 1.. = self.failure_count(id) {
                    failures.entry(count).or_default().insert(id);
                }
            }
            self.failures = failures;
        }
        if self.unacked.count == 0 {
            let count = spared.by_level.iter().map(|(_, ids)| ids.len() as u64).sum();
            self.ready = Tally::all_stored(count, spared.stored_bytes);
            spared.by_level.into_iter().for_each(|(priority, ids)| self.level(priority).ready = ids);
        }
        removed
    }

    /// Drops all but the condemned messages, and returns the sets.
    pub fn clear(&mut self) -> Vec<IdSet> {
        let condemned = std::mem::take(&mut self.condemned);
        let old = std::mem::replace(self, Self { condemned, ..Self::default() });
        old.levels.into_iter().flat_map(|level| [level.ready, level.unacked]).collect()
    }

    /// Completes what a checkpoint gave: the transient messages are gone, and the unacked are ready.
    pub fn restore(&mut self) {
        let (ready, unacked) = (self.ready, std::mem::take(&mut self.unacked));
        self.ready = Tally::all_stored(
            ready.stored_count + unacked.stored_count,
            ready.stored_bytes + unacked.stored_bytes,
        );
        for level in &mut self.levels {
            for id in std::mem::take(&mut level.unacked).iter() {
                level.ready.insert(id);
            }
        }
        self.failures.retain(|_, ids| !ids.is_empty());
        self.condemned.retain(|_, ids| !ids.is_empty());
    }

    /// After a restart, any message up to the mark may have been delivered.
    pub fn presume_delivered(&mut self, newest: MessageId) {
        self.levels.iter_mut().for_each(|level| level.delivered = level.mark.min(newest));
    }

    /// Checks that the counts match the sets.
    pub fn audit(&self) {
        let count =
            |set: fn(&Level) -> &IdSet| self.levels.iter().map(|level| set(level).len() as u64).sum::<u64>();
        assert_eq!((self.ready.count, self.unacked.count), (count(|it| &it.ready), count(|it| &it.unacked)));
        for id in self.failures.values().flat_map(IdSet::iter) {
            assert!(self.id_sets().any(|ids| ids.contains(id)), "{id:?} has left, and still has failures");
        }
    }
}

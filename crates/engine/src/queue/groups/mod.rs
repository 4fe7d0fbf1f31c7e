//! Order per key. Of the messages that share a key, only the first may be delivered, until it leaves.
//!
//! A checkpoint has an image of the groups. Messages that it lacks are read again after a start, in
//! their order of arrival. Keys are hashes: two that collide only wait for each other.

pub(crate) mod group;
pub(crate) mod head;
pub(crate) mod image;

use hashbrown::HashTable;
use leveret_model::{BatchNumber, Envelope, MessageId, MessageState};

use self::group::Group;
use self::image::Restoration;
use super::contents::Contents;
use super::level;
use super::level::Position;
use crate::catalog::arguments::group_by::GroupBy;
use crate::journal::batches::PendingBatches;
use crate::journal::features::EnabledSince;
use crate::journal::id_set::IdSet;
use crate::journal::record::QueueEvent;
use crate::storage::index::key::Salt;

/// Room for this many groups is kept while there are none.
const IDLE_CAPACITY: usize = 4096;

fn scatter(id: MessageId) -> u64 {
    id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

#[derive(Debug)]
pub(crate) struct Groups {
    by: GroupBy,
    enabled: EnabledSince,
    salt: Salt,
    /// While the queue is being read: the last message that has been sorted.
    sorted_through: Option<MessageId>,
    /// It comes before the reading.
    restoration: Option<Restoration>,
    /// The ready messages that may be delivered, highest priority first.
    free: Vec<(u8, IdSet)>,
    /// The messages that may have been delivered before. Groups overtake each other, so no mark can tell.
    returned: IdSet,
    /// The last removal during the sorting, which may be that of a group's earlier message.
    awaited_by_unsorted: BatchNumber,
    groups: Vec<Group>,
    vacant: Vec<u32>,
    // Positions in `groups`. With a million groups, maps would take four times the room.
    by_key: HashTable<u32>,
    by_first: HashTable<u32>,
}

impl Groups {
    pub fn new(by: GroupBy, enabled: EnabledSince, salt: Salt) -> Self {
        let (free, returned, awaited_by_unsorted, groups, vacant, by_key, by_first) = Default::default();
        Self {
            by,
            enabled,
            salt,
            sorted_through: Some(MessageId(0)),
            restoration: None,
            free,
            returned,
            awaited_by_unsorted,
            groups,
            vacant,
            by_key,
            by_first,
        }
    }

    pub fn by(&self) -> &GroupBy {
        &self.by
    }

    pub fn sorted_through(&self) -> Option<MessageId> {
        self.sorted_through
    }

    #[inline]
    pub fn is_sorting(&self) -> bool {
        self.sorted_through.is_some()
    }

    pub fn finish_sorting(&mut self) {
        self.sorted_through = None;
    }

    /// Follows an event that `contents` has just applied. `journal` is there if the event was journalled.
    #[inline(never)]
    pub fn follow(
        &mut self,
        contents: &Contents,
        mut journal: Option<&mut PendingBatches>,
        id: MessageId,
        event: QueueEvent,
    ) {
        match event {
            QueueEvent::Left { level, .. } | QueueEvent::LeftWithAction { level, .. } => {
                let batch = || journal.as_mut().map(|journal| journal.await_all()).unwrap_or_default();
                self.left(Position { id, level }, contents, batch);
            }
            QueueEvent::Woke { level, .. } => self.requeue(Position { id, level }),
            _ => {}
        }
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn free_count(&self) -> u64 {
        self.free.iter().map(|(_, ids)| ids.len() as u64).sum()
    }

    #[inline]
    pub fn next(&self) -> Option<Position> {
        self.free.iter().find_map(|&(level, ref ids)| Some(Position { id: ids.first()?, level }))
    }

    pub fn free_after(&self, last: Option<Position>) -> impl Iterator<Item = Position> {
        level::positions_after(self.free.iter().map(|(level, ids)| (*level, ids)), last)
    }

    /// Whether the ready message is known to wait for an earlier one of its group.
    pub fn blocks(&self, position: Position) -> bool {
        self.has_sorted(position.id) && !self.free.iter().any(|(_, ids)| ids.contains(position.id))
    }

    /// Whether sorting the message takes its body.
    pub fn covers(&self, id: MessageId) -> bool {
        self.enabled.covers(id)
    }

    fn has_sorted(&self, id: MessageId) -> bool {
        self.sorted_through.is_none_or(|last| id <= last)
    }

    fn free_set(&mut self, priority: u8) -> &mut IdSet {
        let index = self.free.binary_search_by(|(level, _)| priority.cmp(level)).unwrap_or_else(|index| {
            self.free.insert(index, (priority, IdSet::default()));
            index
        });
        &mut self.free[index].1
    }

    fn key(&self, envelope: &Envelope<'_>) -> Option<u64> {
        Some(self.salt.hash(0, &self.by.key(envelope)?).0)
    }

    /// Takes the messages in their order of arrival. One without an envelope is in no group.
    #[inline]
    pub fn sort(
        &mut self,
        position: Position,
        state: MessageState,
        envelope: Option<&Envelope<'_>>,
        contents: &Contents,
    ) {
        self.sorted_through = self.sorted_through.map(|_| position.id);
        if let Some(key) = envelope.and_then(|envelope| self.key(envelope)) {
            match self.by_key.find(key, |&index| self.groups[index as usize].key == key) {
                None => self.start_group(key, position.id),
                Some(&index) if state == MessageState::Ready => {
                    return self.groups[index as usize].push(position.id);
                }
                // It went out under another rule, and cannot be put behind anything.
                Some(_) => {}
            }
        }
        self.unblock(position, state, contents);
    }

    fn start_group(&mut self, key: u64, first: MessageId) {
        self.insert(Group { key, first, last: first, ..Group::default() });
    }

    fn insert(&mut self, group: Group) {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.groups.push(Group::default());
            self.groups.len() as u32 - 1
        });
        let key = group.key;
        self.groups[index as usize] = Group { awaits: self.awaited_by_unsorted, ..group };
        self.by_key.insert_unique(key, index, |&index| self.groups[index as usize].key);
        self.list_first(index);
    }

    fn list_first(&mut self, index: u32) {
        let hash = |&index: &u32| scatter(self.groups[index as usize].first);
        self.by_first.insert_unique(hash(&index), index, hash);
    }

    #[inline]
    fn free(&mut self, position: Position) {
        self.free_set(position.level).insert(position.id);
    }

    /// A message that was delivered has become ready again.
    pub fn requeue(&mut self, position: Position) {
        if self.has_sorted(position.id) {
            self.free(position);
            self.returned.insert(position.id);
        }
    }

    #[inline]
    pub fn has_returned(&self, id: MessageId) -> bool {
        self.returned.contains(id)
    }

    /// The message is being delivered.
    #[inline]
    pub fn take(&mut self, position: Position) {
        self.free_set(position.level).remove(position.id);
        self.returned.remove(position.id);
    }

    /// The batch that a delivery of this message must wait for, lest a crash bring back the one before it.
    #[inline]
    pub fn awaited_by(&self, id: MessageId) -> BatchNumber {
        self.led_by(id).map(|group| group.awaits).unwrap_or_default()
    }

    /// Whether other messages have queued up behind this one.
    pub fn has_followers(&self, id: MessageId) -> bool {
        self.led_by(id).is_some_and(|group| !group.unused_steps().is_empty())
    }

    #[inline]
    fn led_by(&self, id: MessageId) -> Option<&Group> {
        let index = self.by_first.find(scatter(id), |&index| self.groups[index as usize].first == id)?;
        Some(&self.groups[*index as usize])
    }

    /// The message has left `contents`, in the batch that `batch` gives.
    #[inline]
    fn left(&mut self, position: Position, contents: &Contents, mut batch: impl FnMut() -> BatchNumber) {
        self.take(position);
        if self.sorted_through.is_some() {
            self.awaited_by_unsorted = self.awaited_by_unsorted.max(batch());
        }
        let is_its_group = |&index: &u32| self.groups[index as usize].first == position.id;
        let Ok(entry) = self.by_first.find_entry(scatter(position.id), is_its_group) else { return };
        let (index, _) = entry.remove();
        let group = &mut self.groups[index as usize];
        let Some((next, state)) = group.advance(contents) else {
            return self.dissolve(index);
        };
        group.awaits = group.awaits.max(batch());
        self.list_first(index);
        if state == MessageState::Ready {
            self.free(next);
        }
    }

    fn dissolve(&mut self, index: u32) {
        let Group { key, .. } = std::mem::take(&mut self.groups[index as usize]);
        self.by_key.find_entry(key, |&other| other == index).expect("a group is listed").remove();
        self.vacant.push(index);
        if self.by_key.is_empty() && self.groups.len() > IDLE_CAPACITY {
            (self.groups, self.vacant, self.by_key, self.by_first) = Default::default();
        }
    }

    /// A purge has taken all but the unacked messages, each of which still holds its group.
    pub fn purged(&mut self, contents: &Contents) {
        let (groups, by_first) = (std::mem::take(&mut self.groups), std::mem::take(&mut self.by_first));
        (self.free, self.returned, self.vacant, self.by_key) = Default::default();
        for Position { id, .. } in contents.positions_after(MessageState::Unacked, None) {
            if let Some(&index) = by_first.find(scatter(id), |&index| groups[index as usize].first == id) {
                self.start_group(groups[index as usize].key, id);
            }
        }
    }

    /// Checks that only ready messages are free, and that every group's first message is in the queue.
    pub fn check_invariants(&self, contents: &Contents) {
        for position in self.free_after(None) {
            assert_eq!(contents.locate(position.id), Some((position, MessageState::Ready)));
        }
        for group in
            self.by_key.iter().filter(|_| !self.is_restoring()).map(|&index| &self.groups[index as usize])
        {
            let (position, state) =
                contents.locate(group.first).expect("a group moves on when its first leaves");
            assert!(state != MessageState::Ready || !self.blocks(position), "{position:?} waits for nothing");
        }
    }
}

//! Order per key. Of the messages that share a key, only the first may be delivered, until it leaves.
//!
//! A checkpoint has an image of the groups. Messages that it lacks are read again after a start, in
//! their order of arrival. Keys are hashes: two that collide only wait for each other.

mod group;
mod image;

use std::borrow::Cow;

use hashbrown::HashTable;
use leveret_amqp091::Value;
use minicbor::{Decode, Encode};

use self::group::Group;
pub(crate) use self::image::Image;
use self::image::Restoration;
use super::contents::Contents;
use super::level::{self, MessageState, Place};
use crate::id_set::IdSet;
use crate::ids::{BatchNumber, MessageId};
use crate::message::Envelope;
use crate::name::Name;
use crate::queue::eras::Era;
use crate::rows::Salt;

/// Room for this many groups is kept while there are none.
const IDLE_CAPACITY: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum GroupBy {
    #[n(0)]
    RoutingKey,
    #[n(1)]
    Header(#[n(0)] Name),
}

impl GroupBy {
    pub fn parse(value: Value<'_>) -> Option<Self> {
        match value.as_text()? {
            b"routing-key" => Some(Self::RoutingKey),
            text => text
                .strip_prefix(b"header:")
                .filter(|name| !name.is_empty())
                .map(|it| Self::Header(it.into())),
        }
    }

    /// `None` for a message of no group.
    #[inline]
    pub fn key<'a>(&self, envelope: &Envelope<'a>) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::RoutingKey => (!envelope.routing_key.is_empty()).then(|| envelope.routing_key.into()),
            Self::Header(name) => envelope.header_as_key(name),
        }
    }
}

fn scatter(id: MessageId) -> u64 {
    id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

#[derive(Debug)]
pub(crate) struct Groups {
    pub by: GroupBy,
    era: Era,
    salt: Salt,
    /// While the queue is being read: the last message that has been sorted.
    pub sorted_through: Option<MessageId>,
    /// It comes before the reading.
    restoration: Option<Restoration>,
    /// The ready messages that may be delivered, highest priority first.
    free: Vec<(u8, IdSet)>,
    /// The messages that may have been delivered before. Groups overtake each other, so no mark can tell.
    returned: IdSet,
    /// The last departure during the sorting, which may be that of a group's earlier message.
    awaited_by_unsorted: BatchNumber,
    groups: Vec<Group>,
    vacant: Vec<u32>,
    // Positions in `groups`. With a million groups, maps would take four times the room.
    by_key: HashTable<u32>,
    by_first: HashTable<u32>,
}

impl Groups {
    pub fn new(by: GroupBy, era: Era, salt: Salt) -> Self {
        let (free, returned, awaited_by_unsorted, groups, vacant, by_key, by_first) = Default::default();
        Self {
            by,
            era,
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

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn free_count(&self) -> u64 {
        self.free.iter().map(|(_, ids)| ids.len() as u64).sum()
    }

    #[inline]
    pub fn next(&self) -> Option<Place> {
        self.free.iter().find_map(|&(level, ref ids)| Some(Place { id: ids.first()?, level }))
    }

    pub fn free_after(&self, last: Option<Place>) -> impl Iterator<Item = Place> {
        level::places_after(self.free.iter().map(|(level, ids)| (*level, ids)), last)
    }

    /// Whether the ready message is known to wait for an earlier one of its group.
    pub fn blocks(&self, place: Place) -> bool {
        self.has_sorted(place.id) && !self.free.iter().any(|(_, ids)| ids.contains(place.id))
    }

    /// Whether sorting the message takes its body.
    pub fn covers(&self, id: MessageId) -> bool {
        self.era.covers(id)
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
        place: Place,
        state: MessageState,
        envelope: Option<&Envelope<'_>>,
        contents: &Contents,
    ) {
        self.sorted_through = self.sorted_through.map(|_| place.id);
        if let Some(key) = envelope.and_then(|envelope| self.key(envelope)) {
            match self.by_key.find(key, |&index| self.groups[index as usize].key == key) {
                None => self.found(key, place.id),
                Some(&index) if state == MessageState::Ready => {
                    return self.groups[index as usize].push(place.id);
                }
                // It went out under another rule, and cannot be put behind anything.
                Some(_) => {}
            }
        }
        self.unblock(place, state, contents);
    }

    fn found(&mut self, key: u64, first: MessageId) {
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
    fn free(&mut self, place: Place) {
        self.free_set(place.level).insert(place.id);
    }

    /// A message that was delivered has become ready again.
    pub fn give_back(&mut self, place: Place) {
        if self.has_sorted(place.id) {
            self.free(place);
            self.returned.insert(place.id);
        }
    }

    #[inline]
    pub fn has_returned(&self, id: MessageId) -> bool {
        self.returned.contains(id)
    }

    /// The message is being delivered.
    #[inline]
    pub fn take(&mut self, place: Place) {
        self.free_set(place.level).remove(place.id);
        self.returned.remove(place.id);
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

    /// The message has left `contents`, in the batch that `stamp` gives.
    #[inline]
    pub fn left(&mut self, place: Place, contents: &Contents, mut stamp: impl FnMut() -> BatchNumber) {
        self.take(place);
        if self.sorted_through.is_some() {
            self.awaited_by_unsorted = self.awaited_by_unsorted.max(stamp());
        }
        let is_its_group = |&index: &u32| self.groups[index as usize].first == place.id;
        let Ok(entry) = self.by_first.find_entry(scatter(place.id), is_its_group) else { return };
        let (index, _) = entry.remove();
        let group = &mut self.groups[index as usize];
        let Some((next, state)) = group.advance(contents) else {
            return self.dissolve(index);
        };
        group.awaits = group.awaits.max(stamp());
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
        for Place { id, .. } in contents.places_after(MessageState::Unacked, None) {
            if let Some(&index) = by_first.find(scatter(id), |&index| groups[index as usize].first == id) {
                self.found(groups[index as usize].key, id);
            }
        }
    }

    /// Checks that only ready messages are free, and that every group's first message is in the queue.
    pub fn audit(&self, contents: &Contents) {
        for place in self.free_after(None) {
            assert_eq!(contents.locate(place.id), Some((place, MessageState::Ready)));
        }
        for group in
            self.by_key.iter().filter(|_| !self.is_restoring()).map(|&index| &self.groups[index as usize])
        {
            let (place, state) =
                contents.locate(group.first).expect("a group moves on when its first leaves");
            assert!(state != MessageState::Ready || !self.blocks(place), "{place:?} waits for nothing");
        }
    }
}

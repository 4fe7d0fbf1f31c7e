//! A queue's groups in a checkpoint, and the way back from there.
//!
//! An image says which group each message was in. It does not matter that some have left since, and the
//! messages that came later are read again, so the journal needs no record of groups.

use hashbrown::HashTable;
use leveret_model::{MessageId, MessageState};
use minicbor::{Decode, Encode};
use smallvec::SmallVec;

use super::Groups;
use super::group::Group;
use crate::catalog::arguments::group_by::GroupBy;
use crate::journal::features::EnabledSince;
use crate::journal::id_set::IdSet;
use crate::journal::varint;
use crate::queue::contents::Contents;
use crate::queue::level::Position;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct GroupsImage {
    #[n(0)]
    by: GroupBy,
    #[n(1)]
    enabled: EnabledSince,
    /// It covers the messages up to this one.
    #[n(2)]
    through: MessageId,
    /// For each group: its key, little-endian; varints for its first id, XOR that of the group before, and
    /// for the length of its steps; the steps.
    #[cbor(n(3), with = "minicbor::bytes")]
    groups: Vec<u8>,
    /// The messages that waited for no other.
    #[n(4)]
    unblocked: Vec<IdSet>,
    #[n(5)]
    group_count: usize,
}

/// An image, and how much of it has been restored.
#[derive(Debug)]
pub(super) struct Restoration {
    image: GroupsImage,
    group_bytes: usize,
    last_read: MessageId,
    unblocked_set: usize,
    next_unblocked: MessageId,
}

/// Those of a key and two varints.
const MIN_HEAD_BYTES: usize = 10;
const MAX_HEAD_BYTES: usize = 28;

fn read_group(bytes: &mut &[u8], before: MessageId) -> Option<Group> {
    let key = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
    let (first, length) = (MessageId(varint::read(bytes)? ^ before.0), varint::read(bytes)?);
    let mut rest = bytes.split_off(..usize::try_from(length).ok()?)?;
    let steps = SmallVec::from_slice(rest);
    let last = MessageId(std::iter::from_fn(|| varint::read(&mut rest)).fold(first.0, u64::wrapping_add));
    Some(Group { key, first, last, steps, ..Group::default() })
}

impl Groups {
    /// It takes time in proportion to the groups. `newest` is the broker's newest message.
    pub fn image(&self, contents: &Contents, newest: MessageId) -> GroupsImage {
        if let Some(restoration) = &self.restoration {
            return restoration.image.clone();
        }
        // Growing would leave the allocator with as much again.
        let room = self.groups.iter().map(|group| MAX_HEAD_BYTES + group.unused_steps().len()).sum();
        let (mut groups, mut before) = (Vec::with_capacity(room), MessageId::default());
        for group in self.groups.iter().filter(|group| group.first != MessageId::default()) {
            groups.extend_from_slice(&group.key.to_le_bytes());
            varint::write(&mut groups, group.first.0 ^ std::mem::replace(&mut before, group.first).0);
            varint::write(&mut groups, group.unused_steps().len() as u64);
            groups.extend_from_slice(group.unused_steps());
        }
        let through = self.sorted_through.unwrap_or(newest);
        let out = contents.levels().iter().flat_map(|level| [&level.unacked, &level.waiting]);
        let unblocked = self.free.iter().map(|(_, ids)| ids).chain(out).filter(|ids| !ids.is_empty());
        GroupsImage {
            by: self.by.clone(),
            enabled: self.enabled,
            through,
            groups,
            unblocked: unblocked.cloned().collect(),
            group_count: self.count(),
        }
    }

    /// For groups that are new. An image that was made under another rule is of no use.
    pub fn adopt(&mut self, image: GroupsImage) {
        if (&image.by, image.enabled) == (&self.by, self.enabled) {
            self.sorted_through = Some(image.through);
            let room = image.group_count.min(image.groups.len() / MIN_HEAD_BYTES);
            self.groups.reserve(room);
            (self.by_key, self.by_first) = (HashTable::with_capacity(room), HashTable::with_capacity(room));
            let (group_bytes, last_read, unblocked_set, next_unblocked) = Default::default();
            self.restoration =
                Some(Restoration { image, group_bytes, last_read, unblocked_set, next_unblocked });
        }
    }

    pub fn is_restoring(&self) -> bool {
        self.restoration.is_some()
    }

    /// Restores about `count` groups or messages.
    pub fn restore(&mut self, contents: &Contents, count: usize) {
        let Some(mut at) = self.restoration.take() else { return };
        let mut rest = &at.image.groups[at.group_bytes..];
        let mut done = 0;
        while done < count
            && let Some(mut group) = read_group(&mut rest, at.last_read)
        {
            done += 1;
            at.last_read = group.first;
            let first = contents.locate(group.first).or_else(|| group.advance(contents));
            if let Some((position, state)) = first {
                self.insert(group);
                if position.id != at.last_read {
                    self.unblock(position, state, contents);
                }
            }
        }
        at.group_bytes = at.image.groups.len() - rest.len();
        while done < count
            && let Some(ids) = at.image.unblocked.get(at.unblocked_set)
        {
            let slice: Vec<_> = ids
                .iter_from(at.next_unblocked)
                .take_while(|&id| id <= at.image.through)
                .take(count)
                .collect();
            done += slice.len();
            for (position, state) in slice.iter().filter_map(|&id| contents.locate(id)) {
                self.unblock(position, state, contents);
            }
            (at.unblocked_set, at.next_unblocked) = match slice.last() {
                Some(last) => (at.unblocked_set, MessageId(last.0.saturating_add(1))),
                None => (at.unblocked_set + 1, MessageId::default()),
            };
        }
        self.restoration = (done >= count).then_some(at);
    }

    /// A message from before the start waits for no other.
    pub(super) fn unblock(&mut self, position: Position, state: MessageState, contents: &Contents) {
        match state {
            MessageState::Ready if contents.is_below_mark(position) => self.requeue(position),
            MessageState::Ready => self.free(position),
            MessageState::Waiting | MessageState::Unacked => {}
        }
    }
}

//! A queue's groups in a checkpoint, and the way back from there.
//!
//! An image says which group each message was in. It does not matter that some have left since, and the
//! messages that came later are read again, so the journal needs no record of groups.

use minicbor::{Decode, Encode};
use smallvec::SmallVec;

use super::group::Group;
use super::{GroupBy, Groups};
use crate::id_set::IdSet;
use crate::ids::MessageId;
use crate::queue::contents::Contents;
use crate::queue::level::{MessageState, Place};
use crate::record::Era;
use crate::varint;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Image {
    #[n(0)]
    by: GroupBy,
    #[n(1)]
    era: Era,
    /// It covers the messages up to this one.
    #[n(2)]
    through: MessageId,
    /// Varints for each group: its key, its first id, the step to its last, and the length of its steps.
    /// Then the steps.
    #[cbor(n(3), with = "minicbor::bytes")]
    groups: Vec<u8>,
    /// The messages that waited for no other.
    #[n(4)]
    unblocked: Vec<IdSet>,
}

/// An image, and how much of it has been restored.
#[derive(Debug)]
pub(super) struct Restoration {
    image: Image,
    group_bytes: usize,
    unblocked_set: usize,
    next_unblocked: MessageId,
}

fn read_group(bytes: &mut &[u8]) -> Option<Group> {
    let (key, first) = (varint::read(bytes)?, varint::read(bytes)?);
    let (last, length) = (first.checked_add(varint::read(bytes)?)?, varint::read(bytes)?);
    let steps = SmallVec::from_slice(bytes.split_off(..usize::try_from(length).ok()?)?);
    Some(Group { key, first: MessageId(first), last: MessageId(last), steps, ..Group::default() })
}

impl Groups {
    /// It takes time in proportion to the groups. `newest` is the broker's newest message.
    pub fn image(&self, contents: &Contents, newest: MessageId) -> Image {
        if let Some(restoration) = &self.restoration {
            return restoration.image.clone();
        }
        let mut groups = Vec::new();
        for group in self.groups.iter().filter(|group| group.first != MessageId::default()) {
            let steps = group.unused_steps();
            for number in [group.key, group.first.0, group.last.0 - group.first.0, steps.len() as u64] {
                varint::write(&mut groups, number);
            }
            groups.extend_from_slice(steps);
        }
        let through = self.sorted_through.unwrap_or(newest);
        let out = contents.levels().iter().flat_map(|level| [&level.unacked, &level.waiting]);
        let unblocked = self.free.iter().map(|(_, ids)| ids).chain(out).filter(|ids| !ids.is_empty());
        Image { by: self.by.clone(), era: self.era, through, groups, unblocked: unblocked.cloned().collect() }
    }

    /// For groups that are new. An image that was made under another rule is of no use.
    pub fn adopt(&mut self, image: Image) {
        if (&image.by, image.era) == (&self.by, self.era) {
            self.sorted_through = Some(image.through);
            let (group_bytes, unblocked_set, next_unblocked) = Default::default();
            self.restoration = Some(Restoration { image, group_bytes, unblocked_set, next_unblocked });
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
            && let Some(mut group) = read_group(&mut rest)
        {
            done += 1;
            let was_first = group.first;
            let first = contents.locate(was_first).or_else(|| group.advance(contents));
            if let Some((place, state)) = first {
                self.insert(group);
                if place.id != was_first {
                    self.unblock(place, state, contents);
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
            for (place, state) in slice.iter().filter_map(|&id| contents.locate(id)) {
                self.unblock(place, state, contents);
            }
            (at.unblocked_set, at.next_unblocked) = match slice.last() {
                Some(last) => (at.unblocked_set, MessageId(last.0 + 1)),
                None => (at.unblocked_set + 1, MessageId::default()),
            };
        }
        self.restoration = (done >= count).then_some(at);
    }

    /// A message from before the start waits for no other.
    pub(super) fn unblock(&mut self, place: Place, state: MessageState, contents: &Contents) {
        match state {
            MessageState::Ready if contents.is_below_mark(place) => self.give_back(place),
            MessageState::Ready => self.free(place),
            MessageState::Waiting | MessageState::Unacked => {}
        }
    }
}

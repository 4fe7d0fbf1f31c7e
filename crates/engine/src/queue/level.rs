//! The messages of one priority, by their state.

use leveret_model::{DeliveryTag, MessageId, MessageState, Time};
use minicbor::{Decode, Encode};

use crate::journal::id_set::IdSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Position {
    #[n(0)]
    pub id: MessageId,
    #[n(1)]
    pub level: u8,
}

impl Position {
    /// For deliveries from a stream, in which a message has its offset in the place of an id.
    #[inline]
    pub fn of_offsets(
        first_tag: DeliveryTag,
        first_offset: u64,
        count: u32,
    ) -> impl ExactSizeIterator<Item = (DeliveryTag, Self)> {
        (0..count).map(u64::from).map(move |number| {
            let id = MessageId(first_offset.wrapping_add(number));
            (DeliveryTag(first_tag.0.wrapping_add(number)), Self { id, level: 0 })
        })
    }

    pub fn offset(self) -> u64 {
        self.id.0
    }
}

/// The positions that come after `last`, given a set for each level, highest priority first.
pub(super) fn positions_after<'a>(
    sets: impl Iterator<Item = (u8, &'a IdSet)>,
    last: Option<Position>,
) -> impl Iterator<Item = Position> {
    sets.filter(move |&(level, _)| last.is_none_or(|last| level <= last.level)).flat_map(
        move |(level, ids)| {
            let first = last.filter(|last| last.level == level).map_or(0, |last| last.id.0.saturating_add(1));
            ids.iter_from(MessageId(first)).map(move |id| Position { id, level })
        },
    )
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct PriorityLevel {
    #[n(0)]
    pub priority: u8,
    #[n(1)]
    pub(super) ready: IdSet,
    #[n(2)]
    pub(super) unacked: IdSet,
    /// The journalled delivery mark, which runs ahead of `delivered`.
    #[n(3)]
    pub(super) mark: MessageId,
    #[cbor(n(4), default)]
    pub(super) waiting: IdSet,
    /// The highest id that may have been delivered.
    #[cbor(skip)]
    pub delivered: MessageId,
    /// For each idle state: when the message that was last seen first in it expires, so that it need not
    /// be read again.
    #[cbor(skip)]
    pub(super) deadlines: [Option<(MessageId, Time)>; 2],
}

impl PriorityLevel {
    #[inline]
    pub fn set(&self, state: MessageState) -> &IdSet {
        match state {
            MessageState::Ready => &self.ready,
            MessageState::Waiting => &self.waiting,
            MessageState::Unacked => &self.unacked,
        }
    }

    #[inline]
    pub fn first(&self, state: MessageState) -> Option<Position> {
        self.set(state).first().map(|id| Position { id, level: self.priority })
    }

    /// Has the processor fetch where the next ids will be put.
    #[inline]
    pub fn prefetch_ids(&self) {
        self.ready.prefetch_end();
        self.unacked.prefetch_end();
    }

    /// When the first message in this idle state expires, if that is known.
    pub fn deadline(&self, state: MessageState) -> Option<Time> {
        let (id, deadline) = self.deadlines[state as usize]?;
        (self.set(state).first() == Some(id)).then_some(deadline)
    }

    pub fn set_deadline(&mut self, state: MessageState, id: MessageId, deadline: Time) {
        self.deadlines[state as usize] = Some((id, deadline));
    }
}

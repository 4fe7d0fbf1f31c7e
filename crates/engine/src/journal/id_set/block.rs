//! A run of neighbouring ids of a set: open while it is being changed, and packed otherwise. Consecutive ids stay
//! packed while they join at the back and leave at the front.

use std::collections::VecDeque;

use leveret_model::{MessageId, Name};
use minicbor::{Decode, Encode};

use super::BLOCK_IDS;
use crate::journal::varint;

/// From the id of one arrival to that of the next, if both are stored or both transient.
const DENSE_STEP: u64 = 2;

#[derive(Clone, Debug)]
pub(super) enum Block {
    Open(VecDeque<MessageId>),
    Packed(Packed),
}

/// Checkpoints hold blocks in this form.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Packed {
    #[n(0)]
    first: MessageId,
    #[n(1)]
    last: MessageId,
    #[n(2)]
    len: u32,
    /// The steps from each id to the next, as varints. `None` if they are all the same.
    #[n(3)]
    steps: Option<Name>,
    #[n(4)]
    stored_count: u32,
}

impl Packed {
    /// `ids` rise, and there is at least one.
    pub fn new(ids: &[MessageId]) -> Self {
        let steps = || ids.windows(2).map(|pair| pair[1].0 - pair[0].0);
        let first_step = steps().next();
        let steps = steps().any(|step| Some(step) != first_step).then(|| {
            let mut bytes = Vec::with_capacity(2 * ids.len());
            steps().for_each(|step| varint::write(&mut bytes, step));
            Name::from(&bytes[..])
        });
        let stored_count = ids.iter().filter(|id| id.is_stored()).count() as u32;
        Self { first: ids[0], last: ids[ids.len() - 1], len: ids.len() as u32, steps, stored_count }
    }

    /// Whether a checkpoint could hold it: rising, stored ids that end at `last`.
    pub fn is_sound(&self) -> bool {
        let (span, steps) = (self.last.0.checked_sub(self.first.0), u64::from(self.len).saturating_sub(1));
        let is_step = |step: u64| step > 0 && step.is_multiple_of(2);
        let walked = match self.steps.as_deref() {
            None => (steps == 0 || is_step(self.even_step())).then(|| steps * self.even_step()),
            Some(mut bytes) => (0..steps).try_fold(0_u64, |sum, _| {
                sum.checked_add(varint::read(&mut bytes).filter(|&step| is_step(step))?)
            }),
        };
        (1..2 * BLOCK_IDS).contains(&(self.len as usize))
            && (self.first.is_stored() && self.stored_count == self.len)
            && span.is_some_and(|span| walked == Some(span))
    }

    /// Whether the ids are those of consecutive arrivals, all of them stored or all transient.
    #[inline]
    fn is_dense(&self) -> bool {
        self.steps.is_none() && self.last.0 - self.first.0 == DENSE_STEP * u64::from(self.len - 1)
    }

    /// Adds an id that keeps it dense, which needs no unpacking. Returns false for any other.
    #[inline]
    pub fn push_dense(&mut self, id: MessageId) -> bool {
        let fits = id.0 == self.last.0.wrapping_add(DENSE_STEP)
            && (self.len as usize) < BLOCK_IDS
            && self.is_dense();
        if fits {
            (self.last, self.len) = (id, self.len + 1);
            self.stored_count += u32::from(id.is_stored());
        }
        fits
    }

    /// Removes this id if it is the first of several dense ones.
    #[inline]
    pub fn pop_dense(&mut self, id: MessageId) -> bool {
        let fits = id == self.first && self.len > 1 && self.is_dense();
        if fits {
            (self.first, self.len) = (MessageId(id.0 + DENSE_STEP), self.len - 1);
            self.stored_count -= u32::from(id.is_stored());
        }
        fits
    }

    fn even_step(&self) -> u64 {
        self.last.0.wrapping_sub(self.first.0).checked_div(u64::from(self.len).wrapping_sub(1)).unwrap_or(0)
    }

    fn ids(&self) -> impl Iterator<Item = MessageId> {
        let (mut next, even_step) = (self.first.0, self.even_step());
        let mut steps = self.steps.as_deref().unwrap_or_default();
        (0..self.len).map(move |_| {
            let id = MessageId(next);
            next = next.wrapping_add(varint::read(&mut steps).unwrap_or(even_step));
            id
        })
    }
}

impl Block {
    pub fn len(&self) -> usize {
        match self {
            Self::Open(ids) => ids.len(),
            Self::Packed(packed) => packed.len as usize,
        }
    }

    #[inline]
    pub fn first(&self) -> Option<MessageId> {
        match self {
            Self::Open(ids) => ids.front().copied(),
            Self::Packed(packed) => Some(packed.first),
        }
    }

    #[inline]
    pub fn last(&self) -> Option<MessageId> {
        match self {
            Self::Open(ids) => ids.back().copied(),
            Self::Packed(packed) => Some(packed.last),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = MessageId> {
        let (open, packed) = match self {
            Self::Open(ids) => (Some(ids.iter().copied()), None),
            Self::Packed(packed) => (None, Some(packed.ids())),
        };
        open.into_iter().flatten().chain(packed.into_iter().flatten())
    }

    pub fn contains(&self, id: MessageId) -> bool {
        match self {
            Self::Open(ids) => ids.binary_search(&id).is_ok(),
            Self::Packed(packed) if !(packed.first..=packed.last).contains(&id) => false,
            Self::Packed(packed) if packed.steps.is_none() => {
                (id.0 - packed.first.0).is_multiple_of(packed.even_step())
            }
            Self::Packed(packed) => packed.ids().find(|&other| other >= id) == Some(id),
        }
    }

    pub fn is_dense(&self) -> bool {
        matches!(self, Self::Packed(packed) if packed.is_dense())
    }

    #[inline]
    pub fn open(&mut self) -> &mut VecDeque<MessageId> {
        if let Self::Packed(packed) = self {
            *self = Self::Open(packed.ids().collect::<Vec<_>>().into());
        }
        let Self::Open(ids) = self else { unreachable!("it has just been opened") };
        ids
    }

    pub fn pack(&mut self) {
        if let Self::Open(ids) = self {
            *self = Self::Packed(Packed::new(ids.make_contiguous()));
        }
    }

    pub fn has_stored(&self) -> bool {
        match self {
            Self::Open(ids) => ids.iter().any(|id| id.is_stored()),
            Self::Packed(packed) => packed.stored_count > 0,
        }
    }

    /// The ids that are in the journal, if there are any.
    pub fn stored(&self) -> Option<Packed> {
        match self {
            Self::Packed(packed) if packed.stored_count == packed.len => Some(packed.clone()),
            Self::Packed(packed) if packed.stored_count == 0 => None,
            _ => {
                let ids: Vec<_> = self.ids().filter(|id| id.is_stored()).collect();
                (!ids.is_empty()).then(|| Packed::new(&ids))
            }
        }
    }
}

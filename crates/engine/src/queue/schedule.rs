//! Messages by the time at which something is to happen to them, in about five bytes each.
//!
//! New entries gather in a heap, which is packed into a sorted run when it is full. Runs are never
//! changed, so a checkpoint shares them. An entry stays when its message leaves: whoever takes it checks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use leveret_model::{MessageId, Name, Time};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::journal::varint;

const RUN_ENTRIES: usize = 4096;
/// One run is cleaned for this many new entries, which outpaces them.
const ENTRIES_PER_WEEDING: u64 = RUN_ENTRIES as u64 / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Due {
    #[n(0)]
    pub at: Time,
    #[n(1)]
    pub id: MessageId,
    /// That of the body, so that the message can be counted without being read.
    #[n(2)]
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
struct Run {
    #[n(0)]
    first: Due,
    /// Three varints lead from each entry to the next: the step in time, the zigzagged step in id, and
    /// the XOR of the sizes. Those before `offset` are used up.
    #[n(1)]
    steps: Name,
    #[n(2)]
    offset: usize,
    #[n(3)]
    len: usize,
    #[n(4)]
    id_range: (MessageId, MessageId),
    #[cbor(skip)]
    packed_at_push: u64,
}

fn step(entry: Due, steps: &mut &[u8]) -> Option<Due> {
    let (ms, zigzag, size) = (varint::read(steps)?, varint::read(steps)?, varint::read(steps)?);
    let id = MessageId(entry.id.0.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()));
    Some(Due { at: entry.at.plus_ms(ms), id, size: entry.size ^ size as u32 })
}

impl Run {
    fn pack(entries: impl Iterator<Item = Due>, packed_at_push: u64) -> Option<Self> {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable();
        let mut steps = Vec::with_capacity(6 * entries.len());
        for pair in entries.windows(2) {
            let id_step = pair[1].id.0.wrapping_sub(pair[0].id.0).cast_signed();
            varint::write(&mut steps, pair[1].at.0 - pair[0].at.0);
            varint::write(&mut steps, ((id_step << 1) ^ (id_step >> 63)).cast_unsigned());
            varint::write(&mut steps, (pair[0].size ^ pair[1].size).into());
        }
        let ids = || entries.iter().map(|entry| entry.id);
        let (first, id_range) = (*entries.first()?, (ids().min()?, ids().max()?));
        Some(Self { first, steps: steps[..].into(), offset: 0, len: entries.len(), id_range, packed_at_push })
    }

    fn unused_steps(&self) -> &[u8] {
        self.steps.get(self.offset..).unwrap_or_default()
    }

    /// Counts the ends of the varints, which is far quicker than reading them.
    fn has_its_length(&self) -> bool {
        self.len == 1 + varint::count(self.unused_steps()) / 3
    }

    fn entries(&self) -> impl Iterator<Item = Due> {
        let mut steps = self.unused_steps();
        std::iter::successors(Some(self.first), move |&entry| step(entry, &mut steps))
    }

    fn without_first(mut self) -> Option<Self> {
        let mut steps = self.unused_steps();
        let first = step(self.first, &mut steps)?;
        let offset = self.steps.len() - steps.len();
        // A few late entries must not keep the bytes of thousands.
        if offset > steps.len() {
            (self.steps, self.offset) = (steps.into(), 0);
        } else {
            self.offset = offset;
        }
        Some(Self { first, len: self.len - 1, ..self })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    recent: BinaryHeap<Reverse<Due>>,
    runs: BinaryHeap<Reverse<Run>>,
    len: usize,
    pushes: u64,
}

impl Schedule {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<Due> {
        let packed = self.runs.peek().map(|run| run.0.first);
        self.recent.peek().map(|entry| entry.0).into_iter().chain(packed).min()
    }

    pub fn push(&mut self, entry: Due) {
        self.pushes += 1;
        self.add(entry);
    }

    fn add(&mut self, entry: Due) {
        self.recent.push(Reverse(entry));
        self.len += 1;
        if self.recent.len() == RUN_ENTRIES {
            self.runs.extend(Run::pack(self.recent.drain().map(|entry| entry.0), self.pushes).map(Reverse));
        }
    }

    pub fn pop(&mut self) -> Option<Due> {
        let first = self.first()?;
        if self.recent.peek() == Some(&Reverse(first)) {
            self.recent.pop();
        } else if let Some(rest) = self.runs.pop().and_then(|run| run.0.without_first()) {
            self.runs.push(Reverse(rest));
        }
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        }
        Some(first)
    }

    /// It is slow, as it packs a run again.
    pub fn remove(&mut self, id: MessageId) {
        let has_it = |Reverse(run): &Reverse<Run>| {
            (run.id_range.0..=run.id_range.1).contains(&id) && run.entries().any(|entry| entry.id == id)
        };
        let (with, without): (Vec<_>, Vec<_>) = self.runs.drain().partition(has_it);
        let repacked = with.iter().filter_map(|Reverse(run)| {
            Run::pack(run.entries().filter(|entry| entry.id != id), run.packed_at_push).map(Reverse)
        });
        self.runs.extend(without.into_iter().chain(repacked));
        self.recent.retain(|entry| entry.0.id != id);
        self.len = self.recent.len() + self.runs.iter().map(|run| run.0.len).sum::<usize>();
    }

    /// The entries in order, taken from a copy.
    pub fn upcoming(&self) -> impl Iterator<Item = Due> {
        let mut copy = self.clone();
        std::iter::from_fn(move || copy.pop())
    }

    /// At least the entries with ids in the range, in no order.
    pub fn around(&self, lowest: MessageId, highest: MessageId) -> impl Iterator<Item = Due> {
        let runs = self
            .runs
            .iter()
            .filter(move |Reverse(run)| run.id_range.0 <= highest && lowest <= run.id_range.1);
        self.recent.iter().map(|entry| entry.0).chain(runs.flat_map(|run| run.0.entries()))
    }

    /// Follows a push. While most entries are for messages that have left, it drops some of those.
    pub fn weed(&mut self, messages: u64, is_present: impl Fn(MessageId) -> bool) {
        if !self.pushes.is_multiple_of(ENTRIES_PER_WEEDING) || self.len as u64 <= 2 * messages {
            return;
        }
        let mut runs = std::mem::take(&mut self.runs).into_vec();
        let oldest = (0..runs.len()).min_by_key(|&index| runs[index].0.packed_at_push);
        let oldest = oldest.map(|index| runs.swap_remove(index));
        self.runs = runs.into();
        if let Some(Reverse(run)) = oldest {
            self.len -= run.len;
            run.entries().filter(|entry| is_present(entry.id)).for_each(|entry| self.add(entry));
        }
    }
}

impl<C> Encode<C> for Schedule {
    fn encode<W: Write>(
        &self,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        let recent = Run::pack(self.recent.iter().map(|entry| entry.0), 0);
        self.runs.iter().map(|run| &run.0).chain(&recent).collect::<Vec<_>>().encode(encoder, context)
    }
}

impl<C> Decode<'_, C> for Schedule {
    fn decode(decoder: &mut Decoder<'_>, context: &mut C) -> Result<Self, decode::Error> {
        let runs = Vec::<Run>::decode(decoder, context)?;
        if !runs.iter().all(Run::has_its_length) {
            return Err(decode::Error::message("a schedule contradicts its length"));
        }
        let len = runs.iter().map(|run| run.len).sum();
        Ok(Self { len, runs: runs.into_iter().map(Reverse).collect(), ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn gives_its_entries_in_order_through_a_checkpoint() {
        let (mut random, mut schedule, mut plain) =
            (fastrand::Rng::with_seed(1), Schedule::default(), BTreeSet::new());
        for id in 0..30_000 {
            let entry = Due { at: Time(random.u64(..100_000)), id: MessageId(id), size: random.u32(..) };
            schedule.push(entry);
            plain.insert(entry);
            if random.u8(..4) == 0 {
                assert_eq!(schedule.pop(), plain.pop_first());
            }
            if random.u16(..1000) == 0 {
                let removed = MessageId(random.u64(..=id));
                schedule.remove(removed);
                plain.retain(|entry| entry.id != removed);
                assert_eq!(schedule.len, plain.len());
            }
        }
        let restored: Schedule = minicbor::decode(&minicbor::to_vec(&schedule).unwrap()).unwrap();
        assert!(restored.upcoming().eq(plain));
    }

    #[test]
    fn entries_of_messages_that_have_left_do_not_pile_up() {
        let (mut schedule, is_present) = (Schedule::default(), |id: MessageId| id.0.is_multiple_of(1000));
        for id in 0..100_000 {
            schedule.push(Due { at: Time(id), id: MessageId(id), size: 1 });
            schedule.weed(id / 1000, is_present);
        }
        assert!(schedule.len < 3 * RUN_ENTRIES);
        assert_eq!(schedule.upcoming().filter(|entry| is_present(entry.id)).count(), 100);
    }

    #[test]
    fn a_run_with_a_wrong_length_is_refused() {
        let entries = (0..3).map(|number| Due { at: Time(number), id: MessageId(number), size: 500 });
        let run = Run::pack(entries, 0).unwrap();
        for len in [0, 2, 3, 4, usize::MAX] {
            let bytes = minicbor::to_vec([Run { len, ..run.clone() }].as_slice()).unwrap();
            assert_eq!(minicbor::decode::<Schedule>(&bytes).is_ok(), len == 3);
        }
    }
}

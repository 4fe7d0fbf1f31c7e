//! Telling which redelivered messages Leveret has already. A delivery has no id, so they are known by their digests.
//!
//! A reading is acked only once it has ended and is stored. If a run dies between the two, RabbitMQ gives back exactly
//! those messages or, if the ack had reached it, none. So a redelivery with one of their digests is the stored message,
//! and is skipped. That no longer follows if equal messages are about, or if more redeliveries may lie behind the reading. Such a
//! message is copied again, and named.

use std::collections::{HashMap, HashSet, VecDeque};

use minicbor::{Decode, Encode};

/// Of three full readings.
const MAX_DOUBTFUL: usize = 3 * leveret_model::MAX_MIGRATED_AT_ONCE;
/// A crash of RabbitMQ brings back what a classic queue had not yet written as acked.
const MAX_RECENT: usize = 1 << 17;

/// Digests as one string of bytes, which is far quicker to encode than a list.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
struct Digests(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>);

impl Digests {
    fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.as_chunks().0.iter().map(|bytes| u64::from_be_bytes(*bytes))
    }

    fn push(&mut self, digest: u64) {
        self.0.extend_from_slice(&digest.to_be_bytes());
    }

    /// Keeps the latest.
    fn append(&mut self, more: Self) {
        self.0.extend(more.0);
        self.0.drain(..self.0.len().saturating_sub(MAX_DOUBTFUL * size_of::<u64>()));
    }
}

/// The stored messages that RabbitMQ may still have. It is a part of the position.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Unsettled {
    /// Those of the last reading that can be skipped if they come back.
    #[n(0)]
    skippable: Digests,
    /// The others of the last reading, and all of them once the ack has been sent.
    #[n(1)]
    latest: Digests,
    /// Those of readings that were interrupted, until the queue has been seen empty.
    #[n(2)]
    doubtful: Digests,
    /// Describes the last reading, until its ack has been sent.
    #[n(3)]
    pub unacked: Option<String>,
}

impl Unsettled {
    pub fn unacked_count(&self) -> usize {
        self.unacked.as_ref().map_or(0, |_| self.skippable.iter().count() + self.latest.iter().count())
    }

    pub fn note_ack(&mut self) {
        self.latest.append(std::mem::take(&mut self.skippable));
        self.unacked = None;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    New,
    Stored,
    MayBeStored,
}

/// One run's memory of one queue.
#[derive(Default)]
pub(super) struct Doubts {
    recent: VecDeque<u64>,
    suspects: HashSet<u64>,
    /// What the current reading may skip.
    returning: HashSet<u64>,
    /// The digests of the current reading, each with whether it was a first delivery.
    reading: Vec<(u64, bool)>,
    /// Whether a message of the current reading has a priority, so that the queue may not be in the order of arrival.
    pub has_priorities: bool,
}

impl Doubts {
    /// A connection or a run has ended, so acks may have been lost.
    pub fn after_break(&mut self, unsettled: &mut Unsettled) {
        let known: HashSet<_> = unsettled.doubtful.iter().collect();
        let mut new = Digests::default();
        unsettled
            .latest
            .iter()
            .chain(unsettled.skippable.iter())
            .filter(|it| !known.contains(it))
            .for_each(|it| new.push(it));
        unsettled.doubtful.append(new);
        self.suspects = unsettled.doubtful.iter().chain(self.recent.iter().copied()).collect();
    }

    /// Nothing can come back any more. `is_idle` says that RabbitMQ has had time to write its acks down.
    pub fn queue_is_empty(&mut self, unsettled: &mut Unsettled, is_idle: bool) {
        (*unsettled, self.suspects) = Default::default();
        if is_idle {
            self.recent = VecDeque::new();
        }
    }

    /// The position must be saved before the reading begins, since that may be interrupted too.
    pub fn begin_reading(&mut self, unsettled: &mut Unsettled) {
        (self.returning, self.reading) = (unsettled.skippable.iter().collect(), Vec::new());
        self.has_priorities = false;
        unsettled.note_ack();
    }

    pub fn judge(&mut self, digest: u64, redelivered: bool) -> Verdict {
        self.reading.push((digest, !redelivered));
        match redelivered {
            true if self.returning.remove(&digest) => Verdict::Stored,
            true if self.suspects.contains(&digest) => Verdict::MayBeStored,
            _ => Verdict::New,
        }
    }

    /// Whether some of the messages that could be skipped have not come back.
    pub fn misses_some(&self) -> bool {
        !self.returning.is_empty()
    }

    pub fn seen(&self) -> usize {
        self.reading.len()
    }

    /// For the position that says that the first `count` of the reading are stored.
    pub fn note_stored(&self, unsettled: &mut Unsettled, count: usize, description: String) {
        let mut occurrences = HashMap::with_capacity(self.reading.len());
        self.reading.iter().for_each(|(digest, _)| *occurrences.entry(digest).or_insert(0_u32) += 1);
        (unsettled.skippable, unsettled.latest) = Default::default();
        // Behind a first delivery, a queue in the order of arrival has no redelivery that could be taken for one of these.
        let ends_fresh = !self.has_priorities && self.reading.last().is_some_and(|it| it.1);
        for (digest, is_first_delivery) in &self.reading[..count] {
            let is_certain = (*is_first_delivery || ends_fresh) && occurrences[digest] == 1;
            (if is_certain { &mut unsettled.skippable } else { &mut unsettled.latest }).push(*digest);
        }
        unsettled.unacked = Some(description);
    }

    /// The first `count` of the reading have been acked.
    pub fn end_reading(&mut self, unsettled: &mut Unsettled, count: usize) {
        unsettled.note_ack();
        self.recent
            .extend(std::mem::take(&mut self.reading).into_iter().take(count).map(|(digest, _)| digest));
        self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT));
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{MayBeStored, New, Stored};
    use super::*;

    /// The position of a run that has stored the first `count` of these, and has died before its ack was seen to.
    fn killed_after(deliveries: &[(u64, bool)], count: usize) -> Unsettled {
        let (mut doubts, mut unsettled) = (Doubts::default(), Unsettled::default());
        doubts.begin_reading(&mut unsettled);
        deliveries.iter().for_each(|&(digest, redelivered)| _ = doubts.judge(digest, redelivered));
        doubts.note_stored(&mut unsettled, count, String::new());
        unsettled
    }

    fn resumed(unsettled: &mut Unsettled) -> Doubts {
        let mut doubts = Doubts::default();
        doubts.after_break(unsettled);
        doubts.begin_reading(unsettled);
        doubts
    }

    #[test]
    fn a_stored_message_that_comes_back_is_skipped_once() {
        let mut doubts = resumed(&mut killed_after(&[(1, false), (2, false), (3, false)], 2));
        assert_eq!([1, 2, 3, 1].map(|digest| doubts.judge(digest, true)), [Stored, Stored, New, MayBeStored]);
    }

    #[test]
    fn so_is_a_redelivery_that_had_a_first_delivery_behind_it() {
        assert_eq!(resumed(&mut killed_after(&[(1, true), (2, false)], 2)).judge(1, true), Stored);
    }

    #[test]
    fn an_equal_message_that_was_never_delivered_is_new() {
        assert_eq!(resumed(&mut killed_after(&[(1, false)], 1)).judge(1, false), New);
    }

    #[test]
    fn none_is_skipped_that_could_be_an_equal_one() {
        let twin_not_stored = killed_after(&[(1, false), (1, false)], 1);
        let among_redeliveries = killed_after(&[(1, true)], 1);
        let mut killed_twice = killed_after(&[(1, false)], 1);
        resumed(&mut killed_twice);
        for mut unsettled in [twin_not_stored, among_redeliveries, killed_twice] {
            assert_eq!(resumed(&mut unsettled).judge(1, true), MayBeStored);
        }
    }

    #[test]
    fn acked_messages_are_suspected_only_after_a_break() {
        let (mut doubts, mut unsettled) = (Doubts::default(), Unsettled::default());
        for digest in [1, 1, 2] {
            doubts.begin_reading(&mut unsettled);
            assert_eq!(doubts.judge(digest, true), New);
            doubts.note_stored(&mut unsettled, 1, String::new());
            doubts.end_reading(&mut unsettled, 1);
        }
        doubts.after_break(&mut unsettled);
        doubts.begin_reading(&mut unsettled);
        assert_eq!([1, 2, 3].map(|digest| doubts.judge(digest, true)), [MayBeStored, MayBeStored, New]);
    }
}

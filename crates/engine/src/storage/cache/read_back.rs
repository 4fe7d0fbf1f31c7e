//! Messages that were read from disk for a queue that is about to need them.
//!
//! They are kept in buckets of neighbouring ids, so a queue that is drained needs few lookups. What one read adds to
//! a bucket is a *part*. Its small messages share their memory, which therefore counts until the last has gone.

use std::collections::VecDeque;

use leveret_model::{IdMap, Message, MessageId};
use smallvec::SmallVec;

use super::{OVERHEAD_BYTES, cost};

/// Messages may share memory only if their sequence numbers, divided by this, are the same.
pub const BUCKET_SEQUENCES: u64 = u64::BITS as u64;
/// A longer message must have memory of its own.
pub const MAX_SHARING_BYTES: usize = 2 << 10;
const IDLE_CAPACITY: usize = 1024;
const MIN_READ_BYTES: usize = 1 << 10;
pub(crate) const MAX_READ_BYTES: usize = 1 << 20;

/// Shares out the memory for reads.
#[derive(Debug, Default)]
pub(super) struct Allowance {
    readers: usize,
}

impl Allowance {
    /// How many bytes one of `readers` may read at once, and how many all of them together. Each has up to two
    /// reads in memory and a third under way, and they must not push each other's out.
    pub fn share(&mut self, budget_bytes: usize, readers: usize) -> (usize, usize) {
        // Readers that are busy with what they last read are not asking, so the number falls only slowly.
        self.readers = readers.max(self.readers - self.readers.div_ceil(16));
        let for_all = budget_bytes / 3;
        ((for_all / self.readers.max(1)).max(MIN_READ_BYTES), for_all)
    }
}

/// Never empty. No message is in two parts.
type Bucket = SmallVec<[Part; 1]>;

#[derive(Debug)]
struct Part {
    /// The number of its read.
    read: u64,
    /// One bit for each of `messages`.
    present: u64,
    messages: VecDeque<Message>,
    bytes: usize,
}

impl Part {
    #[inline]
    fn has(&self, id: MessageId) -> bool {
        self.present & bit_of(id) != 0
    }

    /// Where the message is, or else where it belongs.
    #[inline]
    fn index(&self, id: MessageId) -> usize {
        (self.present & (bit_of(id) - 1)).count_ones() as usize
    }
}

#[inline]
fn bucket_of(id: MessageId) -> u64 {
    id.sequence() / BUCKET_SEQUENCES
}

#[inline]
fn bit_of(id: MessageId) -> u64 {
    1 << (id.sequence() % BUCKET_SEQUENCES)
}

#[derive(Debug, Default)]
pub(super) struct ReadBack {
    buckets: IdMap<u64, Bucket>,
    /// The bucket and the read of each part, oldest first. It may name parts that have gone.
    order: VecDeque<(u64, u64)>,
    latest_read: u64,
    bytes: usize,
}

impl ReadBack {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        let part = self.buckets.get(&bucket_of(id))?.iter().find(|part| part.has(id))?;
        part.messages.get(part.index(id))
    }

    /// Makes room by dropping the oldest, whose queues will ask again if they must. What is inserted
    /// outlasts the next call, even if it alone is over the budget: a `basic.get` is offered again only
    /// after the next read has begun, and two of them could take each other's message for ever.
    pub fn insert(&mut self, messages: Vec<(MessageId, Message)>, budget_bytes: usize) {
        let arriving_bytes: usize = messages.iter().map(|(_, message)| cost(message)).sum();
        self.shrink_to(budget_bytes.saturating_sub(arriving_bytes));
        self.latest_read += 1;
        let mut messages = messages.into_iter();
        while let Some(key) = messages.as_slice().first().map(|(id, _)| bucket_of(*id)) {
            let count = messages.as_slice().iter().take_while(|(id, _)| bucket_of(*id) == key).count();
            self.add_part(key, messages.by_ref().take(count));
        }
    }

    fn add_part(&mut self, key: u64, messages: impl ExactSizeIterator<Item = (MessageId, Message)>) {
        let bucket = self.buckets.get_or_insert_default(key);
        let known = bucket.iter().fold(0, |known, part| known | part.present);
        let room = VecDeque::with_capacity(messages.len());
        let mut part = Part { read: self.latest_read, present: 0, messages: room, bytes: 0 };
        for (id, message) in messages {
            let is_new = (known | part.present) & bit_of(id) == 0;
            if is_new || message.encoded_len() <= MAX_SHARING_BYTES {
                part.bytes += cost(&message);
            }
            if is_new {
                part.messages.insert(part.index(id), message);
                part.present |= bit_of(id);
            }
        }
        if part.present != 0 {
            self.bytes += part.bytes;
            self.order.push_back((key, part.read));
            bucket.push(part);
        }
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((key, read)) = self.order.pop_front_if(|(_, read)| *read < self.latest_read)
        {
            self.remove_parts(key, |part| part.read == read);
        }
        if self.order.len() > 2 * self.bytes / OVERHEAD_BYTES + IDLE_CAPACITY {
            let has_read = |bucket: &Bucket, read| bucket.iter().any(|part| part.read == read);
            self.order.retain(|&(key, read)| self.buckets.get(&key).is_some_and(|it| has_read(it, read)));
        }
    }

    #[inline]
    pub fn remove(&mut self, id: MessageId) -> Option<Message> {
        let part = self.buckets.get_mut(&bucket_of(id))?.iter_mut().find(|part| part.has(id))?;
        let message = match part.index(id) {
            0 => part.messages.pop_front(),
            index => part.messages.remove(index),
        }?;
        part.present &= !bit_of(id);
        if part.present == 0 {
            self.remove_parts(bucket_of(id), |part| part.present == 0);
        } else if message.encoded_len() > MAX_SHARING_BYTES {
            part.bytes -= cost(&message);
            self.bytes -= cost(&message);
        }
        Some(message)
    }

    fn remove_parts(&mut self, key: u64, goes: impl Fn(&Part) -> bool) {
        let Some(bucket) = self.buckets.get_mut(&key) else { return };
        self.bytes -= bucket.iter().filter(|part| goes(part)).map(|part| part.bytes).sum::<usize>();
        bucket.retain(|part| !goes(part));
        if bucket.is_empty() {
            self.buckets.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use leveret_model::{Envelope, Time};

    use super::*;

    fn id(sequence: u64) -> MessageId {
        MessageId::new(sequence, true)
    }

    fn read(sequences: impl IntoIterator<Item = u64>, size: usize) -> Vec<(MessageId, Message)> {
        let envelope = Envelope { body: &vec![0; size], ..Envelope::default() };
        let numbered = |sequence| Message::new(&envelope, Time(sequence), &mut BytesMut::new());
        sequences.into_iter().map(|sequence| (id(sequence), numbered(sequence))).collect()
    }

    #[test]
    fn messages_are_found_whatever_the_order_of_reads_and_removals() {
        let (mut random, mut read_back) = (fastrand::Rng::with_seed(1), ReadBack::default());
        let mut present = [false; 300];
        for _ in 0..2000 {
            let sequences: Vec<_> = (0..random.usize(..4)).map(|_| random.u64(..300)).collect();
            sequences.iter().for_each(|&sequence| present[sequence as usize] = true);
            read_back.insert(read(sequences, random.usize(..2) * MAX_SHARING_BYTES), usize::MAX);
            for sequence in (0..6).map(|_| random.u64(..300)) {
                let expected = std::mem::take(&mut present[sequence as usize]).then_some(Time(sequence));
                assert_eq!(read_back.get(id(sequence)).map(Message::arrival), expected);
                assert_eq!(read_back.remove(id(sequence)).map(|it| it.arrival()), expected);
            }
        }
        (0..300).for_each(|sequence| drop(read_back.remove(id(sequence))));
        assert_eq!(read_back.bytes(), 0);
    }

    #[test]
    fn shared_memory_counts_until_its_last_message_has_gone_and_other_memory_does_not() {
        for (size, messages_counted) in [(100, 10), (MAX_SHARING_BYTES, 1)] {
            let mut read_back = ReadBack::default();
            read_back.insert(read(0..10, size), usize::MAX);
            let each = read_back.bytes() / 10;
            (0..9).for_each(|sequence| drop(read_back.remove(id(sequence))));
            assert_eq!(read_back.bytes(), messages_counted * each);
        }
    }

    #[test]
    fn a_read_outlasts_the_next_one_and_no_more() {
        for sequences in [[0, 100, 200], [0, 1, 2]] {
            let mut read_back = ReadBack::default();
            sequences.into_iter().for_each(|sequence| read_back.insert(read([sequence], 100), 0));
            assert_eq!(sequences.map(|sequence| read_back.get(id(sequence)).is_some()), [false, true, true]);
        }
    }
}

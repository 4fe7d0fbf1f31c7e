//! The messages that are in memory, within one budget for the node. Queues hold only their ids.
//!
//! A message that leaves memory is on disk: in the journal if it is stored, and otherwise in the spill.

pub(crate) mod chunks;
pub(crate) mod read_back;
pub(crate) mod recent;

use std::collections::VecDeque;

use leveret_model::{Envelope, Message, MessageId, Time};

use self::read_back::{Allowance, MAX_READ_BYTES, ReadBack};
use self::recent::Recent;
use crate::journal::batches::PendingBatches;
use crate::journal::id_set::IdSet;

/// Transient messages go to the spill in writes of about this size.
const SPILL_WRITE_BYTES: usize = 512 << 10;
/// Publishers wait while this much is on its way to the spill.
const SPILL_LIMIT_BYTES: usize = 4 << 20;
/// They also wait while this much beyond the budget cannot leave memory until the journal has synced.
const MAX_UNSYNCED_BYTES: usize = 8 << 20;
/// What a message costs beside its own bytes, outside the window of recent ones.
pub(crate) const OVERHEAD_BYTES: usize = 128;
const MAX_READ_MESSAGES: usize = MAX_READ_BYTES / OVERHEAD_BYTES;

fn cost(message: &Message) -> usize {
    message.encoded_len() + OVERHEAD_BYTES
}

#[derive(Debug)]
pub(crate) struct BodyCache {
    budget_bytes: usize,
    recent: Recent,
    /// Evicted transient messages, in order, until the spill has them.
    spilling: VecDeque<(MessageId, Message)>,
    spilling_bytes: usize,
    /// Messages that nobody will soon need, in order, until the journal has them.
    unsynced: VecDeque<(MessageId, Message)>,
    /// Whether far too much is in memory, behind a message that cannot leave before its sync.
    awaits_sync: bool,
    read_back: ReadBack,
    allowance: Allowance,
    /// A running total of the bodies that have died on disk. It tells when to reclaim space.
    released_disk_bytes: u64,
}

impl BodyCache {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            budget_bytes,
            recent: Recent::default(),
            spilling: VecDeque::new(),
            spilling_bytes: 0,
            unsynced: VecDeque::new(),
            awaits_sync: false,
            read_back: ReadBack::default(),
            allowance: Allowance::default(),
            released_disk_bytes: 0,
        }
    }

    pub fn released_disk_bytes(&self) -> u64 {
        self.released_disk_bytes
    }

    pub fn bytes(&self) -> usize {
        self.recent.bytes() + self.spilling_bytes + self.read_back.bytes()
    }

    #[inline]
    pub fn insert(
        &mut self,
        id: MessageId,
        envelope: &Envelope<'_>,
        arrival: Time,
        references: u32,
    ) -> &Message {
        self.recent.insert(id, envelope, arrival, references)
    }

    /// For a stored message that stays in its queue for long. Among the recent ones, it would keep the memory of all
    /// that come after it.
    pub fn insert_until_synced(&mut self, id: MessageId, message: Message) {
        self.recent.skip();
        self.unsynced.push_back((id, message));
    }

    /// The next id is that of a message which only streams hold.
    pub fn skip(&mut self) {
        self.recent.skip();
    }

    /// For messages with consecutive ids, each of which one queue holds.
    pub fn insert_run(&mut self, first: MessageId, messages: impl Iterator<Item = Message>) {
        self.recent.insert_run(first, messages);
    }

    #[inline]
    pub fn get(&self, id: MessageId) -> Option<&Message> {
        self.recent.get(id).or_else(|| self.read_back.get(id)).or_else(|| {
            let on_its_way = if id.is_stored() { &self.unsynced } else { &self.spilling };
            let index = on_its_way.binary_search_by_key(&id, |(id, _)| *id).ok()?;
            Some(&on_its_way[index].1)
        })
    }

    /// One queue has let go of the message, whose body has `size` bytes. Returns it if it leaves the cache with that.
    #[inline(always)]
    pub fn release(&mut self, id: MessageId, size: u32) -> Option<Message> {
        let recent = self.recent.release(id);
        if id.is_stored() || recent.is_none() {
            self.count_released_on_disk(size);
        }
        recent.unwrap_or_else(|| self.read_back.remove(id))
    }

    /// As `release`, for a message that is in memory and is still needed. `message` must be empty.
    #[inline(always)]
    pub fn release_into(&mut self, id: MessageId, size: u32, message: &mut Message) {
        if !self.recent.hand_over(id, message) {
            *message = self.release(id, size).or_else(|| self.get(id).cloned()).expect("it is in memory");
        } else if id.is_stored() {
            self.count_released_on_disk(size);
        }
    }

    #[inline(always)]
    fn count_released_on_disk(&mut self, size: u32) {
        self.released_disk_bytes += u64::from(size) + OVERHEAD_BYTES as u64;
    }

    /// Takes time in proportion to what is in memory, however large the sets are.
    pub fn release_all(&mut self, sets: &[IdSet], size: u64) {
        for set in sets {
            if let Some(oldest) = self.recent.oldest() {
                for id in set.iter_from(oldest) {
                    self.recent.release(id);
                }
            }
            set.iter().take(2 * MAX_READ_MESSAGES).for_each(|id| drop(self.read_back.remove(id)));
            self.released_disk_bytes += (set.len() * OVERHEAD_BYTES) as u64;
        }
        self.released_disk_bytes += size;
    }

    /// Evicts the oldest messages until the rest fit the budget. One that is not yet durable stays.
    pub fn trim(&mut self, journal: &PendingBatches) {
        while self.unsynced.pop_front_if(|(id, _)| journal.has_synced(*id)).is_some() {}
        while self.recent.bytes() + self.read_back.bytes() > self.budget_bytes
            && let Some(id) = self.recent.oldest().filter(|&id| journal.has_synced(id))
            && let Some(message) = self.recent.evict_oldest()
        {
            if !id.is_stored() {
                self.spilling_bytes += cost(&message);
                self.spilling.push_back((id, message));
            }
        }
        self.awaits_sync = self.recent.bytes() > self.budget_bytes.saturating_add(MAX_UNSYNCED_BYTES);
    }

    #[inline]
    pub fn is_behind(&self) -> bool {
        self.spilling_bytes >= SPILL_LIMIT_BYTES || self.awaits_sync
    }

    pub fn wants_spill(&self) -> bool {
        self.spilling_bytes >= SPILL_WRITE_BYTES
    }

    pub fn to_spill(&self) -> Vec<(MessageId, Message)> {
        self.spilling.iter().cloned().collect()
    }

    pub fn spilled(&mut self, count: usize) {
        for (_, message) in self.spilling.drain(..count) {
            self.spilling_bytes -= cost(&message);
        }
    }

    fn read_back_budget_bytes(&self) -> usize {
        self.budget_bytes / 2
    }

    /// How many bytes one of `readers` queues may read at once, and how many all of them together.
    pub fn read_allowance(&mut self, readers: usize) -> (usize, usize) {
        let (each, all) = self.allowance.share(self.read_back_budget_bytes(), readers);
        (each.min(MAX_READ_BYTES), all)
    }

    pub fn loaded(&mut self, messages: Vec<(MessageId, Message)>) {
        self.read_back.insert(messages, self.read_back_budget_bytes());
    }
}

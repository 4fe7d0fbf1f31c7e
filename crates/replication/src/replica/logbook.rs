//! What is known of the log without reading the disk: its ends, its newest entries, and where others lie.

use std::collections::VecDeque;
use std::ops::Range;

use leveret_store::JournalPosition;
use openraft::LogIdOptionExt;
use openraft::storage::IOFlushed;

use super::formats::weight;
use crate::types::{Entry, LogId, Types};

/// A follower that is further behind than this is served from disk.
const RECENT_BYTES: usize = 8 << 20;
const SIGNPOST_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
struct Signpost {
    index: u64,
    place: JournalPosition,
    /// The journal's bytes before it, from any origin.
    bytes: u64,
}

#[derive(Default)]
pub struct Logbook {
    pub purged: Option<LogId>,
    /// `purged`, if the log is empty.
    pub last: Option<LogId>,
    /// The indexes of the entries that the log has.
    pub held: Range<u64>,
    /// The index of the first entry that is not yet synced.
    pub unsynced: u64,
    /// To be told when all that is unsynced now has been synced.
    pub waiting: Vec<IOFlushed<Types>>,
    pub is_closed: bool,
    /// The last entries, with all that are unsynced.
    recent: VecDeque<Entry>,
    recent_bytes: usize,
    /// The first lies at or before the first entry.
    signposts: VecDeque<Signpost>,
    bytes: u64,
}

impl Logbook {
    /// An empty log after a checkpoint. Later entries lie at or after `tail`.
    pub fn after(checkpoint: Option<LogId>, tail: JournalPosition) -> Self {
        let next = checkpoint.next_index();
        let signposts = [Signpost { index: next, place: tail, bytes: 0 }].into();
        Self {
            purged: checkpoint,
            last: checkpoint,
            held: next..next,
            unsynced: next,
            signposts,
            ..Self::default()
        }
    }

    /// Only an empty log may begin anywhere.
    pub fn push(&mut self, entry: Entry) -> Result<(), String> {
        let index = entry.log_id.index;
        if self.held.is_empty() && index > self.held.end {
            (self.held, self.unsynced) = (index..index, index);
        } else if index != self.held.end {
            return Err(format!("entry {index} cannot follow {:?}", self.held));
        }
        (self.held.end, self.last) = (index + 1, Some(entry.log_id));
        self.recent_bytes += weight(&entry);
        self.recent.push_back(entry);
        Ok(())
    }

    /// The entries `indexes` are on disk, and take `bytes` from `place` on.
    pub fn note_synced(&mut self, indexes: Range<u64>, place: JournalPosition, bytes: u64) {
        if self.signposts.back().is_none_or(|last| self.bytes - last.bytes >= SIGNPOST_BYTES) {
            self.signposts.push_back(Signpost { index: indexes.start, place, bytes: self.bytes });
        }
        (self.unsynced, self.bytes) = (self.unsynced.max(indexes.end), self.bytes + bytes);
        while self.recent_bytes > RECENT_BYTES && self.forget_oldest_if_below(self.unsynced) {}
    }

    fn forget_oldest_if_below(&mut self, index: u64) -> bool {
        let oldest = self.recent.pop_front_if(|oldest| oldest.log_id.index < index);
        oldest.map(|oldest| self.recent_bytes -= weight(&oldest)).is_some()
    }

    /// The index from which entries are in memory.
    pub fn first_recent(&self) -> u64 {
        self.held.end - self.recent.len() as u64
    }

    /// Those of `indexes` that are in memory.
    pub fn recent(&self, indexes: Range<u64>) -> impl Iterator<Item = &Entry> {
        let position = |index: u64| (index.min(self.held.end).saturating_sub(self.first_recent())) as usize;
        self.recent.range(position(indexes.start)..position(indexes.end.max(indexes.start)))
    }

    fn signpost_before(&self, index: u64) -> Signpost {
        self.signposts[self.signposts.partition_point(|it| it.index <= index).saturating_sub(1)]
    }

    pub fn place_before(&self, index: u64) -> JournalPosition {
        self.signpost_before(index).place
    }

    pub fn bytes_from(&self, index: u64) -> Option<u64> {
        match index {
            _ if index < self.held.start => None,
            _ if index >= self.first_recent() => {
                Some(self.recent(index..u64::MAX).map(weight).sum::<usize>() as u64)
            }
            _ => Some(self.bytes - self.signpost_before(index).bytes),
        }
    }

    /// The first index of the log's last `bytes`, or a little more.
    pub fn start_of_last(&self, bytes: u64) -> u64 {
        self.signposts[self.signposts.partition_point(|it| it.bytes + bytes <= self.bytes).saturating_sub(1)]
            .index
    }

    /// All entries must be synced.
    pub fn truncate_after(&mut self, last: Option<LogId>) {
        let next = last.next_index();
        while let Some(dropped) = self.recent.pop_back_if(|newest| newest.log_id.index >= next) {
            self.recent_bytes -= weight(&dropped);
        }
        self.signposts.truncate(self.signposts.partition_point(|it| it.index < next).max(1));
        (self.last, self.held, self.unsynced) = (last, self.held.start.min(next)..next, next);
    }

    /// The entries that go must be synced.
    pub fn purge(&mut self, last: LogId) {
        if self.purged >= Some(last) {
            return;
        }
        let next = last.index + 1;
        while self.forget_oldest_if_below(next) {}
        self.signposts.drain(..self.signposts.partition_point(|it| it.index <= next).saturating_sub(1));
        if next >= self.held.end {
            (self.last, self.unsynced) = (Some(last), next);
        }
        (self.purged, self.held) = (Some(last), self.held.start.max(next)..self.held.end.max(next));
    }
}

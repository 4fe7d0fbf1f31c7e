//! What is known of the log without reading the disk: its ends, its newest entries, and where others lie.

use std::collections::VecDeque;
use std::ops::Range;

use leveret_store::JournalPosition;
use openraft::LogIdOptionExt;
use openraft::storage::IOFlushed;

use super::formats::size_bytes;
use crate::types::{Entry, LogId, Types};

/// A follower that is further behind than this is served from disk.
const RECENT_BYTES: usize = 8 << 20;
const BYTES_PER_POINT: u64 = 256 << 10;

#[derive(Clone, Copy)]
struct IndexPoint {
    index: u64,
    position: JournalPosition,
    /// The journal's bytes before this point, counted from an arbitrary origin.
    bytes: u64,
}

#[derive(Default)]
pub struct LogIndex {
    pub purged: Option<LogId>,
    /// The last entry, or `purged` if the log is empty.
    pub last: Option<LogId>,
    /// The indexes of the entries that the log has.
    pub range: Range<u64>,
    /// The index of the first entry that is not yet synced.
    pub unsynced: u64,
    /// Raft's callbacks, to call when all that is unsynced now has been synced.
    pub waiting: Vec<IOFlushed<Types>>,
    /// The last entries, with all that are unsynced.
    recent: VecDeque<Entry>,
    recent_bytes: usize,
    /// A sparse index of the entries on disk. The first point lies at or before the first entry.
    points: VecDeque<IndexPoint>,
    bytes: u64,
}

impl LogIndex {
    /// An empty log after a checkpoint. Later entries lie at or after `tail`.
    pub fn after(checkpoint: Option<LogId>, tail: JournalPosition) -> Self {
        let next = checkpoint.next_index();
        let points = [IndexPoint { index: next, position: tail, bytes: 0 }].into();
        Self {
            purged: checkpoint,
            last: checkpoint,
            range: next..next,
            unsynced: next,
            points,
            ..Self::default()
        }
    }

    /// Appends an entry, which must follow the last one. Only an empty log may begin anywhere.
    pub fn push(&mut self, entry: Entry) -> Result<(), String> {
        let index = entry.log_id.index;
        if self.range.is_empty() && index > self.range.end {
            (self.range, self.unsynced) = (index..index, index);
        } else if index != self.range.end {
            return Err(format!("entry {index} cannot follow {:?}", self.range));
        }
        (self.range.end, self.last) = (index + 1, Some(entry.log_id));
        self.recent_bytes += size_bytes(&entry);
        self.recent.push_back(entry);
        Ok(())
    }

    /// The entries `indexes` are on disk, and take `bytes` from `position` on.
    pub fn note_synced(&mut self, indexes: Range<u64>, position: JournalPosition, bytes: u64) {
        if self.points.back().is_none_or(|last| self.bytes - last.bytes >= BYTES_PER_POINT) {
            self.points.push_back(IndexPoint { index: indexes.start, position, bytes: self.bytes });
        }
        (self.unsynced, self.bytes) = (self.unsynced.max(indexes.end), self.bytes + bytes);
        while self.recent_bytes > RECENT_BYTES && self.forget_oldest_if_below(self.unsynced) {}
    }

    fn forget_oldest_if_below(&mut self, index: u64) -> bool {
        let oldest = self.recent.pop_front_if(|oldest| oldest.log_id.index < index);
        oldest.map(|oldest| self.recent_bytes -= size_bytes(&oldest)).is_some()
    }

    /// The index from which entries are in memory.
    pub fn first_recent(&self) -> u64 {
        self.range.end - self.recent.len() as u64
    }

    /// Those of `indexes` that are in memory.
    pub fn recent(&self, indexes: Range<u64>) -> impl Iterator<Item = &Entry> {
        let position = |index: u64| (index.min(self.range.end).saturating_sub(self.first_recent())) as usize;
        self.recent.range(position(indexes.start)..position(indexes.end.max(indexes.start)))
    }

    fn point_before(&self, index: u64) -> IndexPoint {
        self.points[self.points.partition_point(|it| it.index <= index).saturating_sub(1)]
    }

    pub fn position_before(&self, index: u64) -> JournalPosition {
        self.point_before(index).position
    }

    pub fn bytes_from(&self, index: u64) -> Option<u64> {
        match index {
            _ if index < self.range.start => None,
            _ if index >= self.first_recent() => {
                Some(self.recent(index..u64::MAX).map(size_bytes).sum::<usize>() as u64)
            }
            _ => Some(self.bytes - self.point_before(index).bytes),
        }
    }

    /// The first index of the log's last `bytes`, or a little more.
    pub fn start_of_last(&self, bytes: u64) -> u64 {
        self.points[self.points.partition_point(|it| it.bytes + bytes <= self.bytes).saturating_sub(1)].index
    }

    /// Drops the entries after `last`. All entries must be synced.
    pub fn truncate_after(&mut self, last: Option<LogId>) {
        let next = last.next_index();
        while let Some(dropped) = self.recent.pop_back_if(|newest| newest.log_id.index >= next) {
            self.recent_bytes -= size_bytes(&dropped);
        }
        self.points.truncate(self.points.partition_point(|it| it.index < next).max(1));
        (self.last, self.range, self.unsynced) = (last, self.range.start.min(next)..next, next);
    }

    /// Drops the entries up to `last`, which must be synced.
    pub fn purge(&mut self, last: LogId) {
        if self.purged >= Some(last) {
            return;
        }
        let next = last.index + 1;
        while self.forget_oldest_if_below(next) {}
        self.points.drain(..self.points.partition_point(|it| it.index <= next).saturating_sub(1));
        if next >= self.range.end {
            (self.last, self.unsynced) = (Some(last), next);
        }
        (self.purged, self.range) = (Some(last), self.range.start.max(next)..self.range.end.max(next));
    }
}

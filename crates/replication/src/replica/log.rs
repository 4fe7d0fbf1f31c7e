//! The journal as Raft's log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use futures_lite::{Stream, stream};
use leveret_store::EntryIndex;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};

use super::formats::{self, Parts, size_bytes};
use super::identity::StoredVote;
use super::{Reopening, Replica};
use crate::Error;
use crate::types::{Entry, LogId, Types, Vote, in_journal};

/// A request to a follower ends with the entry that takes it past this.
const REQUEST_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Log(pub Arc<Replica>);

fn indexes(range: impl RangeBounds<u64>) -> Range<u64> {
    let edge = |bound: Bound<&u64>, included: u64, unbounded| match bound {
        Bound::Included(index) => index.saturating_add(included),
        Bound::Excluded(index) => index.saturating_add(1 - included),
        Bound::Unbounded => unbounded,
    };
    edge(range.start_bound(), 0, 0)..edge(range.end_bound(), 1, u64::MAX)
}

impl Log {
    /// Reads the entries of `wanted` that the log has. It stops early once it has `most_bytes`.
    pub async fn read(
        &self,
        wanted: Range<u64>,
        most_bytes: usize,
        parts: Parts,
    ) -> Result<Vec<Entry>, Error> {
        let (mut entries, mut bytes) = (Vec::<Entry>::new(), 0);
        loop {
            let next = entries.last().map_or(wanted.start, |last| last.log_id.index + 1);
            let (on_disk, position) = {
                let log_index = self.0.log_index.lock();
                if next < log_index.range.start {
                    // What was read before a purge is of no more use.
                    entries.clear();
                }
                let rest = next.max(log_index.range.start)..wanted.end.min(log_index.range.end);
                if rest.is_empty() || rest.start >= log_index.first_recent() {
                    let has_room = |entry: &&Entry| {
                        bytes += size_bytes(entry);
                        bytes - size_bytes(entry) < most_bytes
                    };
                    entries.extend(log_index.recent(rest).take_while(has_room).cloned());
                    return Ok(entries);
                }
                (rest.start..rest.end.min(log_index.first_recent()), log_index.position_before(rest.start))
            };
            let (room, sought) = (most_bytes - bytes, on_disk.clone());
            match self.0.block(move |replica| replica.read_stored(position, sought, room, parts)).await {
                Ok(read) => {
                    bytes += read.iter().map(size_bytes).sum::<usize>();
                    entries.extend(read);
                }
                // A purge or a truncation has overtaken the read.
                Err(_) if !self.0.holds(&on_disk) => {}
                Err(error) => {
                    // Damage is reported from here, since Raft would pass the error on only as text.
                    if error.is_damage() {
                        self.0.fail(Error::Damaged(error.to_string()));
                    }
                    return Err(error);
                }
            }
            if bytes >= most_bytes {
                return Ok(entries);
            }
        }
    }
}

impl Replica {
    fn holds(&self, indexes: &Range<u64>) -> bool {
        let range = &self.log_index.lock().range;
        range.start <= indexes.start && indexes.end <= range.end
    }

    fn read_stored(
        &self,
        position: leveret_store::JournalPosition,
        indexes: Range<u64>,
        most_bytes: usize,
        parts: Parts,
    ) -> Result<Vec<Entry>, Error> {
        let (stored, mut entries, mut bytes) = (self.entries.read(), Vec::new(), 0);
        let stored = stored.as_ref().ok_or_else(|| Error::raft("the journal is closed"))?;
        stored.read(position, (in_journal(indexes.start), in_journal(indexes.end - 1)), |entry| {
            let entry = entries.push_mut(formats::decode(&entry, parts));
            bytes += entry.as_ref().map_or(0, size_bytes);
            bytes < most_bytes
        })?;
        entries.into_iter().collect()
    }

    /// Waits until the entries before `next` are on this node's disk, as far as it has any.
    pub(super) async fn await_synced(&self, next: u64) {
        loop {
            let news = self.synced.notified();
            let is_synced = {
                let log_index = self.log_index.lock();
                log_index.unsynced >= next.min(log_index.range.end)
            };
            if is_synced {
                return;
            }
            news.await;
        }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        Ok(self.read(indexes(range), usize::MAX, Parts::Whole).await?)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.read(start..end, REQUEST_BYTES, Parts::Whole).await?)
    }

    /// Raft reads through this only to apply entries, and holds all of them in memory meanwhile.
    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl Stream<Item = io::Result<Entry>> + Send {
        let entries = match self.read(indexes(range), usize::MAX, Parts::WithoutBodies).await {
            Ok(entries) => entries.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error.into())],
        };
        stream::iter(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.identity().vote.map(|StoredVote { term, node, is_committed }| match is_committed {
            true => Vote::new_committed(term, node),
            false => Vote::new(term, node),
        }))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log_index = self.0.log_index.lock();
        Ok(LogState { last_purged_log_id: log_index.purged, last_log_id: log_index.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        // Raft wants its writes to reach the disk in their order.
        self.0.await_synced(u64::MAX).await;
        let (term, node) = (vote.leader_id.term, vote.leader_id.voted_for);
        let stored_vote = StoredVote { term, node, is_committed: vote.committed };
        Ok(self.0.update_identity(move |identity| identity.vote = Some(stored_vote)).await?)
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        callback: IOFlushed<Types>,
    ) -> io::Result<()> {
        let entries: Vec<_> = entries.into_iter().collect();
        for entry in &entries {
            if let EntryPayload::Membership(members) = &entry.payload {
                self.0.require_feature_level(members).await?;
            }
        }
        let last_batch =
            entries.iter().rfind(|it| matches!(it.payload, EntryPayload::Normal(_))).map(|it| it.log_id);
        let mut log_index = self.0.log_index.lock();
        entries.into_iter().try_for_each(|entry| log_index.push(entry)).map_err(io::Error::other)?;
        log_index.waiting.push(callback);
        drop(log_index);
        self.0.writer_wakeup.notify_one();
        if last_batch.is_some() {
            self.0.last_batch.send_replace(last_batch);
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.0.await_synced(u64::MAX).await;
        if last.next_index() >= self.0.log_index.lock().range.end {
            return Ok(());
        }
        self.0.log_index.lock().truncate_after(last);
        Ok(self
            .0
            .block(move |replica| replica.reopen(Reopening::CutAfter(EntryIndex(last.next_index()))))
            .await?)
    }

    /// Nothing is written: a start begins the log at its checkpoint, which lies no earlier.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.0.await_synced(last.index + 1).await;
        self.0.log_index.lock().purge(last);
        // While the store is being opened again, the next purge will do.
        if let Some(Some(entries)) = self.0.entries.try_read().as_deref() {
            entries.keep_from(self.0.log_index.lock().position_before(0));
        }
        Ok(())
    }
}

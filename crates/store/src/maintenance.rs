//! The maintenance handle: checkpoints, freeing space, and spare segments.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use roaring::RoaringTreemap;

use crate::catalogue::SegmentSet;
use crate::checkpoint::{Checkpoint, ReplayPoint};
use crate::entry::EntryIndex;
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::Name;
use crate::reclaim::{Reclaimed, Reclaimer};
use crate::scrub::{Scrubbed, Scrubber};
use crate::shared::Shared;
use crate::streams::{StreamFileReclaimer, Streams};

/// The newest checkpoint, and one to fall back on.
pub const CHECKPOINTS_KEPT: usize = 2;

/// Does the store's slow work, without ever making the journal or the reader wait for its I/O.
///
/// Drive it from one thread. Call [`Self::checkpoint`] from time to time, and after it [`Self::reclaim`] for
/// each segment set until that reports no more to do. Call [`Self::prepare`] when the journal wants a spare.
/// A call that failed for a full disk may be repeated.
pub struct Maintenance {
    shared: Arc<Shared>,
    newest: ReplayPoint,
    /// The checkpoint files, oldest first.
    checkpoints: Vec<Name>,
    journal: Reclaimer,
    stream_files: StreamFileReclaimer,
    spill: Reclaimer,
    scrubber: Scrubber,
    /// Where a cluster's log began when the journal was last reclaimed.
    log_start: u64,
}

impl Maintenance {
    pub(crate) fn new(shared: Arc<Shared>, newest: ReplayPoint, checkpoints: Vec<Name>) -> Self {
        let (journal, spill) = (Reclaimer::new(SegmentSet::Journal), Reclaimer::new(SegmentSet::Spill));
        Self {
            log_start: shared.kept_from.load(Ordering::Relaxed),
            shared,
            newest,
            checkpoints,
            journal,
            stream_files: StreamFileReclaimer::default(),
            spill,
            scrubber: Scrubber::default(),
        }
    }

    /// Durably stores the state as of entry `at`, which must be synced. The checkpoint before is kept, with
    /// the journal back to it; a second checkpoint at the same entry lets go of that older journal.
    ///
    /// # Panics
    /// If `at` lies before the newest checkpoint.
    pub fn checkpoint(&mut self, at: EntryIndex, state: &[u8]) -> Result<(), Error> {
        assert!(at.0 >= self.newest.at, "a checkpoint at entry {at} follows one at {}", self.newest.at);
        let Shared { directory, spares, .. } = &*self.shared;
        directory.check_usable()?;
        let checkpoint = self.describe(at.0, state);
        self.checkpoints.push(spares.retry_freeing_spares(directory, || checkpoint.write(directory))?);
        self.newest = checkpoint.replay_point;
        self.keep_checkpoints(CHECKPOINTS_KEPT)
    }

    /// Leaves no checkpoint to fall back on, so that [`Self::scrub`] reads all that the last start has not.
    pub fn drop_older_checkpoints(&mut self) -> Result<(), Error> {
        self.keep_checkpoints(1)?;
        self.newest.floor = self.newest.tail;
        self.shared.directory.sync()
    }

    fn keep_checkpoints(&mut self, count: usize) -> Result<(), Error> {
        while self.checkpoints.len() > count {
            self.shared.directory.remove(self.checkpoints[0])?;
            self.checkpoints.remove(0);
        }
        Ok(())
    }

    /// Frees space. Keys up to `last_key` that are not in `live` are dead; on the journal's segment set they
    /// must be so as of a synced entry. `streams` says which of the live keys belong to streams, and the spill
    /// ignores it. One call copies about two segments at most.
    pub fn reclaim(
        &mut self,
        set: SegmentSet,
        live: &RoaringTreemap,
        streams: &Streams,
        last_key: u64,
    ) -> Result<Reclaimed, Error> {
        self.shared.directory.check_usable()?;
        let liveness = Liveness::new(live, last_key);
        let reclaimed = match set {
            SegmentSet::Journal => self.reclaim_journal(&liveness, streams)?,
            SegmentSet::Spill => self.spill.run(&self.shared, self.newest, &liveness, &Streams::default())?,
        };
        // Much may be left to copy, and the journal uses up its spares meanwhile.
        if reclaimed.more && reclaimed.bytes_copied > 0 {
            self.shared.spares.prepare_dead(&self.shared.directory)?;
        }
        Ok(reclaimed)
    }

    fn reclaim_journal(&mut self, liveness: &Liveness<'_>, streams: &Streams) -> Result<Reclaimed, Error> {
        self.log_start = self.shared.kept_from.load(Ordering::Relaxed);
        // Deleting comes first, since it needs no space. On a full disk each kind of file gets its turn.
        let stream_files = self.stream_files.run(&self.shared, liveness, streams);
        if stream_files.as_ref().is_err_and(|error| !error.is_disk_full()) {
            return stream_files;
        }
        let journal = self.journal.run(&self.shared, self.newest, liveness, streams);
        match (stream_files, journal) {
            (Ok(one), Ok(other)) => Ok(Reclaimed {
                more: one.more || other.more,
                segments_removed: one.segments_removed + other.segments_removed,
                bytes_copied: one.bytes_copied + other.bytes_copied,
            }),
            (Ok(done), Err(error)) | (Err(error), Ok(done)) if done.more && error.is_disk_full() => Ok(done),
            (_, Err(error)) | (Err(error), _) => Err(error),
        }
    }

    /// Reads the next megabyte of the segments that no start would replay. After [`Scrubbed::Damaged`], call
    /// [`Self::lost_keys`] and then [`Self::heal`].
    pub fn scrub(&mut self) -> Scrubbed {
        self.scrubber.step(&self.shared, self.newest.floor, self.shared.kept_from.load(Ordering::Relaxed))
    }

    /// The live keys of the damaged segment whose bodies cannot be read. The arguments are as for `reclaim`.
    pub fn lost_keys(&mut self, live: &RoaringTreemap, last_key: u64) -> Option<Vec<u64>> {
        self.scrubber.lost_keys(&self.shared, &Liveness::new(live, last_key))
    }

    /// Replaces the damaged segment, if `bodies` has all that were lost. Returns whether it has.
    pub fn heal(&mut self, bodies: &BTreeMap<u64, Bytes>) -> Result<bool, Error> {
        self.shared.directory.check_usable()?;
        let Some((old, new)) = self.scrubber.rewrite(&self.shared, bodies)? else { return Ok(false) };
        self.journal.replace_damaged(&self.shared, old, new)?;
        Ok(true)
    }

    /// Whether [`Entries::keep_from`](crate::Entries::keep_from) has let segments go since the last `reclaim`.
    pub fn has_released_segments(&self) -> bool {
        self.log_start != self.shared.kept_from.load(Ordering::Relaxed)
    }

    /// Gets spare segments ready, so that the journal need not make its own.
    pub fn prepare(&mut self) -> Result<(), Error> {
        self.shared.directory.check_usable()?;
        self.shared.spares.prepare(&self.shared.directory)
    }

    /// The free space and the spares together. `None` if the file system does not tell.
    pub fn room_bytes(&self) -> Option<u64> {
        Some(self.shared.directory.free_bytes().ok()?.saturating_add(self.shared.spares.bytes()))
    }

    fn describe<'a>(&self, at: u64, state: &'a [u8]) -> Checkpoint<'a> {
        let catalogue = self.shared.catalogue(SegmentSet::Journal);
        let tail = catalogue.segments().iter().rev().find_map(|segment| {
            Some((segment.name.sequence(), segment.first_index.filter(|first| *first <= at + 1)?))
        });
        let (tail, tail_first_index) = tail.unwrap_or((self.newest.tail, self.newest.tail_first_index));
        let earlier = catalogue.segments().iter().filter_map(|segment| match segment.name {
            Name::Journal(sequence) if sequence < tail => Some((sequence, segment.keys)),
            _ => None,
        });
        Checkpoint::new(
            ReplayPoint { at, tail, tail_first_index, floor: self.newest.tail },
            earlier.collect(),
            state,
        )
    }
}

//! The writing end of the journal. Each sync is one write, to one segment, that starts on a fresh block:
//! a torn write can then harm nothing that was synced before it.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use crate::batch::Batch;
use crate::buffer::{BLOCK, round_up};
use crate::catalogue::SegmentSet;
use crate::entries::JournalPosition;
use crate::entry::{Body, EntryIndex, Header, Kind};
use crate::error::Error;
use crate::high_water::HighWaterFile;
use crate::name::Name;
use crate::pacing::{Rates, SyncPacer};
use crate::segment::OpenSegment;
use crate::shared::Shared;

/// The staging memory that is kept between syncs, and while idle.
const BUSY_BUFFER_BYTES: usize = 32 << 20;
const IDLE_BUFFER_BYTES: usize = 1 << 20;
/// Below this size a write spends more time on the file system's metadata than on its bytes.
const SMALL_WRITE_BYTES: u64 = 64 << 10;

/// Where recovery left the journal.
#[derive(Default)]
pub struct JournalEnd {
    pub segment: Option<OpenSegment>,
    pub last_index: u64,
    /// The highest index that some header says was synced.
    pub recorded_synced: u64,
    /// The key after the last one.
    pub end_key: u64,
    pub bytes_written: u64,
}

/// Called when the disk is full. It waits a while, and returns whether to try again.
type ShouldRetry = Box<dyn FnMut(&Error) -> bool + Send>;

/// Appends entries and makes them durable, on one thread.
///
/// Call [`Self::append`] for each entry, and then [`Self::sync`] once for all; nothing is durable or readable
/// before that. Call [`Self::write_sync_marker`] when no more has come for a while, and at a stop. When
/// [`Self::wants_spare`], have the maintenance thread prepare spare segments.
pub struct Journal {
    shared: Arc<Shared>,
    end: JournalEnd,
    high_water: HighWaterFile,
    batch: Batch,
    synced: u64,
    last_write: Option<JournalPosition>,
    average_write_bytes: u64,
    pacer: SyncPacer,
    failed: bool,
    should_retry: ShouldRetry,
}

impl Journal {
    pub(crate) fn new(shared: Arc<Shared>, end: JournalEnd, high_water: HighWaterFile) -> Self {
        Self {
            shared,
            synced: end.last_index,
            end,
            high_water,
            batch: Batch::default(),
            last_write: None,
            average_write_bytes: 0,
            pacer: SyncPacer::default(),
            failed: false,
            should_retry: Box::new(|_| false),
        }
    }

    /// A write that finds the disk full is tried again for as long as `should_retry` says so. A sync never is.
    pub fn on_full_disk(&mut self, should_retry: impl FnMut(&Error) -> bool + Send + 'static) {
        self.should_retry = Box::new(should_retry);
    }

    /// Stages one entry. It is atomic: after a crash it is there whole or not at all.
    ///
    /// # Panics
    /// If the keys do not rise above all that the journal holds.
    pub fn append<'a>(
        &mut self,
        bodies: impl Iterator<Item = Body<'a>>,
        records: &[u8],
    ) -> Result<EntryIndex, Error> {
        self.append_in_term(0, bodies, records)
    }

    /// As [`Self::append`], for an entry of a cluster, with its Raft term.
    pub fn append_in_term<'a>(
        &mut self,
        term: u64,
        bodies: impl Iterator<Item = Body<'a>>,
        records: &[u8],
    ) -> Result<EntryIndex, Error> {
        self.check_usable()?;
        let header = Header { term, ..Header::new(Kind::Data, self.end.last_index + 1, self.synced) };
        self.stage(header, bodies, records)?;
        self.end.last_index = header.index;
        Ok(self.last_index())
    }

    /// Makes all staged entries durable and their bodies readable. After a failure every later call fails.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.check_usable()?;
        if self.batch.is_empty() {
            return Ok(());
        }
        // A second sync could report success for pages that the first one dropped.
        self.write_batch().inspect_err(|_| self.failed = true)
    }

    /// Syncs, and leaves a sync marker that the last entry was synced, so that recovery can tell damage to it
    /// from a torn write. Call it when the journal falls idle, and at a stop.
    pub fn write_sync_marker(&mut self) -> Result<(), Error> {
        self.sync()?;
        if self.end.recorded_synced < self.synced {
            self.stage(Header::new(Kind::SyncMarker, self.synced, self.synced), iter::empty(), &[])?;
            self.sync()?;
        }
        self.batch.clear(IDLE_BUFFER_BYTES);
        Ok(())
    }

    /// How long the next sync should wait, so as to stay within the disk's quota. What comes meanwhile can join it.
    pub fn sync_delay(&self) -> Duration {
        self.pacer.delay(self.shared.directory.now())
    }

    /// The index of the last entry, staged or synced.
    pub fn last_index(&self) -> EntryIndex {
        EntryIndex(self.end.last_index)
    }

    /// Where the entries of the last sync begin.
    pub fn last_write(&self) -> Option<JournalPosition> {
        self.last_write
    }

    /// The bytes written, with padding. It starts at the size of what recovery replayed.
    pub fn bytes_written(&self) -> u64 {
        self.end.bytes_written
    }

    /// Whether [`Maintenance::prepare`](crate::Maintenance::prepare) is due.
    pub fn wants_spare(&self) -> bool {
        self.shared.spares.is_short()
    }

    fn check_usable(&self) -> Result<(), Error> {
        if self.failed { Err(Error::Failed { path: self.shared.directory.path.clone() }) } else { Ok(()) }
    }

    fn stage<'a>(
        &mut self,
        header: Header,
        bodies: impl Iterator<Item = Body<'a>>,
        records: &[u8],
    ) -> Result<(), Error> {
        let staged = self.batch.push(header, self.end.end_key, bodies, records);
        staged.map_err(|_| Error::TooLarge { path: self.shared.directory.path.clone() })?;
        self.end.end_key = self.batch.end_key().unwrap_or(self.end.end_key);
        Ok(())
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        let length = round_up(self.batch.bytes());
        let mut segment = self.segment_for(length)?;
        let Shared { directory, spares, .. } = &*self.shared;
        let bytes = self.batch.finish(segment.segment_header.salt, BLOCK as usize);
        let began = directory.now();
        let write = || segment.file.write_at(bytes, segment.position);
        retry_on_full_disk(&mut self.should_retry, || spares.retry_freeing_spares(directory, write))?;
        segment.file.sync()?;
        let ended = directory.now();
        directory.journal_wrote(ended, length);
        if let Some(rates) = self.pacer.synced(began, ended, length) {
            log_rates(rates);
        }
        // Until the next checkpoint, only the high-water file would show that this new segment is missing.
        if segment.position == BLOCK {
            self.high_water.raise(&self.shared.directory, self.end.last_index)?;
        }

        let name = Name::Journal(segment.segment_header.sequence);
        let rows = self.batch.rows_at(segment.position);
        self.shared.catalogue(SegmentSet::Journal).append(name, Some(self.synced + 1), rows);
        self.batch.clear(BUSY_BUFFER_BYTES);
        self.last_write =
            Some(JournalPosition { segment: segment.segment_header.sequence, offset: segment.position });
        segment.position += length;
        self.end.segment = Some(segment);
        self.end.bytes_written += length;
        self.end.recorded_synced = self.synced;
        self.synced = self.end.last_index;
        self.average_write_bytes = (self.average_write_bytes * 7 + length) / 8;
        self.shared.spares.set_writes_are_small(self.average_write_bytes < SMALL_WRITE_BYTES);
        Ok(())
    }

    fn segment_for(&mut self, length: u64) -> Result<OpenSegment, Error> {
        let Shared { directory, options, spares, .. } = &*self.shared;
        let wanted_bytes = match self.end.segment.take() {
            Some(segment) if segment.position + length <= segment.segment_header.size => return Ok(segment),
            // Growing the file costs one slow sync; leaving it now would waste over a quarter of it.
            Some(segment)
                if segment.position < segment.segment_header.size / 4 * 3
                    && length > options.segment_bytes / 4 =>
            {
                return Ok(segment);
            }
            Some(_) => options.segment_bytes,
            // The first write comes before any spare is ready, so it gets a short segment, which is soon left
            // for a zeroed one.
            None => options.segment_bytes / 64,
        };
        // Room for the segment header, the write and its sync marker.
        retry_on_full_disk(&mut self.should_retry, || {
            spares.take(directory, wanted_bytes, length + 2 * BLOCK)
        })
    }
}

fn log_rates(rates: Rates) {
    let [syncs_per_second, bytes_per_second] = [rates.syncs, rates.bytes].map(|rate| Some(rate? as u64));
    if rates == Rates::default() {
        tracing::warn!("the disk stalls at regular times, and spacing the syncs does not help");
    } else {
        tracing::info!(
            syncs_per_second,
            bytes_per_second,
            "the disk has a quota; syncs are spaced to fit it"
        );
    }
}

fn retry_on_full_disk<T>(
    should_retry: &mut ShouldRetry,
    mut attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    loop {
        match attempt() {
            Err(error) if error.is_disk_full() && should_retry(&error) => {}
            result => return result,
        }
    }
}

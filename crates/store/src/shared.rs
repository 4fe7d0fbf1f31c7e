//! What the handles have in common. No lock in here is held across I/O.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::catalogue::{Catalogue, Segment, SegmentSet, SharedTable};
use crate::directory::{Directory, File};
use crate::error::Error;
use crate::name::Name;
use crate::options::Options;
use crate::spares::Spares;
use crate::table_file;

pub struct Shared {
    pub directory: Directory,
    pub options: Options,
    pub spares: Spares,
    /// The first journal segment that a cluster may still want to read.
    pub kept_from: AtomicU64,
    journal: Mutex<Catalogue>,
    /// Stream files have caches of their own, so that a replay does not push out what queues need.
    stream_files: Mutex<Catalogue>,
    spill: Mutex<Catalogue>,
}

impl Shared {
    pub fn new(directory: Directory, options: Options, spares: Spares, segments: Vec<Segment>) -> Self {
        let (mut stream_files, segments): (Vec<_>, _) =
            segments.into_iter().partition(|it| it.name.stream().is_some());
        stream_files.sort_by_key(|file| file.keys.start);
        let journal = Mutex::new(Catalogue::new(segments, &options));
        let stream_files = Mutex::new(Catalogue::new(stream_files, &options));
        let spill = Mutex::new(Catalogue::new(Vec::new(), &options));
        Self { directory, options, spares, kept_from: u64::MAX.into(), journal, stream_files, spill }
    }

    pub fn catalogue(&self, set: SegmentSet) -> MutexGuard<'_, Catalogue> {
        match set {
            SegmentSet::Journal => self.journal.lock(),
            SegmentSet::Spill => self.spill.lock(),
        }
    }

    /// Their keys belong to [`SegmentSet::Journal`].
    pub fn stream_files(&self) -> MutexGuard<'_, Catalogue> {
        self.stream_files.lock()
    }

    /// The catalogue that has this file of the segment set.
    pub fn catalogue_of(&self, set: SegmentSet, name: Name) -> MutexGuard<'_, Catalogue> {
        if name.stream().is_some() { self.stream_files() } else { self.catalogue(set) }
    }

    pub fn file(&self, set: SegmentSet, name: Name) -> Result<Arc<File>, Error> {
        if let Some(file) = self.catalogue_of(set, name).cached_file(name) {
            return Ok(file);
        }
        let file = match self.directory.open(name, self.directory.access_for(name)) {
            Ok(file) => Arc::new(file),
            Err(error) => return self.catalogue_of(set, name).renaming(name).ok_or(error),
        };
        let closed = self.catalogue_of(set, name).cache_file(name, &file);
        drop(closed);
        Ok(file)
    }

    /// As `table`, for a table of the journal's segment set that is needed only once.
    pub fn table_uncached(&self, segment: &Segment) -> Result<SharedTable, Error> {
        if segment.unwritten_table.is_none()
            && let Some(table) = table_file::read(&self.directory, segment.name.sequence())?
        {
            return Ok(Arc::new(RwLock::new(table)));
        }
        self.table(SegmentSet::Journal, segment)
    }

    /// A segment's table: from memory, from its file, or else from the segment itself.
    pub fn table(&self, set: SegmentSet, segment: &Segment) -> Result<SharedTable, Error> {
        let Segment { name, keys, .. } = *segment;
        let catalogue = || self.catalogue_of(set, name);
        let in_memory = segment.unwritten_table.clone().or_else(|| catalogue().cached_table(name));
        if let Some(table) = in_memory {
            return Ok(table);
        }
        let sequence = name.sequence();
        if let Some(table) = table_file::read(&self.directory, sequence)? {
            return Ok(catalogue().cache_table(name, table));
        }
        let table = table_file::rebuild(&*self.file(set, name)?, name, keys)?;
        // A table with holes is not kept, so that restoring the segment from a backup is enough.
        if table.count() == keys.count && catalogue().contains(name) {
            tracing::info!(segment = %name, "rebuilt a table that was missing or damaged");
            // Consumers must be able to drain a full disk.
            if let Err(error) = table_file::write(&self.directory, set, sequence, &table.encode(sequence)) {
                tracing::warn!(%error, "a rebuilt table is kept only in memory");
            }
        }
        Ok(catalogue().cache_table(name, table))
    }
}

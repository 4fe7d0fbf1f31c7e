//! What the handles have in common. No lock in here is held across I/O.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, MutexGuard};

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
    spill: Mutex<Catalogue>,
}

impl Shared {
    pub fn new(directory: Directory, options: Options, spares: Spares, segments: Vec<Segment>) -> Self {
        let journal = Mutex::new(Catalogue::new(segments, &options));
        let spill = Mutex::new(Catalogue::new(Vec::new(), &options));
        Self { directory, options, spares, kept_from: u64::MAX.into(), journal, spill }
    }

    pub fn catalogue(&self, set: SegmentSet) -> MutexGuard<'_, Catalogue> {
        match set {
            SegmentSet::Journal => self.journal.lock(),
            SegmentSet::Spill => self.spill.lock(),
        }
    }

    pub fn file(&self, set: SegmentSet, name: Name) -> Result<Arc<File>, Error> {
        if let Some(file) = self.catalogue(set).cached_file(name) {
            return Ok(file);
        }
        let file = Arc::new(self.directory.open(name, self.directory.access_for(name))?);
        let closed = self.catalogue(set).cache_file(name, &file);
        drop(closed);
        Ok(file)
    }

    /// A segment's table: from memory, from its file, or else from the segment itself.
    pub fn table(&self, set: SegmentSet, segment: &Segment) -> Result<SharedTable, Error> {
        let Segment { name, keys, .. } = *segment;
        let in_memory = segment.unwritten_table.clone().or_else(|| self.catalogue(set).cached_table(name));
        if let Some(table) = in_memory {
            return Ok(table);
        }
        let sequence = name.sequence();
        if let Some(table) = table_file::read(&self.directory, sequence)? {
            return Ok(self.catalogue(set).cache_table(name, table));
        }
        let table = table_file::rebuild(&*self.file(set, name)?, sequence, keys)?;
        // A table with holes is not kept, so that restoring the segment from a backup is enough.
        if table.count() == keys.count && self.catalogue(set).contains(name) {
            tracing::info!(segment = %name, "rebuilt a table that was missing or damaged");
            // Consumers must be able to drain a full disk.
            if let Err(error) = table_file::write(&self.directory, set, sequence, &table.encode(sequence)) {
                tracing::warn!(%error, "a rebuilt table is kept only in memory");
            }
        }
        Ok(self.catalogue(set).cache_table(name, table))
    }
}

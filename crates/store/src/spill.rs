//! Transient bodies that do not fit in memory. Their segments have the journal's layout, but go through the
//! page cache and are never synced.

use std::sync::Arc;

use crate::batch::Batch;
use crate::buffer::BLOCK;
use crate::catalogue::SegmentSet;
use crate::disk::Access;
use crate::entry::{Body, ENTRY_ALIGNMENT, Header, Kind};
use crate::error::Error;
use crate::name::Name;
use crate::segment::{OpenSegment, SegmentHeader};
use crate::shared::Shared;
use crate::table_file;

/// The staging memory that is kept between writes.
const BUFFER_BYTES: usize = 2 << 20;

/// Writes to [`SegmentSet::Spill`]. The next start deletes it all.
pub struct Spill {
    shared: Arc<Shared>,
    segment: Option<OpenSegment>,
    batch: Batch,
    end_key: u64,
}

impl Spill {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, segment: None, batch: Batch::default(), end_key: 0 }
    }

    /// Stores bodies, readable at once. A failure stores none of them, and the call may be repeated.
    ///
    /// # Panics
    /// If the keys do not rise above all that were stored.
    pub fn write<'a>(&mut self, bodies: impl Iterator<Item = Body<'a>>) -> Result<(), Error> {
        let staged = self.batch.push(Header::new(Kind::Bodies, 0, 0), self.end_key, bodies, &[]);
        staged.map_err(|_| Error::TooLarge { path: self.shared.directory.path.clone() })?;
        let result = self.write_batch();
        self.batch.clear(BUFFER_BYTES);
        result
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        let Some(end_key) = self.batch.end_key() else { return Ok(()) };
        self.seal_if_full()?;
        let segment = match &mut self.segment {
            Some(segment) => segment,
            none => none.insert(create(&self.shared)?),
        };
        segment
            .file
            .write_at(self.batch.finish(segment.segment_header.salt, ENTRY_ALIGNMENT), segment.position)?;
        let name = Name::Spill(segment.segment_header.sequence);
        self.shared.catalogue(SegmentSet::Spill).append(name, None, self.batch.rows_at(segment.position));
        segment.position += self.batch.bytes();
        self.end_key = end_key;
        Ok(())
    }

    fn seal_if_full(&mut self) -> Result<(), Error> {
        if self.segment.as_ref().is_none_or(|segment| segment.position < self.shared.options.segment_bytes) {
            return Ok(());
        }
        let last = self.shared.catalogue(SegmentSet::Spill).segments().last().cloned();
        if let Some(last) = last
            && let Some(table) = last.unwritten_table
        {
            let sequence = last.name.sequence();
            let encoded = table.read().encode(sequence);
            table_file::write(&self.shared.directory, SegmentSet::Spill, sequence, &encoded)?;
            self.shared.catalogue(SegmentSet::Spill).table_was_written(last.name);
        }
        self.segment = None;
        Ok(())
    }
}

fn create(shared: &Shared) -> Result<OpenSegment, Error> {
    let segment_header = SegmentHeader::new(&shared.directory, 0)?;
    shared.directory.write(Name::Spill(segment_header.sequence), Access::Buffered, |file| {
        file.write_at(&segment_header.encode(), 0)?;
        Ok(OpenSegment { file, segment_header, position: BLOCK })
    })
}

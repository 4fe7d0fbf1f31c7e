//! Reads whole entries back from the journal, for a cluster that must send them to another node.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::buffer::BLOCK;
use crate::catalogue::SegmentSet;
use crate::entry::{Body, EntryIndex, FRAME_HEADER_BYTES, Header, Kind};
use crate::error::Error;
use crate::name::Name;
use crate::reader::Reader;
use crate::scan::{FoundEntry, Scan};
use crate::shared::Shared;
use crate::window::Window;

/// The segment and offset at which an entry starts. It stays valid across restarts.
#[derive(Clone, Copy, Debug)]
pub struct JournalPosition {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
}

impl JournalPosition {
    pub(crate) fn start_of(segment: u64) -> Self {
        Self { segment, offset: BLOCK }
    }
}

/// An entry whose checksums are right.
pub struct Entry<'a> {
    pub index: EntryIndex,
    pub term: u64,
    pub position: JournalPosition,
    /// The entry's size on disk.
    pub bytes: u64,
    pub bodies: Vec<Body<'a>>,
    pub records: &'a [u8],
}

/// Reads the journal's entries back, from any thread. Call [`Self::keep_from`] to protect entries from
/// compaction, and [`Self::read`] to visit them.
#[derive(Clone)]
pub struct Entries {
    shared: Arc<Shared>,
    /// Where to start looking for the entries after the checkpoint that the store was opened with.
    pub tail: JournalPosition,
}

impl Entries {
    pub(crate) fn new(shared: Arc<Shared>, tail: JournalPosition) -> Self {
        Self { shared, tail }
    }

    pub fn reader(&self) -> Reader {
        Reader::new(Arc::clone(&self.shared))
    }

    /// From now on nothing at or after `position` is compacted or deleted, whatever the checkpoints cover.
    pub fn keep_from(&self, position: JournalPosition) {
        self.shared.kept_from.store(position.segment, Ordering::Relaxed);
    }

    /// Passes on the entries `first..=last` for as long as `visit` returns true. They must be synced, and
    /// lie at or after `from`.
    pub fn read(
        &self,
        from: JournalPosition,
        (first, last): (EntryIndex, EntryIndex),
        mut visit: impl FnMut(Entry<'_>) -> bool,
    ) -> Result<(), Error> {
        let (mut window, mut rows, mut next) = (Window::default(), Vec::new(), first);
        let mut reached = from;
        for segment in self.segments_from(from.segment).into_iter().filter(|_| first <= last) {
            let file = self.shared.file(SegmentSet::Journal, Name::Journal(segment))?;
            let mut scan = Scan::start(&file, segment, &mut window)?;
            if segment == from.segment {
                scan.skip_to(from.offset);
            }
            while let Some(FoundEntry { offset, header }) = scan.next_entry()? {
                let is_next = |header: &Header| header.kind == Kind::Data && header.index == next.0;
                let Some(header) = header.filter(is_next) else { continue };
                reached = JournalPosition { segment, offset };
                let Some(records) = scan.contents(offset, &header, &mut rows)?.map(<[u8]>::to_vec) else {
                    break;
                };
                let bodies = rows.iter().map(|row| {
                    let frame = scan.in_view(row.offset..row.end());
                    Body { key: row.key, parts: [&frame[FRAME_HEADER_BYTES..], &[]] }
                });
                let (term, bytes, bodies) = (header.term, header.entry_bytes(), bodies.collect());
                if !visit(Entry { index: next, term, position: reached, bytes, bodies, records: &records })
                    || next == last
                {
                    return Ok(());
                }
                next.0 += 1;
            }
        }
        if first > last {
            return Ok(());
        }
        let problem = format!("entry {next} is damaged or missing");
        Err(self.shared.directory.damage(Name::Journal(reached.segment), reached.offset, problem))
    }

    fn segments_from(&self, first: u64) -> Vec<u64> {
        let catalogue = self.shared.catalogue(SegmentSet::Journal);
        let sequences = catalogue.segments().iter().filter_map(|segment| match segment.name {
            Name::Journal(sequence) if sequence >= first => Some(sequence),
            _ => None,
        });
        sequences.collect()
    }
}

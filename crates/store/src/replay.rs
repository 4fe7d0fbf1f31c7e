//! Reads the journal from a checkpoint to its end, and tells a torn tail from damage. It changes no file.
//!
//! The journal ends at the first entry that is missing or bad. If any later header says that this entry was
//! synced, someone may have been told so: that is damage, and the start is refused.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::buffer::{BLOCK, round_down, round_up};
use crate::catalogue::Segment;
use crate::checkpoint::ReplayPoint;
use crate::directory::Directory;
use crate::disk::Access;
use crate::entry::{Header, Kind};
use crate::error::Error;
use crate::format;
use crate::high_water::HighWaterFile;
use crate::journal::JournalEnd;
use crate::name::{Keys, Name};
use crate::recovery::{Recovered, Recovery};
use crate::scan::{FoundEntry, Scan};
use crate::segment::{OpenSegment, SegmentHeader};
use crate::table::{Row, Table};
use crate::window::Window;

/// What is set aside after a header that is too damaged to give its entry's length.
const UNKNOWN_ENTRY_BYTES: u64 = 1 << 20;

/// What a torn write left in a segment.
pub struct Torn {
    pub segment: Name,
    /// From the end of the last whole entry to the end of the last broken one.
    pub bytes: Range<u64>,
    /// Where the first header among them starts.
    pub first_header: u64,
}

/// The journal as replay found it.
#[derive(Default)]
pub struct Tail {
    pub end: JournalEnd,
    /// The blocks of the last write, which may not have been synced.
    pub last_write: Range<u64>,
    /// The segments that hold a whole entry.
    pub segments: Vec<Segment>,
    pub torn: Vec<Torn>,
}

pub struct Replay<'a> {
    directory: &'a Directory,
    replay_point: ReplayPoint,
    apply: &'a mut dyn FnMut(Recovered<'_>) -> Result<(), String>,
    recovery: &'a mut Recovery,
    tail: Tail,
    /// The index that should come next, counting those that the checkpoint covers.
    expected: u64,
    /// The place after the last whole entry.
    good_until: Option<(Name, u64)>,
    is_broken: bool,
    /// A segment that is cut short, and its size, until a later entry shows that the cut took none.
    cut: Option<(Name, u64)>,
    rows: Vec<Row>,
}

/// What has been read of one segment.
struct Progress {
    name: Name,
    table: Table,
    body_count: u64,
    end: u64,
    last_write_start: u64,
    torn: Option<Torn>,
}

impl Progress {
    fn add_torn(&mut self, entry: Range<u64>) {
        let first_header = self.torn.as_ref().map_or(entry.start, |torn| torn.first_header);
        self.torn = Some(Torn { segment: self.name, bytes: self.end..entry.end, first_header });
    }
}

impl<'a> Replay<'a> {
    /// `end_key` follows the keys of all segments before the tail.
    pub fn new(
        directory: &'a Directory,
        replay_point: ReplayPoint,
        end_key: u64,
        apply: &'a mut dyn FnMut(Recovered<'_>) -> Result<(), String>,
        recovery: &'a mut Recovery,
    ) -> Self {
        let end = JournalEnd { last_index: replay_point.at, end_key, ..JournalEnd::default() };
        Self {
            directory,
            replay_point,
            apply,
            recovery,
            tail: Tail { end, ..Tail::default() },
            expected: replay_point.tail_first_index.max(1),
            good_until: None,
            is_broken: false,
            cut: None,
            rows: Vec::new(),
        }
    }

    /// Replays the segments with these sequences, which ascend.
    pub fn run(mut self, sequences: &[u64], high_water: HighWaterFile) -> Result<Tail, Error> {
        if self.replay_point.tail > 0 && sequences.first() != Some(&self.replay_point.tail) {
            return Err(self.directory.damage(
                Name::Journal(self.replay_point.tail),
                0,
                "the file is missing",
            ));
        }
        let mut window = Window::default();
        for sequence in sequences {
            self.read_segment(*sequence, &mut window)?;
        }
        let last_index = self.tail.end.last_index;
        if let Some((name, size)) = self.cut {
            let problem = format!("it is cut short at {size} bytes, so confirmed entries may be lost");
            return Err(self.directory.damage(name, 0, problem));
        }
        if last_index < high_water.value {
            let problem =
                format!("the journal ends at entry {last_index}, so its newest segment is lost or damaged");
            return Err(self.directory.damage(high_water.name(), 0, problem));
        }
        self.note_covered_gap(self.replay_point.at + 1, Name::Journal(self.replay_point.tail));
        Ok(self.tail)
    }

    fn read_segment(&mut self, sequence: u64, window: &mut Window) -> Result<(), Error> {
        let name = Name::Journal(sequence);
        let file = self.directory.open(name, self.directory.access)?;
        if self.directory.access == Access::Buffered {
            // After a failed sync the page cache can show what the disk never got.
            file.forget_cache()?;
        }
        let mut scan = Scan::start(&file, sequence, window)?;
        let (segment_header, size) = (scan.segment_header, scan.size);
        match segment_header {
            Some(segment_header) => format::refuse_newer(self.directory, name, segment_header.version)?,
            None if size > BLOCK => {
                return Err(self.directory.damage(name, 0, "its segment header is unreadable"));
            }
            None => {}
        }
        let is_cut = segment_header.is_none_or(|segment_header| size < segment_header.size);
        if is_cut {
            self.note(name, format!("is cut short at {size} bytes"));
        }
        let may_lack_entries = is_cut && !scan.is_unused();

        let first_index = self.expected;
        let mut progress = Progress {
            name,
            table: Table::default(),
            body_count: 0,
            end: BLOCK,
            last_write_start: BLOCK,
            torn: None,
        };
        while let Some(FoundEntry { offset, header }) = scan.next_entry()? {
            match header {
                Some(header) if header.kind == Kind::Unused => break,
                Some(header) => self.read_entry(&mut scan, &mut progress, offset, header)?,
                None => progress.add_torn(offset..size.min(offset + UNKNOWN_ENTRY_BYTES)),
            }
        }
        self.tail.torn.extend(progress.torn);
        if may_lack_entries {
            self.cut = Some((name, size));
        } else if progress.end > BLOCK {
            self.cut = None;
        }
        // A checkpoint names its tail, so that file stays whatever is left of it.
        if progress.end == BLOCK && sequence != self.replay_point.tail {
            return Ok(());
        }

        let Progress { table, body_count: count, .. } = progress;
        let end = self.tail.end.end_key;
        let keys = table.first_key().map_or(Keys::none(end), |start| Keys { start, end, count });
        let unwritten_table = Some(Arc::new(RwLock::new(table)));
        self.tail.segments.push(Segment { name, keys, first_index: Some(first_index), unwritten_table });
        let position = round_up(progress.end);
        self.tail.last_write = round_down(progress.last_write_start)..position;
        // With no room left, a cut segment is not written to again.
        let segment_header = segment_header.map(|segment_header| SegmentHeader {
            size: if is_cut { 0 } else { segment_header.size },
            ..segment_header
        });
        self.tail.end.segment =
            segment_header.map(|segment_header| OpenSegment { file, segment_header, position });
        Ok(())
    }

    fn read_entry(
        &mut self,
        scan: &mut Scan<'_>,
        progress: &mut Progress,
        offset: u64,
        header: Header,
    ) -> Result<(), Error> {
        let (name, end) = (progress.name, scan.size.min(offset + header.entry_bytes()));
        let next = self.tail.end.last_index + 1;
        if header.synced >= next {
            let (name, offset) = self.good_until.unwrap_or((name, BLOCK));
            let problem = format!("entry {next} was synced, but is damaged or missing after this point");
            return Err(self.directory.damage(name, offset, problem));
        }
        let is_data = header.kind == Kind::Data;
        let is_covered = header.index <= self.replay_point.at;
        let records = scan.contents(offset, &header, &mut self.rows)?;
        self.is_broken |= is_data && !is_covered && (header.index != next || records.is_none());
        if self.is_broken {
            progress.add_torn(offset..end);
            return Ok(());
        }

        if progress.torn.take().is_some() {
            self.note(name, format!("has a damaged header before offset {offset}; replay did not need it"));
        }
        self.note_covered_gap(header.next_index(), name);
        self.expected = header.index + 1;
        match records {
            Some(records) if is_data && !is_covered => {
                let path = || self.directory.path_of(name);
                (self.apply)(Recovered::Records(records)).map_err(|problem| Error::Replay {
                    path: path(),
                    offset,
                    problem,
                })?;
                self.tail.end.last_index = header.index;
                self.recovery.entries_replayed += 1;
            }
            Some(_) => {}
            None => {
                self.note(name, format!("has a damaged entry at offset {offset}; a checkpoint covers it"))
            }
        }
        if !is_covered {
            self.tail.end.bytes_written += end - progress.end;
        }
        for row in &self.rows {
            if row.key >= self.tail.end.end_key {
                progress.table.push(*row);
                self.tail.end.end_key = row.key + 1;
            }
        }
        progress.body_count += u64::from(header.frame_count);
        if !is_data || header.index == header.synced + 1 {
            progress.last_write_start = offset;
        }
        progress.end = end;
        self.good_until = Some((name, end));
        self.tail.end.recorded_synced = self.tail.end.recorded_synced.max(header.synced);
        Ok(())
    }

    /// Entries that the checkpoint covers are not needed for the start, though their bodies may be missed.
    fn note_covered_gap(&mut self, found: u64, name: Name) {
        if found > self.expected {
            let (first, last) = (self.expected, found - 1);
            self.note(
                name,
                format!("lacks entries {first} to {last}; a checkpoint covers all but their bodies"),
            );
        }
    }

    fn note(&mut self, name: Name, text: String) {
        self.recovery.damage.push(format!("{} {text}", self.directory.path_of(name).display()));
    }
}

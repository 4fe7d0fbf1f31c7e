//! Copies the live bodies of neighbouring segments into one new segment, under the same keys.

use crate::batch::Batch;
use crate::buffer::BLOCK;
use crate::catalogue::{Segment, SegmentSet};
use crate::directory::File;
use crate::entry::{Body, FRAME_HEADER_BYTES, encode_frame};
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::{Keys, Name, StreamName};
use crate::segment::SegmentHeader;
use crate::shared::Shared;
use crate::table::{Row, Table};
use crate::table_file;
use crate::window::Window;

const WRITE_BYTES: usize = 1 << 20;
const ROWS_AT_ONCE: usize = 8192;

/// Returns the new segment, which is durable if its segment set is, or `None` if no body was live. `pace`
/// is given the size of each read and write, and may wait.
pub fn compact(
    shared: &Shared,
    set: SegmentSet,
    inputs: &[&Segment],
    liveness: &Liveness<'_>,
    pace: &dyn Fn(u64),
) -> Result<Option<Segment>, Error> {
    pack(shared, set, inputs, pace, |output| {
        inputs.iter().try_for_each(|input| {
            let table = shared.table(set, input)?;
            output.copy(&*shared.file(set, input.name)?, liveness.rows(input.keys, &table.read()))
        })
    })
}

/// Writes the segment that takes the place of `inputs`, with the bodies that `fill` adds. A stream file is
/// replaced by another.
pub fn pack(
    shared: &Shared,
    set: SegmentSet,
    inputs: &[&Segment],
    pace: &dyn Fn(u64),
    fill: impl Fn(&mut Output<'_>) -> Result<(), Error>,
) -> Result<Option<Segment>, Error> {
    let (Some(first), Some(last)) = (inputs.first(), inputs.last()) else { return Ok(None) };
    let directory = &shared.directory;
    let segment_header = SegmentHeader::new(directory, 0)?;
    let sequence = segment_header.sequence;
    let draft = match set {
        SegmentSet::Journal => Name::Partial(sequence),
        SegmentSet::Spill => Name::Spill(sequence),
    };
    let write = |file: File| {
        let group = first.name.stream().map(|name| name.group);
        file.write_at(&SegmentHeader { sequence: group.unwrap_or(sequence), ..segment_header }.encode(), 0)?;
        let mut output = Output::new(&file, segment_header.salt, BLOCK, Table::default(), pace);
        fill(&mut output)?;
        let (table, bytes) = output.finish()?;
        if table.count() == 0 {
            return directory.remove(draft).map(|()| None);
        }
        table_file::write(directory, set, sequence, &table.encode(sequence))?;
        // The range covers the inputs' dead keys too: that is how a start knows which files this replaces.
        let keys = Keys { start: first.keys.start, end: last.keys.end, count: table.count() };
        if set == SegmentSet::Spill {
            return Ok(Some(Segment::sealed(draft, keys)));
        }
        file.sync()?;
        let stream_file = |group| Name::Stream(StreamName { sequence, group, keys, bytes });
        let name = group.map_or(Name::Packed(sequence, keys), stream_file);
        directory.rename(draft, name)?;
        Ok(Some(Segment::sealed(name, keys)))
    };
    let written = directory.write(draft, directory.access_for(draft), write);
    let packed = written.inspect_err(|_| _ = directory.remove(Name::Table(sequence)))?;
    if set == SegmentSet::Journal {
        directory.sync()?;
    }
    Ok(packed)
}

pub struct Output<'a> {
    pub file: &'a File,
    salt: u64,
    /// Where the next write goes.
    position: u64,
    table: Table,
    batch: Batch,
    window: Window,
    pace: &'a dyn Fn(u64),
}

impl<'a> Output<'a> {
    /// `table` has the bodies before `position`.
    pub fn new(file: &'a File, salt: u64, position: u64, table: Table, pace: &'a dyn Fn(u64)) -> Self {
        Self { file, salt, position, table, batch: Batch::default(), window: Window::default(), pace }
    }

    /// Frames are copied as they are, so a damaged one is still known as such when it is read.
    pub fn copy(&mut self, input: &File, mut rows: impl Iterator<Item = Row>) -> Result<(), Error> {
        let mut waiting = Vec::new();
        loop {
            waiting.extend(rows.by_ref().take(ROWS_AT_ONCE - waiting.len()));
            if waiting.is_empty() {
                return Ok(());
            }
            let count = self.window.load_rows(input, waiting.iter().copied())?;
            (self.pace)(self.window.end().saturating_sub(waiting[0].offset));
            // A large body gets an entry of its own, which it is known to fit.
            if waiting[0].size as usize >= WRITE_BYTES {
                self.flush()?;
            }
            let frames = waiting.drain(..count).map(|row| (row.key, self.window.get(row.offset..row.end())));
            self.batch.push_frames(frames);
            if self.batch.bytes() >= WRITE_BYTES as u64 {
                self.flush()?;
            }
        }
    }

    pub fn add(&mut self, key: u64, body: &[u8]) -> Result<(), Error> {
        let mut frame = vec![0; FRAME_HEADER_BYTES + body.len()];
        encode_frame(&mut frame, &Body { key, parts: [body, &[]] });
        self.add_frame(key, &frame)
    }

    pub fn add_frame(&mut self, key: u64, frame: &[u8]) -> Result<(), Error> {
        if self.batch.bytes() as usize + frame.len() >= WRITE_BYTES {
            self.flush()?;
        }
        self.batch.push_frames([(key, frame)].into_iter());
        Ok(())
    }

    /// Returns the file's table and its size. Nothing has been synced.
    pub fn finish(mut self) -> Result<(Table, u64), Error> {
        self.flush()?;
        Ok((self.table, self.position))
    }

    fn flush(&mut self) -> Result<(), Error> {
        if self.batch.is_empty() {
            return Ok(());
        }
        (self.pace)(self.batch.bytes());
        self.file.write_at(self.batch.finish(self.salt, BLOCK as usize), self.position)?;
        self.batch.rows_at(self.position).for_each(|row| self.table.push(row));
        self.position += self.batch.bytes();
        self.batch.clear(4 * WRITE_BYTES);
        Ok(())
    }
}

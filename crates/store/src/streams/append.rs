//! Adds bodies to a group's stream file, or begins a new one.
//!
//! A file's name says how many of its bytes count. An append writes after those, syncs, and then renames the file.
//! So what a crash or a backup sees under one name never changes.

use std::sync::Arc;

use crate::buffer::BLOCK;
use crate::catalogue::Segment;
use crate::compaction::Output;
use crate::directory::File;
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::{Keys, Name, StreamName};
use crate::scan::Scan;
use crate::segment::SegmentHeader;
use crate::shared::Shared;
use crate::table::Table;
use crate::table_file;
use crate::window::Window;

/// Each append writes the file's table again, so a file takes one body for so many bytes of a segment at most.
const SEGMENT_BYTES_PER_BODY: u64 = 512;

/// At least one frame, with keys that rise.
pub type Frames<'a> = [(u64, &'a [u8])];

pub struct Appender<'a> {
    pub shared: &'a Shared,
    pub liveness: &'a Liveness<'a>,
    /// Files that are about to be deleted.
    pub leaving: &'a [Name],
    pub pace: &'a dyn Fn(u64),
}

/// A stream file that is open for an append.
struct Target {
    name: StreamName,
    file: Arc<File>,
    salt: u64,
    table: Table,
}

impl Appender<'_> {
    /// Makes the frames readable. They are durable once the directory is synced.
    pub fn append(&self, group: u64, frames: &Frames<'_>) -> Result<(), Error> {
        let target = self.choose(group, frames).map_or(Ok(None), |name| self.open(name));
        match target.or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })? {
            Some(target) => self.extend(target, frames),
            None => self.create(group, frames),
        }
    }

    /// The group's file that has room, and ends closest before the frames.
    fn choose(&self, group: u64, frames: &Frames<'_>) -> Option<StreamName> {
        let (first_key, segment_bytes) = (frames[0].0, self.shared.options.segment_bytes);
        let bytes: u64 = frames.iter().map(|(_, frame)| frame.len() as u64).sum();
        // An append that fills the disk keeps the room that it took. A new file gives it back.
        if self.shared.directory.free_bytes().is_ok_and(|free| free < 2 * (bytes + BLOCK)) {
            return None;
        }
        let fits = |file: &StreamName| {
            file.group == group
                && file.keys.end <= first_key
                && file.bytes + bytes <= segment_bytes
                && file.keys.count + frames.len() as u64 <= segment_bytes / SEGMENT_BYTES_PER_BODY
                && !self.leaving.contains(&Name::Stream(*file))
        };
        let catalogue = self.shared.stream_files();
        catalogue
            .segments()
            .iter()
            .filter_map(|it| it.name.stream())
            .filter(fits)
            .max_by_key(|it| it.keys.end)
    }

    /// `None` if the file is damaged, or mostly dead: new bodies would put off its end.
    fn open(&self, name: StreamName) -> Result<Option<Target>, Error> {
        let table = self.shared.table_uncached(&Segment::sealed(Name::Stream(name), name.keys))?;
        let table = table.read().clone();
        let live_count = self.liveness.rows(name.keys, &table).count() as u64;
        if table.count() != name.keys.count || 2 * live_count < table.count() {
            return Ok(None);
        }
        let directory = &self.shared.directory;
        let (file, mut window) =
            (Arc::new(directory.open(Name::Stream(name), directory.access)?), Window::default());
        let Scan { segment_header, size, .. } = Scan::of(&file, Name::Stream(name), &mut window)?;
        let segment_header = segment_header.filter(|_| size == name.bytes);
        Ok(segment_header.map(|SegmentHeader { salt, .. }| Target { name, file, salt, table }))
    }

    fn extend(&self, Target { name, file, salt, table }: Target, frames: &Frames<'_>) -> Result<(), Error> {
        let (directory, old) = (&self.shared.directory, Name::Stream(name));
        let output = Output::new(&file, salt, name.bytes, table, self.pace);
        let new = self.write(output, name.group, name.keys.start, frames)?;
        // Until the catalogue has the new name, readers look for the old one.
        self.shared.stream_files().set_renaming(Some((old, file.clone())));
        let renamed = directory.rename(old, new.name);
        let mut catalogue = self.shared.stream_files();
        let closed = renamed.map(|()| catalogue.replace(&[old], Some(new)));
        catalogue.set_renaming(None);
        drop(catalogue);
        drop(closed?);
        directory.remove(Name::Table(name.sequence))
    }

    fn create(&self, group: u64, frames: &Frames<'_>) -> Result<(), Error> {
        let directory = &self.shared.directory;
        let segment_header = SegmentHeader::new(directory, 0)?;
        let draft = Name::Partial(segment_header.sequence);
        let new = directory.write(draft, directory.access, |file| {
            file.write_at(&SegmentHeader { sequence: group, ..segment_header }.encode(), 0)?;
            let output = Output::new(&file, segment_header.salt, BLOCK, Table::default(), self.pace);
            let new = self.write(output, group, frames[0].0, frames)?;
            directory.rename(draft, new.name).map(|()| new)
        })?;
        self.shared.stream_files().insert(new);
        Ok(())
    }

    /// Writes and syncs the frames, and writes the table. Returns what the file is once it has been renamed.
    fn write(
        &self,
        mut output: Output<'_>,
        group: u64,
        start: u64,
        frames: &Frames<'_>,
    ) -> Result<Segment, Error> {
        frames.iter().try_for_each(|(key, frame)| output.add_frame(*key, frame))?;
        let file = output.file;
        let (table, bytes) = output.finish()?;
        file.sync()?;
        let sequence = self.shared.directory.next_sequence();
        table_file::write_unsynced(&self.shared.directory, sequence, &table.encode(sequence))?;
        let keys = Keys { start, end: table.end_key(), count: table.count() };
        Ok(Segment::sealed(Name::Stream(StreamName { sequence, group, keys, bytes }), keys))
    }
}

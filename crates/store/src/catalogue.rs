//! Which segments a segment set has, in the order of their keys, and which of them are open or have their table
//! in memory. Nothing here does I/O: files are handed back to be closed after the lock is released.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::directory::File;
use crate::name::{Keys, Name};
use crate::options::Options;
use crate::table::{Row, Table};

/// One of the store's two sets of segments. Each has its own range of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SegmentSet {
    /// Bodies that came with the journal's entries.
    Journal,
    /// Transient bodies, which the next start deletes.
    Spill,
}

pub type SharedTable = Arc<RwLock<Table>>;

#[derive(Clone)]
pub struct Segment {
    pub name: Name,
    pub keys: Keys,
    /// The index of its first entry, if it is a journal segment that a start might replay.
    pub first_index: Option<u64>,
    /// Its table, for as long as that is only in memory.
    pub unwritten_table: Option<SharedTable>,
}

impl Segment {
    pub fn sealed(name: Name, keys: Keys) -> Self {
        Self { name, keys, first_index: None, unwritten_table: None }
    }

    /// False for the journal segment with this sequence number, and for later ones.
    pub fn is_below(&self, sequence: u64) -> bool {
        !matches!(self.name, Name::Journal(own) if own >= sequence)
    }
}

pub struct Catalogue {
    /// The last one may still grow. Only the ranges of stream files overlap.
    segments: Vec<Segment>,
    /// The most recently used is at the back.
    files: VecDeque<(Name, Arc<File>)>,
    tables: VecDeque<(Name, SharedTable, usize)>,
    /// A file that may already have lost its name on the disk.
    renaming: Option<(Name, Arc<File>)>,
    max_files: usize,
    max_table_bytes: usize,
}

impl Catalogue {
    pub fn new(segments: Vec<Segment>, options: &Options) -> Self {
        Self {
            segments,
            files: VecDeque::new(),
            tables: VecDeque::new(),
            renaming: None,
            max_files: options.open_segments,
            max_table_bytes: options.table_cache_bytes / 2,
        }
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn find(&self, key: u64) -> Option<Segment> {
        let later = &self.segments[self.segments.partition_point(|segment| segment.keys.end <= key)..];
        later.iter().find(|segment| segment.keys.count > 0).filter(|found| found.keys.start <= key).cloned()
    }

    pub fn overlapping(&self, keys: Range<u64>) -> Vec<Segment> {
        let earlier = &self.segments[..self.segments.partition_point(|it| it.keys.start < keys.end)];
        earlier.iter().filter(|it| it.keys.count > 0 && it.keys.end > keys.start).cloned().collect()
    }

    /// Adds a stream file.
    pub fn insert(&mut self, new: Segment) {
        let position = self.segments.partition_point(|it| it.keys.start <= new.keys.start);
        self.segments.insert(position, new);
    }

    pub fn set_renaming(&mut self, file: Option<(Name, Arc<File>)>) {
        self.renaming = file;
    }

    pub fn renaming(&self, name: Name) -> Option<Arc<File>> {
        self.renaming.as_ref().filter(|(own, _)| *own == name).map(|(_, file)| file.clone())
    }

    pub fn contains(&self, name: Name) -> bool {
        self.segments.iter().any(|segment| segment.name == name)
    }

    /// Makes bodies that were just written readable. A new `name` becomes the last segment.
    pub fn append(&mut self, name: Name, first_index: Option<u64>, rows: impl Iterator<Item = Row>) {
        if self.segments.last().is_none_or(|last| last.name != name) {
            let keys = Keys::none(self.segments.last().map_or(0, |last| last.keys.end));
            self.segments.push(Segment { name, keys, first_index, unwritten_table: Some(Arc::default()) });
        }
        let Some(Segment { keys, unwritten_table: Some(table), .. }) = self.segments.last_mut() else {
            unreachable!("a growing segment has its table in memory");
        };
        let mut table = table.write();
        let before = table.count();
        rows.for_each(|row| table.push(row));
        if let Some(start) = table.first_key() {
            *keys = Keys { start, end: table.end_key(), count: keys.count + table.count() - before };
        }
    }

    pub fn table_was_written(&mut self, name: Name) {
        if let Some(segment) = self.segments.iter_mut().rfind(|segment| segment.name == name) {
            segment.unwritten_table = None;
        }
    }

    /// Takes segments out, and puts `new` where the first of them was. Returns their open files.
    #[must_use]
    pub fn replace(&mut self, old: &[Name], new: Option<Segment>) -> Vec<Arc<File>> {
        if let Some(first) = self.segments.iter().position(|segment| old.contains(&segment.name)) {
            self.segments.retain(|segment| !old.contains(&segment.name));
            self.segments.splice(first..first, new);
        }
        self.tables.retain(|(name, ..)| !old.contains(name));
        let closed = self.files.iter().filter(|(name, _)| old.contains(name)).map(|(_, file)| file.clone());
        let closed = closed.collect();
        self.files.retain(|(name, _)| !old.contains(name));
        closed
    }

    pub fn cached_file(&mut self, name: Name) -> Option<Arc<File>> {
        let cached = self.files.remove(self.files.iter().rposition(|cached| cached.0 == name)?)?;
        self.files.push_back(cached.clone());
        Some(cached.1)
    }

    /// Returns the file that has to make room.
    #[must_use]
    pub fn cache_file(&mut self, name: Name, file: &Arc<File>) -> Option<Arc<File>> {
        // An open file that was deleted meanwhile would keep its space.
        if self.contains(name) {
            self.files.push_back((name, file.clone()));
        }
        if self.files.len() > self.max_files { self.files.pop_front().map(|(_, file)| file) } else { None }
    }

    pub fn cached_table(&mut self, name: Name) -> Option<SharedTable> {
        let cached = self.tables.remove(self.tables.iter().rposition(|cached| cached.0 == name)?)?;
        self.tables.push_back(cached.clone());
        Some(cached.1)
    }

    pub fn cache_table(&mut self, name: Name, table: Table) -> SharedTable {
        let size = table.memory_bytes();
        let mut total = size + self.tables.iter().map(|(.., size)| size).sum::<usize>();
        while total > self.max_table_bytes
            && let Some((.., freed)) = self.tables.pop_front()
        {
            total -= freed;
        }
        let table = Arc::new(RwLock::new(table));
        self.tables.push_back((name, table.clone(), size));
        table
    }
}

//! Reads every byte that a stopped store relies on, and says what is wrong. Only `repair` changes a file.

mod carve;
mod repair;
mod scanned;
mod tail;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use roaring::RoaringTreemap;

pub use self::repair::Repaired;
use self::scanned::ScannedSegment;
use self::tail::Tail;
use crate::catalogue::Segment;
use crate::checkpoint::{Checkpoint, ReplayPoint};
use crate::directory::Directory;
use crate::disk::{Access, Disk};
use crate::entry::decode_frame;
use crate::error::{Corruption, Error};
use crate::format::{self, FormatFile};
use crate::high_water::HighWaterFile;
use crate::index::RunSlot;
use crate::liveness::Liveness;
use crate::meter::{Meter, Progress};
use crate::name::{HighWaterOf, Keys, Name};
use crate::recovery::{Recovered, segments_before_tail, stream_files};
use crate::table::Table;
use crate::table_file;
use crate::window::Window;

type Apply<'a> = &'a mut dyn FnMut(Recovered<'_>) -> Result<(), String>;

/// What an [`Inspection`] found.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub files: usize,
    pub bytes: u64,
    pub corruptions: Vec<Corruption>,
    /// The size of an incomplete last write that nothing records as synced, as a power cut leaves.
    pub torn_bytes: u64,
    /// The entries after the checkpoint whose records are lost.
    pub lost_entries: Vec<Range<u64>>,
    /// Whether the journal may have gone on beyond the last entry that anything tells of.
    pub may_lack_more: bool,
    /// Whether the index may have lost rows.
    pub lacks_rows: bool,
}

impl Findings {
    pub fn lacks_records(&self) -> bool {
        self.may_lack_more || !self.lost_entries.is_empty()
    }
}

/// A current segment, with the bodies that were found in it.
struct Examined {
    keys: Keys,
    bodies: RoaringTreemap,
    /// Where its bodies are, if it must be rewritten.
    salvaged: Option<Table>,
}

/// A data directory that has been read to the end. [`Self::run`] reads it, `findings` says what is wrong, and
/// [`Self::repair`] fixes that. It stays locked until this is dropped.
pub struct Inspection {
    pub findings: Findings,
    directory: Directory,
    names: BTreeSet<Name>,
    replay_point: ReplayPoint,
    /// The journal segments before the tail, as the checkpoint knew them.
    listed: Vec<(u64, Keys)>,
    last_index: u64,
    segments: BTreeMap<Name, Examined>,
    damaged_runs: Vec<RunSlot>,
    /// The damaged files of which nothing is needed.
    useless: Vec<Name>,
    format: FormatFile,
}

impl Inspection {
    /// Passes the newest undamaged checkpoint to `apply`, and then all later records that can be read.
    pub fn run(
        disk: Arc<dyn Disk>,
        path: &Path,
        apply: Apply<'_>,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        let directory = Directory::at(disk, path).locked()?;
        let listing = directory.list()?;
        let format = format::check_existing(&directory, &listing)?;
        let names = directory.parse_listing(&listing);
        let (findings, replay_point, listed, last_index, segments, damaged_runs, useless) =
            Default::default();
        let mut inspection = Self {
            findings,
            directory,
            names,
            replay_point,
            listed,
            last_index,
            segments,
            damaged_runs,
            useless,
            format,
        };
        inspection.read_all(apply, progress)?;
        Ok(inspection)
    }

    /// The keys of the bodies that are undamaged, dead ones included.
    pub fn bodies(&self) -> RoaringTreemap {
        self.segments.values().fold(RoaringTreemap::new(), |all, segment| all | &segment.bodies)
    }

    /// Visits those of `keys` that are among [`Self::bodies`].
    pub fn read_bodies(&self, keys: &RoaringTreemap, mut visit: impl FnMut(u64, &[u8])) -> Result<(), Error> {
        let (mut left, mut window) = (keys.clone(), Window::default());
        for (name, segment) in &self.segments {
            let here = &segment.bodies & &left;
            if here.is_empty() {
                continue;
            }
            left -= &here;
            let file = self.directory.open_to_read(*name, Access::Buffered)?;
            let table = match &segment.salvaged {
                Some(table) => table,
                None => &table_file::rebuild(&file, *name, segment.keys)?,
            };
            for row in Liveness::new(&here, u64::MAX).rows(segment.keys, table) {
                window.load(&file, row.offset..row.end())?;
                let frame = decode_frame(window.get(row.offset..row.end()));
                let (key, body) =
                    frame.ok_or_else(|| file.corruption(row.offset, "a body changed between two reads"))?;
                visit(key, body);
            }
        }
        Ok(())
    }

    /// Adds a corruption for each missing file that held some of these keys. Only the caller knows that they
    /// are live, and a file without live keys may be gone for good reason.
    pub fn account_for(&mut self, mut lost: RoaringTreemap) {
        let has_lost = !lost.is_empty();
        self.segments.values().for_each(|it| _ = lost.remove_range(it.keys.start..it.keys.end));
        for (sequence, keys) in self.listed.clone() {
            if lost.remove_range(keys.start..keys.end) > 0 {
                self.note(Name::Journal(sequence), "the file is missing, or a packed file that replaced it");
            }
        }
        if has_lost && self.findings.corruptions.is_empty() {
            let missing = self.directory.corruption("packed-… or stream-…", 0, "a file is missing");
            self.findings.corruptions.push(missing);
        }
    }

    fn read_all(&mut self, apply: Apply<'_>, progress: Progress<'_>) -> Result<(), Error> {
        for name in self.names.iter().filter(|name| !name.is_scratch()) {
            self.findings.files += 1;
            self.findings.bytes += self.directory.size_of(*name)?;
        }
        let mut meter = Meter::new(progress, self.findings.bytes);
        match self.format {
            FormatFile::Whole(_) | FormatFile::Absent => {}
            FormatFile::Cut => self.note(Name::Format, "the file is cut short"),
            FormatFile::Damaged(problem) => self.note(Name::Format, problem),
        }

        self.listed = self.read_checkpoints(apply, &mut meter)?;
        let mut sealed = segments_before_tail(&self.names, &self.listed);
        sealed.extend(stream_files(&self.names));
        for segment in sealed {
            self.read_sealed(&segment, &mut meter)?;
        }
        let at = |name: &Name| if let Name::Checkpoint { at, .. } = name { *at } else { 0 };
        let known_synced = self
            .names
            .iter()
            .map(at)
            .fold(HighWaterFile::among(&self.names, HighWaterOf::Journal).value, u64::max);
        let tail = self.names.range(Name::Journal(self.replay_point.tail)..=Name::Journal(u64::MAX));
        let tail: Vec<_> = tail.copied().collect();
        self.last_index = Tail::new(self, known_synced, apply).follow(&tail, &mut meter)?;

        // Without a checkpoint, the tail can hold segments that compaction had replaced.
        let listed = self.journal_segments();
        let current: BTreeSet<_> =
            segments_before_tail(&self.names, &listed).iter().map(|it| it.name).collect();
        self.segments.retain(|name, _| current.contains(name) || name.stream().is_some());
        self.read_index(&mut meter)?;
        meter.advance(self.findings.bytes);
        Ok(())
    }

    /// Verifies all checkpoints. Returns the earlier segments that the newest undamaged one lists.
    fn read_checkpoints(
        &mut self,
        apply: Apply<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<Vec<(u64, Keys)>, Error> {
        let mut listed = None;
        for name in self.names.clone().into_iter().rev() {
            let Name::Checkpoint { at, .. } = name else { continue };
            let bytes = self.directory.read(name)?;
            meter.advance(bytes.len() as u64);
            let Some(Checkpoint { version, replay_point, segments, state }) = Checkpoint::decode(&bytes, at)
            else {
                self.discard(name, "the checkpoint is damaged");
                continue;
            };
            format::refuse_newer(&self.directory, name, version)?;
            if listed.is_none() {
                let path = self.directory.path_of(name);
                apply(Recovered::Checkpoint(state)).map_err(|problem| Error::Replay {
                    path,
                    offset: 0,
                    problem,
                })?;
                (self.replay_point, listed) = (replay_point, Some(segments));
            }
        }
        Ok(listed.unwrap_or_default())
    }

    /// Reads a segment that no start replays.
    fn read_sealed(&mut self, segment: &Segment, meter: &mut Meter<'_>) -> Result<(), Error> {
        let Segment { name, keys, .. } = *segment;
        let mut scanned = ScannedSegment::of(&self.directory, name)?;
        let bad =
            scanned.entries.iter().filter_map(|it| Some(scanned.file.corruption(it.offset, it.problem()?)));
        scanned.corruptions.extend(bad);
        let mut table = scanned.table(keys.start..keys.end);
        if table.count() != keys.count && scanned.corruptions.is_empty() {
            scanned.note(0, format!("it holds {} of its {} bodies", table.count(), keys.count));
        }
        let is_damaged = !scanned.corruptions.is_empty();
        if is_damaged {
            table = scanned.salvaged_table(keys.start..keys.end)?;
        }
        self.findings.corruptions.append(&mut scanned.corruptions);
        self.add_segment(name, keys, table, is_damaged)?;
        meter.advance(scanned.size);
        Ok(())
    }

    fn read_index(&mut self, meter: &mut Meter<'_>) -> Result<(), Error> {
        for slot in RunSlot::all(&self.names) {
            let mut corruptions = slot.read_pages(&self.directory, &mut |_, bytes| {
                meter.advance(bytes);
                Ok(())
            })?;
            if !corruptions.is_empty() {
                self.damaged_runs.push(slot);
                self.findings.lacks_rows = true;
                self.findings.corruptions.append(&mut corruptions);
            }
        }
        Ok(())
    }

    /// Notes a segment, and verifies its stored table. A segment of the tail has a table if the newest
    /// checkpoint is lost.
    fn add_segment(&mut self, name: Name, keys: Keys, table: Table, is_rewritten: bool) -> Result<(), Error> {
        let stored = Name::Table(name.sequence());
        if self.names.contains(&stored) {
            let bytes = self.directory.read(stored)?;
            if Table::decode(&bytes, name.sequence()).is_none() {
                // A stream file's table is not synced, and is rebuilt when it is needed.
                if name.stream().is_none() {
                    self.discard(stored, "the table is damaged");
                }
            } else if !is_rewritten && bytes != table.encode(name.sequence()) {
                self.discard(stored, "the table does not match its segment");
            }
        }
        let mut bodies: RoaringTreemap = table.keys().collect();
        bodies.optimize();
        self.segments.insert(name, Examined { keys, bodies, salvaged: is_rewritten.then_some(table) });
        Ok(())
    }

    fn journal_segments(&self) -> Vec<(u64, Keys)> {
        let journal = self.segments.iter().filter(|(name, _)| matches!(name, Name::Journal(_)));
        journal.map(|(name, segment)| (name.sequence(), segment.keys)).collect()
    }

    /// Without a checkpoint, packed segments may lie anywhere among those of the tail.
    fn end_key_before_tail(&self) -> u64 {
        self.segments.values().filter(|_| self.replay_point.tail > 0).map(|it| it.keys.end).max().unwrap_or(0)
    }

    fn discard(&mut self, name: Name, problem: &str) {
        self.note(name, problem);
        self.useless.push(name);
    }

    fn note(&mut self, name: Name, problem: &str) {
        self.findings.corruptions.push(self.directory.corruption(name, 0, problem));
    }
}

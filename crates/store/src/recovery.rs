//! Opens a data directory. All is read and judged before any segment or checkpoint is changed, so a
//! directory that is refused stays as it was.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::catalogue::Segment;
use crate::checkpoint::{Checkpoint, ReplayPoint};
use crate::directory::Directory;
use crate::disk::{Access, Disk};
use crate::entries::{Entries, JournalPosition};
use crate::entry::EntryIndex;
use crate::error::Error;
use crate::high_water::HighWaterFile;
use crate::index::{Chain, Index};
use crate::journal::Journal;
use crate::maintenance::Maintenance;
use crate::name::{HighWaterOf, Keys, Name};
use crate::options::Options;
use crate::reader::Reader;
use crate::replay::Replay;
use crate::shared::Shared;
use crate::spares::Spares;
use crate::spill::Spill;
use crate::{finish_recovery, format, restored};

/// What a start hands back to the caller: at most one checkpoint, then the records of each later entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovered<'a> {
    Checkpoint(&'a [u8]),
    Records(&'a [u8]),
}

/// What a start found.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// The entry of the checkpoint that was used.
    pub checkpoint: Option<EntryIndex>,
    /// Whether the newest checkpoint was damaged, so that an older one or the whole journal was used.
    pub used_older_checkpoint: bool,
    pub entries_replayed: u64,
    pub bytes_replayed: u64,
    /// The size of the torn tail that was cut off.
    pub torn_bytes: u64,
    /// Where those bytes were set aside.
    pub torn_files: Vec<PathBuf>,
    /// Damage that did not stop the start. The operator should see each of these sentences.
    pub damage: Vec<String>,
    pub direct_io: bool,
    /// Whether the directory is a copy whose original may have gone on. See [`mark_restored`](crate::mark_restored).
    pub is_restored: bool,
}

/// An open data directory. It stays locked until the last of its handles is dropped.
pub struct Store {
    pub journal: Journal,
    pub maintenance: Maintenance,
    pub reader: Reader,
    pub spill: Spill,
    pub index: Index,
    pub entries: Entries,
    pub recovery: Recovery,
}

impl Store {
    /// Opens or creates `dir`, and passes its newest checkpoint and all later records to `replay`.
    pub fn open(
        disk: Arc<dyn Disk>,
        dir: &Path,
        options: Options,
        replay: &mut dyn FnMut(Recovered<'_>) -> Result<(), String>,
    ) -> Result<Store, Error> {
        let options = options.normalised();
        let Claimed { directory, names, version, is_restored } = claim(disk, dir, &options)?;
        let direct_io = directory.access == Access::Direct;
        let mut recovery = Recovery { direct_io, is_restored, ..Recovery::default() };

        let chain = Chain::load(&directory, &names)?;
        let start = load_checkpoint(&directory, &names, replay, &mut recovery)?;
        let mut segments = segments_before_tail(&names, &start.segments);
        let end_key = segments.last().map_or(0, |segment| segment.keys.end);
        let sequences: Vec<_> = names
            .range(Name::Journal(start.replay_point.tail)..=Name::Journal(u64::MAX))
            .map(|name| name.sequence())
            .collect();
        let mut tail = Replay::new(&directory, start.replay_point, end_key, replay, &mut recovery)
            .run(&sequences, HighWaterFile::among(&names, HighWaterOf::Journal))?;
        start.check_reached(&directory, tail.end.last_index)?;
        if !tail.torn.is_empty() && !options.cuts_torn_tail {
            return Err(Error::TornTail { path: dir.into() });
        }
        recovery.bytes_replayed = tail.end.bytes_written;
        segments.append(&mut tail.segments);
        segments.extend(stream_files(&names));

        let spares = Spares::new(&options);
        if !names.is_empty() {
            // The last run may have died before it synced the names that this one now relies on.
            directory.sync()?;
            finish_recovery::finish_recovery(&directory, &tail, &mut recovery)?;
        }
        let reached = HighWaterFile::restore(&directory, &names, HighWaterOf::Journal, tail.end.last_index)?;
        let added = HighWaterFile::restore(&directory, &names, HighWaterOf::Index, chain.last_add())?;
        if !names.is_empty() {
            start.damaged.iter().try_for_each(|name| directory.set_aside(*name).map(drop))?;
            remove_leftovers(&directory, &names, &segments, &chain, &spares)?;
            directory.sync()?;
        }
        // From here on, records may be written that an older version would take for damage.
        if version < format::VERSION {
            spares.retry_freeing_spares(&directory, || format::write(&directory))?;
        }

        let shared = Arc::new(Shared::new(directory, options, spares, segments));
        Ok(Store {
            journal: Journal::new(shared.clone(), tail.end, reached),
            maintenance: Maintenance::new(shared.clone(), start.replay_point, start.checkpoints),
            reader: Reader::new(shared.clone()),
            spill: Spill::new(shared.clone()),
            entries: Entries::new(shared.clone(), JournalPosition::start_of(start.replay_point.tail)),
            index: Index::new(shared, chain, added),
            recovery,
        })
    }
}

struct Claimed {
    directory: Directory,
    names: BTreeSet<Name>,
    version: u32,
    is_restored: bool,
}

fn claim(disk: Arc<dyn Disk>, path: &Path, options: &Options) -> Result<Claimed, Error> {
    let mut directory = Directory::at(disk, path).created()?.locked()?;
    let listing = directory.list()?;
    let version = format::claim(&mut directory, &listing)?;
    if options.direct_io {
        directory.try_direct_io()?;
    }
    let names = directory.parse_listing(&listing);
    Ok(Claimed { directory, names, version, is_restored: restored::is_among(&listing) })
}

/// The checkpoint that replay starts from.
#[derive(Default)]
struct Start {
    replay_point: ReplayPoint,
    segments: Vec<(u64, Keys)>,
    /// That one and those before it, oldest first.
    checkpoints: Vec<Name>,
    /// Those after it.
    damaged: Vec<Name>,
}

impl Start {
    /// The name of a damaged checkpoint still says how far the journal went.
    fn check_reached(&self, directory: &Directory, last_index: u64) -> Result<(), Error> {
        match self.damaged.iter().find(|name| matches!(name, Name::Checkpoint { at, .. } if *at > last_index))
        {
            Some(name) => Err(Error::Damaged {
                path: directory.path_of(name),
                offset: 0,
                problem: format!("its checksum is wrong, and the journal goes only to entry {last_index}"),
            }),
            None => Ok(()),
        }
    }
}

fn load_checkpoint(
    directory: &Directory,
    names: &BTreeSet<Name>,
    replay: &mut dyn FnMut(Recovered<'_>) -> Result<(), String>,
    recovery: &mut Recovery,
) -> Result<Start, Error> {
    let checkpoints = names.iter().copied().filter(|name| matches!(name, Name::Checkpoint { .. })).collect();
    let mut start = Start { checkpoints, ..Start::default() };
    while let Some(&name @ Name::Checkpoint { at, .. }) = start.checkpoints.last() {
        let (path, bytes) = (directory.path_of(name), directory.read(name)?);
        if let Some(Checkpoint { version, replay_point, segments, state }) = Checkpoint::decode(&bytes, at) {
            format::refuse_newer(directory, name, version)?;
            replay(Recovered::Checkpoint(state)).map_err(|problem| Error::Replay {
                path,
                offset: 0,
                problem,
            })?;
            recovery.checkpoint = Some(EntryIndex(at));
            return Ok(Start { replay_point, segments, ..start });
        }
        recovery.used_older_checkpoint = true;
        recovery.damage.push(format!("{} is damaged; it is kept as damaged-{name}", path.display()));
        start.damaged.extend(start.checkpoints.pop());
    }
    Ok(start)
}

/// The segments that replay does not read, in the order of their keys, less those that compaction replaced.
pub fn segments_before_tail(names: &BTreeSet<Name>, listed: &[(u64, Keys)]) -> Vec<Segment> {
    let journal = listed.iter().map(|(sequence, keys)| Segment::sealed(Name::Journal(*sequence), *keys));
    let packed = names.iter().filter_map(|name| match name {
        Name::Packed(_, keys) => Some(Segment::sealed(*name, *keys)),
        _ => None,
    });
    let mut segments: Vec<_> =
        journal.filter(|segment| names.contains(&segment.name)).chain(packed).collect();
    // Ranges nest or are apart, so this order puts each segment after any that replaced it.
    segments.sort_by_key(|Segment { name, keys, .. }| {
        (keys.start, keys.count > 0, std::cmp::Reverse((keys.end, name.sequence())))
    });
    let mut end = 0;
    segments.retain_mut(|segment| {
        if segment.keys.count == 0 {
            segment.keys = Keys::none(end);
            return true;
        }
        let is_current = segment.keys.end > end;
        end = end.max(segment.keys.end);
        is_current
    });
    segments
}

pub fn stream_files(names: &BTreeSet<Name>) -> impl Iterator<Item = Segment> {
    names.iter().filter_map(|name| Some(Segment::sealed(*name, name.stream()?.keys)))
}

fn remove_leftovers(
    directory: &Directory,
    names: &BTreeSet<Name>,
    segments: &[Segment],
    chain: &Chain,
    spares: &Spares,
) -> Result<(), Error> {
    let sealed = segments.iter().filter(|segment| segment.unwritten_table.is_none());
    let tables = sealed.map(|segment| Name::Table(segment.name.sequence()));
    let needed: BTreeSet<_> =
        segments.iter().map(|segment| segment.name).chain(tables).chain(chain.names()).collect();
    let mut reusable = Vec::new();
    for name in names.difference(&needed) {
        match name {
            Name::Format
            | Name::Stream(_)
            | Name::Checkpoint { .. }
            | Name::HighWater(..)
            | Name::UnfinishedBackup => {}
            // An unused segment may hold part of a torn write, so it gets a new salt before it is used.
            Name::Journal(_) | Name::Spare(_) => reusable.push(*name),
            Name::Packed(..) | Name::Spill(_) | Name::Table(_) | Name::Run(_) | Name::Partial(_) => {
                directory.remove(name)?
            }
        }
    }
    spares.recycle(directory, &reusable)
}

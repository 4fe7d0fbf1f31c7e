//! Builds a sound directory from what an inspection could read.
//!
//! A new checkpoint with an empty tail puts all old entries behind it, so no start replays them again. Only
//! then is each damaged segment replaced, as compaction does. A damaged file gets its new name last, so a
//! repair that is cut short can be run again, and saves as much.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;
use roaring::RoaringTreemap;

use super::Inspection;
use crate::buffer::BLOCK;
use crate::catalogue::{Segment, SegmentSet};
use crate::checkpoint::{Checkpoint, ReplayPoint};
use crate::compaction;
use crate::directory::Directory;
use crate::disk::Access;
use crate::error::Error;
use crate::format::{self, FormatFile};
use crate::high_water::HighWaterFile;
use crate::index::{Chain, Index, Row};
use crate::liveness::Liveness;
use crate::maintenance::CHECKPOINTS_KEPT;
use crate::name::{HighWaterOf, Name};
use crate::options::Options;
use crate::segment::SegmentHeader;
use crate::shared::Shared;
use crate::spares::Spares;

/// The new tail is small, since the journal soon moves on to a segment of the usual size.
const NEW_TAIL_BYTES: u64 = 16 * BLOCK;

/// The files that a repair has left for people to look at.
#[derive(Debug)]
pub struct Repaired {
    pub report: PathBuf,
    pub kept: Vec<PathBuf>,
}

impl Inspection {
    /// Makes `state` the newest checkpoint. It must need only the bodies in `live`, and `rows` are those of
    /// the records that were replayed. The report is stored first, since a second inspection knows less.
    pub fn repair<'a>(
        self,
        report: &str,
        state: &[u8],
        live: &RoaringTreemap,
        rows: impl Iterator<Item = Row<'a>>,
    ) -> Result<Repaired, Error> {
        let earlier = self.journal_segments();
        let Self { directory, names, last_index: at, segments, damaged_runs, useless, format, .. } = self;
        let options = Options::default();
        let shared = Arc::new(Shared::new(directory, options.clone(), Spares::new(&options), Vec::new()));
        let directory = &shared.directory;
        let mut repaired = Repaired { report: write_report(directory, report)?, kept: Vec::new() };
        let mut keep = |name| directory.set_aside(name).map(|path| repaired.kept.push(path));

        if !matches!(format, FormatFile::Whole(_)) {
            names.get(&Name::Format).copied().map_or(Ok(()), &mut keep)?;
        }
        if format != FormatFile::Whole(format::VERSION) {
            format::write(directory)?;
        }
        for slot in damaged_runs {
            slot.rewrite(directory)?;
            slot.file.map(Name::Run).map_or(Ok(()), &mut keep)?;
        }
        let listed = directory.parse_listing(&directory.list()?);
        Index::new(
            shared.clone(),
            Chain::load(directory, &listed)?,
            HighWaterFile::among(&listed, HighWaterOf::Index),
        )
        .add(rows)?;

        // The last run may have died before it synced what the checkpoint is about to cover.
        for (name, _) in segments.range(Name::Journal(self.replay_point.tail)..=Name::Journal(u64::MAX)) {
            directory.open(*name, Access::Buffered)?.sync()?;
        }
        let tail = write_empty_tail(directory)?;
        let checkpoint =
            Checkpoint::new(ReplayPoint { at, tail, tail_first_index: at + 1, floor: tail }, earlier, state);
        (0..CHECKPOINTS_KEPT).try_for_each(|_| checkpoint.write(directory).map(drop))?;
        useless.into_iter().try_for_each(&mut keep)?;
        for name in names.iter().filter(|name| matches!(name, Name::Checkpoint { .. })) {
            directory.remove(name)?;
        }

        let liveness = Liveness::new(live, u64::MAX);
        for (name, segment) in segments {
            let Some(table) = segment.salvaged else { continue };
            let unwritten_table = Some(Arc::new(RwLock::new(table)));
            let input = Segment { unwritten_table, ..Segment::sealed(name, segment.keys) };
            compaction::compact(&shared, SegmentSet::Journal, &[&input], &liveness, &|_| ())?;
            keep(name)?;
            directory.remove(Name::Table(name.sequence()))?;
        }
        directory.sync()?;
        Ok(repaired)
    }
}

fn write_report(directory: &Directory, report: &str) -> Result<PathBuf, Error> {
    let name = directory.unused_name("repair-report")?;
    directory.write(&name, Access::Buffered, |file| {
        file.write_at(report.as_bytes(), 0)?;
        file.sync()
    })?;
    directory.sync()?;
    Ok(directory.path_of(name))
}

/// Writes an empty journal segment, and returns its sequence. It is not marked as unused, or a start would
/// not look for a torn write in it.
fn write_empty_tail(directory: &Directory) -> Result<u64, Error> {
    let segment_header = SegmentHeader::new(directory, NEW_TAIL_BYTES)?;
    let zeros = vec![0; (NEW_TAIL_BYTES - BLOCK) as usize];
    directory
        .write_atomically(Name::Journal(segment_header.sequence), &[&segment_header.encode(), &zeros])?;
    Ok(segment_header.sequence)
}

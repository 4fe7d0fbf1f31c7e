//! Decides which segments go: dead ones at once, and mostly dead ones by compaction.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use crate::buffer::BLOCK;
use crate::catalogue::{Segment, SegmentSet};
use crate::checkpoint::ReplayPoint;
use crate::compaction;
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::{Keys, Name};
use crate::shared::Shared;
use crate::streams::{Streams, move_out_of_journal};
use crate::table::Table;
use crate::table_file;

/// Limits on the work of one call, so that checkpoints and spares get their turn.
pub const MAX_REMOVED: usize = 16;
pub const MAX_MEASURED: usize = 64;
pub const MAX_MERGED: usize = 16;
/// With this many mostly dead segments, they are compacted however little they waste.
const MAX_WASTEFUL: usize = 4;

/// What one call of [`Maintenance::reclaim`](crate::Maintenance::reclaim) did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reclaimed {
    /// Whether another call would do more.
    pub more: bool,
    /// Segments that were deleted or kept for reuse, those that were compacted included.
    pub segments_removed: usize,
    /// The bytes of live bodies that compaction copied.
    pub bytes_copied: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The live keys in the segment's range when it was measured.
    pub live_keys: u64,
    pub live_bytes: u64,
    /// What compaction would free.
    pub wasted_bytes: u64,
    /// A segment whose table lacks bodies stays as it is, for inspection, until all its keys are dead.
    is_damaged: bool,
}

impl Usage {
    pub fn of(keys: Keys, table: &Table, size: u64, liveness: &Liveness<'_>) -> Self {
        let live_keys = liveness.count(keys);
        let live_bytes = if live_keys == keys.end.saturating_sub(keys.start) {
            table.frames_bytes()
        } else {
            liveness.rows(keys, table).map(|row| u64::from(row.size)).sum()
        };
        Self {
            live_keys,
            live_bytes,
            // A copy would have a segment header and padding too.
            wasted_bytes: size.saturating_sub(live_bytes).saturating_sub(3 * BLOCK),
            is_damaged: table.count() != keys.count || table.end_offset() > size,
        }
    }

    pub fn of_missing_file(live_keys: u64) -> Self {
        Self { live_keys, is_damaged: true, ..Self::default() }
    }

    /// The live keys in its range, if any, are those of other files.
    pub fn is_dead(&self) -> bool {
        self.live_bytes == 0 && !self.is_damaged
    }

    /// Under 60% live. All other segments together stay well within twice their live bytes.
    pub fn is_wasteful(&self) -> bool {
        !self.is_damaged && self.wasted_bytes > self.live_bytes / 3 * 2
    }
}

pub struct Reclaimer {
    set: SegmentSet,
    /// Measuring reads a table, so it is done again only when keys have died.
    usage: BTreeMap<Name, Usage>,
}

impl Reclaimer {
    pub fn new(set: SegmentSet) -> Self {
        Self { set, usage: BTreeMap::new() }
    }

    pub fn run(
        &mut self,
        shared: &Shared,
        replay_point: ReplayPoint,
        liveness: &Liveness<'_>,
        streams: &Streams,
    ) -> Result<Reclaimed, Error> {
        let mut segments = shared.catalogue(self.set).segments().to_vec();
        // The last segment may still grow.
        segments.pop();
        let floor = replay_point.floor.min(shared.kept_from.load(Ordering::Relaxed));
        let (dead, living): (Vec<_>, Vec<_>) = segments
            .iter()
            .take_while(|segment| segment.is_below(floor) && liveness.covers(segment.keys))
            .partition(|segment| {
                liveness.count(segment.keys) == 0 || self.usage.get(&segment.name).is_some_and(Usage::is_dead)
            });

        // Deleting comes first, since it needs no space, and so lets a full disk recover.
        let removed: Vec<_> = dead.iter().take(MAX_REMOVED).map(|segment| segment.name).collect();
        self.replace(shared, &removed, None)?;
        let mut reclaimed = Reclaimed { more: true, segments_removed: removed.len(), bytes_copied: 0 };
        if dead.len() > removed.len() {
            return Ok(reclaimed);
        }

        let Some(mut usage) = self.measure_all(shared, &living, liveness)? else { return Ok(reclaimed) };
        if usage.iter().any(Usage::is_dead) {
            return Ok(reclaimed);
        }
        if let Some(group) = choose(&usage, shared.options.segment_bytes) {
            let inputs = &living[group.clone()];
            let is_urgent = is_mostly_waste(&usage, shared.options.segment_bytes);
            let pace = |bytes| {
                if !is_urgent && shared.spares.has_ready() {
                    shared.directory.yield_to_journal(bytes);
                }
            };
            let compact = || match move_out_of_journal(shared, inputs, liveness, streams, &pace)? {
                None => compaction::compact(shared, self.set, inputs, liveness, &pace),
                Some(rest) if rest.is_empty() => Ok(None),
                Some(rest) => {
                    compaction::compact(shared, self.set, inputs, &Liveness::new(&rest, u64::MAX), &pace)
                }
            };
            let packed = shared.spares.retry_freeing_spares(&shared.directory, compact)?;
            self.replace(shared, &inputs.iter().map(|segment| segment.name).collect::<Vec<_>>(), packed)?;
            reclaimed.segments_removed += inputs.len();
            reclaimed.bytes_copied = usage.drain(group).map(|usage| usage.live_bytes).sum();
        }
        reclaimed.more = choose(&usage, shared.options.segment_bytes).is_some();

        // A start no longer replays these segments, so it will need their tables. The spill writes its own.
        if self.set == SegmentSet::Journal {
            for segment in segments.iter().filter(|segment| segment.is_below(replay_point.tail)) {
                write_table_if_live(shared, segment, liveness)?;
            }
        }
        Ok(reclaimed)
    }

    /// Returns `None` if there is more to measure than one call should.
    fn measure_all(
        &mut self,
        shared: &Shared,
        segments: &[&Segment],
        liveness: &Liveness<'_>,
    ) -> Result<Option<Vec<Usage>>, Error> {
        let (mut all, mut measured) = (Vec::with_capacity(segments.len()), 0);
        for segment in segments {
            let live_keys = liveness.count(segment.keys);
            if self.usage.get(&segment.name).is_none_or(|known| known.live_keys != live_keys) {
                if measured == MAX_MEASURED {
                    return Ok(None);
                }
                measured += 1;
                let usage = match self.measure(shared, segment, liveness) {
                    Err(error) if error.is_not_found() => Usage::of_missing_file(live_keys),
                    usage => usage?,
                };
                self.usage.insert(segment.name, usage);
            }
            all.push(self.usage[&segment.name]);
        }
        Ok(Some(all))
    }

    fn measure(&self, shared: &Shared, segment: &Segment, liveness: &Liveness<'_>) -> Result<Usage, Error> {
        let size = shared.file(self.set, segment.name)?.size()?;
        let table = shared.table(self.set, segment)?;
        Ok(Usage::of(segment.keys, &table.read(), size, liveness))
    }

    /// The old file is not reused, since it may be missing or lie on bad sectors.
    pub fn replace_damaged(&mut self, shared: &Shared, old: Name, new: Option<Segment>) -> Result<(), Error> {
        let closed = shared.catalogue_of(self.set, old).replace(&[old], new);
        drop(closed);
        self.usage.remove(&old);
        [old, Name::Table(old.sequence())].into_iter().try_for_each(|name| shared.directory.remove(name))
    }

    /// Readers stop finding the old segments before their files change.
    fn replace(&mut self, shared: &Shared, old: &[Name], new: Option<Segment>) -> Result<(), Error> {
        let closed = shared.catalogue(self.set).replace(old, new);
        drop(closed);
        let (reusable, others): (Vec<_>, Vec<_>) =
            old.iter().partition(|name| matches!(name, Name::Journal(_)));
        self.usage.retain(|name, _| !old.contains(name));
        for name in others.into_iter().chain(old.iter().map(|name| Name::Table(name.sequence()))) {
            shared.directory.remove(name)?;
        }
        shared.spares.recycle(&shared.directory, &reusable)
    }
}

fn write_table_if_live(shared: &Shared, segment: &Segment, liveness: &Liveness<'_>) -> Result<(), Error> {
    let Some(table) = &segment.unwritten_table else { return Ok(()) };
    let is_live = !liveness.covers(segment.keys) || liveness.count(segment.keys) > 0;
    if is_live && shared.catalogue(SegmentSet::Journal).contains(segment.name) {
        let sequence = segment.name.sequence();
        let encoded = table.read().encode(sequence);
        table_file::write(&shared.directory, SegmentSet::Journal, sequence, &encoded)?;
        shared.catalogue(SegmentSet::Journal).table_was_written(segment.name);
    }
    Ok(())
}

/// Whether compaction has fallen so far behind that the directory is more than twice its live bytes.
fn is_mostly_waste(usage: &[Usage], segment_bytes: u64) -> bool {
    let sum = |bytes: fn(&Usage) -> u64| usage.iter().map(bytes).sum::<u64>();
    sum(|it| it.wasted_bytes) > sum(|it| it.live_bytes) + MAX_WASTEFUL as u64 * segment_bytes
}

/// The neighbouring segments to merge into one, if that is worth it yet.
fn choose(usage: &[Usage], segment_bytes: u64) -> Option<Range<usize>> {
    // The head of a queue that is being drained is mostly dead, and soon wholly: one such is left alone.
    let wasteful = usage.iter().filter(|usage| usage.is_wasteful());
    if wasteful.clone().count() < MAX_WASTEFUL
        && wasteful.map(|usage| usage.wasted_bytes).sum::<u64>() <= segment_bytes
    {
        return None;
    }
    let first = usage.iter().position(Usage::is_wasteful)?;
    let (mut group, mut bytes) = (first..first + 1, usage[first].live_bytes);
    while group.len() < MAX_MERGED {
        // Taking only neighbours of a like size keeps files few, yet copies a body only a few times.
        let joins = |other: &&Usage| {
            let is_small = !other.is_damaged && other.live_bytes <= (2 * bytes).max(segment_bytes / 64);
            (other.is_wasteful() || is_small) && bytes + other.live_bytes <= segment_bytes
        };
        if let Some(before) = usage[..group.start].last().filter(joins) {
            (group.start, bytes) = (group.start - 1, bytes + before.live_bytes);
        } else if let Some(after) = usage.get(group.end).filter(joins) {
            (group.end, bytes) = (group.end + 1, bytes + after.live_bytes);
        } else {
            break;
        }
    }
    Some(group)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(segments: &[(u64, u64)]) -> Option<Range<usize>> {
        let usage = |&(live_bytes, wasted_bytes)| Usage { live_bytes, wasted_bytes, ..Usage::default() };
        choose(&segments.iter().map(usage).collect::<Vec<_>>(), 1000)
    }

    #[test]
    fn the_head_of_a_draining_queue_is_left_alone() {
        assert_eq!(chosen(&[(100, 900), (1000, 0), (1000, 0)]), None);
    }

    #[test]
    fn mostly_dead_neighbours_merge_with_small_ones_only() {
        assert_eq!(chosen(&[(500, 0), (30, 0), (10, 990), (10, 990), (1000, 0)]), Some(1..4));
    }

    #[test]
    fn a_merge_fills_one_segment_at_most() {
        assert_eq!(chosen(&[(400, 600); 5]), Some(0..2));
    }
}

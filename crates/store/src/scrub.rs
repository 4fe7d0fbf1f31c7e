//! Finds damaged bodies in old segments, and rewrites such a segment with good copies from elsewhere.

use std::collections::BTreeMap;

use bytes::Bytes;
use roaring::RoaringTreemap;

use crate::catalogue::{Segment, SegmentSet};
use crate::compaction::{self, Output};
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::Name;
use crate::shared::Shared;
use crate::streams::held_elsewhere;
use crate::table::Row;
use crate::window::Window;

const SET: SegmentSet = SegmentSet::Journal;
/// One step reads about this much, unless a single body is larger.
const STEP_BYTES: u64 = 1 << 20;

/// What one call of [`Maintenance::scrub`](crate::Maintenance::scrub) did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scrubbed {
    /// It has read so many bytes, and they are sound.
    Sound(u64),
    /// The segment with this name is damaged.
    Damaged(String),
    /// A segment is damaged, and cannot be rewritten while [`Entries::keep_from`](crate::Entries::keep_from)
    /// protects it. The next call looks at it again.
    DamagedAndKept,
    /// All old segments have been read. The next call begins again.
    Finished,
}

struct Damage {
    segment: Segment,
    /// Its live keys, and those of them that cannot be read.
    live: RoaringTreemap,
    lost: RoaringTreemap,
}

#[derive(Default)]
pub struct Scrubber {
    /// Keys outlast compaction, so they mark how far the pass has got.
    next_key: u64,
    /// Once it has come to the stream files: the first key of the one that it is in, which outlasts appends.
    stream_file: Option<u64>,
    /// What the last step has found, and then what `lost_keys` has made of it.
    found: Option<Segment>,
    damage: Option<Damage>,
}

/// The rows of one step, and whether the table has all rows.
fn step_rows(shared: &Shared, segment: &Segment, from: u64) -> Result<(Vec<Row>, bool), Error> {
    let table = shared.table(SET, segment)?;
    let table = table.read();
    let mut rows = table.rows_from(from).peekable();
    let end = rows.peek().map_or(0, |first| first.offset + STEP_BYTES);
    Ok((rows.take_while(|row| row.offset < end).collect(), table.count() >= segment.keys.count))
}

/// The keys of the rows that read back well. A sector that the disk cannot read is damage like any other.
fn sound_keys(shared: &Shared, segment: Name, mut rows: &[Row]) -> RoaringTreemap {
    let (mut sound, mut window) = (RoaringTreemap::new(), Window::default());
    let Ok(file) = shared.file(SET, segment) else { return sound };
    while let Some(first) = rows.first() {
        let loaded = window.load_rows(&file, rows.iter().copied());
        let count = loaded.or_else(|_| window.load_rows(&file, [*first])).unwrap_or(0);
        sound.extend(rows[..count].iter().filter(|row| window.has_sound_frame(row)).map(|row| row.key));
        rows = &rows[count.max(1)..];
    }
    sound
}

impl Scrubber {
    /// `floor` is the first journal segment that a start may replay, and `kept_from` that of a cluster's log.
    pub fn step(&mut self, shared: &Shared, floor: u64, kept_from: u64) -> Scrubbed {
        (self.found, self.damage) = (None, None);
        let Some(segment) = self.next_segment(shared, floor).or_else(|| self.next_stream_file(shared)) else {
            (self.next_key, self.stream_file) = (0, None);
            return Scrubbed::Finished;
        };
        let (rows, is_complete) = step_rows(shared, &segment, self.next_key).unwrap_or_default();
        if is_complete && sound_keys(shared, segment.name, &rows).len() == rows.len() as u64 {
            self.next_key = rows.last().map_or(segment.keys.end, |last| last.key + 1);
            return Scrubbed::Sound(rows.iter().map(|row| u64::from(row.size)).sum());
        }
        if !segment.is_below(kept_from) {
            return Scrubbed::DamagedAndKept;
        }
        self.next_key = segment.keys.end;
        Scrubbed::Damaged(self.found.insert(segment).name.to_string())
    }

    fn next_segment(&self, shared: &Shared, floor: u64) -> Option<Segment> {
        let catalogue = self.stream_file.is_none().then(|| shared.catalogue(SET))?;
        // The last segment may still grow.
        let old = catalogue.segments().iter().rev().skip(1).rev().take_while(|it| it.is_below(floor));
        old.filter(|it| it.keys.count > 0).find(|it| it.keys.end > self.next_key).cloned()
    }

    fn next_stream_file(&mut self, shared: &Shared) -> Option<Segment> {
        let is_ahead =
            |file: &&Segment| (Some(file.keys.start), file.keys.end) > (self.stream_file, self.next_key);
        let file = shared.stream_files().segments().iter().find(is_ahead)?.clone();
        if self.stream_file.replace(file.keys.start) != Some(file.keys.start) {
            self.next_key = 0;
        }
        Some(file)
    }

    /// `None` if no damage is known, or `liveness` is too old to judge it.
    pub fn lost_keys(&mut self, shared: &Shared, liveness: &Liveness<'_>) -> Option<Vec<u64>> {
        let segment = self.found.take().filter(|it| liveness.covers(it.keys))?;
        let mut of_other_files = held_elsewhere(shared, &segment).ok()?;
        if let Ok(table) = shared.table(SET, &segment) {
            table.read().keys().for_each(|key| _ = of_other_files.remove(key));
        }
        let live: RoaringTreemap =
            liveness.among(segment.keys).filter(|key| !of_other_files.contains(*key)).collect();
        let (mut lost, mut from) = (live.clone(), 0);
        while let Ok((rows, _)) = step_rows(shared, &segment, from)
            && let Some(last) = rows.last()
        {
            (lost, from) = (lost - sound_keys(shared, segment.name, &rows), last.key + 1);
        }
        Some(self.damage.insert(Damage { segment, live, lost }).lost.iter().collect())
    }

    /// Writes the damaged segment's successor. Returns the old name with it, or `None` if a body is still lacking,
    /// or the segment has gone meanwhile.
    pub fn rewrite(
        &mut self,
        shared: &Shared,
        bodies: &BTreeMap<u64, Bytes>,
    ) -> Result<Option<(Name, Option<Segment>)>, Error> {
        let Some(Damage { segment, live, lost }) = self.damage.take() else { return Ok(None) };
        if !lost.iter().all(|key| bodies.contains_key(&key))
            || !shared.catalogue_of(SET, segment.name).contains(segment.name)
        {
            return Ok(None);
        }
        let copy = |output: &mut Output<'_>, keys: &mut Vec<u64>| {
            if keys.is_empty() {
                return Ok(());
            }
            let table = shared.table(SET, &segment)?;
            let table = table.read();
            let mut cursor = table.cursor();
            output.copy(&*shared.file(SET, segment.name)?, keys.drain(..).filter_map(|key| cursor.find(key)))
        };
        let fill = |output: &mut Output<'_>| {
            let mut sound = Vec::new();
            for key in &live {
                if lost.contains(key) {
                    copy(output, &mut sound)?;
                    output.add(key, &bodies[&key])?;
                } else {
                    sound.push(key);
                }
            }
            copy(output, &mut sound)
        };
        let pace = |bytes| shared.directory.yield_to_journal(bytes);
        Ok(Some((segment.name, compaction::pack(shared, SET, &[&segment], &pace, fill)?)))
    }
}

//! Copies bodies into stream files. They are durable there before the files that they came from are freed.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use super::Streams;
use super::append::Appender;
use super::grouping::groups_of;
use crate::catalogue::{Segment, SegmentSet};
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::{Keys, Name};
use crate::shared::Shared;
use crate::table::Row;
use crate::window::Window;

/// Frames in memory, so that an input is read once however many groups it feeds. They are copied as they are, so a
/// damaged one is still known as such when it is read.
#[derive(Default)]
struct Loaded {
    bytes: Vec<u8>,
    /// With offsets into `bytes`.
    rows: Vec<Row>,
}

impl Loaded {
    fn add(
        &mut self,
        shared: &Shared,
        input: Name,
        mut rows: &[Row],
        pace: &dyn Fn(u64),
    ) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let (file, mut window) = (shared.directory.open(input, shared.directory.access)?, Window::default());
        self.bytes.reserve_exact(rows.iter().map(|row| row.size as usize).sum());
        while let Some(first) = rows.first() {
            let (loaded, later) = rows.split_at(window.load_rows(&file, rows.iter().copied())?);
            pace(window.end().saturating_sub(first.offset));
            for row in loaded {
                let copy = Row { offset: self.bytes.len() as u64, ..*row };
                self.bytes.extend_from_slice(window.get(row.offset..row.end()));
                // What a file that was cut lacks becomes a damaged frame.
                self.bytes.resize(copy.end() as usize, 0);
                self.rows.push(copy);
            }
            rows = later;
        }
        Ok(())
    }

    fn store(mut self, appender: &Appender<'_>, streams: &Streams) -> Result<(), Error> {
        let Appender { shared, liveness, .. } = appender;
        self.rows.sort_by_key(|row| row.key);
        self.rows.dedup_by_key(|row| row.key);
        let groups = groups_of(&self.rows, streams, liveness.last_key(), shared.options.segment_bytes);
        let mut frames = BTreeMap::<u64, Vec<_>>::new();
        for (row, group) in self.rows.iter().zip(groups) {
            frames
                .entry(group)
                .or_default()
                .push((row.key, &self.bytes[row.offset as usize..row.end() as usize]));
        }
        let appended = frames.iter().try_for_each(|(group, frames)| appender.append(*group, frames));
        // The next attempt builds on the appends that did succeed.
        shared.directory.sync()?;
        appended
    }
}

/// Copies the bodies of streams out of neighbouring segments. Returns the other live keys of those segments, or
/// `None` if no stream has a key among theirs.
pub fn move_out_of_journal(
    shared: &Shared,
    inputs: &[&Segment],
    liveness: &Liveness<'_>,
    streams: &Streams,
    pace: &dyn Fn(u64),
) -> Result<Option<RoaringTreemap>, Error> {
    let in_streams = Liveness::new(&streams.all, u64::MAX);
    if inputs.iter().all(|input| in_streams.count(input.keys) == 0) {
        return Ok(None);
    }
    let (mut loaded, mut others) = (Loaded::default(), RoaringTreemap::new());
    for input in inputs {
        let table = shared.table(SegmentSet::Journal, input)?;
        let (mut of_streams, of_queues): (Vec<_>, Vec<_>) =
            liveness.rows(input.keys, &table.read()).partition(|row| streams.all.contains(row.key));
        others.extend(of_queues.iter().map(|row| row.key));
        if !of_streams.is_empty() {
            // An attempt that was cut short may have copied some already.
            let copied = held_elsewhere(shared, input)?;
            of_streams.retain(|row| !copied.contains(row.key));
            loaded.add(shared, input.name, &of_streams, pace)?;
        }
    }
    loaded.store(&Appender { shared, liveness, leaving: &[], pace }, streams)?;
    Ok(Some(others))
}

/// Copies all live bodies out of these stream files.
pub fn evacuate(
    shared: &Shared,
    inputs: &[&Segment],
    liveness: &Liveness<'_>,
    streams: &Streams,
    pace: &dyn Fn(u64),
) -> Result<(), Error> {
    let mut loaded = Loaded::default();
    for input in inputs {
        let rows: Vec<_> = liveness.rows(input.keys, &shared.table_uncached(input)?.read()).collect();
        loaded.add(shared, input.name, &rows, pace)?;
    }
    let leaving: Vec<_> = inputs.iter().map(|input| input.name).collect();
    loaded.store(&Appender { shared, liveness, leaving: &leaving, pace }, streams)
}

/// The keys in the range of `segment` that the tables of other files have.
pub fn held_elsewhere(shared: &Shared, segment: &Segment) -> Result<RoaringTreemap, Error> {
    let Keys { start, end, .. } = segment.keys;
    let mut others = shared.catalogue(SegmentSet::Journal).overlapping(start..end);
    others.extend(shared.stream_files().overlapping(start..end));
    let mut held = RoaringTreemap::new();
    for other in others.iter().filter(|other| other.name != segment.name) {
        match shared.table_uncached(other) {
            Ok(table) => {
                held.extend(table.read().rows_from(start).map(|row| row.key).take_while(|key| *key < end))
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(held)
}

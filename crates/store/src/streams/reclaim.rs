//! Decides which stream files go: dead ones at once, and mostly dead ones once no stream needs them.
//!
//! A stream's body is copied out of a stream file in one case only: the dead bytes that such bodies hold on to have
//! grown larger than the room that is left on the disk.

use std::collections::BTreeMap;

use super::Streams;
use super::relocation::evacuate;
use crate::catalogue::Segment;
use crate::error::Error;
use crate::liveness::Liveness;
use crate::name::Name;
use crate::reclaim::{MAX_MEASURED, MAX_MERGED, MAX_REMOVED, Reclaimed, Usage};
use crate::shared::Shared;

/// A file that a stream still needs is copied only if that frees so many times its live bytes.
const MIN_FREED_PER_COPIED: u64 = 3;

#[derive(Clone, Copy, Default)]
struct Measured {
    usage: Usage,
    /// The keys of streams in the file's range when it was measured.
    stream_keys: u64,
    serves_a_stream: bool,
}

#[derive(Default)]
pub struct StreamFileReclaimer {
    /// Measuring reads a table, so it is done again only when keys in a file's range have died.
    measured: BTreeMap<Name, Measured>,
}

impl StreamFileReclaimer {
    pub fn run(
        &mut self,
        shared: &Shared,
        liveness: &Liveness<'_>,
        streams: &Streams,
    ) -> Result<Reclaimed, Error> {
        let mut files = shared.stream_files().segments().to_vec();
        if files.is_empty() {
            return Ok(Reclaimed::default());
        }
        let free_bytes = shared.directory.free_bytes().unwrap_or(u64::MAX);
        let may_lack_room =
            files.iter().filter_map(|it| Some(it.name.stream()?.bytes)).sum::<u64>() > free_bytes;
        // Most files need no measuring, since a stream still has their last body.
        let stays = |file: &Segment| !may_lack_room && streams.all.contains(file.keys.end.saturating_sub(1));
        files.retain(|file| liveness.covers(file.keys) && !stays(file));

        let is_complete = self.measure_all(shared, &files, liveness, streams)?;
        let known: Vec<_> = files.iter().filter_map(|it| Some((it, *self.measured.get(&it.name)?))).collect();
        let dead = known.iter().filter(|(_, it)| it.usage.is_dead()).map(|(file, _)| *file);
        let dead: Vec<_> = dead.take(MAX_REMOVED).collect();
        if !dead.is_empty() || !is_complete {
            remove(shared, &dead)?;
            return Ok(Reclaimed { more: true, segments_removed: dead.len(), bytes_copied: 0 });
        }

        let (inputs, bytes_copied) = choose(known, shared.options.segment_bytes, free_bytes);
        if !inputs.is_empty() {
            let pace = |bytes| {
                if shared.spares.has_ready() {
                    shared.directory.yield_to_journal(bytes);
                }
            };
            let copy = || evacuate(shared, &inputs, liveness, streams, &pace);
            shared.spares.retry_freeing_spares(&shared.directory, copy)?;
            remove(shared, &inputs)?;
        }
        Ok(Reclaimed { more: !inputs.is_empty(), segments_removed: inputs.len(), bytes_copied })
    }

    /// Returns false if there is more to measure than one call should. Only measures that are up to date are kept.
    fn measure_all(
        &mut self,
        shared: &Shared,
        files: &[Segment],
        liveness: &Liveness<'_>,
        streams: &Streams,
    ) -> Result<bool, Error> {
        let (before, in_streams) =
            (std::mem::take(&mut self.measured), Liveness::new(&streams.all, u64::MAX));
        let mut count = 0;
        for file in files {
            let (live_keys, stream_keys) = (liveness.count(file.keys), in_streams.count(file.keys));
            let measured = match before.get(&file.name) {
                Some(known) if (known.usage.live_keys, known.stream_keys) == (live_keys, stream_keys) => {
                    *known
                }
                _ if live_keys == 0 => Measured::default(),
                _ if count == MAX_MEASURED => continue,
                _ => {
                    count += 1;
                    let (usage, serves_a_stream) = match measure(shared, file, liveness, &in_streams) {
                        Err(error) if error.is_not_found() => (Usage::of_missing_file(live_keys), false),
                        measured => measured?,
                    };
                    Measured { usage, stream_keys, serves_a_stream }
                }
            };
            self.measured.insert(file.name, measured);
        }
        Ok(self.measured.len() == files.len())
    }
}

fn measure(
    shared: &Shared,
    file: &Segment,
    liveness: &Liveness<'_>,
    in_streams: &Liveness<'_>,
) -> Result<(Usage, bool), Error> {
    let (size, table) = (shared.directory.size_of(file.name)?, shared.table_uncached(file)?);
    let table = table.read();
    let serves_a_stream = in_streams.rows(file.keys, &table).next().is_some();
    Ok((Usage::of(file.keys, &table, size, liveness), serves_a_stream))
}

/// The files whose live bodies are to be copied out, and the bytes of those.
fn choose(mut files: Vec<(&Segment, Measured)>, segment_bytes: u64, free_bytes: u64) -> (Vec<&Segment>, u64) {
    files.retain(|(_, Measured { usage, serves_a_stream, .. })| {
        usage.is_wasteful()
            && (!serves_a_stream || usage.wasted_bytes > MIN_FREED_PER_COPIED * usage.live_bytes)
    });
    let waste = |files: &[(_, Measured)]| files.iter().map(|(_, it)| it.usage.wasted_bytes).sum::<u64>();
    if waste(&files) <= free_bytes {
        files.retain(|(_, it)| !it.serves_a_stream);
    }
    // The head of a queue that is being drained is mostly dead, and soon wholly.
    if waste(&files) <= segment_bytes {
        return (Vec::new(), 0);
    }
    files.sort_by_key(|(_, it)| (it.serves_a_stream, it.usage.live_bytes));
    let (mut chosen, mut bytes) = (Vec::new(), 0);
    for (file, Measured { usage, .. }) in files.into_iter().take(MAX_MERGED) {
        if !chosen.is_empty() && bytes + usage.live_bytes > segment_bytes.min(free_bytes / 2) {
            break;
        }
        chosen.push(file);
        bytes += usage.live_bytes;
    }
    (chosen, bytes)
}

/// Readers stop finding the files before they go.
fn remove(shared: &Shared, files: &[&Segment]) -> Result<(), Error> {
    let names: Vec<_> = files.iter().map(|file| file.name).collect();
    let closed = shared.stream_files().replace(&names, None);
    drop(closed);
    let mut with_tables = names.into_iter().flat_map(|name| [name, Name::Table(name.sequence())]);
    with_tables.try_for_each(|name| shared.directory.remove(name))
}

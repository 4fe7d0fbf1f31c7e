//! Follows the journal from a checkpoint to its end as a start does, but goes on past damage.
//!
//! An entry must be whole if anything says that it was synced. After the last of those, the first bad one
//! begins a torn write, which is no corruption.

use std::ops::Range;

use super::scanned::{Entry, ScannedSegment};
use super::{Apply, Inspection};
use crate::buffer::{BLOCK, round_up};
use crate::disk::Access;
use crate::entry::{HEADER_BYTES, Header, Kind};
use crate::error::Error;
use crate::meter::Meter;
use crate::name::{Keys, Name};
use crate::recovery::Recovered;
use crate::scan::Span;
use crate::window::Window;

/// How far above the keys before it a body may be sought, where no later key bounds the search.
const MAX_KEY_STEP: u64 = 1 << 50;

pub struct Tail<'a, 'b> {
    inspection: &'a mut Inspection,
    apply: Apply<'b>,
    /// The highest index that is known to have been synced.
    synced: u64,
    next_index: u64,
    /// The place after the last entry that was taken.
    good_until: Option<(Name, u64)>,
    is_torn: bool,
    end_key: u64,
    window: Window,
}

impl<'a, 'b> Tail<'a, 'b> {
    /// `known_synced` is the highest index that the name of a checkpoint or of a high-water file gives.
    pub fn new(inspection: &'a mut Inspection, known_synced: u64, apply: Apply<'b>) -> Self {
        let next_index = inspection.replay_point.tail_first_index.max(1);
        let (good_until, is_torn, end_key, window) = Default::default();
        Self { inspection, apply, synced: known_synced, next_index, good_until, is_torn, end_key, window }
    }

    /// Returns the index of the journal's last entry, whether or not that is lost.
    pub fn follow(mut self, segments: &[Name], meter: &mut Meter<'_>) -> Result<u64, Error> {
        let Inspection { directory, replay_point, findings, .. } = &mut *self.inspection;
        let first = Name::Journal(replay_point.tail);
        if replay_point.tail > 0 && segments.first() != Some(&first) {
            findings.corruptions.push(directory.corruption(first, 0, "the file is missing"));
            findings.may_lack_more |= segments.is_empty();
        }
        let span = |name: &Name| Span::of(&directory.open_to_read(*name, Access::Buffered)?, name.sequence());
        let spans = segments.iter().map(span).collect::<Result<Vec<_>, Error>>()?;
        self.synced = spans.iter().flatten().map(|span| span.synced).fold(self.synced, u64::max);

        for (position, name) in segments.iter().enumerate() {
            let next_segment_index =
                spans[position + 1..].iter().flatten().next().map(|span| span.first_index);
            let scanned = ScannedSegment::of(&self.inspection.directory, *name)?;
            let size = scanned.size;
            self.take_segment(*name, scanned, next_segment_index)?;
            meter.advance(size);
        }
        // A file's name gives only a lower bound on how far the journal went.
        let lacks_end = self.skip_to(self.synced + 1);
        self.inspection.findings.may_lack_more |= lacks_end;
        Ok(self.next_index - 1)
    }

    /// `next_segment_index` is the first index in the later segments.
    fn take_segment(
        &mut self,
        name: Name,
        mut scanned: ScannedSegment,
        next_segment_index: Option<u64>,
    ) -> Result<(), Error> {
        let (mut doubtful, mut has_gap) = (Vec::<Entry>::new(), false);
        for entry in std::mem::take(&mut scanned.entries) {
            let Some(header) = entry.header.filter(|header| !self.tears(header, &entry)) else {
                match entry.problem() {
                    Some(problem) if !self.is_torn && self.next_index <= self.synced => {
                        scanned.note(entry.offset, problem);
                    }
                    _ => doubtful.push(entry),
                }
                continue;
            };
            doubtful.drain(..).for_each(|bad| scanned.note(bad.offset, "a sync marker is damaged"));
            if header.next_index() < self.next_index {
                scanned.note(entry.offset, format!("entry {} is out of order", header.index));
                continue;
            }
            has_gap |= self.skip_to(header.next_index()) && entry.offset > BLOCK;
            self.take_entry(&mut scanned, &entry, header)?;
            self.good_until = Some((name, entry.end()));
            scanned.entries.push(entry);
        }
        let findings = &mut self.inspection.findings;
        findings.torn_bytes += doubtful.iter().map(|entry| entry.end() - entry.offset).sum::<u64>();
        // The next write would have begun on the block after the last.
        let next_write = scanned.entries.last().map_or(BLOCK, |entry| round_up(entry.end()));
        let ends_early = scanned.size < next_write + HEADER_BYTES as u64 || !doubtful.is_empty();
        findings.may_lack_more |= scanned.is_cut && ends_early && next_segment_index.is_none();
        findings.may_lack_more |=
            !scanned.corruptions.is_empty() && scanned.entries.is_empty() && !scanned.is_unused;
        has_gap |= !scanned.is_unused
            && self.next_index < next_segment_index.unwrap_or(u64::MAX).min(self.synced + 1);

        let is_damaged = has_gap || !scanned.corruptions.is_empty();
        let table = if is_damaged && !scanned.is_unused {
            let lowest = self.end_key.max(self.inspection.end_key_before_tail());
            let last_whole = scanned.table(self.end_key..u64::MAX).end_key();
            let first_whole = scanned.table(self.end_key..u64::MAX).first_key().unwrap_or(u64::MAX);
            scanned.salvaged_table(
                lowest.min(first_whole)..lowest.max(last_whole).saturating_add(MAX_KEY_STEP),
            )?
        } else {
            scanned.table(self.end_key..u64::MAX)
        };
        let some_keys = |start| Keys { start, end: table.end_key(), count: table.count() };
        let keys = table.first_key().map_or(Keys::none(self.end_key), some_keys);
        self.end_key = keys.end;
        // Once a checkpoint covers it, a torn write would look like damage.
        let is_rewritten = is_damaged || !doubtful.is_empty();
        if is_rewritten || !scanned.entries.is_empty() {
            self.inspection.add_segment(name, keys, table, is_rewritten)?;
        }
        self.inspection.findings.corruptions.append(&mut scanned.corruptions);
        Ok(())
    }

    /// Whether the entry belongs to a torn write.
    fn tears(&mut self, header: &Header, entry: &Entry) -> bool {
        let follows_on = header.index == self.next_index.max(self.synced + 1);
        let may_be_unsynced = header.kind == Kind::Data && header.index > self.synced;
        self.is_torn |= may_be_unsynced && !(follows_on && entry.problem().is_none());
        self.is_torn
    }

    fn take_entry(
        &mut self,
        scanned: &mut ScannedSegment,
        entry: &Entry,
        header: Header,
    ) -> Result<(), Error> {
        self.next_index = header.index + 1;
        if let Some(problem) = entry.problem() {
            scanned.note(entry.offset, problem);
        }
        if header.kind != Kind::Data || header.index <= self.inspection.replay_point.at {
            return Ok(());
        }
        let Some(records) = entry.records.clone() else {
            self.lose(header.index..header.index + 1);
            return Ok(());
        };
        self.window.load(&scanned.file, records.clone())?;
        (self.apply)(Recovered::Records(self.window.get(records))).map_err(|problem| Error::Replay {
            path: scanned.file.path.clone(),
            offset: entry.offset,
            problem,
        })
    }

    /// Returns whether any entries are missing before `index`.
    fn skip_to(&mut self, index: u64) -> bool {
        let missing = self.next_index..index;
        if missing.is_empty() {
            return false;
        }
        let Inspection { directory, findings, .. } = &mut *self.inspection;
        let entries = match index - 1 {
            last if last == missing.start => format!("entry {last} is"),
            last => format!("entries {} to {last} are", missing.start),
        };
        findings.corruptions.push(match self.good_until {
            Some((name, offset)) => {
                directory.corruption(name, offset, format!("{entries} missing after this point"))
            }
            None => directory.corruption("journal-…", 0, format!("{entries} missing")),
        });
        self.next_index = index;
        self.lose(missing);
        true
    }

    /// The checkpoint has all that the entries before it recorded.
    fn lose(&mut self, entries: Range<u64>) {
        let entries = entries.start.max(self.inspection.replay_point.at + 1)..entries.end;
        let lost = &mut self.inspection.findings.lost_entries;
        match lost.last_mut() {
            _ if entries.is_empty() => {}
            Some(last) if last.end == entries.start => last.end = entries.end,
            _ => lost.push(entries),
        }
    }
}

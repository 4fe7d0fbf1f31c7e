//! Follows the journal from a checkpoint to its end as a start does, but goes on past damage.
//!
//! An entry must be whole if anything says that it was synced. After the last of those, the first bad one
//! begins a torn write, which is no flaw.

use std::ops::Range;

use super::reading::{Entry, Reading};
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
    /// `vouched` is the highest index that the name of a checkpoint or a mark gives.
    pub fn new(inspection: &'a mut Inspection, vouched: u64, apply: Apply<'b>) -> Self {
        let next_index = inspection.anchor.tail_first_index.max(1);
        let (good_until, is_torn, end_key, window) = Default::default();
        Self { inspection, apply, synced: vouched, next_index, good_until, is_torn, end_key, window }
    }

    /// Returns the index of the journal's last entry, whether or not that is lost.
    pub fn follow(mut self, segments: &[Name], meter: &mut Meter<'_>) -> Result<u64, Error> {
        let Inspection { directory, anchor, findings, .. } = &mut *self.inspection;
        let first = Name::Journal(anchor.tail);
        if anchor.tail > 0 && segments.first() != Some(&first) {
            findings.flaws.push(directory.flaw(first, 0, "the file is missing"));
            findings.may_lack_more |= segments.is_empty();
        }
        let span = |name: &Name| Span::of(&directory.open_to_read(*name, Access::Buffered)?, name.sequence());
        let spans = segments.iter().map(span).collect::<Result<Vec<_>, Error>>()?;
        self.synced = spans.iter().flatten().map(|span| span.synced).fold(self.synced, u64::max);

        for (position, name) in segments.iter().enumerate() {
            let follower = spans[position + 1..].iter().flatten().next().map(|span| span.first_index);
            let reading = Reading::of(&self.inspection.directory, *name)?;
            let size = reading.size;
            self.take_segment(*name, reading, follower)?;
            meter.advance(size);
        }
        // A name tells only how far the journal went at the least.
        let lacks_end = self.skip_to(self.synced + 1);
        self.inspection.findings.may_lack_more |= lacks_end;
        Ok(self.next_index - 1)
    }

    /// `follower` is the first index in the later segments.
    fn take_segment(&mut self, name: Name, mut reading: Reading, follower: Option<u64>) -> Result<(), Error> {
        let (mut doubtful, mut has_gap) = (Vec::<Entry>::new(), false);
        for entry in std::mem::take(&mut reading.entries) {
            let Some(header) = entry.header.filter(|header| !self.tears(header, &entry)) else {
                match entry.problem() {
                    Some(problem) if !self.is_torn && self.next_index <= self.synced => {
                        reading.note(entry.offset, problem);
                    }
                    _ => doubtful.push(entry),
                }
                continue;
            };
            doubtful.drain(..).for_each(|bad| reading.note(bad.offset, "a witness is damaged"));
            if header.place() < self.next_index {
                reading.note(entry.offset, format!("entry {} is out of order", header.index));
                continue;
            }
            has_gap |= self.skip_to(header.place()) && entry.offset > BLOCK;
            self.take_entry(&mut reading, &entry, header)?;
            self.good_until = Some((name, entry.end()));
            reading.entries.push(entry);
        }
        let findings = &mut self.inspection.findings;
        findings.torn_bytes += doubtful.iter().map(|entry| entry.end() - entry.offset).sum::<u64>();
        // The next write would have begun on the block after the last.
        let next_write = reading.entries.last().map_or(BLOCK, |entry| round_up(entry.end()));
        let ends_early = reading.size < next_write + HEADER_BYTES as u64 || !doubtful.is_empty();
        findings.may_lack_more |= reading.is_cut && ends_early && follower.is_none();
        findings.may_lack_more |=
            !reading.flaws.is_empty() && reading.entries.is_empty() && !reading.is_unused;
        has_gap |= !reading.is_unused && self.next_index < follower.unwrap_or(u64::MAX).min(self.synced + 1);

        let is_damaged = has_gap || !reading.flaws.is_empty();
        let table = if is_damaged && !reading.is_unused {
            let lowest = self.end_key.max(self.inspection.end_key_before_tail());
            let last_whole = reading.table(self.end_key..u64::MAX).end_key();
            let first_whole = reading.table(self.end_key..u64::MAX).first_key().unwrap_or(u64::MAX);
            reading.salvaged_table(
                lowest.min(first_whole)..lowest.max(last_whole).saturating_add(MAX_KEY_STEP),
            )?
        } else {
            reading.table(self.end_key..u64::MAX)
        };
        let some_keys = |start| Keys { start, end: table.end_key(), count: table.count() };
        let keys = table.first_key().map_or(Keys::none(self.end_key), some_keys);
        self.end_key = keys.end;
        // Once a checkpoint covers it, a torn write would look like damage.
        let is_rewritten = is_damaged || !doubtful.is_empty();
        if is_rewritten || !reading.entries.is_empty() {
            self.inspection.add_segment(name, keys, table, is_rewritten)?;
        }
        self.inspection.findings.flaws.append(&mut reading.flaws);
        Ok(())
    }

    /// Whether the entry belongs to a torn write.
    fn tears(&mut self, header: &Header, entry: &Entry) -> bool {
        let follows_on = header.index == self.next_index.max(self.synced + 1);
        let is_unvouched = header.kind == Kind::Data && header.index > self.synced;
        self.is_torn |= is_unvouched && !(follows_on && entry.problem().is_none());
        self.is_torn
    }

    fn take_entry(&mut self, reading: &mut Reading, entry: &Entry, header: Header) -> Result<(), Error> {
        self.next_index = header.index + 1;
        if let Some(problem) = entry.problem() {
            reading.note(entry.offset, problem);
        }
        if header.kind != Kind::Data || header.index <= self.inspection.anchor.at {
            return Ok(());
        }
        let Some(records) = entry.records.clone() else {
            self.lose(header.index..header.index + 1);
            return Ok(());
        };
        self.window.load(&reading.file, records.clone())?;
        (self.apply)(Recovered::Records(self.window.get(records))).map_err(|problem| Error::Replay {
            path: reading.file.path.clone(),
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
        findings.flaws.push(match self.good_until {
            Some((name, offset)) => {
                directory.flaw(name, offset, format!("{entries} missing after this point"))
            }
            None => directory.flaw("journal-…", 0, format!("{entries} missing")),
        });
        self.next_index = index;
        self.lose(missing);
        true
    }

    /// The checkpoint has all that the entries before it recorded.
    fn lose(&mut self, entries: Range<u64>) {
        let entries = entries.start.max(self.inspection.anchor.at + 1)..entries.end;
        let lost = &mut self.inspection.findings.lost_entries;
        match lost.last_mut() {
            _ if entries.is_empty() => {}
            Some(last) if last.end == entries.start => last.end = entries.end,
            _ => lost.push(entries),
        }
    }
}

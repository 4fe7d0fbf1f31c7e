//! Reads bodies by key.
//!
//! A read takes no lock against maintenance, so its segment may be compacted or reused under it. Each frame
//! carries its key and a checksum, so such a read is either right or seen to be wrong, and is then done again.

mod locator;

use std::sync::Arc;

use bytes::Bytes;

use self::locator::{Locator, Plan};
use crate::catalogue::{Segment, SegmentSet};
use crate::directory::File;
use crate::disk::Access;
use crate::entry::FRAME_HEADER_BYTES;
use crate::error::Error;
use crate::name::Name;
use crate::shared::Shared;
use crate::table::Row;
use crate::window::Window;

/// Bounds the time for which a table is locked, and so the journal's wait for it.
const ROWS_AT_ONCE: usize = 4096;

/// Bodies that are read together share their memory if their keys, divided by this, are the same,
pub const SHARING_KEYS: u64 = 64;
/// and they are no longer than this.
pub const MAX_SHARING_BYTES: usize = 2 << 10;

/// The answer for one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// The body, checked.
    Body(Bytes),
    /// The segment set holds no such key.
    Missing,
    /// The body is lost. The text names the file, the offset, and where the bytes were set aside.
    Damaged(String),
}

impl Found {
    pub fn into_body(self) -> Option<Bytes> {
        if let Self::Body(body) = self { Some(body) } else { None }
    }
}

/// Reads bodies from either segment set.
pub struct Reader {
    shared: Arc<Shared>,
    window: Window,
    rows: Vec<Row>,
    locator: Locator,
}

struct Answers {
    found: Vec<(u64, Found)>,
    bytes_left: usize,
}

impl Answers {
    /// Reads rows of one file, up to the first whose frame is bad.
    fn read(&mut self, file: &File, mut rows: &[Row], window: &mut Window) -> Result<Option<Fault>, Error> {
        self.found.reserve(rows.len());
        while !rows.is_empty() {
            let (loaded, later) = rows.split_at(window.load_rows(file, rows.iter().copied())?);
            let (sound, rest) =
                loaded.split_at(loaded.iter().take_while(|row| window.has_sound_frame(row)).count());
            sound.chunk_by(may_share_memory).for_each(|neighbours| self.add(neighbours, window));
            if let Some(bad) = rest.first() {
                return Ok(Some(Fault::BadFrame(*bad)));
            }
            rows = later;
        }
        Ok(None)
    }

    /// Copies the bodies of sound frames into one buffer.
    fn add(&mut self, rows: &[Row], window: &Window) {
        let mut memory = Vec::with_capacity(rows.iter().map(body_bytes).sum());
        for row in rows {
            memory.extend_from_slice(window.get(row.offset + FRAME_HEADER_BYTES as u64..row.end()));
        }
        self.bytes_left = self.bytes_left.saturating_sub(memory.len());
        let mut memory = Bytes::from(memory);
        self.found.extend(rows.iter().map(|row| (row.key, Found::Body(memory.split_to(body_bytes(row))))));
    }
}

fn body_bytes(row: &Row) -> usize {
    (row.size as usize).saturating_sub(FRAME_HEADER_BYTES)
}

fn may_share_memory(one: &Row, next: &Row) -> bool {
    one.key / SHARING_KEYS == next.key / SHARING_KEYS
        && body_bytes(one).max(body_bytes(next)) <= MAX_SHARING_BYTES
}

/// Why a key of a segment has no body.
pub enum Fault {
    NoFile,
    NoRow,
    BadFrame(Row),
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, window: Window::default(), rows: Vec::new(), locator: Locator::default() }
    }

    /// Answers the first of `keys` and those after it, in order, until the bodies add up to `max_bytes`.
    /// Keys may come in any order; neighbours that ascend share one read.
    pub fn read(
        &mut self,
        set: SegmentSet,
        keys: &[u64],
        max_bytes: usize,
    ) -> Result<Vec<(u64, Found)>, Error> {
        let mut answers = Answers { found: Vec::new(), bytes_left: max_bytes.max(1) };
        while answers.bytes_left > 0
            && let rest @ [key, ..] = &keys[answers.found.len()..]
        {
            let segment = self.shared.catalogue(set).find(*key);
            if set == SegmentSet::Journal && self.may_be_in_stream_file(*key, segment.as_ref()) {
                self.read_scattered(rest, &mut answers)?;
                continue;
            }
            let Some(segment) = segment else {
                answers.found.push((*key, Found::Missing));
                continue;
            };
            let fault = match self.read_segment(set, &segment, rest, &mut answers) {
                Err(error) if error.is_not_found() => Some(Fault::NoFile),
                fault => fault?,
            };
            if let Some(fault) = fault
                && self.shared.catalogue(set).contains(segment.name)
            {
                let key = keys[answers.found.len()];
                answers.found.push((key, Found::Damaged(self.report(segment.name, key, fault))));
            }
        }
        self.window.shrink();
        Ok(answers.found)
    }

    /// Answers some of `keys`, whose first lies in the range of `segment`. A fault concerns the first key
    /// that is left unanswered.
    fn read_segment(
        &mut self,
        set: SegmentSet,
        segment: &Segment,
        keys: &[u64],
        answers: &mut Answers,
    ) -> Result<Option<Fault>, Error> {
        let table = self.shared.table(set, segment)?;
        let is_complete = {
            let table = table.read();
            let (mut cursor, mut bytes_left) = (table.cursor(), answers.bytes_left);
            self.rows.clear();
            for row in keys.iter().take(ROWS_AT_ONCE).map_while(|key| cursor.find(*key)) {
                self.rows.push(row);
                bytes_left = bytes_left.saturating_sub(body_bytes(&row));
                if bytes_left == 0 {
                    break;
                }
            }
            table.count() >= segment.keys.count
        };
        if self.rows.is_empty() {
            if !is_complete {
                return Ok(Some(Fault::NoRow));
            }
            answers.found.push((keys[0], Found::Missing));
            return Ok(None);
        }

        answers.read(&*self.shared.file(set, segment.name)?, &self.rows, &mut self.window)
    }

    /// A segment of the journal has all the bodies in its range.
    fn may_be_in_stream_file(&self, key: u64, segment: Option<&Segment>) -> bool {
        !segment.is_some_and(|segment| matches!(segment.name, Name::Journal(_)))
            && !self.shared.stream_files().overlapping(key..key.saturating_add(1)).is_empty()
    }

    /// Answers the first of `keys` at least. They may alternate between files, and still share reads.
    fn read_scattered(&mut self, keys: &[u64], answers: &mut Answers) -> Result<(), Error> {
        // Another file may have a good copy of a body that is damaged in these.
        let (mut damaged_files, mut damage) = (Vec::new(), None);
        loop {
            let plan = self.locator.plan(&self.shared, keys, &damaged_files, answers.bytes_left)?;
            if plan.order.is_empty() {
                let suspected = || plan.suspect.map(|(name, fault)| self.report(name, keys[0], fault));
                answers
                    .found
                    .push((keys[0], damage.or_else(suspected).map_or(Found::Missing, Found::Damaged)));
                return Ok(());
            }
            let Some(fault) = self.read_planned(&plan, answers)? else { return Ok(()) };
            let name = plan.files[0].0;
            if self.shared.catalogue_of(SegmentSet::Journal, name).contains(name) {
                damaged_files.push(name);
                damage = Some(self.report(name, keys[0], fault));
            }
        }
    }

    /// Answers the keys up to the first that has a fault. Returns that fault if no key was answered.
    fn read_planned(&mut self, plan: &Plan, answers: &mut Answers) -> Result<Option<Fault>, Error> {
        let mut by_file = Vec::with_capacity(plan.files.len());
        for (name, rows) in &plan.files {
            let mut own = Answers { found: Vec::new(), bytes_left: 0 };
            let fault = match self.shared.file(SegmentSet::Journal, *name) {
                Err(error) if error.is_not_found() => Some(Fault::NoFile),
                file => own.read(&*file?, rows, &mut self.window)?,
            };
            if by_file.is_empty() && own.found.is_empty() {
                return Ok(fault);
            }
            by_file.push(own.found.into_iter());
        }
        for (key, found) in plan.order.iter().map_while(|file| by_file[*file].next()) {
            if let Found::Body(body) = &found {
                answers.bytes_left = answers.bytes_left.saturating_sub(body.len());
            }
            answers.found.push((key, found));
        }
        Ok(None)
    }

    fn report(&self, segment: Name, key: u64, fault: Fault) -> String {
        let directory = &self.shared.directory;
        let path = directory.path_of(segment);
        let path = path.display();
        let row = match fault {
            Fault::NoFile => return format!("body {key} is lost: {path} is missing"),
            Fault::NoRow => return format!("body {key} cannot be found in {path}, which is damaged"),
            Fault::BadFrame(row) => row,
        };
        let (offset, bytes) = (row.offset, self.window.get(row.offset..row.end()));
        if bytes.is_empty() {
            return format!("body {key} is lost: {path} ends before offset {offset}");
        }
        let copy = format!("damaged-{segment}-{offset}");
        let outcome = match directory.write(&copy, Access::Buffered, |file| file.write_at(bytes, 0)) {
            Ok(()) => format!("its bytes are set aside in {}", directory.path_of(&copy).display()),
            Err(error) => format!("its bytes could not be set aside: {error}"),
        };
        format!("body {key} at offset {offset} of {path} is damaged; {outcome}")
    }
}

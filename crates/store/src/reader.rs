//! Reads bodies by key.
//!
//! A read takes no lock against maintenance, so its segment may be compacted or reused under it. Each frame
//! carries its key and a checksum, so such a read is either right or seen to be wrong, and is then done again.

use std::sync::Arc;

use bytes::Bytes;

use crate::catalogue::{Segment, SegmentSet};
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
}

struct Answers {
    found: Vec<(u64, Found)>,
    bytes_left: usize,
}

impl Answers {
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
enum Fault {
    NoFile,
    NoRow,
    BadFrame(Row),
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, window: Window::default(), rows: Vec::new() }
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
            let Some(segment) = self.shared.catalogue(set).find(*key) else {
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

        let file = self.shared.file(set, segment.name)?;
        answers.found.reserve(self.rows.len());
        let mut rows = self.rows.as_slice();
        while !rows.is_empty() {
            let (loaded, later) = rows.split_at(self.window.load_rows(&file, rows.iter().copied())?);
            let (sound, rest) =
                loaded.split_at(loaded.iter().take_while(|row| self.window.has_sound_frame(row)).count());
            sound.chunk_by(may_share_memory).for_each(|neighbours| answers.add(neighbours, &self.window));
            if let Some(bad) = rest.first() {
                return Ok(Some(Fault::BadFrame(*bad)));
            }
            rows = later;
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

//! Finds undamaged frames where the headers and lengths that lead to them are lost.
//!
//! A frame's checksum has no salt, so only its key ties it to its place: it must lie between those of its
//! neighbours. That shuts out the old frames of a reused file. A frame that is found is passed over whole,
//! so that nothing in its body can be taken for another.

use std::ops::Range;

use crate::directory::File;
use crate::encoding::Decoder;
use crate::entry::{FRAME_HEADER_BYTES, claimed_frame_bytes, decode_frame};
use crate::error::Error;
use crate::table::Row;
use crate::window::Window;

/// Some bodies look like the start of a long frame at every word. The search ends once it has spent this
/// much checksumming on false starts.
const MAX_WASTED_BYTES: usize = 4 << 30;

pub fn carve(file: &File, hole: Range<u64>, mut keys: Range<u64>) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    if keys.is_empty() || hole.is_empty() {
        return Ok(rows);
    }
    let mut window = Window::default();
    window.load(file, hole.clone())?;
    let (bytes, mut at, mut wasted_bytes) = (window.get(hole.clone()), 0, 0);
    while at + FRAME_HEADER_BYTES <= bytes.len() && wasted_bytes < MAX_WASTED_BYTES {
        let rest = &bytes[at..];
        let frame = Decoder(&rest[8..])
            .u64()
            .filter(|key| keys.contains(key))
            .and_then(|_| rest.get(..claimed_frame_bytes(rest)?))
            .unwrap_or_default();
        match decode_frame(frame) {
            Some((key, _)) => {
                rows.push(Row { key, offset: hole.start + at as u64, size: frame.len() as u32 });
                (keys.start, at) = (key + 1, at + frame.len());
            }
            None => (wasted_bytes, at) = (wasted_bytes + frame.len(), at + 1),
        }
    }
    Ok(rows)
}

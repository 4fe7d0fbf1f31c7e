//! Where a file's checksums are, and how to put them right after an edit. The layout is that of
//! `docs/internals/format.md`, written a second time on purpose.

use std::ops::Range;
use std::sync::Arc;

const SEGMENT_HEADERS: [Range<usize>; 2] = [0..40, 2048..2088];
const FIRST_ENTRY: usize = 4096;
const HEADER_BYTES: usize = 64;
const FRAME_HEADER_BYTES: usize = 16;
/// The CRC-32 of any bytes that end with their own.
const RESIDUE: u32 = 0x2144_df1c;
/// An edit reaches this far from a landmark.
const REACH: usize = 256;

#[derive(Clone)]
pub struct Seals {
    /// Each ends with the checksum of the rest of it.
    spans: Arc<[Range<usize>]>,
    entries: Arc<[usize]>,
    /// Places close to all that is not padding, so that few edits are wasted.
    landmarks: Arc<[usize]>,
}

impl Seals {
    pub fn find(bytes: &[u8]) -> Self {
        let (spans, entries): (Vec<_>, Vec<_>) = if bytes.starts_with(b"LVRTSEGM") {
            let has_salt = |at: &usize| bytes[*at..].starts_with(&bytes[16..24]);
            (SEGMENT_HEADERS.into(), (FIRST_ENTRY..bytes.len()).step_by(8).filter(has_salt).collect())
        } else {
            (spans_in_a_row(bytes), Vec::new())
        };
        let is_used = |at: &usize| bytes[*at..].iter().take(REACH).any(|byte| *byte != 0);
        let starts = spans.iter().map(|span| span.start).chain(entries.iter().copied());
        let landmarks = starts.chain((0..bytes.len()).step_by(REACH).filter(is_used)).collect();
        Self { spans: spans.into(), entries: entries.into(), landmarks }
    }

    pub fn landmark(&self, number: usize) -> usize {
        // A high-water file is an empty file.
        number.checked_rem(self.landmarks.len()).map_or(0, |index| self.landmarks[index])
    }

    pub fn renew(&self, bytes: &mut [u8]) {
        for span in self.spans.iter() {
            bytes.get_mut(span.clone()).map(seal);
        }
        for at in self.entries.iter() {
            if let Some((header, content)) =
                bytes.get_mut(*at..).and_then(|it| it.split_at_mut_checked(HEADER_BYTES))
            {
                renew_content(header, content);
                seal(header);
            }
        }
    }
}

fn spans_in_a_row(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut spans, mut start, mut checksum) = (Vec::new(), 0, crc32fast::Hasher::new());
    for (byte, end) in bytes.iter().zip(1..) {
        checksum.update(&[*byte]);
        if checksum.clone().finalize() == RESIDUE {
            spans.push(std::mem::replace(&mut start, end)..end);
            checksum.reset();
        }
    }
    spans
}

fn seal(span: &mut [u8]) {
    let (content, checksum) = span.split_at_mut(span.len() - 4);
    checksum.copy_from_slice(&crc32fast::hash(content).to_le_bytes());
}

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Goes as far as the lengths allow.
fn renew_content(header: &mut [u8], content: &mut [u8]) -> Option<()> {
    let (mut frames, rest) = content.split_at_mut_checked(length_at(header, 40)?)?;
    let records = rest.get(..length_at(header, 44)?)?;
    header[52..56].copy_from_slice(&crc32fast::hash(records).to_le_bytes());
    let mut digest = 0_u64;
    loop {
        header[32..40].copy_from_slice(&digest.to_le_bytes());
        let size = FRAME_HEADER_BYTES + length_at(frames, 4)?;
        let frame = frames.split_off_mut(..size)?;
        let checksum = crc32fast::hash(&frame[4..]);
        frame[..4].copy_from_slice(&checksum.to_le_bytes());
        digest = (digest ^ u64::from(checksum)).wrapping_mul(0x0100_0000_01b3);
    }
}

#[cfg(test)]
mod tests {
    use crate::journal::sample::SAMPLE;

    /// If the format moves on without this file, no forgery gets past a checksum any more.
    #[test]
    fn renewing_the_seals_of_a_sound_file_changes_nothing() {
        for file in SAMPLE.files.iter().filter(|file| file.name != "format" && !file.bytes.is_empty()) {
            let mut bytes = file.bytes.clone();
            file.seals.renew(&mut bytes);
            assert!(!file.seals.spans.is_empty() && bytes == file.bytes, "{}", file.name);
        }
    }
}

//! An entry as a segment holds it: a header, a frame for each body, the records, and zeros up to a multiple
//! of 8 bytes.
//!
//! ```text
//! header  0 salt of the segment u64     32 digest of the frames u64    52 CRC-32 of the records u32
//!         8 index u64                   40 bytes of frames u32         56 kind u32
//!        16 Raft term u64               44 bytes of records u32        60 CRC-32 of bytes 0..60 u32
//!        24 highest index synced u64    48 number of frames u32
//!
//! frame   0 CRC-32 of the rest u32       4 length of the body u32       8 key u64       16 the body
//! ```
//!
//! A frame's checksum has no salt, so it travels unchanged from the first write through every compaction.
//! The digest ties the frames to their header: a torn write over an old segment leaves whole old frames.

use std::fmt;

use crate::encoding::{Decoder, verify_checksum, write_checksum};

pub const HEADER_BYTES: usize = 64;
pub const FRAME_HEADER_BYTES: usize = 16;
pub const ENTRY_ALIGNMENT: usize = 8;

/// An entry's place in the journal. The first entry has index 1; 0 stands before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryIndex(pub u64);

impl fmt::Display for EntryIndex {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A blob to store under a key. It is stored as its two parts joined.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    /// Above every key before it on the same segment set, and below `u64::MAX`.
    pub key: u64,
    pub parts: [&'a [u8]; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An entry of the journal.
    Data = 1,
    /// An empty entry that records what was synced. It repeats the last index.
    SyncMarker = 2,
    /// A placeholder in a spare segment, which the first entry overwrites.
    Unused = 3,
    /// Bodies outside the journal's order: compacted or spilled.
    Bodies = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub index: u64,
    pub term: u64,
    pub synced: u64,
    pub digest: u64,
    pub frames_bytes: u32,
    pub records_bytes: u32,
    pub frame_count: u32,
    pub records_checksum: u32,
}

impl Header {
    /// The header of an entry that holds nothing.
    pub fn new(kind: Kind, index: u64, synced: u64) -> Self {
        Self {
            kind,
            index,
            term: 0,
            synced,
            digest: 0,
            frames_bytes: 0,
            records_bytes: 0,
            frame_count: 0,
            records_checksum: 0,
        }
    }

    pub fn encode(&self, salt: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let wide = [salt, self.index, self.term, self.synced, self.digest];
        let narrow = [
            self.frames_bytes,
            self.records_bytes,
            self.frame_count,
            self.records_checksum,
            self.kind as u32,
        ];
        bytes[..40].copy_from_slice(wide.map(u64::to_le_bytes).as_flattened());
        bytes[40..60].copy_from_slice(narrow.map(u32::to_le_bytes).as_flattened());
        write_checksum(&mut bytes);
        bytes
    }

    /// The header that differs from `bytes` in one bit. No two valid ones are so close as to be confused.
    pub fn correct(bytes: &[u8], salt: u64) -> Option<Self> {
        let damaged = *bytes.first_chunk::<HEADER_BYTES>()?;
        (0..HEADER_BYTES * 8).find_map(|bit| {
            let mut corrected = damaged;
            corrected[bit / 8] ^= 1 << (bit % 8);
            Self::decode(&corrected, salt)
        })
    }

    pub fn decode(bytes: &[u8], salt: u64) -> Option<Self> {
        let mut decoder = Decoder(verify_checksum(bytes.get(..HEADER_BYTES)?)?);
        if decoder.u64()? != salt {
            return None;
        }
        Some(Self {
            index: decoder.u64().filter(|index| *index < 1 << 63)?,
            term: decoder.u64()?,
            synced: decoder.u64().filter(|index| *index < 1 << 63)?,
            digest: decoder.u64()?,
            frames_bytes: decoder.u32()?,
            records_bytes: decoder.u32()?,
            frame_count: decoder.u32()?,
            records_checksum: decoder.u32()?,
            kind: match decoder.u32()? {
                1 => Kind::Data,
                2 => Kind::SyncMarker,
                3 => Kind::Unused,
                4 => Kind::Bodies,
                _ => return None,
            },
        })
    }

    /// The index that follows the entries before this one.
    pub fn next_index(&self) -> u64 {
        self.index + u64::from(self.kind != Kind::Data)
    }

    /// The length of the whole entry.
    pub fn entry_bytes(&self) -> u64 {
        let content = HEADER_BYTES as u64 + u64::from(self.frames_bytes) + u64::from(self.records_bytes);
        content.next_multiple_of(ENTRY_ALIGNMENT as u64)
    }
}

/// Fills `frame`, which has just the room for `body`.
pub fn encode_frame(frame: &mut [u8], body: &Body<'_>) {
    let (header, content) = frame.split_at_mut(FRAME_HEADER_BYTES);
    header[4..8].copy_from_slice(&(content.len() as u32).to_le_bytes());
    header[8..].copy_from_slice(&body.key.to_le_bytes());
    let (first, second) = content.split_at_mut(body.parts[0].len());
    first.copy_from_slice(body.parts[0]);
    second.copy_from_slice(body.parts[1]);
    let checksum = crc32fast::hash(&frame[4..]);
    frame[..4].copy_from_slice(&checksum.to_le_bytes());
}

/// The length that the frame at the front of `bytes` claims, header included.
pub fn claimed_frame_bytes(bytes: &[u8]) -> Option<usize> {
    (Decoder(bytes.get(4..)?).u32()? as usize).checked_add(FRAME_HEADER_BYTES)
}

/// The key and the body, if `frame` is exactly one undamaged frame.
pub fn decode_frame(frame: &[u8]) -> Option<(u64, &[u8])> {
    let mut decoder = Decoder(frame);
    let (checksum, length, key) = (decoder.u32()?, decoder.u32()?, decoder.u64()?);
    let whole = decoder.0.len() == length as usize && key < u64::MAX;
    (whole && crc32fast::hash(&frame[4..]) == checksum).then_some((key, decoder.0))
}

/// Folds a frame's checksum into an entry's digest, in the manner of FNV-1a.
pub fn add_to_digest(digest: u64, frame: &[u8]) -> u64 {
    (digest ^ u64::from(Decoder(frame).u32().unwrap_or(0))).wrapping_mul(0x0100_0000_01b3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_needs_its_salt_and_every_bit() {
        let header = Header { term: 3, frames_bytes: 40, frame_count: 2, ..Header::new(Kind::Data, 9, 7) };
        let bytes = header.encode(77);
        assert_eq!(Header::decode(&bytes, 77), Some(header));
        assert_eq!(Header::decode(&bytes, 78), None);
        for bit in 0..HEADER_BYTES * 8 {
            let mut flipped = bytes;
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Header::decode(&flipped, 77), None);
            assert_eq!(Header::correct(&flipped, 77), Some(header));
        }
    }

    #[test]
    fn a_frame_needs_every_bit() {
        let mut frame = [0; FRAME_HEADER_BYTES + 5];
        encode_frame(&mut frame, &Body { key: 4, parts: [b"he", b"llo"] });
        assert_eq!(decode_frame(&frame), Some((4, &b"hello"[..])));
        for bit in 0..frame.len() * 8 {
            let mut flipped = frame;
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode_frame(&flipped), None);
        }
    }

    #[test]
    fn zeros_are_neither_a_header_nor_a_frame() {
        assert_eq!(Header::decode(&[0; HEADER_BYTES], 0), None);
        assert_eq!(decode_frame(&[0; FRAME_HEADER_BYTES]), None);
    }
}

//! The first block of a segment file. Entries follow it.
//!
//! ```text
//!  0 "LVRTSEGM"    8 sequence u64    16 salt u64    24 size of the file when it was prepared u64
//! 32 format version u32             36 CRC-32 of bytes 0..36 u32
//! ```
//!
//! A stream file has its group in place of the sequence, which changes with each append.
//!
//! A copy lies at offset 2048, since no entry can be found without the salt. The salt is random and new for
//! each use of a file, so neither old entries nor a body that imitates an entry can pass for one.

use crate::buffer::{AlignedBuffer, BLOCK};
use crate::directory::{Directory, File};
use crate::encoding::{Decoder, put_u64s, verify_checksum, write_checksum};
use crate::error::Error;
use crate::format::VERSION;

const MAGIC: &[u8] = b"LVRTSEGM";
const SEGMENT_HEADER_BYTES: usize = 40;
const COPIES: [usize; 2] = [0, 2048];

#[derive(Clone, Copy, Debug)]
pub struct SegmentHeader {
    pub sequence: u64,
    pub salt: u64,
    pub size: u64,
    pub version: u32,
}

impl SegmentHeader {
    pub fn new(directory: &Directory, size: u64) -> Result<Self, Error> {
        // Two set bits keep zeros from looking like the salt with one bit flipped.
        let salt = directory.random()? | 0b11;
        Ok(Self { sequence: directory.next_sequence(), salt, size, version: VERSION })
    }

    pub fn encode(&self) -> AlignedBuffer {
        let mut bytes = MAGIC.to_vec();
        put_u64s(&mut bytes, [self.sequence, self.salt, self.size]);
        bytes.extend_from_slice(&self.version.to_le_bytes());
        bytes.resize(SEGMENT_HEADER_BYTES, 0);
        write_checksum(&mut bytes);
        let mut block = AlignedBuffer::zeroed(BLOCK as usize);
        for start in COPIES {
            block[start..][..SEGMENT_HEADER_BYTES].copy_from_slice(&bytes);
        }
        block
    }

    /// Whether both copies are undamaged.
    pub fn is_twice_in(&self, block: &[u8]) -> bool {
        let expected = self.encode();
        COPIES
            .into_iter()
            .map(|start| start..start + SEGMENT_HEADER_BYTES)
            .all(|at| block.get(at.clone()) == expected.get(at))
    }

    pub fn decode(block: &[u8], sequence: u64) -> Option<Self> {
        COPIES.into_iter().find_map(|start| {
            let mut decoder = Decoder(
                verify_checksum(block.get(start..start + SEGMENT_HEADER_BYTES)?)?.strip_prefix(MAGIC)?,
            );
            Some(Self {
                sequence: decoder.u64().filter(|found| *found == sequence)?,
                salt: decoder.u64()?,
                size: decoder.u64()?,
                version: decoder.u32()?,
            })
        })
    }
}

/// A segment that is open for writing.
pub struct OpenSegment {
    pub file: File,
    pub segment_header: SegmentHeader,
    /// Where the next write goes.
    pub position: u64,
}

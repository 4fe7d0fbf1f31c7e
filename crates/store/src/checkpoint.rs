//! A checkpoint file: the caller's state at one entry, and what a start needs to know of the segments
//! before that entry without opening them.
//!
//! ```text
//! "LVRTCKPT", then as u64: format version, index of the entry, sequence of the first segment to replay,
//!     index of that segment's first entry, sequence of the first segment that the checkpoint before needs,
//!     number of earlier segments
//! each earlier segment, as u64: sequence, first key, key after the last, number of bodies
//! the state
//! the CRC-32 of all that, u32
//! ```

use crate::directory::Directory;
use crate::encoding::{Decoder, put_u64s, verify_checksum};
use crate::error::Error;
use crate::format::VERSION;
use crate::name::{Keys, Name};

const MAGIC: &[u8] = b"LVRTCKPT";

/// Where replay starts from a checkpoint. The default is the journal's beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplayPoint {
    /// The last entry that the checkpoint covers.
    pub at: u64,
    /// The sequence of the segment where replay starts, or 0 for the first that there is.
    pub tail: u64,
    pub tail_first_index: u64,
    /// The tail of the checkpoint before. Only segments below it may be deleted or compacted.
    pub floor: u64,
}

#[derive(Default)]
pub struct Checkpoint<'a> {
    pub version: u32,
    pub replay_point: ReplayPoint,
    /// The journal segments before the tail, in order, by sequence.
    pub segments: Vec<(u64, Keys)>,
    pub state: &'a [u8],
}

impl<'a> Checkpoint<'a> {
    pub fn new(replay_point: ReplayPoint, segments: Vec<(u64, Keys)>, state: &'a [u8]) -> Self {
        Self { version: VERSION, replay_point, segments, state }
    }

    pub fn write(&self, directory: &Directory) -> Result<Name, Error> {
        let ReplayPoint { at, tail, tail_first_index, floor } = self.replay_point;
        let mut head = MAGIC.to_vec();
        put_u64s(
            &mut head,
            [self.version.into(), at, tail, tail_first_index, floor, self.segments.len() as u64],
        );
        for (sequence, keys) in &self.segments {
            put_u64s(&mut head, [*sequence, keys.start, keys.end, keys.count]);
        }
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&head);
        checksum.update(self.state);
        let name = Name::Checkpoint { sequence: directory.next_sequence(), at };
        directory.write_atomically(name, &[&head, self.state, &checksum.finalize().to_le_bytes()])?;
        Ok(name)
    }

    pub fn decode(bytes: &'a [u8], at: u64) -> Option<Self> {
        let mut decoder = Decoder(verify_checksum(bytes)?.strip_prefix(MAGIC)?);
        let version = decoder.u64()?.try_into().ok()?;
        let replay_point = ReplayPoint {
            at: decoder.u64().filter(|found| *found == at)?,
            tail: decoder.u64()?,
            tail_first_index: decoder.u64()?,
            floor: decoder.u64()?,
        };
        let segments = (0..decoder.u64()?)
            .map(|_| {
                Some((
                    decoder.u64()?,
                    Keys { start: decoder.u64()?, end: decoder.u64()?, count: decoder.u64()? },
                ))
            })
            .collect::<Option<_>>()?;
        Some(Self { version, replay_point, segments, state: decoder.0 })
    }
}

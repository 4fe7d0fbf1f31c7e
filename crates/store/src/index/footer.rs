//! The end of a run's file.
//!
//! ```text
//! footer  "LVRTINDX", then as u64: the three numbers of the run's name, distinct keys, parts; 32 words with
//!         a bit for each scope; the start and the end of each part's summary. Then the sample, as rows with
//!         only owner and until; the CRC-32 of all that, u32; the footer's size up to here, u32
//! ```

use std::ops::Range;

use super::garbage::Retention;
use super::row::{Codec, Row};
use crate::encoding::{Decoder, put_u64s, verify_checksum, write_checksum};
use crate::name::RunName;

const MAGIC: &[u8] = b"LVRTINDX";
/// Well above that of a run with the most parts.
pub const MAX_BYTES: u64 = 2 << 20;

/// A bit for each scope, by its low 11 bits, so that a scan can pass over runs that lack it.
#[derive(Default)]
pub struct Scopes([u64; 32]);

impl Scopes {
    pub fn insert(&mut self, scope: u64) {
        self.0[(scope / 64 % 32) as usize] |= 1 << (scope % 64);
    }

    pub fn may_hold(&self, scope: u64) -> bool {
        self.0[(scope / 64 % 32) as usize] & (1 << (scope % 64)) != 0
    }
}

#[derive(Default)]
pub struct Footer {
    pub keys: u64,
    pub scopes: Scopes,
    pub summaries: Vec<Range<u64>>,
    pub sample: Vec<Retention>,
}

impl Footer {
    pub fn encode(&self, bytes: &mut Vec<u8>, name: RunName) {
        let start = bytes.len();
        bytes.extend_from_slice(MAGIC);
        put_u64s(bytes, [name.sequence, name.first, name.last, self.keys, self.summaries.len() as u64]);
        put_u64s(bytes, self.scopes.0);
        put_u64s(bytes, self.summaries.iter().flat_map(|summary| [summary.start, summary.end]));
        let mut codec = Codec::default();
        for &Retention { owner, until } in &self.sample {
            codec.put(bytes, Row { key: 0, scope: 0, owner, until, value: &[] });
        }
        bytes.extend_from_slice(&[0; 4]);
        write_checksum(&mut bytes[start..]);
        let size = (bytes.len() - start) as u32;
        bytes.extend_from_slice(&size.to_le_bytes());
    }

    /// `bytes` end with the checksum.
    pub fn decode(bytes: &[u8], name: RunName) -> Option<Self> {
        let mut decoder = Decoder(verify_checksum(bytes)?.strip_prefix(MAGIC)?);
        if [decoder.u64()?, decoder.u64()?, decoder.u64()?] != [name.sequence, name.first, name.last] {
            return None;
        }
        let mut footer = Self { keys: decoder.u64()?, ..Self::default() };
        let parts = decoder.u64()?;
        for word in &mut footer.scopes.0 {
            *word = decoder.u64()?;
        }
        footer.summaries = (0..parts).map(|_| Some(decoder.u64()?..decoder.u64()?)).collect::<Option<_>>()?;
        let mut codec = Codec::default();
        while !decoder.0.is_empty() {
            let Row { owner, until, .. } = codec.take(&mut decoder)?;
            footer.sample.push(Retention { owner, until });
        }
        Some(footer)
    }
}

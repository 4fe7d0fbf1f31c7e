//! Numbers and checksums as the files hold them. Fixed-width numbers are little-endian.

/// Reads from the front of untrusted bytes. Each method returns `None` if they end too soon.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        // Where lengths vary at random, a branch for each byte would mostly be mispredicted.
        if let Some(word) = self.0.first_chunk().map(|bytes| u32::from_le_bytes(*bytes))
            && let stops @ 1.. = !word & 0x8080_8080
        {
            self.bytes(stops.trailing_zeros() as usize / 8 + 1)?;
            let word = word & (stops ^ (stops - 1));
            return Some(
                (0..4).fold(0, |value, byte| value | ((word >> byte) & (0x7f << (7 * byte)))).into(),
            );
        }
        let mut value = 0;
        for position in 0..10 {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << (7 * position);
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Seven bits a byte, lowest first; the top bit says that more follow.
#[inline]
pub fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

pub fn put_u64s(bytes: &mut Vec<u8>, values: impl IntoIterator<Item = u64>) {
    for value in values {
        bytes.extend_from_slice(&value.to_le_bytes());
    }
}

/// Overwrites the last four bytes with the CRC-32 of all before them.
pub fn write_checksum(bytes: &mut [u8]) {
    let (content, checksum) = bytes.split_at_mut(bytes.len() - 4);
    checksum.copy_from_slice(&crc32fast::hash(content).to_le_bytes());
}

/// The bytes before the checksum, if it is right.
pub fn verify_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_le_bytes(*checksum)).then_some(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_and_a_cut_one_is_refused() {
        for value in [0, 127, 128, 0x1f_abcd, (1 << 28) - 1, 1 << 28, 1 << 32, u64::MAX] {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, value);
            assert_eq!(Decoder(&bytes).varint(), Some(value));
            assert_eq!(Decoder(&bytes[..bytes.len() - 1]).varint(), None);
            bytes.extend([0xff, 1, 0xff]);
            let mut decoder = Decoder(&bytes);
            assert_eq!((decoder.varint(), decoder.0.len()), (Some(value), 3));
        }
    }
}

//! MQTT's data types. Integers are big-endian.

/// The largest variable byte integer.
pub const MAX_VARINT: usize = (1 << 28) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a field runs past the end of its packet")]
    Truncated,
    #[error("there are bytes after the last field")]
    TrailingBytes,
    #[error("a variable byte integer has more than four bytes")]
    LongInteger,
    #[error("a string is not UTF-8, or has a null character")]
    NotText,
    #[error("there is no property 0x{0:02x}")]
    UnknownProperty(u8),
}

/// Whether a string of MQTT's can hold it.
#[inline]
pub fn is_text(bytes: &[u8]) -> bool {
    bytes.len() <= u16::MAX.into()
        && (bytes.iter().all(|byte| (1..0x80).contains(byte))
            || (!bytes.contains(&0) && str::from_utf8(bytes).is_ok()))
}

/// What is left to read.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(Malformed::Truncated)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        Ok(u16::from_be_bytes([self.byte()?, self.byte()?]))
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        Ok(u32::from(self.u16()?) << 16 | u32::from(self.u16()?))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::LongInteger)
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u16()?;
        self.take(length.into())
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a [u8], Malformed> {
        Some(self.binary()?).filter(|text| is_text(text)).ok_or(Malformed::NotText)
    }

    #[inline]
    pub fn finish(self) -> Result<(), Malformed> {
        if self.0.is_empty() { Ok(()) } else { Err(Malformed::TrailingBytes) }
    }
}

#[inline]
pub fn varint_bytes(value: usize) -> usize {
    value.max(1).ilog2() as usize / 7 + 1
}

#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Also for a string. Cuts what does not fit, so that the packet stays well-formed.
#[inline]
pub fn put_binary(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
    out.extend_from_slice(&length.to_be_bytes());
    out.extend_from_slice(&bytes[..length.into()]);
}

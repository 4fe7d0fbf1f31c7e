//! The primitive fields that methods, tables and properties are made of.

/// How many tables and arrays may lie within one another.
pub const MAX_TABLE_DEPTH: usize = 64;

/// Why some bytes could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a field runs past the end of its frame")]
    Truncated,
    #[error("there are bytes after the last field")]
    TrailingBytes,
    #[error("a table holds a value of unknown type 0x{0:02x}")]
    UnknownType(u8),
    #[error("tables are nested more than {} deep", MAX_TABLE_DEPTH)]
    TooDeep,
    #[error("there is no method {1} in class {0}")]
    UnknownMethod(u16, u16),
    #[error("the property flags name a property that does not exist")]
    UnknownProperty,
}

/// A string with a 32-bit length. A bare `&[u8]` is a short string, with an 8-bit length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LongString<'a>(pub &'a [u8]);

pub struct Reader<'a> {
    rest: &'a [u8],
    /// The unread bits of the last octet, above a sentinel. Neighbouring flags share an octet.
    bits: u16,
}

const NO_BITS: u16 = 1;

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, bits: NO_BITS }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.bits = NO_BITS;
        self.rest.split_off(..length).ok_or(Malformed::Truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed::Truncated)
    }

    #[inline]
    pub fn read<T: Field<'a>>(&mut self) -> Result<T, Malformed> {
        T::read(self)
    }

    #[inline]
    pub fn finish(self) -> Result<(), Malformed> {
        if self.rest.is_empty() { Ok(()) } else { Err(Malformed::TrailingBytes) }
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// The mask for the next flag in the last octet; zero if a flag needs a new octet.
    next_bit: u8,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_bit: 0 }
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.next_bit = 0;
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    pub fn write<'f>(&mut self, field: impl Field<'f>) {
        field.write(self);
    }
}

pub trait Field<'a>: Copy {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
    fn write(self, writer: &mut Writer<'_>);
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field<'_> for $integer {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
                reader.array().map(Self::from_be_bytes)
            }

            #[inline]
            fn write(self, writer: &mut Writer<'_>) {
                writer.bytes(&self.to_be_bytes());
            }
        }
    )*};
}

integer_fields!(u8, u16, u32, u64, i8, i16, i32, i64);

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        if reader.bits == NO_BITS {
            reader.bits = 0x100 | u16::from(reader.read::<u8>()?);
        }
        let bit = reader.bits & 1 == 1;
        reader.bits >>= 1;
        Ok(bit)
    }

    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        if writer.next_bit == 0 {
            writer.out.push(0);
            writer.next_bit = 1;
        }
        if let (true, Some(octet)) = (self, writer.out.last_mut()) {
            *octet |= writer.next_bit;
        }
        writer.next_bit <<= 1;
    }
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let length: u8 = reader.read()?;
        reader.take(length.into())
    }

    /// Cuts what does not fit, so that the frame stays well-formed.
    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        let length = u8::try_from(self.len()).unwrap_or(u8::MAX);
        writer.write(length);
        writer.bytes(&self[..length.into()]);
    }
}

impl<'a> Field<'a> for LongString<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let length: u32 = reader.read()?;
        reader.take(length as usize).map(Self)
    }

    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.0.len() as u32);
        writer.bytes(self.0);
    }
}

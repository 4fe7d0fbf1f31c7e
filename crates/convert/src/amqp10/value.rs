//! Reads values. An encoded value is a *constructor*, which is any descriptors and a format code, and then its data.
//! The elements of an array share one constructor.

use leveret_model::MAX_TABLE_DEPTH;

use super::{Malformed, code};

/// How many lists, maps and arrays may lie within one another, and how many descriptors a value may have.
pub const MAX_DEPTH: usize = MAX_TABLE_DEPTH;
/// An array of nulls or of zeros can state four billion elements in ten bytes. One check allows this many in all.
pub const MAX_EMPTY_ELEMENTS: u32 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    UByte(u8),
    UShort(u16),
    UInt(u32),
    ULong(u64),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Decimal32([u8; 4]),
    Decimal64([u8; 8]),
    Decimal128([u8; 16]),
    /// Not checked to be a code point.
    Char(u32),
    /// Milliseconds since 1970.
    Timestamp(i64),
    Uuid([u8; 16]),
    Binary(&'a [u8]),
    /// Not checked to be UTF-8.
    String(&'a [u8]),
    Symbol(&'a [u8]),
    List(List<'a>),
    Map(Map<'a>),
    Array(Array<'a>),
    Described(Described<'a>),
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8], Malformed> {
    bytes.split_off(..length).ok_or(Malformed::Truncated)
}

#[inline]
fn fixed<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Malformed> {
    take(bytes, N)?.try_into().map_err(|_| Malformed::Truncated)
}

#[inline]
fn byte(bytes: &mut &[u8]) -> Result<u8, Malformed> {
    fixed(bytes).map(u8::from_be_bytes)
}

/// A size or a count, in the width that the format code has.
#[inline]
fn number(format: u8, bytes: &mut &[u8]) -> Result<u32, Malformed> {
    if format & code::WIDE == 0 { byte(bytes).map(u32::from) } else { fixed(bytes).map(u32::from_be_bytes) }
}

#[inline]
fn sized<'a>(format: u8, bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let size = number(format, bytes)?;
    take(bytes, size as usize)
}

/// The count and the elements of a list, a map or an array.
#[inline]
fn counted<'a>(format: u8, bytes: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Malformed> {
    let mut content = sized(format, bytes)?;
    Ok((number(format, &mut content)?, content))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Constructor<'a> {
    /// Each as it is encoded, after its zero byte.
    descriptors: &'a [u8],
    format: u8,
}

impl<'a> Constructor<'a> {
    #[inline]
    fn read(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        let start = *bytes;
        for _ in 0..=MAX_DEPTH {
            let descriptors = &start[..start.len() - bytes.len()];
            match byte(bytes)? {
                code::DESCRIBED => Descriptor::read(bytes)?,
                format => return Ok(Self { descriptors, format }),
            };
        }
        Err(Malformed::TooDeep)
    }

    #[inline]
    fn value(self, bytes: &mut &'a [u8]) -> Result<Value<'a>, Malformed> {
        let start = *bytes;
        let value = Value::primitive(self.format, bytes)?;
        if self.descriptors.is_empty() {
            return Ok(value);
        }
        Ok(Value::Described(Described { constructor: self, data: &start[..start.len() - bytes.len()] }))
    }
}

impl<'a> Value<'a> {
    /// Takes one value from the start of `bytes`, without looking at its elements.
    #[inline]
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        Constructor::read(bytes)?.value(bytes)
    }

    #[inline]
    fn primitive(format: u8, bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        Ok(match format {
            code::NULL => Self::Null,
            code::TRUE => Self::Bool(true),
            code::FALSE => Self::Bool(false),
            code::BOOLEAN => Self::Bool(byte(bytes)? != 0),
            code::UBYTE => Self::UByte(byte(bytes)?),
            code::USHORT => Self::UShort(u16::from_be_bytes(fixed(bytes)?)),
            code::UINT_0 => Self::UInt(0),
            code::UINT_8 => Self::UInt(byte(bytes)?.into()),
            code::UINT => Self::UInt(u32::from_be_bytes(fixed(bytes)?)),
            code::ULONG_0 => Self::ULong(0),
            code::ULONG_8 => Self::ULong(byte(bytes)?.into()),
            code::ULONG => Self::ULong(u64::from_be_bytes(fixed(bytes)?)),
            code::BYTE => Self::Byte(byte(bytes)?.cast_signed()),
            code::SHORT => Self::Short(i16::from_be_bytes(fixed(bytes)?)),
            code::INT_8 => Self::Int(byte(bytes)?.cast_signed().into()),
            code::INT => Self::Int(i32::from_be_bytes(fixed(bytes)?)),
            code::LONG_8 => Self::Long(byte(bytes)?.cast_signed().into()),
            code::LONG => Self::Long(i64::from_be_bytes(fixed(bytes)?)),
            code::FLOAT => Self::Float(f32::from_be_bytes(fixed(bytes)?)),
            code::DOUBLE => Self::Double(f64::from_be_bytes(fixed(bytes)?)),
            code::DECIMAL_32 => Self::Decimal32(fixed(bytes)?),
            code::DECIMAL_64 => Self::Decimal64(fixed(bytes)?),
            code::DECIMAL_128 => Self::Decimal128(fixed(bytes)?),
            code::CHAR => Self::Char(u32::from_be_bytes(fixed(bytes)?)),
            code::TIMESTAMP => Self::Timestamp(i64::from_be_bytes(fixed(bytes)?)),
            code::UUID => Self::Uuid(fixed(bytes)?),
            code::BINARY_8 | code::BINARY_32 => Self::Binary(sized(format, bytes)?),
            code::STRING_8 | code::STRING_32 => Self::String(sized(format, bytes)?),
            code::SYMBOL_8 | code::SYMBOL_32 => Self::Symbol(sized(format, bytes)?),
            code::LIST_0 => Self::List(List::default()),
            code::LIST_8 | code::LIST_32 | code::MAP_8 | code::MAP_32 => {
                let (count, elements) = counted(format, bytes)?;
                match format {
                    code::LIST_8 | code::LIST_32 => Self::List(List { count, elements }),
                    _ if count % 2 == 0 => Self::Map(Map(List { count, elements })),
                    _ => return Err(Malformed::OddMap),
                }
            }
            code::ARRAY_8 | code::ARRAY_32 => {
                let (count, content) = counted(format, bytes)?;
                Self::Array(Array { count, content })
            }
            unknown => return Err(Malformed::UnknownType(unknown)),
        })
    }

    /// Checks the elements, at every depth. Until then, a list, a map or an array seems to end at its first fault.
    pub fn check(self) -> Result<(), Malformed> {
        self.walk(0, &mut { MAX_EMPTY_ELEMENTS })
    }

    fn walk(self, depth: usize, empty_elements_left: &mut u32) -> Result<(), Malformed> {
        let (count, mut rest, shared_format) = match self.undescribed() {
            Self::List(list) | Self::Map(Map(list)) => (list.count, list.elements, None),
            // Some encoders give an empty array no constructor.
            Self::Array(Array { count: 0, content: [] }) => (0, &[][..], None),
            Self::Array(Array { count, mut content }) => {
                let format = Constructor::read(&mut content)?.format;
                (count, content, Some(format))
            }
            _ => return Ok(()),
        };
        if depth == MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        if shared_format.is_some() && rest.is_empty() {
            *empty_elements_left =
                empty_elements_left.checked_sub(count).ok_or(Malformed::TooManyEmptyElements)?;
        } else if count as usize > rest.len() {
            return Err(Malformed::Truncated);
        }
        for _ in 0..count {
            let format =
                shared_format.map_or_else(|| Constructor::read(&mut rest).map(|it| it.format), Ok)?;
            Self::primitive(format, &mut rest)?.walk(depth + 1, empty_elements_left)?;
        }
        if rest.is_empty() { Ok(()) } else { Err(Malformed::TrailingBytes) }
    }

    /// The value without any of its descriptors.
    #[inline]
    pub fn undescribed(self) -> Self {
        match self {
            Self::Described(Described { constructor, mut data }) => {
                Self::primitive(constructor.format, &mut data).unwrap_or_default()
            }
            primitive => primitive,
        }
    }

    /// The bytes of a string or a symbol.
    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Self::String(text) | Self::Symbol(text) = self { Some(text) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descriptor<'a> {
    Code(u64),
    Name(&'a [u8]),
}

impl<'a> Descriptor<'a> {
    /// The specification reserves descriptors of other types.
    #[inline]
    fn read(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        match byte(bytes)? {
            code::ULONG_0 => Ok(Self::Code(0)),
            code::ULONG_8 => Ok(Self::Code(byte(bytes)?.into())),
            code::ULONG => Ok(Self::Code(u64::from_be_bytes(fixed(bytes)?))),
            format @ (code::SYMBOL_8 | code::SYMBOL_32) => sized(format, bytes).map(Self::Name),
            _ => Err(Malformed::BadDescriptor),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Described<'a> {
    constructor: Constructor<'a>,
    data: &'a [u8],
}

impl<'a> Described<'a> {
    /// The outermost descriptor, and the value that it describes.
    #[inline]
    pub fn split(mut self) -> (Descriptor<'a>, Value<'a>) {
        const READ_BEFORE: &str = "a described value is read whole when it is made";
        self.constructor.descriptors = &self.constructor.descriptors[1..];
        let descriptor = Descriptor::read(&mut self.constructor.descriptors).expect(READ_BEFORE);
        (descriptor, self.constructor.value(&mut self.data).expect(READ_BEFORE))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct List<'a> {
    count: u32,
    elements: &'a [u8],
}

impl<'a> List<'a> {
    #[inline]
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut rest = self.elements;
        (0..self.count).map_while(move |_| Value::read(&mut rest).ok())
    }

    /// The first fields of a composite type. Those that the list leaves out are null.
    #[inline]
    pub fn fields<const N: usize>(self) -> [Value<'a>; N] {
        let mut fields = [Value::Null; N];
        fields.iter_mut().zip(self.values()).for_each(|(field, value)| *field = value);
        fields
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Map<'a>(List<'a>);

impl<'a> Map<'a> {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.count == 0
    }

    #[inline]
    pub fn pairs(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut values = self.0.values();
        std::iter::from_fn(move || Some((values.next()?, values.next()?)))
    }

    /// Each key, with the bytes of its pair.
    #[inline]
    pub fn encoded_pairs(self) -> impl Iterator<Item = (Value<'a>, &'a [u8])> {
        let mut rest = self.0.elements;
        (0..self.0.count / 2).map_while(move |_| {
            let start = rest;
            let (key, _) = (Value::read(&mut rest).ok()?, Value::read(&mut rest).ok()?);
            Some((key, &start[..start.len() - rest.len()]))
        })
    }

    /// The pairs whose key is a string or a symbol.
    #[inline]
    pub fn named(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        self.pairs().filter_map(|(key, value)| Some((key.as_text()?, value)))
    }

    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.named().find(|(key, _)| *key == name.as_ref()).map(|(_, value)| value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Array<'a> {
    count: u32,
    /// The constructor, and the data of each element.
    content: &'a [u8],
}

impl<'a> Array<'a> {
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut rest = self.content;
        let constructor = Constructor::read(&mut rest).ok();
        let count = self.count.min((rest.len() as u32).max(MAX_EMPTY_ELEMENTS));
        (0..count).map_while(move |_| constructor?.value(&mut rest).ok())
    }
}

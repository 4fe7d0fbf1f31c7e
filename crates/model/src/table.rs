//! Field tables and arrays. They are checked once, on arrival, and read lazily afterwards.

use std::fmt;

use crate::codec::{Field, LongString, MAX_TABLE_DEPTH, Malformed, Reader, Writer};

/// A value, with integers and floats of every width made one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Void,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Decimal { scale: u8, digits: u32 },
    Timestamp(u64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(Array<'a>),
    Table(Table<'a>),
}

impl<'a> Value<'a> {
    pub fn text(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }

    pub fn as_text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_integer(self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(integer) } else { None }
    }

    pub fn as_array(self) -> Option<Array<'a>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    pub fn as_table(self) -> Option<Table<'a>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The type letters are RabbitMQ's, which differ from the specification's.
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.read::<u8>()? {
            b'V' => Self::Void,
            b't' => Self::Bool(reader.read::<u8>()? != 0),
            b'b' => Self::Integer(reader.read::<i8>()?.into()),
            b'B' => Self::Integer(reader.read::<u8>()?.into()),
            b's' | b'U' => Self::Integer(reader.read::<i16>()?.into()),
            b'u' => Self::Integer(reader.read::<u16>()?.into()),
            b'I' => Self::Integer(reader.read::<i32>()?.into()),
            b'i' => Self::Integer(reader.read::<u32>()?.into()),
            b'l' | b'L' => Self::Integer(reader.read()?),
            b'f' => Self::Float(f32::from_bits(reader.read()?).into()),
            b'd' => Self::Float(f64::from_bits(reader.read()?)),
            b'D' => Self::Decimal { scale: reader.read()?, digits: reader.read()? },
            b'T' => Self::Timestamp(reader.read()?),
            b'S' => Self::Text(reader.read::<LongString>()?.0),
            b'x' => Self::Bytes(reader.read::<LongString>()?.0),
            b'A' => Self::Array(Array(reader.read::<LongString>()?.0)),
            b'F' => Self::Table(Table(reader.read::<LongString>()?.0)),
            unknown => return Err(Malformed::UnknownType(unknown)),
        })
    }

    fn write(self, writer: &mut Writer<'_>) {
        fn typed<'f>(writer: &mut Writer<'_>, letter: u8, field: impl Field<'f>) {
            writer.write(letter);
            writer.write(field);
        }
        match self {
            Self::Void => writer.write(b'V'),
            Self::Bool(flag) => typed(writer, b't', u8::from(flag)),
            Self::Integer(integer) => typed(writer, b'l', integer),
            Self::Float(float) => typed(writer, b'd', float.to_bits()),
            Self::Decimal { scale, digits } => {
                typed(writer, b'D', scale);
                writer.write(digits);
            }
            Self::Timestamp(seconds) => typed(writer, b'T', seconds),
            Self::Text(text) => typed(writer, b'S', LongString(text)),
            Self::Bytes(bytes) => typed(writer, b'x', LongString(bytes)),
            Self::Array(array) => typed(writer, b'A', LongString(array.0)),
            Self::Table(table) => typed(writer, b'F', table),
        }
    }

    fn check(self, depth: usize) -> Result<(), Malformed> {
        let (bytes, named) = match self {
            Self::Array(array) => (array.0, false),
            Self::Table(table) => (table.0, true),
            _ => return Ok(()),
        };
        if depth == MAX_TABLE_DEPTH {
            return Err(Malformed::TooDeep);
        }
        let mut reader = Reader::new(bytes);
        while !reader.rest().is_empty() {
            if named {
                reader.read::<&[u8]>()?;
            }
            Self::read(&mut reader)?.check(depth + 1)?;
        }
        Ok(())
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Void => out.write_str("undefined"),
            Self::Bool(flag) => flag.fmt(out),
            Self::Integer(integer) => integer.fmt(out),
            Self::Float(float) => float.fmt(out),
            Self::Decimal { scale, digits } => write!(out, "{digits}e-{scale}"),
            Self::Timestamp(seconds) => seconds.fmt(out),
            Self::Text(text) | Self::Bytes(text) => String::from_utf8_lossy(text).fmt(out),
            Self::Array(_) => out.write_str("[...]"),
            Self::Table(_) => out.write_str("{...}"),
        }
    }
}

/// One name and value of a table.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub value: Value<'a>,
    encoded: &'a [u8],
}

impl Entry<'_> {
    /// The name and the value as they are encoded.
    pub fn as_bytes(&self) -> &[u8] {
        self.encoded
    }

    /// The word for the value's type in RabbitMQ's error texts.
    pub fn type_name(&self) -> &'static str {
        match self.encoded[1 + self.name.len()] {
            b't' => "bool",
            b'b' => "byte",
            b'B' => "unsignedbyte",
            b's' | b'U' => "short",
            b'u' => "unsignedshort",
            b'I' => "signedint",
            b'i' => "unsignedint",
            b'l' | b'L' => "long",
            b'f' => "float",
            b'd' => "double",
            b'D' => "decimal",
            b'T' => "timestamp",
            b'S' => "longstr",
            b'x' => "binary",
            b'A' => "array",
            b'F' => "table",
            _ => "void",
        }
    }
}

/// The entries of a table, without the length that precedes them on the wire.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Value::Table(Self(bytes)).check(0)?;
        Ok(Self(bytes))
    }

    /// For bytes that were parsed before. Should they be bad, the table seems to end at the fault.
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            let start = reader.rest();
            let (name, value) = (reader.read().ok()?, Value::read(&mut reader).ok()?);
            Some(Entry { name, value, encoded: &start[..start.len() - reader.rest().len()] })
        })
    }

    /// The first entry of that name.
    pub fn entry(self, name: impl AsRef<[u8]>) -> Option<Entry<'a>> {
        self.entries().find(|entry| entry.name == name.as_ref())
    }

    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.entry(name).map(|entry| entry.value)
    }

    pub fn to_buf(self) -> TableBuf {
        TableBuf(self.0.to_vec())
    }
}

impl<'a> Field<'a> for Table<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Self::parse(reader.read::<LongString>()?.0)
    }

    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        writer.write(LongString(self.0));
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.entries().map(|entry| (String::from_utf8_lossy(entry.name), entry.value));
        out.debug_map().entries(pairs).finish()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Value::read(&mut reader).ok())
    }

    /// The values that are text.
    pub fn texts(self) -> impl Iterator<Item = &'a [u8]> {
        self.values().filter_map(Value::as_text)
    }
}

/// An owned table, built by appending.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableBuf(Vec<u8>);

impl TableBuf {
    pub fn of<'a>(entries: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Self {
        entries.into_iter().fold(Self::default(), |table, (name, value)| table.with(name, value))
    }

    /// Of the entries that have a value.
    pub fn of_present<'a>(entries: impl IntoIterator<Item = (&'a str, Option<Value<'a>>)>) -> Self {
        Self::of(entries.into_iter().filter_map(|(name, value)| Some((name, value?))))
    }

    /// Appends an integer of 32 bits, which Java reads as an `Integer` and not as a `Long`.
    pub fn push_narrow(&mut self, name: impl AsRef<[u8]>, integer: i32) {
        let mut writer = Writer::new(&mut self.0);
        writer.write(name.as_ref());
        writer.write(b'I');
        writer.write(integer);
    }

    pub fn push(&mut self, name: impl AsRef<[u8]>, value: Value<'_>) {
        let mut writer = Writer::new(&mut self.0);
        writer.write(name.as_ref());
        value.write(&mut writer);
    }

    #[must_use]
    pub fn with(mut self, name: impl AsRef<[u8]>, value: Value<'_>) -> Self {
        self.push(name, value);
        self
    }

    /// Appends an entry byte for byte, so that it keeps its exact type.
    pub fn push_entry(&mut self, entry: Entry<'_>) {
        self.0.extend_from_slice(entry.encoded);
    }

    pub fn as_table(&self) -> Table<'_> {
        Table(&self.0)
    }
}

impl<'a> FromIterator<Entry<'a>> for TableBuf {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut table = Self::default();
        entries.into_iter().for_each(|entry| table.push_entry(entry));
        table
    }
}

impl fmt::Debug for TableBuf {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_table().fmt(out)
    }
}

/// An owned array, built by appending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    pub fn push(&mut self, value: Value<'_>) {
        value.write(&mut Writer::new(&mut self.0));
    }

    pub fn as_value(&self) -> Value<'_> {
        Value::Array(Array(&self.0))
    }
}

impl<'a> FromIterator<Value<'a>> for ArrayBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}

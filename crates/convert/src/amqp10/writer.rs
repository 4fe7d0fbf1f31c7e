//! Writes values, each in its shortest encoding.

use super::code;
use super::value::{Descriptor, Value};

/// A format code, and a size and a count of four bytes each.
const WIDE_PREFIX_BYTES: usize = 9;
const NARROW_PREFIX_BYTES: usize = 3;

/// Appends values to a buffer: at the top level, or as the elements of one list, map or array.
#[derive(Debug)]
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    count: u32,
    /// Only the first element of an array has a constructor, so all are in the widest encoding of their type.
    is_array: bool,
    /// The count and the buffer's length after the last value that is not null.
    last_present: (u32, usize),
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { last_present: (0, out.len()), out, count: 0, is_array: false }
    }

    /// The values of a list, a map or an array must have passed [`Value::check`].
    #[inline]
    pub fn value(&mut self, value: Value<'_>) {
        let may_narrow = !self.is_array;
        match value {
            Value::Null => {
                self.format(code::NULL);
                self.count += 1;
            }
            Value::Bool(flag) if may_narrow => self.fixed(if flag { code::TRUE } else { code::FALSE }, []),
            Value::Bool(flag) => self.fixed(code::BOOLEAN, [flag.into()]),
            Value::UByte(number) => self.fixed(code::UBYTE, [number]),
            Value::UShort(number) => self.fixed(code::USHORT, number.to_be_bytes()),
            Value::UInt(0) if may_narrow => self.fixed(code::UINT_0, []),
            Value::UInt(number @ ..256) if may_narrow => self.fixed(code::UINT_8, [number as u8]),
            Value::UInt(number) => self.fixed(code::UINT, number.to_be_bytes()),
            Value::ULong(0) if may_narrow => self.fixed(code::ULONG_0, []),
            Value::ULong(number @ ..256) if may_narrow => self.fixed(code::ULONG_8, [number as u8]),
            Value::ULong(number) => self.fixed(code::ULONG, number.to_be_bytes()),
            Value::Byte(number) => self.fixed(code::BYTE, number.to_be_bytes()),
            Value::Short(number) => self.fixed(code::SHORT, number.to_be_bytes()),
            Value::Int(number @ -128..128) if may_narrow => self.fixed(code::INT_8, [number as u8]),
            Value::Int(number) => self.fixed(code::INT, number.to_be_bytes()),
            Value::Long(number @ -128..128) if may_narrow => self.fixed(code::LONG_8, [number as u8]),
            Value::Long(number) => self.fixed(code::LONG, number.to_be_bytes()),
            Value::Float(number) => self.fixed(code::FLOAT, number.to_be_bytes()),
            Value::Double(number) => self.fixed(code::DOUBLE, number.to_be_bytes()),
            Value::Decimal32(bytes) => self.fixed(code::DECIMAL_32, bytes),
            Value::Decimal64(bytes) => self.fixed(code::DECIMAL_64, bytes),
            Value::Decimal128(bytes) => self.fixed(code::DECIMAL_128, bytes),
            Value::Char(point) => self.fixed(code::CHAR, point.to_be_bytes()),
            Value::Timestamp(ms) => self.fixed(code::TIMESTAMP, ms.to_be_bytes()),
            Value::Uuid(bytes) => self.fixed(code::UUID, bytes),
            Value::Binary(bytes) => self.binary(bytes),
            Value::String(text) => self.string(text),
            Value::Symbol(text) => self.symbol(text),
            Value::List(_) | Value::Map(_) | Value::Array(_) | Value::Described(_) => self.nested(value),
        }
    }

    fn nested(&mut self, value: Value<'_>) {
        match value {
            Value::List(list) => self.list(|out| list.values().for_each(|value| out.value(value))),
            Value::Map(map) => {
                self.map(|out| map.pairs().flat_map(<[_; 2]>::from).for_each(|value| out.value(value)))
            }
            Value::Array(array) => self.array(|out| array.values().for_each(|value| out.value(value))),
            mut value => {
                while let Value::Described(described) = value {
                    let descriptor;
                    (descriptor, value) = described.split();
                    self.describe(descriptor);
                }
                self.value(value);
                self.last_present = (self.count, self.out.len());
            }
        }
    }

    #[inline]
    pub fn binary(&mut self, bytes: &[u8]) {
        self.variable(code::BINARY_8, bytes);
    }

    #[inline]
    pub fn string(&mut self, text: &[u8]) {
        self.variable(code::STRING_8, text);
    }

    #[inline]
    pub fn symbol(&mut self, text: &[u8]) {
        self.variable(code::SYMBOL_8, text);
    }

    /// Copies one of [`Map::encoded_pairs`](super::Map::encoded_pairs) into a map.
    #[inline]
    pub fn encoded_pair(&mut self, pair: &[u8]) {
        self.out.extend_from_slice(pair);
        self.count += 1;
        self.count_present();
    }

    /// All of a binary but its content, which the caller appends.
    #[inline]
    pub(crate) fn binary_prefix(&mut self, length: usize) {
        match u8::try_from(length) {
            Ok(length) => self.fixed(code::BINARY_8, [length]),
            Err(_) => self.fixed(code::BINARY_32, (length as u32).to_be_bytes()),
        }
    }

    /// Gives the next value a descriptor.
    #[inline]
    pub fn describe(&mut self, descriptor: Descriptor<'_>) -> &mut Self {
        if self.needs_constructor() {
            self.out.push(code::DESCRIBED);
            match descriptor {
                Descriptor::Code(number @ 1..256) => {
                    self.out.extend_from_slice(&[code::ULONG_8, number as u8])
                }
                Descriptor::Code(number) => Writer::new(self.out).value(Value::ULong(number)),
                Descriptor::Name(name) => Writer::new(self.out).symbol(name),
            }
        }
        self
    }

    #[inline]
    pub fn list(&mut self, elements: impl FnOnce(&mut Writer<'_>)) {
        self.compound(code::LIST_8, elements);
    }

    /// The list of a composite type, which leaves out the nulls at its end.
    #[inline]
    pub fn fields(&mut self, fields: impl FnOnce(&mut Writer<'_>)) {
        self.list(|list| {
            fields(list);
            list.count = list.last_present.0;
            list.out.truncate(list.last_present.1);
        });
    }

    /// `pairs` writes a key and its value in turn.
    #[inline]
    pub fn map(&mut self, pairs: impl FnOnce(&mut Writer<'_>)) {
        self.compound(code::MAP_8, pairs);
    }

    /// `elements` writes values of one type.
    pub fn array(&mut self, elements: impl FnOnce(&mut Writer<'_>)) {
        self.compound(code::ARRAY_8, |array| {
            array.is_array = true;
            elements(array);
            if array.count == 0 {
                array.out.push(code::NULL);
            }
        });
    }

    #[inline]
    fn needs_constructor(&self) -> bool {
        !self.is_array || self.count == 0
    }

    #[inline]
    fn format(&mut self, format: u8) {
        if self.needs_constructor() {
            self.out.push(format);
        }
    }

    #[inline]
    fn count_present(&mut self) {
        self.count += 1;
        self.last_present = (self.count, self.out.len());
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, format: u8, data: [u8; N]) {
        self.format(format);
        self.out.extend_from_slice(&data);
        self.count_present();
    }

    #[inline]
    fn variable(&mut self, narrow_format: u8, data: &[u8]) {
        if let (Ok(size), false) = (u8::try_from(data.len()), self.is_array) {
            self.out.extend_from_slice(&[narrow_format, size]);
        } else {
            self.format(narrow_format | code::WIDE);
            self.out.extend_from_slice(&(data.len() as u32).to_be_bytes());
        }
        self.out.extend_from_slice(data);
        self.count_present();
    }

    /// Writes the wide form, since the size is not known before, and then narrows it if it fits.
    #[inline]
    fn compound(&mut self, narrow_format: u8, elements: impl FnOnce(&mut Writer<'_>)) {
        self.format(narrow_format | code::WIDE);
        self.out.extend_from_slice(&[0; WIDE_PREFIX_BYTES - 1]);
        let content = self.out.len();
        let mut inner = Writer::new(self.out);
        elements(&mut inner);
        let count = inner.count;
        self.finish_compound(narrow_format, content, count);
    }

    fn finish_compound(&mut self, narrow_format: u8, content: usize, count: u32) {
        let bytes = self.out.len() - content;
        match (u8::try_from(bytes + 1), u8::try_from(count)) {
            (_, Ok(0)) if narrow_format == code::LIST_8 && !self.is_array => {
                self.out.truncate(content - WIDE_PREFIX_BYTES);
                self.out.push(code::LIST_0);
            }
            (Ok(size), Ok(count)) if !self.is_array => {
                let start = content - WIDE_PREFIX_BYTES;
                self.out[start..][..NARROW_PREFIX_BYTES].copy_from_slice(&[narrow_format, size, count]);
                self.out.drain(start + NARROW_PREFIX_BYTES..content);
            }
            _ => {
                self.out[content - 8..content - 4].copy_from_slice(&(bytes as u32 + 4).to_be_bytes());
                self.out[content - 4..content].copy_from_slice(&count.to_be_bytes());
            }
        }
        self.count_present();
    }
}

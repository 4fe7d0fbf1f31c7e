//! Writes the fields of a 0-9-1 table as values of AMQP 1.0. Numbers keep their width.

use std::borrow::Cow;

use leveret_model::codec::{LongString, Malformed, Reader};
use leveret_model::{Entry, Table, text};

use crate::amqp10::{MAX_DEPTH, Value, Writer};

/// RabbitMQ makes a longer header a binary, without looking whether it is text.
const MAX_STRING_HEADER_BYTES: usize = 4096;

/// Writes one map, with strings as its keys.
pub fn write_table(table: Table<'_>, out: &mut Writer<'_>) {
    write_entries(table.entries(), out);
}

pub(crate) fn write_entries<'a>(entries: impl Iterator<Item = Entry<'a>>, out: &mut Writer<'_>) {
    out.map(|map| {
        for entry in entries {
            map.string(&utf8(entry.name));
            write_value_of(entry, 1, map);
        }
    });
}

/// A string that is not UTF-8 would make some clients refuse the whole message.
#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.is_ascii() { bytes.into() } else { text(bytes).into_owned().into_bytes().into() }
}

pub(crate) fn timestamp(seconds: u64) -> Value<'static> {
    Value::Timestamp(seconds.cast_signed().saturating_mul(1000))
}

/// `depth` counts the tables and arrays that the value lies in.
pub(crate) fn write_value_of(entry: Entry<'_>, depth: usize, out: &mut Writer<'_>) {
    write_field(&mut Reader::new(&entry.as_bytes()[1 + entry.name.len()..]), depth, out);
}

/// Writes exactly one value, and returns whether the field was whole.
fn write_field(field: &mut Reader<'_>, depth: usize, out: &mut Writer<'_>) -> bool {
    try_write_field(field, depth, out).inspect_err(|_| out.value(Value::Null)).is_ok()
}

/// It reads the bytes itself, because `leveret_model::Value` does not keep the width of a number.
fn try_write_field(field: &mut Reader<'_>, depth: usize, out: &mut Writer<'_>) -> Result<(), Malformed> {
    match field.read::<u8>()? {
        b'V' => out.value(Value::Null),
        b't' => out.value(Value::Bool(field.read::<u8>()? != 0)),
        b'b' => out.value(Value::Byte(field.read()?)),
        b'B' => out.value(Value::UByte(field.read()?)),
        b's' | b'U' => out.value(Value::Short(field.read()?)),
        b'u' => out.value(Value::UShort(field.read()?)),
        b'I' => out.value(Value::Int(field.read()?)),
        b'i' => out.value(Value::UInt(field.read()?)),
        b'l' | b'L' => out.value(Value::Long(field.read()?)),
        b'f' => out.value(Value::Float(f32::from_bits(field.read()?))),
        b'd' => out.value(Value::Double(f64::from_bits(field.read()?))),
        b'T' => out.value(timestamp(field.read()?)),
        // Few clients read AMQP 1.0's decimals. Those of 0-9-1 write the digits with a sign.
        b'D' => {
            let (scale, digits): (u8, i32) = (field.read()?, field.read()?);
            out.string(format!("{digits}e-{scale}").as_bytes());
        }
        b'x' => out.binary(field.read::<LongString>()?.0),
        b'S' => match field.read::<LongString>()?.0 {
            bytes if bytes.len() > MAX_STRING_HEADER_BYTES => out.binary(bytes),
            bytes if bytes.contains(&0) || str::from_utf8(bytes).is_err() => out.binary(bytes),
            text => out.string(text),
        },
        b'A' | b'F' if depth == MAX_DEPTH => return Err(Malformed::TooDeep),
        b'A' => {
            let mut values = Reader::new(field.read::<LongString>()?.0);
            out.list(|list| while !values.rest().is_empty() && write_field(&mut values, depth + 1, list) {});
        }
        b'F' => {
            let table = Table::trusted(field.read::<LongString>()?.0);
            out.map(|map| {
                for entry in table.entries() {
                    if entry.name.is_ascii() {
                        map.symbol(entry.name)
                    } else {
                        map.string(&utf8(entry.name))
                    }
                    write_value_of(entry, depth + 1, map);
                }
            });
        }
        unknown => return Err(Malformed::UnknownType(unknown)),
    }
    Ok(())
}

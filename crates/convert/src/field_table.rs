//! Writes values of AMQP 1.0 as the fields of a 0-9-1 table. Numbers keep their width.

use leveret_model::{Table, TableBuf};

use crate::amqp10::{Map, Value};
use crate::uuid;

/// The arguments of a queue, an exchange or a binding. The map has passed [`Value::check`].
pub fn arguments_table(arguments: Map<'_>) -> TableBuf {
    let mut table = Vec::new();
    arguments.named().for_each(|(name, value)| push_entry(&mut table, name, value));
    Table::trusted(&table).to_buf()
}

/// Appends an entry, unless 0-9-1 has no room for its name or no type for its value. The value is a checked one.
pub(crate) fn push_entry(table: &mut Vec<u8>, name: &[u8], value: Value<'_>) {
    let (start, Ok(name_bytes)) = (table.len(), u8::try_from(name.len())) else { return };
    table.push(name_bytes);
    table.extend_from_slice(name);
    if !push_value(table, value) {
        table.truncate(start);
    }
}

/// Returns false, having written nothing, if 0-9-1 has no type for the value.
fn push_value(out: &mut Vec<u8>, value: Value<'_>) -> bool {
    match value {
        Value::Null => out.push(b'V'),
        Value::Bool(flag) => typed(out, b't', [flag.into()]),
        Value::UByte(number) => typed(out, b'B', [number]),
        Value::UShort(number) => typed(out, b'u', number.to_be_bytes()),
        Value::UInt(number) => typed(out, b'i', number.to_be_bytes()),
        // The widest integer of 0-9-1 has a sign, and would show this as a negative number.
        Value::ULong(number) if number.cast_signed() < 0 => sized(out, b'S', number.to_string().as_bytes()),
        Value::ULong(number) => typed(out, b'l', number.to_be_bytes()),
        Value::Byte(number) => typed(out, b'b', number.to_be_bytes()),
        Value::Short(number) => typed(out, b's', number.to_be_bytes()),
        Value::Int(number) => typed(out, b'I', number.to_be_bytes()),
        Value::Long(number) => typed(out, b'l', number.to_be_bytes()),
        Value::Float(number) => typed(out, b'f', number.to_be_bytes()),
        Value::Double(number) => typed(out, b'd', number.to_be_bytes()),
        Value::Timestamp(ms) => typed(out, b'T', seconds(ms).to_be_bytes()),
        Value::Uuid(bytes) => sized(out, b'S', &uuid::to_urn(bytes)),
        Value::Char(point) => {
            let Some(letter) = char::from_u32(point) else { return false };
            sized(out, b'S', letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => sized(out, b'S', bytes),
        Value::List(list) => push_array(out, list.values()),
        Value::Array(array) => push_array(out, array.values()),
        Value::Map(map) => {
            nested(out, b'F', |table| map.named().for_each(|(name, value)| push_entry(table, name, value)))
        }
        Value::Described(_) => return push_value(out, value.undescribed()),
        Value::Decimal32(_) | Value::Decimal64(_) | Value::Decimal128(_) => return false,
    }
    true
}

/// Clients of 0-9-1 read a timestamp with a sign.
pub(crate) fn seconds(timestamp_ms: i64) -> u64 {
    (timestamp_ms / 1000).cast_unsigned()
}

fn push_array<'a>(out: &mut Vec<u8>, values: impl Iterator<Item = Value<'a>>) {
    nested(out, b'A', |array| values.for_each(|value| _ = push_value(array, value)));
}

fn typed<const N: usize>(out: &mut Vec<u8>, letter: u8, bytes: [u8; N]) {
    out.push(letter);
    out.extend_from_slice(&bytes);
}

fn sized(out: &mut Vec<u8>, letter: u8, bytes: &[u8]) {
    typed(out, letter, (bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn nested(out: &mut Vec<u8>, letter: u8, content: impl FnOnce(&mut Vec<u8>)) {
    typed(out, letter, [0; 4]);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

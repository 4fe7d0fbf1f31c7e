//! Field tables from JSON objects, as operators write them.

use leveret_model::{Arguments, ArrayBuf, Table, TableBuf, Value};
use serde_json::{Map, Value as Json};

const SHORT_STRING_BYTES: usize = u8::MAX as usize;

pub fn arguments_from_json(json: &Json) -> Result<Arguments, String> {
    let table = match json {
        Json::Object(object) => table_of(object)?,
        // Erlang and PHP write an empty object as an empty list.
        Json::Array(values) if values.is_empty() => TableBuf::default(),
        Json::Null => TableBuf::default(),
        _ => return Err("expected an object".into()),
    };
    Table::parse(table.as_table().as_bytes()).map(Arguments::from).map_err(|malformed| malformed.to_string())
}

fn table_of(object: &Map<String, Json>) -> Result<TableBuf, String> {
    let mut table = TableBuf::default();
    for (name, value) in object {
        if name.len() > SHORT_STRING_BYTES {
            return Err(format!("a key is longer than {SHORT_STRING_BYTES} bytes"));
        }
        convert(value, &mut |value| table.push(name, value))?;
    }
    Ok(table)
}

/// Hands the AMQP form of a JSON value to `take`, as it borrows from buffers made here.
fn convert(json: &Json, take: &mut dyn FnMut(Value<'_>)) -> Result<(), String> {
    match json {
        Json::Null => take(Value::Void),
        Json::Bool(flag) => take(Value::Bool(*flag)),
        Json::Number(number) => take(match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => Value::Integer(integer),
            (None, Some(float)) if number.is_f64() => Value::Float(float),
            _ => return Err(format!("{number} does not fit a signed 64-bit integer")),
        }),
        Json::String(text) => take(Value::text(text)),
        Json::Array(values) => {
            let mut array = ArrayBuf::default();
            values.iter().try_for_each(|value| convert(value, &mut |value| array.push(value)))?;
            take(array.as_value());
        }
        Json::Object(object) => take(Value::Table(table_of(object)?.as_table())),
    }
    Ok(())
}

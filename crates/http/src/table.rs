//! AMQP field tables as JSON objects, and back.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::{Arguments, Table, Value};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value as Json;

/// Names, keys and most properties are short strings on the wire.
pub(crate) const SHORT_STRING_BYTES: usize = 255;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields(pub Arguments);

impl Fields {
    pub fn table(&self) -> Table<'_> {
        self.0.table()
    }

    pub fn is_empty(&self) -> bool {
        self.table().is_empty()
    }

    pub(crate) fn from_json(json: &Json) -> Result<Self, String> {
        leveret_convert::arguments_from_json(json).map(Self)
    }
}

impl From<Table<'_>> for Fields {
    fn from(table: Table<'_>) -> Self {
        Self(table.into())
    }
}

pub(crate) fn json_of(value: Value<'_>) -> Json {
    serde_json::json!(Shown(value))
}

struct Shown<'a>(Value<'a>);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Void => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(flag),
            Value::Integer(integer) => out.serialize_i64(integer),
            Value::Float(float) => out.serialize_f64(float),
            Value::Decimal { scale, digits } => {
                out.serialize_f64(f64::from(digits) / 10_f64.powi(scale.into()))
            }
            Value::Timestamp(seconds) => out.serialize_u64(seconds),
            Value::Text(bytes) | Value::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => out.serialize_str(text),
                Err(_) => {
                    out.collect_str(&format_args!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes)))
                }
            },
            Value::Array(array) => out.collect_seq(array.values().map(Shown)),
            Value::Table(table) => {
                let mut map = out.serialize_map(None)?;
                for entry in table.entries() {
                    map.serialize_entry(&String::from_utf8_lossy(entry.name), &Shown(entry.value))?;
                }
                map.end()
            }
        }
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        Shown(Value::Table(self.table())).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::from_json(&Json::deserialize(input)?).map_err(de::Error::custom)
    }
}

impl JsonSchema for Fields {
    fn schema_name() -> Cow<'static, str> {
        "FieldTable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "additionalProperties": true})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_json_value_comes_back_the_same() {
        let json = json!({"a": [1, -2.5, "中", null, {"b": true}], "large": i64::MAX});
        assert_eq!(json!(Fields::from_json(&json).unwrap()), json);
    }

    #[test]
    fn what_the_wire_cannot_carry_is_refused() {
        let deep = (0..70).fold(json!({}), |inner, _| json!({"a": inner}));
        let long = json!({"k".repeat(256): 1});
        for (json, cause) in [(deep, "nested"), (long, "255 bytes"), (json!({"n": u64::MAX}), "64-bit")] {
            assert!(Fields::from_json(&json).unwrap_err().contains(cause));
        }
    }
}

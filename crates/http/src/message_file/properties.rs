//! Properties that have been through JSON, which has fewer types than AMQP. Whatever the JSON leaves as it was
//! shown keeps its exact bytes.

use std::collections::HashMap;

use leveret_model::Properties as Wire;
use leveret_model::{Entry, TableBuf, Value as Field};
use serde_json::{Map, Value};

use crate::table::json_of;
use crate::views::message::Properties;
use crate::{Error, json};

const HEADERS: &str = "headers";

/// Whether its JSON alone gives the same properties back.
pub(super) fn survive_json(wire: Wire<'_>) -> bool {
    let is_plain = |header: Entry<'_>| {
        str::from_utf8(header.name).is_ok()
            && match header.value {
                Field::Text(text) => str::from_utf8(text).is_ok(),
                _ => matches!(header.type_name(), "long" | "bool"),
            }
    };
    Properties::has_only_text(wire) && wire.headers.unwrap_or_default().entries().all(is_plain)
}

/// As a reader of the JSON text gets it, whose floats may differ in the last digit.
fn as_read(value: Value) -> Value {
    serde_json::from_str(&value.to_string()).unwrap_or(value)
}

/// The `new` value, if it fits a type of the `old` one that JSON lacks.
fn as_type_of<'a>(old: Field<'_>, new: Field<'a>) -> Option<Field<'a>> {
    let decimal = |least_scale: u8, text: String| {
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let scale = fraction.len().max(least_scale.into());
        Some(Field::Decimal {
            scale: scale.try_into().ok()?,
            digits: format!("{whole}{fraction:0<scale$}").parse().ok()?,
        })
    };
    match (old, new) {
        (Field::Timestamp(_), Field::Integer(seconds)) => seconds.try_into().ok().map(Field::Timestamp),
        (Field::Decimal { scale, .. }, Field::Integer(number)) => decimal(scale, number.to_string()),
        (Field::Decimal { scale, .. }, Field::Float(number)) => decimal(scale, number.to_string()),
        (Field::Float(_), Field::Integer(number)) => {
            i32::try_from(number).ok().map(|it| Field::Float(it.into()))
        }
        (Field::Bytes(_), Field::Text(text)) => Some(Field::Bytes(text)),
        _ => None,
    }
}

/// The `wanted` properties, with the types of the `original` wherever the values are the same.
pub(super) fn like(original: &[u8], mut wanted: Map<String, Value>) -> Result<Vec<u8>, Error> {
    wanted.retain(|_, value| !value.is_null());
    let parsed: Properties = json::convert(&wanted).map_err(|error| error.within("properties"))?;
    let known = serde_json::to_value(&parsed)?;
    if let Some(unknown) = wanted.keys().find(|name| known.get(name).is_none()) {
        return Err(Error::bad_request(format_args!(
            "'{unknown}' is no property; a header belongs in headers"
        )));
    }
    let original = Wire::trusted(original);
    let wire = parsed.wire_like(original)?;
    let old: HashMap<_, _> = original
        .headers
        .unwrap_or_default()
        .entries()
        .map(|it| (String::from_utf8_lossy(it.name), it))
        .collect();
    let mut headers = TableBuf::default();
    for header in wire.headers.unwrap_or_default().entries() {
        let name = String::from_utf8_lossy(header.name);
        let (given, narrow) =
            (&wanted[HEADERS][&*name], header.value.as_integer().and_then(|it| it.try_into().ok()));
        match (old.get(&name), narrow) {
            (Some(&old), _) if json_of(old.value) == *given || as_read(json_of(old.value)) == *given => {
                headers.push_entry(old)
            }
            (Some(old), Some(narrow)) if old.type_name() == "signedint" => {
                headers.push_narrow(header.name, narrow)
            }
            (Some(old), _) if let Some(value) = as_type_of(old.value, header.value) => {
                headers.push(header.name, value)
            }
            _ => headers.push_entry(header),
        }
    }
    Ok(Wire { headers: wire.headers.map(|_| headers.as_table()), ..wire }.encode())
}

/// The `original` with the properties and the headers that `changes` names. Null removes one.
pub(crate) fn patched(original: &[u8], mut changes: Map<String, Value>) -> Result<Vec<u8>, Error> {
    if changes.is_empty() {
        return Ok(original.into());
    }
    let mut wanted: Map<String, Value> =
        serde_json::from_value(serde_json::to_value(Properties::from(Wire::trusted(original)))?)?;
    if let Some(Value::Object(changed)) = changes.get_mut(HEADERS) {
        let mut headers = wanted.get(HEADERS).and_then(Value::as_object).cloned().unwrap_or_default();
        for (name, value) in std::mem::take(changed) {
            if !value.is_null() {
                headers.insert(name, value);
            } else if headers.remove(&name).is_none() {
                return Err(Error::bad_request(format_args!("the message has no header '{name}' to remove")));
            }
        }
        *changed = headers;
    }
    wanted.extend(changes);
    like(original, wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn typed() -> Vec<u8> {
        let mut headers = TableBuf::of([
            ("at", Field::Timestamp(1_800_000_000)),
            ("raw", Field::Bytes(b"\xff\x00")),
            ("price", Field::Decimal { scale: 2, digits: 1999 }),
        ]);
        headers.push_narrow("retries", 3);
        Wire { headers: Some(headers.as_table()), correlation_id: Some(b"\xfe\x01"), ..Wire::default() }
            .encode()
    }

    fn patch(changes: Value) -> Result<Vec<u8>, Error> {
        patched(&typed(), serde_json::from_value(changes).unwrap())
    }

    #[test]
    fn a_changed_header_keeps_its_type_if_the_value_fits() {
        for (name, given, expected) in [
            ("price", json!(13.5), Field::Decimal { scale: 2, digits: 1350 }),
            ("price", json!(7), Field::Decimal { scale: 2, digits: 700 }),
            ("price", json!(0.125), Field::Decimal { scale: 3, digits: 125 }),
            ("price", json!(-1.5), Field::Float(-1.5)),
            ("at", json!(5), Field::Timestamp(5)),
            ("at", json!("soon"), Field::text("soon")),
            ("raw", json!("a"), Field::Bytes(b"a")),
        ] {
            let changed = patch(json!({"headers": {name: given}})).unwrap();
            assert_eq!(Wire::trusted(&changed).headers.unwrap().get(name), Some(expected));
        }
    }

    #[test]
    fn a_change_leaves_all_else_with_its_type() {
        let (old, new) = (
            typed(),
            patch(json!({"priority": 4, "headers": {"retries": 0, "price": null, "by": "ops"}})).unwrap(),
        );
        let (old, new) = (Wire::trusted(&old), Wire::trusted(&new));
        let header = |name| new.headers.unwrap().entry(name);
        assert_eq!((new.priority, new.correlation_id), (Some(4), old.correlation_id));
        assert_eq!(header("at").unwrap().value, Field::Timestamp(1_800_000_000));
        assert_eq!(header("raw").unwrap().value, Field::Bytes(b"\xff\x00"));
        assert_eq!(
            header("retries").map(|it| (it.value, it.type_name())),
            Some((Field::Integer(0), "signedint"))
        );
        assert_eq!((header("price").is_none(), header("by").unwrap().value), (true, Field::text("ops")));
        assert!(!survive_json(old));
    }

    #[test]
    fn a_name_that_is_no_property_is_refused() {
        assert!(
            patch(json!({"contenttype": "a"}))
                .unwrap_err()
                .to_string()
                .contains("'contenttype' is no property")
        );
        assert!(patch(json!({"priority": 300})).unwrap_err().to_string().contains("priority"));
    }
}

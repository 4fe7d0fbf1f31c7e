//! Reading JSON as people and tools really save it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::Error;

/// A byte-order mark names the encoding: Windows PowerShell writes UTF-16. `serde_json` refuses
/// nesting from 128 levels on.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(Error::bad_request(format_args!("the text is not valid {}", encoding.name())));
    }
    // A list would fill a structure's fields by position.
    if !text.trim_start().starts_with('{') {
        return Err(Error::bad_request("expected a JSON object"));
    }
    let mut input = serde_json::Deserializer::from_str(&text);
    let value =
        serde_path_to_error::deserialize(&mut input).map_err(|error| match error.inner().is_data() {
            true => Error::bad_request(explain(&error, text.trim().contains('\n'))),
            false => not_json(error.inner()),
        })?;
    input.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

/// As `parse`, for JSON that has been read already.
pub(crate) fn convert<'de, T: Deserialize<'de>>(
    json: impl Deserializer<'de, Error = serde_json::Error>,
) -> Result<T, Error> {
    serde_path_to_error::deserialize(json).map_err(|error| Error::bad_request(explain(&error, false)))
}

/// Says what the field takes, where `serde` names a Rust type. A position helps only in a text of several lines.
fn explain(error: &serde_path_to_error::Error<serde_json::Error>, has_lines: bool) -> String {
    let (message, line) = (error.to_string(), error.inner().line());
    let position = format!(" at line {line} column {}", error.inner().column());
    let message = message.strip_suffix(&position).unwrap_or(&message);
    let mismatch = message.split_once(": invalid type: ").or_else(|| message.split_once(": invalid value: "));
    let reworded = mismatch.and_then(|(field, rest)| {
        let (given, expected) = rest.rsplit_once(", expected ")?;
        Some(format!("{field} must be {}, not {}", type_in_words(expected), value_in_words(given)))
    });
    let message = reworded.unwrap_or_else(|| message.into());
    if has_lines { format!("{message} (line {line})") } else { message }
}

fn type_in_words(expected: &str) -> &str {
    match expected {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number of 0 or more",
        "i32" | "i64" => "a whole number",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a string" => "text",
        "a sequence" => "a list",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object",
        _ => expected,
    }
}

fn value_in_words(given: &str) -> &str {
    match given {
        "sequence" => "a list",
        "map" => "an object",
        _ if given.starts_with("string ") => &given["string ".len()..],
        _ => given.split('`').nth(1).unwrap_or(given),
    }
}

fn not_json(error: &serde_json::Error) -> Error {
    Error::bad_request(format_args!("not valid JSON: {error}"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::parse;

    #[test]
    fn marks_and_line_ends_change_nothing() {
        let text = "\u{feff}{\r\n\t\"名\": 1\r\n}\r\n";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(parse::<Value>(bytes).unwrap(), json!({"名": 1}));
        }
    }

    #[test]
    fn refusals_name_the_cause() {
        let cause = |bytes: &[u8]| parse::<BTreeMap<String, Vec<u8>>>(bytes).unwrap_err().to_string();
        assert_eq!(cause(b"{\"a\": [1, \"x\"]}"), "a[1] must be a whole number from 0 to 255, not \"x\"");
        assert_eq!(cause(b"{\"a\": [300]}"), "a[0] must be a whole number from 0 to 255, not 300");
        assert_eq!(cause(b"{\n\"a\": {}\n}"), "a must be a list, not an object (line 2)");
        assert!(cause(b"{\n\"a\": [1,]}").contains("line 2"));
        assert!(cause(b"{} {}").contains("trailing"));
        assert!(cause(b"{\"\xe9\": []}").contains("UTF-8"));
        assert!(cause(b"[]").contains("object"));
        let deep = format!("{{\"a\": {}", "[".repeat(100_000));
        assert!(parse::<Value>(deep.as_bytes()).unwrap_err().to_string().contains("recursion limit"));
    }
}

//! Reading JSON as people and tools really save it.

use serde::de::DeserializeOwned;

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
            true => Error::bad_request(error),
            false => not_json(error.inner()),
        })?;
    input.end().map_err(|error| not_json(&error))?;
    Ok(value)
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
        assert!(cause(b"{\"a\": [1, \"x\"]}").starts_with("a[1]: invalid type"));
        assert!(cause(b"{\n\"a\": [1,]}").contains("line 2"));
        assert!(cause(b"{} {}").contains("trailing"));
        assert!(cause(b"{\"\xe9\": []}").contains("UTF-8"));
        assert!(cause(b"[]").contains("object"));
        let deep = format!("{{\"a\": {}", "[".repeat(100_000));
        assert!(parse::<Value>(deep.as_bytes()).unwrap_err().to_string().contains("recursion limit"));
    }
}

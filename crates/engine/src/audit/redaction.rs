//! A parameter's value, without its secrets. The broker cannot know which texts are secret, so it shows only
//! those that it knows are not.

use leveret_model::{ArrayBuf, TableBuf, Value};
use serde_json::Value as Json;

const HIDDEN: &str = "(hidden)";
const CHANGED: &str = "(hidden, changed)";
/// How the keys end whose texts are names or choices.
const PLAIN_KEYS: [&str; 6] = ["queue", "exchange", "exchange-key", "upstream", "mode", "protocol"];
const URL_KEYS: [&str; 2] = ["url", "uri"];
/// A number under such a key is hidden too.
const SECRET_WORDS: [&str; 6] = ["pass", "secret", "token", "key", "pin", "credential"];
const MAX_DEPTH: usize = 8;
/// Of one object or list.
const MAX_ITEMS: usize = 64;
const MAX_TEXT_BYTES: usize = 255;

/// The table `{value: ...}`. Where a hidden part differs from that in `earlier`, it says so.
pub(super) fn redacted(value: &str, earlier: Option<&str>) -> TableBuf {
    let parse = |text| serde_json::from_str::<Json>(text).unwrap_or_else(|_| text.into());
    let mut table = TableBuf::default();
    convert("", &parse(value), earlier.map(parse).as_ref(), 0, &mut |value| table.push("value", value));
    table
}

/// The scheme and the host. A path may hold a token, as well as the login and the query.
fn host_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    // A password may have a slash that nobody has escaped.
    let host = rest.rsplit_once('@').map_or(rest, |(_, host)| host).split(['/', '?', '#']).next()?;
    let is_host = host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:[]".contains(it));
    (is_host && scheme.chars().all(|it| it.is_ascii_alphanumeric())).then(|| format!("{scheme}://{host}"))
}

/// Hands the AMQP form to `take`, as it borrows from buffers made here.
fn convert(key: &str, json: &Json, earlier: Option<&Json>, depth: usize, take: &mut dyn FnMut(Value<'_>)) {
    let hidden = if earlier.is_some_and(|it| it != json) { CHANGED } else { HIDDEN };
    let (lower_case, is_shallow) = (key.to_ascii_lowercase(), depth < MAX_DEPTH);
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| lower_case.ends_with(ending));
    let may_be_secret = SECRET_WORDS.iter().any(|word| lower_case.contains(word));
    match json {
        Json::Null => take(Value::Void),
        Json::Bool(flag) => take(Value::Bool(*flag)),
        Json::String(text) if ends_in(&PLAIN_KEYS) && text.len() <= MAX_TEXT_BYTES => take(Value::text(text)),
        _ if may_be_secret => take(Value::text(hidden)),
        Json::Number(number) => {
            take(number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Integer))
        }
        Json::String(text)
            if let Some(host) =
                host_of(text).filter(|it| ends_in(&URL_KEYS) && it.len() <= MAX_TEXT_BYTES) =>
        {
            take(Value::text(&format!("{host}/{hidden}")))
        }
        Json::Array(items) if is_shallow => {
            let mut array = ArrayBuf::default();
            for (index, item) in items.iter().enumerate().take(MAX_ITEMS) {
                convert(key, item, earlier.and_then(|it| it.get(index)), depth + 1, &mut |it| array.push(it));
            }
            take(array.as_value());
        }
        Json::Object(fields) if is_shallow => {
            let mut table = TableBuf::default();
            for (key, field) in fields.iter().filter(|(key, _)| key.len() <= MAX_TEXT_BYTES).take(MAX_ITEMS) {
                convert(key, field, earlier.and_then(|it| it.get(key)), depth + 1, &mut |it| {
                    table.push(key, it)
                });
            }
            take(Value::Table(table.as_table()));
        }
        _ => take(Value::text(hidden)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(value: &str, earlier: Option<&str>, name: &str) -> String {
        let table = redacted(value, earlier);
        table.as_table().get("value").unwrap().as_table().unwrap().get(name).unwrap().to_string()
    }

    #[test]
    fn only_names_numbers_and_hosts_are_shown() {
        let value = r#"{"queue": "paid", "url": "https://u:s3/cret@example.com:8443/s3cret?s3cret", "note": "s3cret",
            "src-uri": ["amqp://u:s3cret@old"], "pin": 73737, "keys": {"queue": "s3cret"}, "delay": 5}"#;
        assert_eq!(field(value, None, "queue"), "paid");
        assert_eq!(field(value, None, "url"), "https://example.com:8443/(hidden)");
        assert_eq!(field(value, None, "delay"), "5");
        assert_eq!(field(value, None, "pin"), HIDDEN);
        for value in [value, r#""s3cret""#, "s3cret"] {
            let table = redacted(value, None);
            assert!(!String::from_utf8_lossy(table.as_table().as_bytes()).contains("cret"), "{table:?}");
        }
    }

    #[test]
    fn a_new_secret_is_told_from_the_old_one() {
        let old = Some(r#"{"secret": "one"}"#);
        assert_eq!(field(r#"{"secret": "one"}"#, old, "secret"), HIDDEN);
        assert_eq!(field(r#"{"secret": "two"}"#, old, "secret"), CHANGED);
    }
}

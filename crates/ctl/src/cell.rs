//! A field of the API, in the shape that `rabbitmqctl` gives it.

use serde_json::{Value, json};

use crate::text::plain;

pub(crate) struct Cell {
    pub text: String,
    pub json: Value,
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Plain,
    Always(&'static str),
    /// `[a, b]`.
    Words,
    /// A field table as Erlang writes it: `[{"x-max-priority",5}]`.
    Table,
    /// JSON within a string, also in JSON output.
    Document,
    /// Scripts split process ids at spaces, and hand them to `close_connection`.
    Pid,
}

impl Shape {
    pub fn cell(self, value: &Value) -> Cell {
        let string = |text: String| Cell { json: text.as_str().into(), text };
        match (self, value) {
            (Self::Always(text), _) => string(text.to_owned()),
            (_, Value::Null) => string(String::new()),
            (Self::Words, Value::Array(words)) => {
                Cell { text: bracketed(words.iter().map(plain), ", "), json: value.clone() }
            }
            (Self::Table, _) => Cell { text: term(value), json: typed(value).1 },
            (Self::Document, _) => string(value.to_string()),
            (Self::Pid, Value::String(name)) => string(pid(name)),
            _ => Cell { text: plain(value), json: value.clone() },
        }
    }
}

pub(crate) fn pid(name: &str) -> String {
    format!("<{}>", name.replace(' ', ""))
}

fn bracketed(items: impl Iterator<Item = String>, separator: &str) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(separator))
}

fn term(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            bracketed(fields.iter().map(|(name, value)| format!("{{{},{}}}", json!(name), term(value))), ",")
        }
        Value::Array(items) => bracketed(items.iter().map(term), ","),
        other => other.to_string(),
    }
}

/// The name of the value's AMQP type, and the value with the types of its parts.
fn typed(value: &Value) -> (&'static str, Value) {
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name, typed(value)));
            ("table", fields.map(|(name, (kind, value))| json!([name, kind, value])).collect())
        }
        Value::Array(items) => ("array", items.iter().map(|item| json!(typed(item))).collect()),
        Value::Number(number) => (if number.is_f64() { "double" } else { "long" }, value.clone()),
        Value::String(_) => ("longstr", value.clone()),
        Value::Bool(_) => ("bool", value.clone()),
        Value::Null => ("void", Value::Null),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_look_as_in_rabbitmqctl() {
        let cell = Shape::Table.cell(&json!({"x-dead-letter-exchange": "d", "x-max-priority": 5}));
        assert_eq!(cell.text, r#"[{"x-dead-letter-exchange","d"},{"x-max-priority",5}]"#);
        assert_eq!(
            cell.json,
            json!([["x-dead-letter-exchange", "longstr", "d"], ["x-max-priority", "long", 5]])
        );
    }
}

//! The arguments that queues are declared with, as `--queue-args` writes them.

use std::collections::BTreeMap;
use std::str::FromStr;

use leveret_model::{TableBuf, Value};

#[derive(Clone, Debug, Default)]
pub struct QueueArguments(BTreeMap<String, String>);

impl QueueArguments {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn table(&self) -> TableBuf {
        self.pairs().fold(TableBuf::default(), |table, (name, text)| table.with(name, typed(text)))
    }
}

/// Integers, `true` and `false` go as such, and the rest as text.
pub fn typed(text: &str) -> Value<'_> {
    text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Bool)).unwrap_or(Value::text(text))
}

impl FromStr for QueueArguments {
    type Err = String;

    /// A piece with no `=` belongs to the value before it, so that a value can be a list.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut pairs: Vec<(String, String)> = Vec::new();
        for piece in text.split(',') {
            match (piece.split_once('='), pairs.last_mut()) {
                (Some((name, value)), _) if (1..=255).contains(&name.trim().len()) => {
                    pairs.push((name.trim().into(), value.into()));
                }
                (None, Some((_, value))) if !piece.is_empty() => value.extend([",", piece]),
                _ => return Err(format!("expected NAME=VALUE, found '{piece}'")),
            }
        }
        Ok(Self(pairs.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_get_their_types_and_may_hold_commas() {
        let arguments: QueueArguments = "a=-10,b=true,c=1m,2m,5m, d=x=y".parse().unwrap();
        let expected = TableBuf::default()
            .with("a", Value::Integer(-10))
            .with("b", Value::Bool(true))
            .with("c", Value::text("1m,2m,5m"))
            .with("d", Value::text("x=y"));
        assert_eq!(arguments.table(), expected);
    }

    #[test]
    fn a_piece_that_names_nothing_is_refused() {
        for text in ["", "x-max-length", "=1", "a=1,"] {
            assert!(text.parse::<QueueArguments>().is_err(), "{text}");
        }
    }
}

//! Names come from clients, and must reach a terminal or a spreadsheet as mere text.

use serde_json::Value;

/// Whether the character can end a row, start an escape sequence, or reorder the text around it.
fn is_disruptive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_with(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_disruptive(character) {
            escaped += &escape(character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// One line without tabs or terminal escapes. They become `\n`, `\t`, `\u{1b}` and so on.
pub fn printable(text: &str) -> String {
    escape_with(text, |character| character.escape_default().to_string())
}

/// JSON on one line. The format itself asks only that the first 32 characters be escaped.
pub(crate) fn json(value: &Value) -> String {
    escape_with(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character)))
}

/// A spreadsheet would run a cell that starts like a formula, even in quotes.
pub(crate) fn csv_field(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<i64>().is_err();
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, printable(text).replace('"', "\"\""))
}

/// A string without its quotes, nothing for null, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\tb\nc\u{1b}[2J\u{9b}\u{202e}订单\\.";

    #[test]
    fn a_name_cannot_forge_a_row_or_an_escape() {
        assert_eq!(printable(HOSTILE), r"a\tb\nc\u{1b}[2J\u{9b}\u{202e}订单\.");
    }

    #[test]
    fn json_is_harmless_and_keeps_the_name() {
        let written = json(&HOSTILE.into());
        assert!(!written.contains(is_disruptive));
        assert_eq!(serde_json::from_str::<String>(&written).unwrap(), HOSTILE);
    }

    #[test]
    fn a_formula_stays_text_and_a_number_a_number() {
        assert_eq!(csv_field("=A(\"x\")"), r#""'=A(""x"")""#);
        assert_eq!(csv_field("-1"), r#""-1""#);
    }
}

//! One value of a table: its wrapping, and the signs that it is no longer the id that was sent.

/// AMQP gives `message_id` one byte for its length.
const MAX_ID_BYTES: usize = 255;
const NO_VALUE: [&str; 4] = ["NULL", "\\N", "NaN", "(null)"];
const FORMULA_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!", "#NULL!"];

/// Takes off padding, the quotes that padding hid from `csv`, and the `="007"` that keeps zeros in Excel.
pub(super) fn clean(field: &str) -> &str {
    // Each cell of a million rows comes through here, and most have nothing to take off.
    if let [b'#'..=b'~', .., b'#'..=b'~'] | [b'#'..=b'~'] = field.as_bytes() {
        return field;
    }
    let field = trim(field);
    let opened = field.strip_prefix("=\"").or_else(|| field.strip_prefix('"'));
    opened.and_then(|rest| rest.strip_suffix('"')).map_or(field, trim)
}

/// Files that were joined have a byte-order mark in the middle, and web pages leave spaces of no width.
fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
    })
}

/// Why this cannot be taken as an id.
pub(super) fn fault(id: &str) -> Option<&'static str> {
    if is_scientific(id) {
        Some("is a number that a spreadsheet has rounded, so the id is lost. Export the column again as text")
    } else if NO_VALUE.contains(&id) {
        Some("stands for an empty id. Fill it in or remove the row")
    } else if id.starts_with('#') && (FORMULA_ERRORS.contains(&id) || id.bytes().all(|byte| byte == b'#')) {
        Some("is a spreadsheet's error, not an id. Repair the cell and export again")
    } else if id.len() > MAX_ID_BYTES {
        Some("is longer than the 255 bytes that a message id can have")
    } else if id.contains(['\n', '\t']) {
        Some("holds a line break or a tab. Give each id a row of its own")
    } else {
        None
    }
}

/// Hexadecimal ids such as `12e45` have neither a point nor a sign.
fn is_scientific(id: &str) -> bool {
    let Some((mantissa, exponent)) = id.split_once(['e', 'E']) else { return false };
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
    let is_marked = whole.len() < mantissa.len() || exponent.starts_with('+');
    is_marked && [whole, fraction, exponent.trim_start_matches(['+', '-'])].into_iter().all(is_number)
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub(super) fn has_space(text: &str) -> bool {
    text.contains(char::is_whitespace)
}

/// As most ids are, and hardly any header or title.
pub(super) fn looks_like_id(text: &str) -> bool {
    has_digit(text) && !has_space(text)
}

//! The grammar of one line. A line that cannot be read may hold a password, so no error quotes it.

use std::fmt;

/// Far above any real key. It bounds the search for a similar one.
const MAX_KEY_BYTES: usize = 255;

pub(crate) const NOT_A_SETTING: &str = "expected `key = value`, or a comment that starts with #";
const ERLANG_TERMS: &str = "this file has Erlang terms, which only advanced.config may have: write the settings as \
    `key = value` lines";
/// Around a value of several lines.
const LONG_QUOTE: &str = "'''";

pub(crate) enum Line<'a> {
    Blank,
    Include(&'a str),
    Setting(Key, Written),
    /// The value goes on in the next lines. This is its start.
    LongSetting(Key, &'a str),
}

/// The words between a key's dots, as they were written.
pub(crate) struct Key(pub Vec<String>);

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.iter().map(|word| word.replace('.', "\\.")).collect();
        formatter.write_str(&words.join("."))
    }
}

/// A value without its quotes and its comment, before variables are filled in.
pub(crate) struct Written {
    pub text: String,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Bare,
    /// Bare, and ended by a `#` with no space before it, which may have been meant as part of it.
    CutAtHash,
    SingleQuoted,
    DoubleQuoted,
    /// From `advanced.config`, which has no variables.
    Term,
}

pub(crate) fn parse_line(line: &str) -> Result<Line<'_>, &'static str> {
    // Files that were joined with `cat` have byte-order marks in the middle.
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(Line::Blank);
    }
    if starts_erlang_terms(line) {
        return Err(ERLANG_TERMS);
    }
    if let Some(pattern) = included(line) {
        return Ok(Line::Include(readable(pattern)?));
    }
    let Some((key, value)) = line.split_once('=') else {
        return readable(line).and(Err(NOT_A_SETTING));
    };
    let (key, value) = (parse_key(readable(key.trim_end())?)?, value.trim_start());
    match value.strip_prefix(LONG_QUOTE) {
        Some(start) => Ok(Line::LongSetting(key, start)),
        None => Ok(Line::Setting(key, parse_value(value)?)),
    }
}

/// Takes lines up to the closing quotes. The blanks around the value are no part of it.
pub(crate) fn long_value<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Written, &'static str> {
    let mut text = String::new();
    for line in lines {
        let Some((last, after)) = line.split_once(LONG_QUOTE) else {
            text += readable(line)?;
            text.push('\n');
            continue;
        };
        if !matches!(parse_line(after), Ok(Line::Blank)) {
            return Err("only a comment may follow the closing '''");
        }
        return Ok(Written { text: (text + readable(last)?).trim().into(), form: Form::SingleQuoted });
    }
    Err("the value's ''' is never closed")
}

fn starts_erlang_terms(line: &str) -> bool {
    let opens_list = |rest: &str| rest.is_empty() || rest.starts_with(['{', ']', '%']);
    line.starts_with('%') || line.strip_prefix('[').map(str::trim_start).is_some_and(opens_list)
}

fn included(line: &str) -> Option<&str> {
    let (word, rest) = line.split_once(char::is_whitespace)?;
    let pattern = rest.split('#').next()?.trim().trim_matches(['\'', '"']);
    (word.eq_ignore_ascii_case("include") && !pattern.is_empty() && !pattern.contains('=')).then_some(pattern)
}

/// Comments are not checked: an accent saved in an old code page does no harm there.
fn readable(text: &str) -> Result<&str, &'static str> {
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        Err("this is not UTF-8 text: save the file as UTF-8")
    } else if text.contains(|character: char| character.is_control() && character != '\t') {
        Err("the line has a control character")
    } else if text.contains(['\u{200b}', '\u{2060}', '\u{feff}']) {
        Err("the line has an invisible zero-width character: type it again")
    } else {
        Ok(text)
    }
}

fn parse_key(text: &str) -> Result<Key, &'static str> {
    if text.len() > MAX_KEY_BYTES {
        return Err("a key may have at most 255 bytes");
    }
    let mut words = Vec::new();
    let mut word = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if characters.next_if_eq(&'.').is_some() => word.push('.'),
            '.' => words.push(std::mem::take(&mut word)),
            '_' | '-' | '@' => word.push(character),
            _ if character.is_alphanumeric() => word.push(character),
            _ => return Err(NOT_A_SETTING),
        }
    }
    words.push(word);
    if words.iter().any(String::is_empty) { Err(NOT_A_SETTING) } else { Ok(Key(words)) }
}

fn parse_value(text: &str) -> Result<Written, &'static str> {
    if text.starts_with(['“', '‘', '„']) {
        return Err("the value is in typographic quotes: use straight ones ('), or none");
    }
    let (text, form) = quoted(text, '\'', Form::SingleQuoted)
        .or_else(|| quoted(text, '"', Form::DoubleQuoted))
        .unwrap_or_else(|| bare(text));
    Ok(Written { text: readable(text)?.to_owned(), form })
}

/// Quotes count only around the whole value: `'self' data:` is a bare value.
fn quoted(text: &str, quote: char, form: Form) -> Option<(&str, Form)> {
    let (inside, after) = text.strip_prefix(quote)?.split_once(quote)?;
    let after = after.trim_start();
    (after.is_empty() || after.starts_with('#')).then_some((inside, form))
}

fn bare(text: &str) -> (&str, Form) {
    match text.split_once('#') {
        Some((value, _)) if value == value.trim_end() && !value.is_empty() => (value, Form::CutAtHash),
        Some((value, _)) => (value.trim_end(), Form::Bare),
        None => (text, Form::Bare),
    }
}

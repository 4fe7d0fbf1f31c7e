//! One setting's text, and the ways to read it.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use crate::address::{parse_address, parse_ip};
use crate::size::{parse_binary_size, parse_size};
use crate::{InvalidValue, Level, Secret};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const CENTURY_MS: u64 = 36_525 * DAY_MS;
/// The longest name that AMQP can carry.
const MAX_NAME_BYTES: usize = 255;

type Parsed<T> = Result<T, InvalidValue>;

pub(crate) struct Value<'a> {
    /// The key as the table spells it.
    pub key: &'a str,
    /// The word in the place of the key's `*`, with its letter case.
    pub name: &'a str,
    /// All words of the key, as they were written.
    pub words: &'a [String],
    pub text: &'a str,
    /// The file, line and key, for messages.
    pub place: &'a str,
}

/// Adds a value to a message, unless a secret may have strayed into it: two lines run together, a URL
/// with a password, or a key pasted in the place of its path.
pub(crate) fn with_value(place: &str, text: &str) -> String {
    const MAX_SHOWN_BYTES: usize = 200;
    const SHORTEST_KEY_BYTES: usize = 32;
    let has_key = text.split(|it: char| !it.is_ascii_alphanumeric()).any(|it| it.len() >= SHORTEST_KEY_BYTES);
    let risky = has_key
        || text.contains(['=', '@', '\n'])
        || text.contains("{\"")
        || text.contains("-----")
        || text.len() > MAX_SHOWN_BYTES;
    if risky { place.to_owned() } else { format!("{place} = {}", text.replace(char::is_control, "\u{fffd}")) }
}

impl Value<'_> {
    /// The first word of the key, for rows that have several.
    pub fn first_word(&self) -> &str {
        self.key.split_once('.').map_or(self.key, |(word, _)| word)
    }

    /// The last word of the key, for rows that have several.
    pub fn last_word(&self) -> &str {
        self.key.rsplit_once('.').map_or(self.key, |(_, word)| word)
    }

    pub fn is_any_of(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.trim().eq_ignore_ascii_case(word))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let chosen = choices.iter().find(|(word, _)| self.is_any_of(&[word]));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            InvalidValue::expected(format!("one of: {}", words.join(", ")))
        })
    }

    pub fn none(&self) -> Parsed<()> {
        self.is_any_of(&["none"]).then_some(()).ok_or_else(|| {
            InvalidValue::expected("none, which is this key's only value; other settings have longer keys")
        })
    }

    pub fn boolean(&self) -> Parsed<bool> {
        if self.is_any_of(&["true", "on", "yes"]) {
            Ok(true)
        } else if self.is_any_of(&["false", "off", "no"]) {
            Ok(false)
        } else {
            Err(InvalidValue::expected("true or false"))
        }
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Parsed<T> {
        self.text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            InvalidValue::expected(format!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn count_or_infinity(&self) -> Parsed<Option<u32>> {
        if self.is_any_of(&["infinity"]) {
            return Ok(None);
        }
        self.integer(0..=u32::MAX)
            .map(Some)
            .map_err(|problem| InvalidValue::because(format!("{problem}, or infinity")))
    }

    /// People write a huge number to mean "never". Reading it so keeps deadlines from overflowing.
    pub fn timeout_ms(&self) -> Parsed<Option<u64>> {
        if self.is_any_of(&["infinity", "undefined"]) {
            return Ok(None);
        }
        let milliseconds = self
            .integer(1..=u64::MAX)
            .map_err(|_| InvalidValue::expected("a whole number of milliseconds above 0, or infinity"))?;
        Ok((milliseconds <= CENTURY_MS).then_some(milliseconds))
    }

    /// A client that has not logged in may not hold a socket for ever.
    pub fn handshake_timeout_ms(&self) -> Parsed<u64> {
        Ok(self.timeout_ms()?.unwrap_or(DAY_MS).min(DAY_MS))
    }

    pub fn size<T: TryFrom<u64>>(&self, range: RangeInclusive<u64>) -> Parsed<T> {
        within(parse_size(self.text)?, range)
    }

    pub fn binary_size<T: TryFrom<u64>>(&self, range: RangeInclusive<u64>) -> Parsed<T> {
        within(parse_binary_size(self.text)?, range)
    }

    pub fn port(&self) -> Parsed<u16> {
        self.integer(0..=u16::MAX)
    }

    pub fn ip(&self) -> Parsed<IpAddr> {
        parse_ip(self.text.trim())
    }

    pub fn address(&self) -> Parsed<SocketAddr> {
        parse_address(self.text)
    }

    pub fn short_text(&self) -> Parsed<String> {
        let fits = (1..=MAX_NAME_BYTES).contains(&self.text.len()) && !self.text.contains(char::is_control);
        fits.then(|| self.text.to_owned()).ok_or_else(|| {
            InvalidValue::expected(format!(
                "a name of 1 to {MAX_NAME_BYTES} bytes, without control characters"
            ))
        })
    }

    pub fn header(&self) -> Parsed<String> {
        let printable = self.text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        printable.then(|| self.text.to_owned()).ok_or_else(|| InvalidValue::expected("printable ASCII text"))
    }

    pub fn secret(&self) -> Parsed<Secret> {
        if self.text.starts_with("encrypted:") {
            Err(InvalidValue::because(
                "Leveret cannot decrypt `encrypted:` values: pass the password in an environment variable",
            ))
        } else if self.text.is_empty() {
            Err(InvalidValue::expected("a password that is not empty"))
        } else {
            Ok(Secret::new(self.text))
        }
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        if self.text.is_empty() { Err(InvalidValue::expected("a path")) } else { Ok(self.text.into()) }
    }

    /// Checked here because only here can the message name the line.
    pub fn existing_path(&self) -> Parsed<PathBuf> {
        let path = self.path()?;
        path.metadata().map_err(|cause| InvalidValue::expected(format!("a path that exists: {cause}")))?;
        Ok(path)
    }

    pub fn level(&self) -> Parsed<Level> {
        self.choice(&[
            ("debug", Level::Debug),
            ("info", Level::Info),
            ("notice", Level::Info),
            ("warning", Level::Warning),
            ("error", Level::Error),
            ("critical", Level::Error),
            ("alert", Level::Error),
            ("emergency", Level::Error),
            ("none", Level::None),
        ])
    }

    pub fn is_json(&self) -> Parsed<bool> {
        self.choice(&[("plaintext", false), ("json", true)])
    }
}

fn within<T: TryFrom<u64>>(bytes: u64, range: RangeInclusive<u64>) -> Parsed<T> {
    T::try_from(bytes).ok().filter(|_| range.contains(&bytes)).ok_or_else(|| match range.into_inner() {
        (least, u64::MAX) => InvalidValue::expected(format!("a size of at least {least} bytes")),
        (least, most) => InvalidValue::expected(format!("a size from {least} to {most} bytes")),
    })
}

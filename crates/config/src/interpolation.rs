//! Fills `$(NAME)` in from the environment. What a variable holds is never searched for further names.

use crate::environment::Environment;

/// Many references to one long variable could otherwise fill the memory.
const MAX_VALUE_BYTES: usize = 64 << 10;

pub(crate) enum Failure<'a> {
    Unset(&'a str),
    TooLong,
}

pub(crate) fn interpolate<'a>(text: &'a str, environment: Environment) -> Result<String, Failure<'a>> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, reference)) = rest.split_once("$(")
        && let Some((name, after)) = reference.split_once(')')
        && filled.len() <= MAX_VALUE_BYTES
    {
        filled.push_str(before);
        filled.push_str(&environment(name.trim()).ok_or(Failure::Unset(name))?);
        rest = after;
    }
    filled.push_str(rest);
    if filled.len() > MAX_VALUE_BYTES { Err(Failure::TooLong) } else { Ok(filled) }
}

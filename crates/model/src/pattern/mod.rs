//! The regular expressions of permissions and policies, in PCRE's syntax. They search: only `^` and `$` anchor them.

mod literals;
mod pcre;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use fancy_regex::{Expr, Regex, RegexBuilder};
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use self::pcre::subject;
use crate::error::{Error, ErrorKind};

const MAX_SOURCE_BYTES: usize = 8 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const MAX_INSTRUCTIONS: usize = 4096;
/// A name that needs more steps back than this counts as not matching.
const MAX_BACKTRACKS: usize = 10_000;
const EVERYTHING: &str = ".*";
const NOTHING: &str = "(?!)";

enum Matcher {
    Everything,
    /// With the texts of which a match must contain one, if there are such.
    Regex(Regex, Option<Vec<String>>),
    /// A stored expression that this version cannot compile. It must not stop a start.
    Nothing,
}

struct Compiled {
    source: String,
    /// The source, with its variables filled in.
    expression: String,
    matcher: Matcher,
}

/// Slow to make, so make it before taking the engine's lock. It is cheap to clone.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

fn compile(expression: &str) -> Result<Matcher, String> {
    if expression == EVERYTHING || expression.is_empty() {
        return Ok(Matcher::Everything);
    }
    let translated = pcre::translate(expression)?;
    let regex = RegexBuilder::new(&translated)
        .backtrack_limit(MAX_BACKTRACKS)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .max_prog_size(MAX_INSTRUCTIONS)
        .build()
        .map_err(|error| match error {
            // Its position is one in the translation.
            fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
            other => other.to_string(),
        })?;
    let required = Expr::parse_tree(&translated).ok().and_then(|tree| literals::required(&tree.expr));
    Ok(Matcher::Regex(regex, required))
}

/// Puts `value` in the place of each `variable`, as plain text.
fn fill(expression: &str, variable: &str, value: &str, dot: &str) -> String {
    let (mut filled, mut is_quoted) = (String::new(), false);
    let escaped = value.chars().fold(String::new(), |mut escaped, letter| {
        if letter == '.' {
            return escaped + dot;
        }
        escaped.extend((letter.is_ascii_punctuation() || letter == ' ').then_some('\\'));
        escaped + letter.encode_utf8(&mut [0; 4])
    });
    for (index, part) in expression.split(variable).enumerate() {
        match index {
            0 => {}
            _ if is_quoted => filled += &format!(r"\E{escaped}\Q"),
            _ => filled += &escaped,
        }
        filled += part;
        let mut letters = part.chars();
        while let Some(letter) = letters.next() {
            if letter == '\\' && is_quoted {
                is_quoted = !letters.as_str().starts_with('E');
            } else if letter == '\\' {
                is_quoted = letters.next() == Some('Q');
            }
        }
    }
    filled
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, Error> {
        Self::with_variables(source, &[])
    }

    pub fn everything() -> Self {
        let (source, expression) = (EVERYTHING.into(), EVERYTHING.into());
        Self(Arc::new(Compiled { source, expression, matcher: Matcher::Everything }))
    }

    pub(crate) fn nothing() -> Self {
        let (source, expression) = (NOTHING.into(), NOTHING.into());
        Self(Arc::new(Compiled { source, expression, matcher: Matcher::Nothing }))
    }

    /// Each variable stands for its value as plain text.
    pub fn with_variables(source: &str, variables: &[(&str, &str)]) -> Result<Self, Error> {
        Self::with_dots_as(source, variables, r"\.")
    }

    /// As `with_variables`, but a dot in a value stands for the expression `dot`.
    pub(crate) fn with_dots_as(source: &str, variables: &[(&str, &str)], dot: &str) -> Result<Self, Error> {
        let mut expression = source.to_owned();
        for (variable, value) in variables {
            if expression.len() <= MAX_SOURCE_BYTES {
                expression = fill(&expression, variable, value, dot);
            }
        }
        if expression.len() > MAX_SOURCE_BYTES {
            let reason = format!("a regular expression may have at most {MAX_SOURCE_BYTES} bytes");
            return Err(ErrorKind::PreconditionFailed.because(reason));
        }
        let matcher = compile(&expression).map_err(|cause| {
            ErrorKind::PreconditionFailed.because(format!("invalid regular expression '{source}': {cause}"))
        })?;
        Ok(Self(Arc::new(Compiled { source: source.into(), expression, matcher })))
    }

    /// The text in which `required_texts` are to be searched for, when a pattern is tried against this name.
    pub fn subject(name: &[u8]) -> Cow<'_, str> {
        pcre::subject(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.try_match(name).unwrap_or(false)
    }

    /// `None` if the name needs too many steps back.
    pub fn try_match(&self, name: &[u8]) -> Option<bool> {
        match &self.0.matcher {
            Matcher::Everything => Some(true),
            Matcher::Regex(regex, _) => regex.is_match(&*subject(name)).ok(),
            Matcher::Nothing => Some(false),
        }
    }

    /// The `subject` of each name that it matches contains one of these.
    pub fn required_texts(&self) -> Option<&[String]> {
        if let Matcher::Regex(_, required) = &self.0.matcher { required.as_deref() } else { None }
    }

    /// In a permission, the empty pattern stands for `^$`.
    pub fn permits(&self, name: &[u8]) -> bool {
        if self.0.source.is_empty() { name.is_empty() } else { self.matches(name) }
    }

    pub fn permits_everything(&self) -> bool {
        self.0.source == EVERYTHING
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

impl<C> Encode<C> for Pattern {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.encode((&self.0.source, &self.0.expression))?.ok()
    }
}

impl<C> Decode<'_, C> for Pattern {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let (source, expression): (String, String) = decoder.decode()?;
        let matcher = compile(&expression).unwrap_or(Matcher::Nothing);
        Ok(Self(Arc::new(Compiled { source, expression, matcher })))
    }
}

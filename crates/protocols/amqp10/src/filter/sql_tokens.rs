//! Splits an SQL filter into its words, signs and literals.

use super::operand::{Field, Literal};

pub(super) const MAX_CHARS: usize = 4096;
/// It also bounds how deep an expression can be.
const MAX_TOKENS: usize = 200;
/// Only in capitals.
const KEYWORDS: [&str; 9] = ["AND", "OR", "NOT", "LIKE", "IN", "IS", "NULL", "ESCAPE", "UTC"];
/// Like the keywords, these are no identifiers, in whatever case.
const RESERVED: [&str; 11] =
    ["TRUE", "FALSE", "EXISTS", "NAN", "INF", "LOWER", "UPPER", "LEFT", "RIGHT", "SUBSTRING", "DATE"];
/// The longer first.
const SIGNS: [&str; 15] = ["<>", "!=", ">=", "<=", "=", ">", "<", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Debug)]
pub(super) enum Token {
    /// A keyword or a sign.
    Fixed(&'static str),
    Text(String),
    Literal(Literal),
    Field(Field),
}

pub(super) fn split(text: &[u8]) -> Option<Vec<Token>> {
    let mut rest = str::from_utf8(text).ok().filter(|text| text.chars().nth(MAX_CHARS).is_none())?;
    let mut tokens = Vec::new();
    loop {
        take_while(&mut rest, |it| it.is_ascii_whitespace());
        match rest.chars().next() {
            None => return Some(tokens),
            Some(_) if tokens.len() == MAX_TOKENS => return None,
            Some(first) => tokens.push(take_token(first, &mut rest)?),
        }
    }
}

fn take_token(first: char, rest: &mut &str) -> Option<Token> {
    match first {
        '\'' | '"' => take_quoted(first, first, rest).map(Token::Text),
        '[' => {
            let name = take_quoted('[', ']', rest)
                .filter(|name| !name.contains(|it: char| it.is_ascii_control()))?;
            Some(Token::Field(Field::Application(name.as_bytes().into())))
        }
        '0'..='9' => take_number(rest).map(Token::Literal),
        'a'..='z' | 'A'..='Z' => take_word(rest),
        _ => SIGNS.into_iter().find(|sign| skip(rest, sign)).map(Token::Fixed),
    }
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|it| !wanted(it)).unwrap_or(rest.len()));
    taken
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

/// Within the quotes, a quote is written twice.
fn take_quoted(opening: char, closing: char, rest: &mut &str) -> Option<String> {
    let (mut chars, mut text) = (rest.strip_prefix(opening)?.chars(), String::new());
    loop {
        let next = chars.next()?;
        if next == opening || next == closing {
            if !chars.as_str().starts_with(next) {
                *rest = chars.as_str();
                return (next == closing).then_some(text);
            }
            chars.next();
        }
        text.push(next);
    }
}

fn take_number(rest: &mut &str) -> Option<Literal> {
    if skip(rest, "0x") {
        let digits = take_while(rest, |it| matches!(it, '0'..='9' | 'A'..='F'));
        let pairs = (0..digits.len().max(1)).step_by(2).map(|at| digits.get(at..at + 2));
        return pairs
            .map(|pair| u8::from_str_radix(pair?, 16).ok())
            .collect::<Option<_>>()
            .map(Literal::Bytes);
    }
    let start = *rest;
    let digits =
        |rest: &mut &str| Some(take_while(rest, |it| it.is_ascii_digit()).len()).filter(|&count| count > 0);
    digits(rest)?;
    if skip(rest, ".") {
        digits(rest)?;
        if ["E+", "E-", "E"].into_iter().any(|exponent| skip(rest, exponent)) {
            digits(rest)?;
        }
    }
    let number = &start[..start.len() - rest.len()];
    let as_float = || number.parse().ok().filter(|it: &f64| it.is_finite()).map(Literal::Float);
    number.parse().ok().map(Literal::Integer).or_else(as_float)
}

fn take_word(rest: &mut &str) -> Option<Token> {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let word = take_while(rest, is_in_word);
    if skip(rest, ".") {
        let name = Some(take_while(rest, is_in_word)).filter(|it| it.starts_with(char::is_alphabetic))?;
        return match word {
            "h" | "header" if name == "priority" => Some(Field::Priority),
            "p" | "properties" => Field::property(name.replace('_', "-").as_bytes()),
            "a" | "application_properties" => Some(Field::Application(name.as_bytes().into())),
            _ => None,
        }
        .map(Token::Field);
    }
    match word {
        "TRUE" | "FALSE" => Some(Token::Literal(Literal::Bool(word == "TRUE"))),
        _ if KEYWORDS.iter().chain(&RESERVED).any(|it| it.eq_ignore_ascii_case(word)) => {
            KEYWORDS.into_iter().find(|&it| it == word).map(Token::Fixed)
        }
        _ => Some(Token::Field(Field::Application(word.as_bytes().into()))),
    }
}

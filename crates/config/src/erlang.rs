//! Erlang terms, in which `advanced.config` and LDAP queries are written. A term may hold a password, so no error
//! quotes one.

use std::fmt;

/// Each level of a query takes up to three: a tuple, a list, and a tuple in that.
const MAX_DEPTH: usize = 96;

#[derive(Debug)]
pub(crate) struct Term<'a> {
    pub kind: Kind<'a>,
    /// As it is written.
    pub source: &'a str,
    /// From 1, in the text that was parsed.
    pub line: usize,
}

#[derive(Debug)]
pub(crate) enum Kind<'a> {
    Atom(String),
    /// `"text"`
    String(String),
    /// `<<"text">>`
    Binary(String),
    Number,
    Tuple(Vec<Term<'a>>),
    List(Vec<Term<'a>>),
    /// No setting that Leveret reads has one, so its contents are dropped.
    Map,
}

#[derive(Debug)]
pub(crate) struct TermError {
    pub line: usize,
    pub problem: String,
}

type Parsed<T> = Result<T, TermError>;

impl<'a> Term<'a> {
    /// One term, with or without a full stop. `None` if there are only comments.
    pub fn parse(text: &'a str) -> Parsed<Option<Self>> {
        let mut parser = Parser { rest: text, line: 1 };
        if parser.is_at_end() {
            return Ok(None);
        }
        let term = parser.term(0)?;
        parser.take(".");
        if parser.is_at_end() { Ok(Some(term)) } else { Err(parser.expected("nothing after the term")) }
    }

    pub fn atom(&self) -> Option<&str> {
        if let Kind::Atom(name) = &self.kind { Some(name) } else { None }
    }

    /// Of a string or a binary.
    pub fn text(&self) -> Option<&str> {
        if let Kind::String(text) | Kind::Binary(text) = &self.kind { Some(text) } else { None }
    }

    pub fn tuple(&self) -> Option<&[Self]> {
        if let Kind::Tuple(items) = &self.kind { Some(items) } else { None }
    }

    pub fn list(&self) -> Option<&[Self]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    /// A tuple that starts with an atom: that atom, and the rest.
    pub fn tagged(&self) -> Option<(&str, &[Self])> {
        let (tag, rest) = self.tuple()?.split_first()?;
        Some((tag.atom()?, rest))
    }

    pub fn error(&self, problem: impl fmt::Display) -> TermError {
        TermError { line: self.line, problem: problem.to_string() }
    }
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Parser<'a> {
    fn term(&mut self, depth: usize) -> Parsed<Term<'a>> {
        self.skip_blanks();
        let (start, line) = (self.rest, self.line);
        if depth == MAX_DEPTH {
            return Err(TermError { line, problem: format!("terms are nested over {MAX_DEPTH} deep") });
        }
        let kind = match self.rest.chars().next() {
            _ if self.take("{") => Kind::Tuple(self.items("}", |parser| parser.term(depth + 1))?),
            _ if self.take("[") => Kind::List(self.items("]", |parser| parser.term(depth + 1))?),
            _ if self.take("<<") => Kind::Binary(self.items(">>", Self::segment)?.concat()),
            _ if self.take("#{") => self.items("}", |parser| parser.pair(depth + 1)).map(|_| Kind::Map)?,
            Some('"') => Kind::String(self.strings()?),
            Some('\'') => Kind::Atom(self.quoted('\'')?),
            Some('a'..='z') => Kind::Atom(self.word(|letter| letter == '@').into()),
            Some('0'..='9' | '-') => {
                self.word(|letter| "#.-".contains(letter));
                Kind::Number
            }
            _ => return Err(self.expected("an atom, a string, a number, a tuple or a list")),
        };
        Ok(Term { kind, source: &start[..start.len() - self.rest.len()], line })
    }

    fn items<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(",") {
                return Err(self.expected(format_args!("a comma or {end}")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn pair(&mut self, depth: usize) -> Parsed<()> {
        self.term(depth)?;
        if self.take("=>") { self.term(depth).map(drop) } else { Err(self.expected("=>")) }
    }

    fn segment(&mut self) -> Parsed<String> {
        self.skip_blanks();
        if !self.rest.starts_with('"') {
            return Err(self.expected("a string in the binary"));
        }
        let text = self.strings()?;
        self.take("/utf8");
        Ok(text)
    }

    /// Strings that follow each other are one.
    fn strings(&mut self) -> Parsed<String> {
        let mut text = String::new();
        while self.rest.starts_with('"') {
            text += &self.quoted('"')?;
            self.skip_blanks();
        }
        Ok(text)
    }

    fn quoted(&mut self, quote: char) -> Parsed<String> {
        let line = self.line;
        let error = |problem: &str| TermError { line, problem: problem.into() };
        self.advance(1);
        let mut bytes = Vec::new();
        loop {
            match self.next().ok_or_else(|| error("a quote is not closed"))? {
                '\\' => self
                    .escape(&mut bytes)
                    .ok_or_else(|| error("an escape after a backslash is not valid"))?,
                char::REPLACEMENT_CHARACTER => {
                    return Err(error("this is not UTF-8 text: save the file as UTF-8"));
                }
                letter if letter == quote => break,
                letter => push(&mut bytes, letter),
            }
        }
        String::from_utf8(bytes).map_err(|_| error("the escapes in the text are not UTF-8"))
    }

    /// RabbitMQ sends a code below 256 as one byte, so people spell UTF-8 as `\303\251`.
    fn escape(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        let octal = self.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        let code = match self.rest.chars().next()? {
            _ if octal > 0 => u32::from_str_radix(self.advance(octal), 8).ok()?,
            'x' if self.rest.starts_with("x{") => {
                let escape = self.advance(self.rest.find('}')? + 1);
                u32::from_str_radix(&escape[2..escape.len() - 1], 16).ok()?
            }
            'x' => u32::from_str_radix(&self.advance(self.rest.get(..3)?.len())[1..], 16).ok()?,
            _ => match self.next()? {
                '^' => u32::from(self.next()?) & 31,
                'b' => 8,
                't' => 9,
                'n' => 10,
                'v' => 11,
                'f' => 12,
                'r' => 13,
                'e' => 27,
                's' => 32,
                'd' => 127,
                other => {
                    push(bytes, other);
                    return Some(());
                }
            },
        };
        match u8::try_from(code) {
            Ok(byte) => bytes.push(byte),
            Err(_) => push(bytes, char::from_u32(code)?),
        }
        Some(())
    }

    fn word(&mut self, is_allowed_too: fn(char) -> bool) -> &'a str {
        let ends =
            |letter: char| !(letter.is_ascii_alphanumeric() || letter == '_' || is_allowed_too(letter));
        self.advance(self.rest.find(ends).unwrap_or(self.rest.len()))
    }

    /// Passes over `token`, if that comes next.
    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        let is_next = self.rest.starts_with(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    fn is_at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn skip_blanks(&mut self) {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start().len());
            if !self.rest.starts_with('%') {
                return;
            }
            self.advance(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
        }
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.advance(letter.len_utf8());
        Some(letter)
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let passed;
        (passed, self.rest) = self.rest.split_at(bytes);
        self.line += passed.matches('\n').count();
        passed
    }

    fn expected(&self, what: impl fmt::Display) -> TermError {
        TermError { line: self.line, problem: format!("expected {what}") }
    }
}

fn push(bytes: &mut Vec<u8>, letter: char) {
    bytes.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

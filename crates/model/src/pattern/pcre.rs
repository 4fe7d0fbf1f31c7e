//! Translates PCRE's syntax, as RabbitMQ uses it, to that of `fancy_regex`.
//!
//! RabbitMQ matches bytes, not characters. So each byte of a pattern or a name becomes one character: ASCII
//! stays, and the other bytes move to the private use area, where they have no case and are in no class.

use std::borrow::Cow;
use std::fmt::Write;

use fancy_regex::Regex;

const PRIVATE_USE: u32 = 0xe000;

type Translated<T> = Result<T, String>;

fn character(byte: u8) -> char {
    let shift = if byte.is_ascii() { 0 } else { PRIVATE_USE };
    char::from_u32(shift + u32::from(byte)).expect("the private use area has only characters")
}

/// A name as a translated pattern expects it.
pub(crate) fn subject(name: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(name) {
        Ok(text) if text.is_ascii() => text.into(),
        _ => name.iter().copied().map(character).collect(),
    }
}

pub(super) fn translate(pattern: &str) -> Translated<String> {
    let mut translator = Translator {
        rest: pattern.as_bytes(),
        out: String::new(),
        extended: false,
        outer: Vec::new(),
        groups: 0,
    };
    while let Some(byte) = translator.next() {
        translator.item(byte)?;
    }
    Ok(translator.out)
}

/// Which bytes a class has.
#[derive(Clone, Copy)]
struct Class([bool; 256]);

impl Class {
    fn of(has: impl Fn(u8) -> bool) -> Self {
        Self(std::array::from_fn(|byte| has(byte as u8)))
    }

    fn inverted_if(self, is_inverted: bool) -> Self {
        Self(self.0.map(|has| has != is_inverted))
    }

    fn posix(name: &[u8]) -> Option<Self> {
        let has: fn(&u8) -> bool = match name {
            b"alnum" => u8::is_ascii_alphanumeric,
            b"alpha" => u8::is_ascii_alphabetic,
            b"ascii" => u8::is_ascii,
            b"blank" => |byte| b" \t".contains(byte),
            b"cntrl" => u8::is_ascii_control,
            b"digit" => u8::is_ascii_digit,
            b"graph" => u8::is_ascii_graphic,
            b"lower" => u8::is_ascii_lowercase,
            b"print" => |byte| (b' '..=b'~').contains(byte),
            b"punct" => u8::is_ascii_punctuation,
            b"space" => |byte| b" \t\n\x0b\x0c\r".contains(byte),
            b"upper" => u8::is_ascii_uppercase,
            b"word" => |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
            b"xdigit" => u8::is_ascii_hexdigit,
            _ => return None,
        };
        Some(Self::of(|byte| has(&byte)))
    }

    /// PCRE looks up a byte's Unicode property as that of the code point with its number.
    fn property(name: &str) -> Option<Self> {
        let name = Some(name)
            .filter(|name| name.bytes().all(|it| it.is_ascii_alphabetic() || b"_&".contains(&it)))?;
        let regex = Regex::new(&format!(r"\p{{{}}}", name.replace("L&", "LC"))).ok()?;
        Some(Self::of(|byte| regex.is_match(&*char::from(byte).to_string()).unwrap_or(false)))
    }
}

/// What stands for one byte of a name.
enum Atom {
    Byte(u8),
    Class(Box<Class>),
}

struct Translator<'a> {
    rest: &'a [u8],
    out: String,
    /// Whether `(?x)` holds, here and in each group around this one.
    extended: bool,
    outer: Vec<bool>,
    /// The capturing groups so far.
    groups: usize,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, most: usize, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.iter().take(most).take_while(|it| is_wanted(it)).count());
        self.rest = rest;
        str::from_utf8(taken).unwrap_or_default()
    }

    /// The text up to `end`, which is skipped.
    fn take_until(&mut self, end: char) -> Translated<&'a str> {
        let text = self.take_while(usize::MAX, |&byte| char::from(byte) != end);
        self.next().map(|_| text).ok_or_else(|| format!("missing {end}"))
    }

    /// What follows `\Q`, up to `\E` or the end.
    fn quoted(&mut self) -> &'a [u8] {
        let length = self.rest.windows(2).position(|pair| pair == br"\E").unwrap_or(self.rest.len());
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest.get(2..).unwrap_or_default();
        text
    }

    fn literal(&mut self, byte: u8) {
        if byte.is_ascii_alphabetic() {
            self.out.push(byte.into());
        } else {
            _ = write!(self.out, r"\x{{{:x}}}", u32::from(character(byte)));
        }
    }

    /// The negation is left to the matcher, which must first add the other case under `(?i)`.
    fn class(&mut self, class: &Class, is_negated: bool) {
        let members: Vec<u8> = (0..=u8::MAX).filter(|&byte| class.0[usize::from(byte)]).collect();
        if members.is_empty() {
            return self.class(&class.inverted_if(true), !is_negated);
        }
        self.out += if is_negated { "[^" } else { "[" };
        for run in members.chunk_by(|&one, &next| one + 1 == next && one.is_ascii() == next.is_ascii()) {
            self.literal(run[0]);
            self.out.push('-');
            self.literal(run[run.len() - 1]);
        }
        self.out.push(']');
    }

    fn item(&mut self, byte: u8) -> Translated<()> {
        match byte {
            b'\\' => return self.escape(),
            b'[' if self.eat("[:<:]]") => self.out += r"\b(?=\w)",
            b'[' if self.eat("[:>:]]") => self.out += r"\b(?<=\w)",
            b'[' => return self.bracket(),
            b'(' => return self.group(),
            b')' => {
                self.extended = self.outer.pop().ok_or("unmatched )")?;
                self.out.push(')');
            }
            b'{' => self.brace(),
            // It also matches before a final line break.
            b'$' if self.rest.is_empty() => self.out += r"\n?$",
            b'^' | b'$' | b'.' | b'|' | b'*' | b'+' | b'?' => self.out.push(byte.into()),
            b'#' if self.extended => _ = self.take_while(usize::MAX, |&byte| byte != b'\n'),
            b' ' | b'\t'..=b'\r' if self.extended => {}
            _ => self.literal(byte),
        }
        Ok(())
    }

    /// A brace is an ordinary character unless it begins `{n}`, `{n,}` or `{n,m}`.
    fn brace(&mut self) {
        let start = self.rest;
        let least = self.take_while(usize::MAX, u8::is_ascii_digit);
        let comma = if self.eat(",") { "," } else { "" };
        let most = self.take_while(usize::MAX, u8::is_ascii_digit);
        if !least.is_empty() && self.eat("}") {
            _ = write!(self.out, "{{{least}{comma}{most}}}");
        } else {
            self.rest = start;
            self.literal(b'{');
        }
    }

    fn group(&mut self) -> Translated<()> {
        if self.eat("?#") {
            return self.take_until(')').map(drop);
        }
        if self.rest.starts_with(b"*") {
            return Err("verbs such as (*UTF8) are not supported".into());
        }
        let around = self.extended;
        if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            _ = write!(self.out, "({kind}");
        } else if self.eat("?|") {
            self.out += "(?:";
        } else if let Some(start) = ["?<", "?P<", "?'"].into_iter().find(|start| self.eat(start)) {
            let name = self.take_until(if start == "?'" { '\'' } else { '>' })?;
            self.groups += 1;
            _ = write!(self.out, "(?<{name}>");
        } else if self.eat("?(") {
            let condition = self.take_until(')')?;
            _ = write!(self.out, "(?({condition})");
        } else if self.eat("?") {
            if !self.options()? {
                return Ok(());
            }
        } else {
            self.groups += 1;
            self.out.push('(');
        }
        self.outer.push(around);
        Ok(())
    }

    /// Options such as `(?i)`, or a reference to a group. Returns whether a group begins.
    fn options(&mut self) -> Translated<bool> {
        let letters = self.take_while(usize::MAX, |byte| b"imsxUJX-".contains(byte));
        let (is_group, is_alone) = (self.rest.starts_with(b":"), self.rest.starts_with(b")"));
        if !is_group && !is_alone {
            let target = format!("{letters}{}", self.take_until(')')?);
            if let Some(name) = target.strip_prefix("P=") {
                _ = write!(self.out, r"\k<{name}>");
            } else if let Some(name) = target.strip_prefix("P>").or(target.strip_prefix('&')) {
                _ = write!(self.out, r"\g<{name}>");
            } else if target == "R" || target.parse::<i16>().is_ok() {
                _ = write!(self.out, r"\g<{}>", target.replace('R', "0"));
            } else {
                return Err(format!("(?{target}) is not known"));
            }
            return Ok(false);
        }
        self.next();
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        self.extended = (self.extended || on.contains('x')) && !off.contains('x');
        let kept = letters.replace(['x', 'J', 'X'], "");
        match kept.trim_end_matches('-') {
            kept if is_group => _ = write!(self.out, "(?{kept}:"),
            "" => {}
            kept => _ = write!(self.out, "(?{kept})"),
        }
        Ok(is_group)
    }

    fn escape(&mut self) -> Translated<()> {
        let start = self.rest;
        match self.next().ok_or(r"\ at the end of the pattern")? {
            b'Q' => self.quoted().iter().for_each(|&byte| self.literal(byte)),
            b'E' => {}
            letter @ (b'A' | b'b' | b'B' | b'z' | b'K') => _ = write!(self.out, r"\{}", char::from(letter)),
            b'G' => self.out += r"\A",
            b'Z' => self.out += r"(?=\n?\z)",
            b'N' => self.out += r"[^\n]",
            b'C' | b'X' => self.out += "(?s:.)",
            b'R' => self.out += r"(?>\r\n|[\n-\r\x{e085}])",
            letter @ (b'g' | b'k') => {
                let end =
                    [("{", '}'), ("<", '>'), ("'", '\'')].into_iter().find(|(start, _)| self.eat(start));
                let name = match end {
                    Some((_, end)) => self.take_until(end)?,
                    None => self.take_while(usize::MAX, |byte| byte.is_ascii_digit() || *byte == b'-'),
                };
                let is_call = letter == b'g' && end.is_some_and(|(start, _)| start != "{");
                _ = write!(self.out, r"\{}<{name}>", if is_call { 'g' } else { 'k' });
            }
            first => {
                self.rest = start;
                let number = self.take_while(usize::MAX, u8::is_ascii_digit).parse::<usize>();
                if let Some(group) = number.ok().filter(|&it| first != b'0' && (it < 8 || it <= self.groups))
                {
                    _ = write!(self.out, r"\k<{group}>");
                    return Ok(());
                }
                self.rest = start;
                match self.escaped_atom()? {
                    Atom::Byte(byte) => self.literal(byte),
                    Atom::Class(class) => self.class(&class, false),
                }
            }
        }
        Ok(())
    }

    /// The escapes that mean the same within brackets, where `\b` is a backspace.
    fn escaped_atom(&mut self) -> Translated<Atom> {
        let number = |digits: &str, radix| match digits {
            "" => Ok(0),
            _ => {
                u8::from_str_radix(digits, radix).map_err(|_| format!("'{digits}' is not the code of a byte"))
            }
        };
        if let octal @ [_, ..] = self.take_while(3, |byte| (b'0'..=b'7').contains(byte)).as_bytes() {
            return number(str::from_utf8(octal).unwrap_or_default(), 8).map(Atom::Byte);
        }
        let letter = self.next().ok_or(r"\ at the end of the pattern")?;
        let class = match letter.to_ascii_lowercase() {
            b'd' => Class::posix(b"digit"),
            b's' => Class::posix(b"space"),
            b'w' => Class::posix(b"word"),
            b'h' => Some(Class::of(|byte| b" \t\xa0".contains(&byte))),
            b'v' => Some(Class::of(|byte| b"\n\x0b\x0c\r\x85".contains(&byte))),
            b'p' => {
                let name =
                    if self.eat("{") { self.take_until('}')? } else { self.take_while(1, u8::is_ascii) };
                let class = Class::property(name.trim_start_matches('^'));
                Some(
                    class
                        .ok_or(format!("the property '{name}' is not known"))?
                        .inverted_if(name.starts_with('^')),
                )
            }
            _ => None,
        };
        if let Some(class) = class {
            return Ok(Atom::Class(class.inverted_if(letter.is_ascii_uppercase()).into()));
        }
        Ok(Atom::Byte(match letter {
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' => 0x1b,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'c' => self.next().filter(u8::is_ascii).ok_or(r"\c needs a letter")?.to_ascii_uppercase() ^ 0x40,
            b'o' if self.eat("{") => number(self.take_until('}')?, 8)?,
            b'x' if self.eat("{") => number(self.take_until('}')?, 16)?,
            b'x' => number(self.take_while(2, u8::is_ascii_hexdigit), 16)?,
            b'l' | b'L' | b'u' | b'U' | b'N' => return Err(format!(r"PCRE has no \{}", char::from(letter))),
            other => other,
        }))
    }

    /// The members between brackets. `None` is a hyphen that may make a range.
    fn members(&mut self) -> Translated<Vec<Option<Atom>>> {
        let mut members = Vec::new();
        loop {
            match self.next().ok_or("missing ]")? {
                b']' if !members.is_empty() => return Ok(members),
                b'-' => members.push(None),
                b'\\' if self.eat("Q") => {
                    members.extend(self.quoted().iter().map(|&it| Some(Atom::Byte(it))))
                }
                b'\\' if self.eat("E") => {}
                b'\\' => members.push(Some(self.escaped_atom()?)),
                b'[' => members.push(Some(self.posix_class()?.unwrap_or(Atom::Byte(b'[')))),
                byte => members.push(Some(Atom::Byte(byte))),
            }
        }
    }

    /// The rest of `[:name:]`, if that is what follows.
    fn posix_class(&mut self) -> Translated<Option<Atom>> {
        let start = self.rest;
        let (opens, is_inverted) = (self.eat(":"), self.eat("^"));
        let name = self.take_while(usize::MAX, u8::is_ascii_alphabetic);
        if !(opens && self.eat(":]")) {
            self.rest = start;
            return Ok(None);
        }
        let class = Class::posix(name.as_bytes()).ok_or(format!("the class [:{name}:] is not known"))?;
        Ok(Some(Atom::Class(class.inverted_if(is_inverted).into())))
    }

    fn bracket(&mut self) -> Translated<()> {
        if self.posix_class()?.is_some() {
            return Err("a class such as [:alpha:] must be within brackets".into());
        }
        let (is_negated, members) = (self.eat("^"), self.members()?);
        let byte = |member: &Option<Atom>| match member {
            None => Some(b'-'),
            Some(Atom::Byte(byte)) => Some(*byte),
            Some(Atom::Class(_)) => None,
        };
        let (mut class, mut rest) = (Class([false; 256]), &members[..]);
        while let Some(member) = rest.split_off_first() {
            if let Some(Atom::Class(other)) = member {
                class = Class::of(|it| class.0[usize::from(it)] || other.0[usize::from(it)]);
            }
            let Some(first) = byte(member) else { continue };
            let mut last = first;
            // Beside a class such as `\w`, a hyphen stands for itself.
            if let [None, end, after @ ..] = rest
                && let Some(end) = byte(end)
            {
                (last, rest) = (end, after);
            }
            if last < first {
                return Err("a range in brackets is out of order".into());
            }
            class.0[usize::from(first)..=usize::from(last)].fill(true);
        }
        self.class(&class, is_negated);
        Ok(())
    }
}

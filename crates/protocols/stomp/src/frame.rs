//! A client's frame, and the reading of its head: the command and the header lines.

use std::str::FromStr;

use leveret_model::text;
use memchr::{memchr, memchr_iter};
use smallvec::SmallVec;

use crate::error::ErrorFrame;

/// What a backslash in a header means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escapes {
    /// Version 1.0 has none. Its clients may put spaces before a value.
    None,
    Required,
    /// By the specification CONNECT has no escapes, but RabbitMQ reads them, and some clients write them. So a text is
    /// unescaped if it can be, and otherwise taken as it is.
    IfValid,
}

/// Where a header's name and value begin and end.
type Span = [usize; 4];

/// The headers of one frame after another.
#[derive(Debug, Default)]
pub(crate) struct HeadBuffer {
    spans: SmallVec<[Span; 16]>,
    unescaped: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<'a> {
    pub command: &'a [u8],
    pub body: &'a [u8],
    /// What the spans refer to.
    text: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Frame<'a> {
    /// What an implicit connect stands for.
    pub const BARE_CONNECT: Self = Self { command: b"CONNECT", body: &[], text: &[], spans: &[] };

    /// `head` ends with its empty line. The body is left empty.
    #[inline]
    pub fn of_head(head: &'a [u8], escapes: Escapes, buffer: &'a mut HeadBuffer) -> Result<Self, ErrorFrame> {
        let HeadBuffer { spans, unescaped } = buffer;
        spans.clear();
        unescaped.clear();
        let is_plain = memchr(b'\\', head).is_none();
        let (mut command, mut next_start) = (None, 0);
        for line_feed in memchr_iter(b'\n', head) {
            let start = std::mem::replace(&mut next_start, line_feed + 1);
            let line = head[start..line_feed].strip_suffix(b"\r").unwrap_or(&head[start..line_feed]);
            if command.is_none() || line.is_empty() {
                command.get_or_insert(line);
                continue;
            }
            let Some(colon @ 1..) = line.iter().position(|&byte| byte == b':') else {
                return Err(ErrorFrame::malformed(format!("The header '{}' is not name:value", text(line))));
            };
            let (name, mut value) = (&line[..colon], &line[colon + 1..]);
            while let (Escapes::None, [b' ', rest @ ..]) = (escapes, value) {
                value = rest;
            }
            if is_plain {
                let end = start + line.len();
                spans.push([start, start + colon, end - value.len(), end]);
            } else {
                let name_start = unescaped.len();
                unescape(name, escapes, unescaped)?;
                let value_start = unescaped.len();
                unescape(value, escapes, unescaped)?;
                spans.push([name_start, value_start, value_start, unescaped.len()]);
            }
        }
        let text = if is_plain { head } else { &unescaped[..] };
        Ok(Self { command: command.unwrap_or_default(), body: &[], text, spans })
    }

    /// In order, and with any that are repeated.
    #[inline]
    pub fn headers(&self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let text = self.text;
        self.spans.iter().map(move |&[name, name_end, value, end]| (&text[name..name_end], &text[value..end]))
    }

    /// The first of that name.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers().find(|header| header.0 == name.as_bytes()).map(|header| header.1)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.header(name).and_then(parse_flag)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, ErrorFrame> {
        self.header(name).map(|value| header_number(name, value)).transpose()
    }
}

/// Clients differ in their capitals.
pub(crate) fn parse_flag(value: &[u8]) -> Option<bool> {
    match value {
        _ if value.eq_ignore_ascii_case(b"true") => Some(true),
        _ if value.eq_ignore_ascii_case(b"false") => Some(false),
        _ => None,
    }
}

#[inline]
pub(crate) fn parse_number<T: FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value.trim_ascii()).ok()?.parse().ok()
}

pub(crate) fn header_number<T: FromStr>(name: &str, value: &[u8]) -> Result<T, ErrorFrame> {
    parse_number(value).ok_or_else(|| ErrorFrame::bad_value(name, value, "a whole number in its range"))
}

fn unescape(escaped: &[u8], escapes: Escapes, out: &mut Vec<u8>) -> Result<(), ErrorFrame> {
    let (start, mut rest) = (out.len(), escaped);
    while let Some(at) = memchr(b'\\', rest).filter(|_| escapes != Escapes::None) {
        out.extend_from_slice(&rest[..at]);
        out.push(match rest.get(at + 1) {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b'c') => b':',
            Some(b'\\') => b'\\',
            _ if escapes == Escapes::IfValid => {
                out.truncate(start);
                rest = escaped;
                break;
            }
            _ => return Err(ErrorFrame::malformed(format!("'{}' has an undefined escape", text(escaped)))),
        });
        rest = &rest[at + 2..];
    }
    out.extend_from_slice(rest);
    Ok(())
}

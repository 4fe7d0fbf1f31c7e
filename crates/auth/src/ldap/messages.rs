//! The requests that the backend sends, and their responses (RFC 4511).
//!
//! A filter is sent as a structure and not as text, so nothing in a value can change its meaning.

use std::fmt;

use super::ber::{BOOLEAN, ENUMERATED, INTEGER, Malformed, OCTETS, Reader, SEQUENCE, SET, element, number};

const VERSION: u32 = 3;
const START_TLS: &str = "1.3.6.1.4.1.1466.20037";
/// In a list of attributes, it asks for none.
const NO_ATTRIBUTES: &str = "1.1";

const BIND_REQUEST: u8 = 0x60;
const BIND_RESPONSE: u8 = 0x61;
const SEARCH_REQUEST: u8 = 0x63;
const SEARCH_ENTRY: u8 = 0x64;
const SEARCH_DONE: u8 = 0x65;
const SEARCH_REFERENCE: u8 = 0x73;
const EXTENDED_REQUEST: u8 = 0x77;
const EXTENDED_RESPONSE: u8 = 0x78;
const SIMPLE_PASSWORD: u8 = 0x80;
const REQUEST_NAME: u8 = 0x80;
const EQUALITY_FILTER: u8 = 0xa3;
const PRESENCE_FILTER: u8 = 0x87;

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Base = 0,
    SingleLevel = 1,
    Subtree = 2,
}

#[derive(Debug)]
pub struct Search<'a> {
    pub base: &'a str,
    pub scope: Scope,
    /// An attribute, and a value that it must have. `None` takes any entry.
    pub filter: Option<(&'a str, &'a str)>,
    /// The one whose values are wanted.
    pub attribute: Option<&'a str>,
}

impl<'a> Search<'a> {
    pub fn entry(name: &'a str) -> Self {
        Self { base: name, scope: Scope::Base, filter: None, attribute: None }
    }
}

pub enum Request<'a> {
    Bind { name: &'a str, password: &'a [u8] },
    Search(&'a Search<'a>),
    StartTls,
}

impl Request<'_> {
    pub fn encode(&self, id: u32) -> Vec<u8> {
        let text = |text: &str| element(OCTETS, text.as_bytes());
        let (tag, parts) = match self {
            Self::Bind { name, password } => {
                (BIND_REQUEST, vec![number(INTEGER, VERSION), text(name), element(SIMPLE_PASSWORD, password)])
            }
            Self::Search(search) => {
                let filter = match search.filter {
                    Some((attribute, value)) => {
                        element(EQUALITY_FILTER, &[text(attribute), text(value)].concat())
                    }
                    None => element(PRESENCE_FILTER, b"objectClass"),
                };
                let (never_follow_aliases, no_limit) = (number(ENUMERATED, 0), number(INTEGER, 0));
                let parts = vec![
                    text(search.base),
                    number(ENUMERATED, search.scope as u32),
                    never_follow_aliases,
                    no_limit.clone(),
                    no_limit,
                    element(BOOLEAN, &[0]),
                    filter,
                    element(SEQUENCE, &text(search.attribute.unwrap_or(NO_ATTRIBUTES))),
                ];
                (SEARCH_REQUEST, parts)
            }
            Self::StartTls => (EXTENDED_REQUEST, vec![element(REQUEST_NAME, START_TLS.as_bytes())]),
        };
        element(SEQUENCE, &[number(INTEGER, id), element(tag, &parts.concat())].concat())
    }
}

#[derive(Debug)]
pub enum Response {
    Bind(Outcome),
    Entry(Entry),
    /// The search could go on at another server. Active Directory sends some with each search of a whole domain.
    Reference,
    SearchDone(Outcome),
    Extended(Outcome),
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    /// Of all its attributes: a search asks for one at most, and the server may give that another of its names.
    pub values: Vec<Vec<u8>>,
    /// Active Directory has sent only the first values of a long list.
    pub is_partial: bool,
}

impl Response {
    /// Of the contents of one message: its id, and what it says. Controls are passed over.
    pub fn decode(contents: &[u8]) -> Result<(u32, Self), Malformed> {
        let mut message = Reader(contents);
        let id = message.number(INTEGER)?;
        let response = match message.any()? {
            (BIND_RESPONSE, contents) => Self::Bind(Outcome::decode(contents)?),
            (SEARCH_ENTRY, contents) => Self::Entry(Entry::decode(contents)?),
            (SEARCH_REFERENCE, _) => Self::Reference,
            (SEARCH_DONE, contents) => Self::SearchDone(Outcome::decode(contents)?),
            (EXTENDED_RESPONSE, contents) => Self::Extended(Outcome::decode(contents)?),
            _ => return Err(Malformed),
        };
        Ok((id, response))
    }
}

impl Entry {
    fn decode(contents: &[u8]) -> Result<Self, Malformed> {
        let mut parts = Reader(contents);
        let name = str::from_utf8(parts.take(OCTETS)?).map_err(|_| Malformed)?;
        let mut entry = Self { name: name.into(), values: Vec::new(), is_partial: false };
        for attribute in Reader(parts.take(SEQUENCE)?).all(SEQUENCE) {
            let mut attribute = Reader(attribute?);
            let description = String::from_utf8_lossy(attribute.take(OCTETS)?).to_lowercase();
            entry.is_partial |= description.contains(";range=") && !description.ends_with('*');
            for value in Reader(attribute.take(SET)?).all(OCTETS) {
                entry.values.push(value?.into());
            }
        }
        Ok(entry)
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: u32,
    /// The server's own words.
    pub detail: String,
}

impl Outcome {
    pub const SUCCESS: u32 = 0;
    pub const REFERRAL: u32 = 10;
    pub const CONSTRAINT_VIOLATION: u32 = 19;
    pub const NO_SUCH_OBJECT: u32 = 32;
    pub const INVALID_DN: u32 = 34;
    pub const INAPPROPRIATE_AUTHENTICATION: u32 = 48;
    pub const INVALID_CREDENTIALS: u32 = 49;
    pub const INSUFFICIENT_ACCESS: u32 = 50;
    pub const BUSY: u32 = 51;
    pub const UNAVAILABLE: u32 = 52;
    pub const UNWILLING: u32 = 53;

    fn decode(contents: &[u8]) -> Result<Self, Malformed> {
        let mut parts = Reader(contents);
        let (code, _matched_name) = (parts.number(ENUMERATED)?, parts.take(OCTETS)?);
        Ok(Self { code, detail: String::from_utf8_lossy(parts.take(OCTETS)?).into() })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_DETAIL_CHARACTERS: usize = 160;
        let meaning = match self.code {
            Self::SUCCESS => "success",
            1 => "operations error",
            2 => "protocol error",
            3 | 4 | 11 => "over a limit of the server",
            8 | 13 => "the server requires TLS",
            Self::REFERRAL => "a referral, which Leveret does not follow",
            Self::CONSTRAINT_VIOLATION => "constraint violation",
            Self::NO_SUCH_OBJECT => "no such entry",
            Self::INVALID_DN => "not a valid DN",
            Self::INAPPROPRIATE_AUTHENTICATION => "inappropriate authentication",
            Self::INVALID_CREDENTIALS => "invalid credentials",
            Self::INSUFFICIENT_ACCESS => "insufficient access rights",
            Self::BUSY => "the server is busy",
            Self::UNAVAILABLE => "the server is unavailable",
            Self::UNWILLING => "the server is unwilling",
            _ => "an error",
        };
        write!(out, "{meaning} (code {}", self.code)?;
        let detail: String =
            self.detail.chars().filter(|it| !it.is_control()).take(MAX_DETAIL_CHARACTERS).collect();
        if detail.is_empty() { out.write_str(")") } else { write!(out, ": {detail})") }
    }
}

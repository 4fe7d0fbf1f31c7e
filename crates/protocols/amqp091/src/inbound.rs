//! Turns the bytes from a client into commands: methods, and publishes joined with their content.
//!
//! A message that lies whole in one read, as most do, is not copied: its command points into the read
//! buffer. Only one that spans reads or frames is gathered in a buffer of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use leveret_model::{Malformed, Properties};

use crate::exception::{Exception, ReplyCode};
use crate::frame::{self, BASIC_CLASS, ContentHeader, Frame};
use crate::method::{BasicPublish, WriteMethod};

const PUBLISH_ID: [u8; 4] = [0, 60, 0, 40];
/// A connection's half-sent messages may add up to this many of the largest size.
const HALF_SENT_MESSAGES: u64 = 16;
/// The most that a half-sent message takes beside its properties and its body.
const PARTIAL_BYTES: usize = 640;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub frame_max: u32,
    pub max_message_size: u64,
}

/// The properties and the body of a message. The properties are known to be well-formed.
#[derive(Clone, Copy, Debug)]
pub struct Content<'a> {
    pub properties: &'a [u8],
    pub body: &'a [u8],
    /// The body again, if it has a buffer of its own that can be kept.
    pub shared_body: Option<&'a Bytes>,
}

#[derive(Clone, Copy, Debug)]
pub enum Command<'a> {
    /// The payload of any method frame but `basic.publish`.
    Method {
        channel: u16,
        payload: &'a [u8],
    },
    Publish {
        channel: u16,
        publish: BasicPublish<'a>,
        content: Content<'a>,
    },
    /// A fault in the framing. If its code closes the connection, no command follows.
    Fault {
        channel: u16,
        exception: &'a Exception,
    },
}

#[derive(Debug)]
enum Span {
    Method(Range<u32>),
    /// `repeats` says that the command before it is a `Publish` with the same channel and method.
    Publish {
        method: Range<u32>,
        properties: Range<u32>,
        body: Range<u32>,
        repeats: bool,
    },
    Gathered(Box<Gathered>),
    Fault(Box<Exception>),
}

#[derive(Debug)]
struct Gathered {
    method: Vec<u8>,
    properties: Vec<u8>,
    body: Bytes,
}

/// The commands found in one read, as positions in its buffer.
#[derive(Debug, Default)]
pub struct Commands(Vec<(u16, Span)>);

impl Commands {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `bytes` is what was given to `Splitter::split`.
    pub fn iter<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Command<'a>> {
        self.0.iter().map(|(channel, span)| span.command(*channel, bytes))
    }

    /// As `iter`, with the publishes in a row that have the same channel and method as one item.
    #[inline]
    pub(crate) fn series<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Series<'a>> {
        let is_repeat =
            |_: &(u16, Span), next: &(u16, Span)| matches!(next.1, Span::Publish { repeats: true, .. });
        self.0.chunk_by(is_repeat).map(|spans| Series { spans, bytes })
    }

    /// Whether the last command is a whole publish with this method frame.
    #[inline]
    fn ends_with_publish(&self, frame: Frame<'_>, bytes: &[u8]) -> bool {
        matches!(self.0.last(), Some((channel, Span::Publish { method, .. }))
            if *channel == frame.channel && part(bytes, method) == frame.payload)
    }
}

/// One command, or several publishes that differ only in their content.
pub(crate) struct Series<'a> {
    spans: &'a [(u16, Span)],
    bytes: &'a [u8],
}

impl<'a> Series<'a> {
    #[inline]
    pub fn first(&self) -> Option<Command<'a>> {
        self.spans.first().map(|(channel, span)| span.command(*channel, self.bytes))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn skip(&mut self, count: usize) {
        self.spans = &self.spans[count..];
    }

    /// The properties and the body of each publish.
    #[inline]
    pub fn contents(&self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> {
        self.spans.iter().map(|(_, span)| match span {
            Span::Publish { properties, body, .. } => (part(self.bytes, properties), part(self.bytes, body)),
            _ => unreachable!("only whole publishes repeat"),
        })
    }
}

#[inline]
fn part<'a>(bytes: &'a [u8], range: &Range<u32>) -> &'a [u8] {
    &bytes[range.start as usize..range.end as usize]
}

impl Span {
    #[inline(always)]
    fn command<'a>(&'a self, channel: u16, bytes: &'a [u8]) -> Command<'a> {
        let (method, content) = match self {
            Self::Method(payload) => return Command::Method { channel, payload: part(bytes, payload) },
            Self::Fault(exception) => return Command::Fault { channel, exception },
            Self::Publish { method, properties, body, .. } => {
                let (properties, body) = (part(bytes, properties), part(bytes, body));
                (part(bytes, method), Content { properties, body, shared_body: None })
            }
            Self::Gathered(gathered) => {
                let Gathered { method, properties, body } = &**gathered;
                (&method[..], Content { properties, body, shared_body: Some(body) })
            }
        };
        let publish = BasicPublish::parse(method).expect("the splitter has parsed it");
        Command::Publish { channel, publish, content }
    }
}

/// A publish whose content has not all arrived.
#[derive(Debug)]
enum Partial {
    Header {
        method: Vec<u8>,
    },
    Body {
        method: Vec<u8>,
        properties: Vec<u8>,
        body: Vec<u8>,
        size: u64,
    },
    /// The rest of a message that was refused for its size.
    Discard {
        remaining: u64,
    },
}

#[derive(Debug)]
pub struct Splitter {
    pub limits: Limits,
    partials: BTreeMap<u16, Partial>,
    half_sent_bytes: u64,
    failed: bool,
}

impl Splitter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, partials: BTreeMap::new(), half_sent_bytes: 0, failed: false }
    }

    /// Whether a fault has made the rest of the stream meaningless.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// The memory that is set aside for half-sent messages.
    pub fn held_bytes(&self) -> usize {
        self.half_sent_bytes as usize + self.partials.len() * PARTIAL_BYTES
    }

    /// Drops what is half-sent, and all that follows.
    pub fn abandon(&mut self) {
        *self = Self { failed: true, ..Self::new(self.limits) };
    }

    /// Puts the commands in `bytes` into `commands`. Returns how many bytes it used; the rest is the start
    /// of a frame, and must be given again with what follows it.
    pub fn split(&mut self, bytes: &[u8], commands: &mut Commands) -> usize {
        commands.clear();
        let mut used = 0;
        while !self.failed {
            match self.split_one(bytes, used, commands) {
                Ok(0) => return used,
                Ok(size) => used += size,
                Err(exception) => {
                    commands.0.push((0, Span::Fault(Box::new(exception))));
                    self.abandon();
                }
            }
        }
        bytes.len()
    }

    #[inline]
    fn split_one(&mut self, bytes: &[u8], at: usize, commands: &mut Commands) -> Result<usize, Exception> {
        let frame = Frame::parse(&bytes[at..], self.limits.frame_max)
            .map_err(|error| ReplyCode::FrameError.because(error.to_string()))?;
        let Some(frame) = frame else { return Ok(0) };
        if frame.kind == frame::TYPE_METHOD && !self.partials.contains_key(&frame.channel) {
            if !frame.payload.starts_with(&PUBLISH_ID) {
                commands.0.push((frame.channel, Span::Method(payload_range(at, frame))));
                return Ok(frame.wire_size());
            }
            let repeats = commands.ends_with_publish(frame, bytes);
            if !repeats {
                BasicPublish::parse(frame.payload).map_err(|cause| malformed("basic.publish", cause))?;
            }
            if let Some((span, end)) = self.whole_publish(bytes, at, frame, repeats) {
                commands.0.push((frame.channel, span));
                return Ok(end - at);
            }
        }
        if let Some(span) = self.gather(frame)? {
            commands.0.push((frame.channel, span));
        }
        Ok(frame.wire_size())
    }

    /// The usual case: a sound header and at most one body frame follow the method directly.
    #[inline]
    fn whole_publish(
        &self,
        bytes: &[u8],
        at: usize,
        method: Frame<'_>,
        repeats: bool,
    ) -> Option<(Span, usize)> {
        let next = |at: usize, kind: u8| {
            let frame = Frame::parse(&bytes[at..], self.limits.frame_max).ok()??;
            (frame.kind == kind && frame.channel == method.channel).then_some(frame)
        };
        let header_at = at + method.wire_size();
        let header_frame = next(header_at, frame::TYPE_HEADER)?;
        let header = parse_header(header_frame.payload).ok()?;
        let (mut end, mut body) = (header_at + header_frame.wire_size(), 0..0);
        if header.body_size > 0 {
            let body_frame = next(end, frame::TYPE_BODY)?;
            body = payload_range(end, body_frame);
            end += body_frame.wire_size();
        }
        let header_end = payload_range(header_at, header_frame).end;
        let properties = header_end - header.properties.len() as u32..header_end;
        (body.len() as u64 == header.body_size && header.body_size <= self.limits.max_message_size)
            .then_some((Span::Publish { method: payload_range(at, method), properties, body, repeats }, end))
    }

    fn gather(&mut self, frame: Frame<'_>) -> Result<Option<Span>, Exception> {
        let Frame { kind, channel, payload } = frame;
        match (kind, channel) {
            (frame::TYPE_HEARTBEAT, 0) => return Ok(None),
            (frame::TYPE_HEARTBEAT, _) => return Err(unexpected(format!("heartbeat on channel {channel}"))),
            (frame::TYPE_METHOD | frame::TYPE_HEADER | frame::TYPE_BODY, _) => {}
            _ => return Err(ReplyCode::FrameError.because(format!("type {kind}: unknown_frame"))),
        }
        let (partial, span) = match (self.partials.remove(&channel), kind) {
            (None, frame::TYPE_METHOD) => (Partial::Header { method: payload.to_vec() }, None),
            (None, _) => return Err(unexpected("expected method frame, got non method frame instead")),
            (Some(Partial::Header { method }), frame::TYPE_HEADER) => self.begin_body(method, payload)?,
            (Some(Partial::Header { .. }), _) => return Err(expected_header("non content header frame")),
            (Some(Partial::Body { method, properties, mut body, size }), frame::TYPE_BODY) => {
                remaining_after(size - body.len() as u64, payload)?;
                body.extend_from_slice(payload);
                (Partial::Body { method, properties, body, size }, None)
            }
            (Some(Partial::Discard { remaining }), frame::TYPE_BODY) => {
                (Partial::Discard { remaining: remaining_after(remaining, payload)? }, None)
            }
            (Some(_), _) => {
                return Err(unexpected("expected content body, got non content body frame instead"));
            }
        };
        match partial {
            Partial::Body { method, properties, body, size } if body.len() as u64 == size => {
                self.half_sent_bytes -= size + properties.len() as u64;
                return Ok(Some(Span::Gathered(Box::new(Gathered {
                    method,
                    properties,
                    body: body.into(),
                }))));
            }
            Partial::Discard { remaining: 0 } => {}
            unfinished => drop(self.partials.insert(channel, unfinished)),
        }
        Ok(span)
    }

    fn begin_body(&mut self, method: Vec<u8>, payload: &[u8]) -> Result<(Partial, Option<Span>), Exception> {
        let ContentHeader { body_size: size, properties, .. } = parse_header(payload)?;
        let max = self.limits.max_message_size;
        if size > max {
            let reason = format!("message size {size} is larger than configured max size {max}");
            let exception = ReplyCode::PreconditionFailed.because(reason).blaming(BasicPublish::ID);
            return Ok((Partial::Discard { remaining: size }, Some(Span::Fault(Box::new(exception)))));
        }
        self.half_sent_bytes += size + properties.len() as u64;
        let allowed = HALF_SENT_MESSAGES * max.max(self.limits.frame_max.into());
        if self.half_sent_bytes > allowed {
            let reason = format!("the half-sent messages of this connection exceed {allowed} bytes");
            return Err(ReplyCode::ResourceError.because(reason).blaming(BasicPublish::ID));
        }
        let (properties, body) = (properties.to_vec(), Vec::with_capacity(size as usize));
        Ok((Partial::Body { method, properties, body, size }, None))
    }
}

#[inline]
fn payload_range(at: usize, frame: Frame<'_>) -> Range<u32> {
    let start = (at + frame::PREFIX) as u32;
    start..start + frame.payload.len() as u32
}

#[inline]
fn parse_header(payload: &[u8]) -> Result<ContentHeader<'_>, Exception> {
    let header =
        ContentHeader::parse(payload).ok_or_else(|| malformed("content header", Malformed::Truncated))?;
    if header.class != BASIC_CLASS {
        return Err(expected_header(&format!("one for class {}", header.class)));
    }
    Properties::check(header.properties).map_err(|cause| malformed("content header", cause))?;
    Ok(header)
}

fn remaining_after(remaining: u64, payload: &[u8]) -> Result<u64, Exception> {
    let too_long = || unexpected("expected content body, got more than its content header announced");
    remaining.checked_sub(payload.len() as u64).ok_or_else(too_long)
}

fn malformed(what: &str, cause: Malformed) -> Exception {
    ReplyCode::FrameError.because(format!("cannot decode {what}: {cause}")).blaming(BasicPublish::ID)
}

fn unexpected(reason: impl Into<String>) -> Exception {
    ReplyCode::UnexpectedFrame.because(reason)
}

fn expected_header(got: &str) -> Exception {
    unexpected(format!("expected content header for class 60, got {got} instead")).blaming(BasicPublish::ID)
}

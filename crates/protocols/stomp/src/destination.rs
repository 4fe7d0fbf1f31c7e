//! Destinations, and the exchanges and routing keys that they stand for.

use std::borrow::Cow;

use leveret_model::text;

use crate::error::ErrorFrame;
use crate::frame::Frame;
use crate::writer::FrameWriter;

pub(crate) const TEMP_QUEUE: &str = "/temp-queue/";
pub(crate) const REPLY_QUEUE: &str = "/reply-queue/";
/// A `reply-to` that begins with none of these is a queue's bare name.
pub(crate) const PREFIXES: [&str; 5] = ["/exchange", "/topic", "/queue", "/amq/queue", REPLY_QUEUE];
/// What AMQP 0-9-1 can carry as a name, a routing key, or a property.
pub(crate) const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination<'a> {
    /// It is declared on first use.
    Queue(Cow<'a, [u8]>),
    ExistingQueue(Cow<'a, [u8]>),
    Topic(Cow<'a, [u8]>),
    Exchange {
        name: Cow<'a, [u8]>,
        key: Cow<'a, [u8]>,
    },
}

impl<'a> Destination<'a> {
    /// Of a SEND or a SUBSCRIBE.
    #[inline]
    pub fn of(frame: &Frame<'a>) -> Result<Self, ErrorFrame> {
        let command = || text(frame.command);
        let header = frame.header("destination").ok_or_else(|| {
            let detail = format!("\"{}\" must include a 'destination' header\n", command());
            ErrorFrame::new("Missing destination", detail)
        })?;
        let Some(destination) = Self::parse(header)? else {
            return Err(invalid(format!(
                "'{}' is not a valid destination for '{}'\n",
                text(header),
                command()
            )));
        };
        let (exchange, key) = destination.route(&[]);
        match &destination {
            _ if exchange.len().max(key.len()) > MAX_NAME_BYTES => {
                Err(invalid(format!("A name or a routing key has at most {MAX_NAME_BYTES} bytes")))
            }
            Self::Queue(name) if name.is_empty() => Err(invalid("Destination cannot be blank")),
            // A declaration drops line breaks from the name, so the message would miss its queue.
            Self::Queue(name) if name.iter().any(|byte| matches!(byte, b'\r' | b'\n')) => {
                Err(invalid("A queue's name cannot have a line break"))
            }
            _ => Ok(destination),
        }
    }

    /// `None` for a temporary queue, which only `reply-to` may name.
    #[inline]
    fn parse(header: &'a [u8]) -> Result<Option<Self>, ErrorFrame> {
        let after = |prefix: &str| {
            header.strip_prefix(prefix.as_bytes()).filter(|rest| rest.first().is_none_or(|&it| it == b'/'))
        };
        let name_in = |rest: &'a [u8], kind| match rest {
            [b'/', name @ ..] if !name.is_empty() && !name.contains(&b'/') => Ok(unescape(name)),
            _ => Err(invalid_kind(rest, kind)),
        };
        Ok(Some(if let Some(rest) = after("/queue") {
            Self::Queue(name_in(rest, "queue")?)
        } else if let Some(rest) = after("/topic") {
            Self::Topic(name_in(rest, "topic")?)
        } else if let Some(rest) = after("/amq/queue") {
            Self::ExistingQueue(name_in(rest, "amqqueue")?)
        } else if let Some(rest) = after("/exchange") {
            let mut parts = rest.split(|&byte| byte == b'/').skip(1);
            let (Some(name @ [_, ..]), key, None) = (parts.next(), parts.next(), parts.next()) else {
                return Err(invalid_kind(rest, "exchange"));
            };
            Self::Exchange { name: unescape(name), key: unescape(key.unwrap_or_default()) }
        } else if let Some(name) = header.strip_prefix(REPLY_QUEUE.as_bytes()) {
            if name.is_empty() {
                return Err(invalid_kind(b"/", "reply_queue"));
            }
            Self::ExistingQueue(unescape(name))
        } else if let Some(rest) = after("/temp-queue") {
            return name_in(rest, "temp_queue").map(|_| None);
        } else if !header.contains(&b'/') {
            Self::Queue(unescape(header))
        } else {
            let (header, kinds) = (text(header), PREFIXES.join(", "));
            return Err(ErrorFrame::new(
                "Unknown destination",
                format!(
                    "'{header}' is not a valid destination.\nValid destination types are: /temp-queue, {kinds}.\n"
                ),
            ));
        }))
    }

    /// The exchange and the routing key.
    #[inline]
    pub fn route<'r>(&'r self, topic_exchange: &'r [u8]) -> (&'r [u8], &'r [u8]) {
        match self {
            Self::Queue(name) | Self::ExistingQueue(name) => (&[], name),
            Self::Topic(key) => (topic_exchange, key),
            Self::Exchange { name, key } => (name, key),
        }
    }
}

fn invalid(detail: impl Into<String>) -> ErrorFrame {
    ErrorFrame::new("Invalid destination", detail)
}

fn invalid_kind(rest: &[u8], kind: &str) -> ErrorFrame {
    invalid(format!("'{}' is not a valid {kind} destination\n", text(rest)))
}

/// RabbitMQ reads no other escape than `%2F`, and queues that it has named depend on that.
#[inline]
fn unescape(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.contains(&b'%') {
        return name.into();
    }
    let (mut plain, mut rest) = (Vec::with_capacity(name.len()), name);
    while let [first, after_first @ ..] = rest {
        let after_slash = rest.strip_prefix(b"%2F");
        plain.push(if after_slash.is_some() { b'/' } else { *first });
        rest = after_slash.unwrap_or(after_first);
    }
    plain.into()
}

/// The `destination` header of a message that has come this way.
#[inline]
pub(crate) fn write_header(frame: &mut FrameWriter<'_>, exchange: &[u8], key: &[u8], topic_exchange: &[u8]) {
    if exchange.is_empty() {
        frame.raw(b"destination:/queue/");
    } else if exchange == topic_exchange {
        frame.raw(b"destination:/topic/");
    } else {
        frame.raw(b"destination:/exchange/");
        write_name(frame, exchange);
        frame.raw(if key.is_empty() { b"" } else { b"/" });
    }
    write_name(frame, key);
    frame.raw(b"\n");
}

#[inline]
fn write_name(frame: &mut FrameWriter<'_>, mut name: &[u8]) {
    let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value)];
    while let Some(at) = name.iter().position(|byte| matches!(byte, b'/' | b'%' | ..32 | 128..)) {
        frame.escaped(&name[..at]);
        frame.raw(&[b'%', digit(name[at] >> 4), digit(name[at] & 15)]);
        name = &name[at + 1..];
    }
    frame.escaped(name);
}

//! Turns the bytes from a broker into events. A body that fits one frame is not copied.

use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use leveret_amqp091::Method;
use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::method::{ChannelClose, ConnectionClose};

use super::FRAME_MAX;
use super::stream_frames::StreamEvent;
use crate::checker::Fault;

/// Unless one chunk of a stream is larger.
const LARGEST_BUFFER: usize = 512 << 10;

#[derive(Clone, Copy)]
pub struct Delivery {
    /// The number that was given to `Connection::consume`.
    pub subscription: usize,
    pub tag: u64,
}

pub enum Event<'a> {
    Message(Delivery, &'a [u8]),
    Method(Method<'a>),
}

impl Event<'_> {
    #[cold]
    pub fn unexpected(&self) -> Error {
        match self {
            Self::Message(..) => Fault("a message arrived when none was due".into()).into(),
            Self::Method(Method::BasicNack(_)) => Fault("the broker nacked a publish".into()).into(),
            Self::Method(
                Method::ChannelClose(ChannelClose { reply_code, reply_text, .. })
                | Method::ConnectionClose(ConnectionClose { reply_code, reply_text, .. }),
            ) => anyhow!("the broker answered {reply_code} {}", String::from_utf8_lossy(reply_text)),
            Self::Method(method) => anyhow!("the broker sent an unexpected {}", method.name()),
        }
    }
}

#[derive(Clone, Copy)]
enum Awaiting {
    Method,
    Header(Delivery),
    Body(Delivery, u64),
}

pub struct Inbox {
    buffer: Vec<u8>,
    unread: Range<usize>,
    awaiting: Awaiting,
    gathered: Vec<u8>,
    /// Why the broker has stopped reading from this connection, if it has.
    pub blocked: Option<String>,
}

impl Inbox {
    /// Starts small, since there may be thousands of idle ones.
    pub fn new() -> Self {
        Self {
            buffer: vec![0; 4096],
            unread: 0..0,
            awaiting: Awaiting::Method,
            gathered: Vec::new(),
            blocked: None,
        }
    }

    pub fn read_from(&mut self, mut source: impl Read) -> io::Result<usize> {
        let may_grow = self.buffer.len() < LARGEST_BUFFER || self.unread.start == 0;
        if self.unread.end == self.buffer.len() && may_grow {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        self.move_unread_to_front();
        let count = source.read(&mut self.buffer[self.unread.end..])?;
        self.unread.end += count;
        Ok(count)
    }

    /// Whether what has come is a TLS alert, which a port for TLS answers plain text with.
    pub fn has_tls_alert(&self) -> bool {
        self.buffer[self.unread.clone()].starts_with(&[21, 3])
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.buffer.len() - self.unread.end < bytes.len() {
            self.move_unread_to_front();
            self.buffer.resize(self.buffer.len().max(self.unread.end + bytes.len()), 0);
        }
        self.buffer[self.unread.end..][..bytes.len()].copy_from_slice(bytes);
        self.unread.end += bytes.len();
    }

    fn move_unread_to_front(&mut self) {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
    }

    /// As `next_event`, for the stream protocol.
    #[inline]
    pub fn next_stream_event(&mut self) -> Result<Option<StreamEvent<'_>>> {
        while let Some(size) = StreamEvent::frame_size(&self.buffer[self.unread.clone()])? {
            let frame = &self.buffer[self.unread.start..][..size];
            self.unread.start += size;
            if let Some(event) = StreamEvent::parse(frame)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The next whole event among the bytes already read.
    #[inline(always)]
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>> {
        const FOREIGN: &str = "the peer does not speak AMQP 0-9-1";
        while let Some(frame) = Frame::parse(&self.buffer[self.unread.clone()], FRAME_MAX).context(FOREIGN)? {
            self.unread.start += frame.wire_size();
            match (frame.kind, self.awaiting) {
                (frame::TYPE_METHOD, Awaiting::Method) => {
                    match Method::parse(frame.payload).context(FOREIGN)? {
                        Method::BasicDeliver(deliver) => {
                            let subscription = subscription(deliver.consumer_tag).unwrap_or(usize::MAX);
                            self.awaiting =
                                Awaiting::Header(Delivery { subscription, tag: deliver.delivery_tag });
                        }
                        Method::ConnectionBlocked(blocked) => {
                            self.blocked = Some(String::from_utf8_lossy(blocked.reason).into());
                        }
                        Method::ConnectionUnblocked(_) => self.blocked = None,
                        method => return Ok(Some(Event::Method(method))),
                    }
                }
                (frame::TYPE_HEADER, Awaiting::Header(delivery)) => {
                    let size = ContentHeader::parse(frame.payload).context(FOREIGN)?.body_size;
                    if size == 0 {
                        self.awaiting = Awaiting::Method;
                        return Ok(Some(Event::Message(delivery, &[])));
                    }
                    self.awaiting = Awaiting::Body(delivery, size);
                    self.gathered.clear();
                }
                (frame::TYPE_BODY, Awaiting::Body(delivery, size)) => {
                    let received = (self.gathered.len() + frame.payload.len()) as u64;
                    ensure!(received <= size, "the broker sent a body longer than its header says");
                    if received < size || !self.gathered.is_empty() {
                        self.gathered.extend_from_slice(frame.payload);
                    }
                    if received == size {
                        self.awaiting = Awaiting::Method;
                        let body = if self.gathered.is_empty() { frame.payload } else { &self.gathered };
                        return Ok(Some(Event::Message(delivery, body)));
                    }
                }
                (frame::TYPE_HEARTBEAT, _) => {}
                (kind, _) => bail!("the broker sent an unexpected frame of type {kind}"),
            }
        }
        Ok(None)
    }
}

#[inline]
fn subscription(consumer_tag: &[u8]) -> Option<usize> {
    consumer_tag.iter().try_fold(0_usize, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
    })
}

#[cfg(test)]
mod tests {
    use leveret_amqp091::WriteMethod;
    use leveret_amqp091::method::BasicDeliver;

    use super::*;

    #[test]
    fn deliveries_are_the_same_however_the_stream_is_cut() {
        let bodies = [16, 0, 10_000, 4088].map(|size| (0..size).map(|byte| byte as u8).collect::<Vec<_>>());
        let mut stream = Vec::new();
        for body in &bodies {
            BasicDeliver { consumer_tag: b"12", delivery_tag: 9, ..Default::default() }.write(&mut stream, 1);
            frame::write_content_header(&mut stream, 1, &[0, 0], body.len());
            stream.extend(frame::HEARTBEAT);
            frame::write_body(&mut stream, 1, body, 4096);
        }
        for read_size in [1, 7, 5000, u64::MAX] {
            let (mut inbox, mut source, mut received) = (Inbox::new(), &stream[..], Vec::new());
            while inbox.read_from((&mut source).take(read_size)).unwrap() > 0 {
                while let Some(Event::Message(delivery, body)) = inbox.next_event().unwrap() {
                    assert_eq!((delivery.subscription, delivery.tag), (12, 9));
                    received.push(body.to_vec());
                }
            }
            assert_eq!(received, bodies);
        }
    }

    #[test]
    fn another_protocol_is_an_error() {
        let mut inbox = Inbox::new();
        inbox.read_from(&b"HTTP/1.1 400 Bad Request\r\n"[..]).unwrap();
        assert!(inbox.next_event().is_err_and(|error| error.to_string().contains("does not speak AMQP")));
    }
}

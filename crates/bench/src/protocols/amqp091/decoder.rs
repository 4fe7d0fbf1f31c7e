//! Turns the bytes from a broker into events. A body that fits one frame is not copied.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use leveret_amqp091::Method;
use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_amqp091::method::{ChannelClose, ConnectionClose};

use super::FRAME_MAX;
use crate::checker::Fault;
use crate::client::{Decoder, Unread};
use crate::protocols::parse_number;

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
            Self::Message(..) => Fault::undue_message().into(),
            Self::Method(Method::BasicNack(_)) => Fault("the broker nacked a publish".into()).into(),
            Self::Method(
                Method::ChannelClose(ChannelClose { reply_code, reply_text, .. })
                | Method::ConnectionClose(ConnectionClose { reply_code, reply_text, .. }),
            ) => anyhow!("the broker answered {reply_code} {}", String::from_utf8_lossy(reply_text)),
            Self::Method(method) => anyhow!("the broker sent an unexpected {}", method.name()),
        }
    }
}

#[derive(Clone, Copy, Default)]
enum Awaiting {
    #[default]
    Method,
    Header(Delivery),
    Body(Delivery, u64),
}

#[derive(Default)]
pub struct Amqp091Decoder {
    /// As agreed at the login.
    pub frame_max: u32,
    awaiting: Awaiting,
    gathered: Vec<u8>,
    blocked: Option<String>,
}

impl Decoder for Amqp091Decoder {
    type Event<'a> = Event<'a>;

    fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }

    #[inline(always)]
    fn next_event<'a>(&'a mut self, mut unread: Unread<'a>) -> Result<Option<Event<'a>>> {
        const FOREIGN: &str = "the peer does not speak AMQP 0-9-1";
        while let Some(frame) = Frame::parse(unread.bytes(), FRAME_MAX).context(FOREIGN)? {
            unread.advance(frame.wire_size());
            match (frame.kind, self.awaiting) {
                (frame::TYPE_METHOD, Awaiting::Method) => {
                    match Method::parse(frame.payload).context(FOREIGN)? {
                        Method::BasicDeliver(deliver) => {
                            let subscription =
                                parse_number(deliver.consumer_tag, 10).unwrap_or(u64::MAX) as usize;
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

#[cfg(test)]
mod tests {
    use leveret_amqp091::WriteMethod;
    use leveret_amqp091::method::BasicDeliver;

    use super::*;
    use crate::client::tests::decode;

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
        let (_, received) = decode::<Amqp091Decoder>(&stream, |event| match event {
            Event::Message(delivery, body) => format!("{} {} {body:?}", delivery.subscription, delivery.tag),
            Event::Method(method) => method.name().into(),
        })
        .unwrap();
        assert_eq!(received, bodies.map(|body| format!("12 9 {body:?}")));
    }

    #[test]
    fn another_protocol_is_an_error() {
        let outcome = decode::<Amqp091Decoder>(b"HTTP/1.1 400 Bad Request\r\n", |_| String::new());
        assert!(outcome.is_err_and(|error| error.to_string().contains("does not speak AMQP")));
    }
}

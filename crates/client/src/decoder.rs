//! From the bytes that a broker sends to what they mean.

use bytes::{Buf, Bytes, BytesMut};
use leveret_amqp091::Method;
use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_model::{
    DeliveryTag, Envelope, Message, Name, Properties, PublishOutcome, Reply, SourceId, Time, text,
};

use crate::Error;

/// The most that any broker may be configured to take.
const MAX_BODY_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug)]
pub struct Delivery {
    pub tag: DeliveryTag,
    pub redelivered: bool,
    /// Its envelope has only the exchange, the routing key, the body, and the properties, which are well-formed.
    pub message: Message,
    /// Only a Leveret gives one, and only to a link.
    pub id: Option<SourceId>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Deliver(Delivery),
    /// The same outcome for `count` publishes in a row, which are numbered from 1. A returned one is `Unroutable`.
    Confirm {
        last: u64,
        count: u64,
        outcome: PublishOutcome,
    },
    /// The answer to a request that was sent with `Connection::request`.
    Reply(Reply),
    /// The broker has ended the consumer.
    Cancelled,
    Blocked(String),
    Unblocked,
}

/// What the connection deals with itself, and what it passes on.
#[derive(Debug)]
pub(crate) enum Received {
    Event(Event),
    Answer { tag: u64, multiple: bool, is_ack: bool },
    Returned(Message),
    Closed(Error),
}

/// A message whose frames have not all come.
struct Content {
    /// `None` for a return.
    delivered: Option<(DeliveryTag, bool)>,
    exchange: Name,
    routing_key: Name,
    /// With the size of the body.
    properties: Option<(Vec<u8>, usize)>,
    body: Vec<u8>,
}

pub(crate) struct Decoder {
    frame_max: u32,
    content: Option<Content>,
    source_id: Option<SourceId>,
    arena: BytesMut,
}

impl Decoder {
    pub fn new(frame_max: u32) -> Self {
        Self { frame_max, content: None, source_id: None, arena: BytesMut::new() }
    }

    /// Takes all whole frames from `input`.
    pub fn decode(&mut self, input: &mut BytesMut, out: &mut Vec<Received>) -> Result<(), Error> {
        // One allocation serves all messages of the read.
        self.arena.reserve(input.len());
        while let Some(frame) = Frame::parse(input, self.frame_max).map_err(Error::protocol)? {
            out.extend(self.on_frame(frame)?);
            input.advance(frame.wire_size());
        }
        Ok(())
    }

    fn on_frame(&mut self, frame: Frame<'_>) -> Result<Option<Received>, Error> {
        match (frame.kind, &mut self.content) {
            (frame::TYPE_HEARTBEAT, _) => Ok(None),
            (frame::TYPE_METHOD, content) if content.is_none() || frame.channel == 0 => {
                Ok(self.on_method(Method::parse(frame.payload).map_err(Error::protocol)?))
            }
            (frame::TYPE_HEADER, Some(Content { properties: properties @ None, .. })) => {
                let header = ContentHeader::parse(frame.payload).filter(|it| it.body_size <= MAX_BODY_BYTES);
                let header = header.ok_or_else(|| Error::protocol("a content header is malformed"))?;
                Properties::check(header.properties).map_err(Error::protocol)?;
                *properties = Some((header.properties.into(), header.body_size as usize));
                self.on_body(&[])
            }
            (frame::TYPE_BODY, Some(Content { properties: Some(_), .. })) => self.on_body(frame.payload),
            (kind, _) => Err(Error::protocol(format!("a frame of type {kind} is out of place"))),
        }
    }

    fn on_body(&mut self, piece: &[u8]) -> Result<Option<Received>, Error> {
        let Some(Content { delivered, exchange, routing_key, properties: Some((properties, size)), body }) =
            &mut self.content
        else {
            return Ok(None);
        };
        let received = body.len() + piece.len();
        if received > *size {
            return Err(Error::protocol("a body is longer than its header says"));
        }
        if received < *size || !body.is_empty() {
            body.extend_from_slice(piece);
        }
        if received < *size {
            return Ok(None);
        }
        let gathered = (!body.is_empty()).then(|| Bytes::from(std::mem::take(body)));
        let (body, body_owner) = (gathered.as_deref().unwrap_or(piece), gathered.as_ref());
        let envelope =
            Envelope { exchange, routing_key, properties, body, body_owner, ..Envelope::default() };
        let message = Message::new(&envelope, Time::default(), &mut self.arena);
        let received = match *delivered {
            Some((tag, redelivered)) => Received::Event(Event::Deliver(Delivery {
                tag,
                redelivered,
                message,
                id: self.source_id.take(),
            })),
            None => Received::Returned(message),
        };
        self.content = None;
        Ok(Some(received))
    }

    fn begin_content(&mut self, delivered: Option<(DeliveryTag, bool)>, exchange: &[u8], routing_key: &[u8]) {
        let (exchange, routing_key) = (exchange.into(), routing_key.into());
        self.content = Some(Content { delivered, exchange, routing_key, properties: None, body: Vec::new() });
    }

    fn on_method(&mut self, method: Method<'_>) -> Option<Received> {
        let event = match method {
            Method::BasicDeliver(it) => {
                self.begin_content(
                    Some((DeliveryTag(it.delivery_tag), it.redelivered)),
                    it.exchange,
                    it.routing_key,
                );
                return None;
            }
            Method::BasicGetOk(it) => {
                self.begin_content(
                    Some((DeliveryTag(it.delivery_tag), it.redelivered)),
                    it.exchange,
                    it.routing_key,
                );
                return None;
            }
            Method::BasicReturn(it) => {
                self.begin_content(None, it.exchange, it.routing_key);
                return None;
            }
            Method::LinkSourceId(id) => {
                self.source_id = Some(id.into());
                return None;
            }
            Method::BasicAck(it) => {
                return Some(Received::Answer { tag: it.delivery_tag, multiple: it.multiple, is_ack: true });
            }
            Method::BasicNack(it) => {
                return Some(Received::Answer { tag: it.delivery_tag, multiple: it.multiple, is_ack: false });
            }
            Method::ChannelClose(it) => {
                let (code, text) = (it.reply_code, text(it.reply_text).into());
                return Some(Received::Closed(Error::ChannelClosed { code, text }));
            }
            Method::ConnectionClose(it) => {
                let (code, text) = (it.reply_code, text(it.reply_text).into());
                return Some(Received::Closed(Error::ConnectionClosed { code, text }));
            }
            Method::ConnectionCloseOk(_) => return Some(Received::Closed(Error::SocketClosed)),
            Method::ChannelFlow(_) | Method::BasicGetEmpty(_) => return None,
            Method::LinkOutcome(it) => {
                Event::Confirm { last: it.last, count: it.count, outcome: it.outcome() }
            }
            Method::BasicCancel(_) => Event::Cancelled,
            Method::ConnectionBlocked(it) => Event::Blocked(text(it.reason).into()),
            Method::ConnectionUnblocked(_) => Event::Unblocked,
            reply => Event::Reply(reply_of(reply)),
        };
        Some(Received::Event(event))
    }
}

fn reply_of(method: Method<'_>) -> Reply {
    match method {
        Method::QueueDeclareOk(it) => Reply::Queue {
            name: it.queue.into(),
            ready: it.message_count.into(),
            consumers: it.consumer_count.into(),
            is_new: false,
        },
        Method::QueueDeleteOk(it) => Reply::Count(it.message_count.into()),
        Method::LinkClaimOk(it) => Reply::Count(it.key),
        Method::BasicConsumeOk(it) => {
            Reply::Subscribed { tag: it.consumer_tag.into(), queue: None, reply_address: None }
        }
        Method::BasicCancelOk(it) => Reply::Cancelled(it.consumer_tag.into()),
        _ => Reply::Done,
    }
}

#[cfg(test)]
mod tests {
    use leveret_amqp091::WriteMethod;
    use leveret_amqp091::method::BasicDeliver;

    use super::*;

    fn deliveries(bodies: &[Vec<u8>]) -> Vec<u8> {
        let mut stream = Vec::new();
        for body in bodies {
            BasicDeliver { delivery_tag: 9, routing_key: b"key", ..Default::default() }.write(&mut stream, 1);
            frame::write_content_header(&mut stream, 1, &[0, 0], body.len());
            stream.extend(frame::HEARTBEAT);
            frame::write_body(&mut stream, 1, body, 4096);
        }
        stream
    }

    fn decode(stream: &[u8], piece_bytes: usize) -> Result<Vec<Received>, Error> {
        let (mut decoder, mut input, mut out) = (Decoder::new(4096), BytesMut::new(), Vec::new());
        for piece in stream.chunks(piece_bytes) {
            input.extend_from_slice(piece);
            decoder.decode(&mut input, &mut out)?;
        }
        Ok(out)
    }

    #[test]
    fn deliveries_are_the_same_however_the_stream_is_cut() {
        let bodies = [16, 0, 10_000, 4088].map(|size| (0..size).map(|byte| byte as u8).collect::<Vec<_>>());
        for piece_bytes in [1, 7, 5000, 100_000] {
            let received =
                decode(&deliveries(&bodies), piece_bytes).unwrap().into_iter().map(|it| match it {
                    Received::Event(Event::Deliver(delivery)) => delivery.message.envelope().body.to_vec(),
                    other => panic!("{other:?}"),
                });
            assert_eq!(received.collect::<Vec<_>>(), bodies);
        }
    }

    #[test]
    fn a_damaged_stream_gives_an_error_or_no_more_than_it_had() {
        let (mut random, whole) =
            (fastrand::Rng::with_seed(1), deliveries(&[vec![1; 9], vec![], vec![2; 30]]));
        for _ in 0..20_000 {
            let mut stream = whole.clone();
            (0..3).for_each(|_| stream[random.usize(..whole.len())] = random.u8(..));
            assert!(decode(&stream, 50).map_or(true, |received| received.len() <= 3));
        }
        assert!(decode(b"HTTP/1.1 400 Bad Request\r\n", 99).is_err());
    }
}

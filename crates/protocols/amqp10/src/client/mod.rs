//! The client's end of a connection with one session and one link, for a shovel. It has no I/O either.

mod receiver;
mod sender;

use std::ops::RangeInclusive;

use leveret_convert::amqp10::{Descriptor, List, Value, Writer};
use leveret_model::{TagRange, text};

use self::receiver::Receiver;
use self::sender::Sender;
use crate::fault::{DECODE_ERROR, Fault, RESOURCE_LIMIT_EXCEEDED};
use crate::wire::composite::{Composite, write_nulls};
use crate::wire::frame::{AMQP_HEADER, Channel, Frame, FrameType, HEADER_BYTES, MIN_FRAME_MAX, SASL_HEADER};
use crate::wire::performative::Performative;
use crate::wire::terminus::OFFSET_FILTER;

const FRAME_MAX: u32 = 1 << 20;
/// Credit alone bounds what comes, so the session's window is as wide as ids that wrap around allow.
const WINDOW: u32 = i32::MAX as u32;

pub struct ClientOptions {
    pub container_id: String,
    pub hostname: String,
    pub mechanism: &'static str,
    pub response: Vec<u8>,
    /// 0 is none.
    pub idle_timeout_ms: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ClientEvent {
    /// The session has begun. The broker wants a frame within this time, unless it is 0.
    Opened {
        idle_timeout_ms: u32,
    },
    Attached,
    /// Deliveries and sent messages are each numbered from 1.
    Delivery {
        number: u64,
        payload: Vec<u8>,
    },
    Settled(RangeInclusive<u64>, SendOutcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOutcome {
    Accepted,
    /// RabbitMQ says so of a message that has no route.
    Released,
    /// It may be taken later.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    SaslHeader,
    Sasl,
    AmqpHeader,
    Running,
}

enum Link {
    None,
    Sender(Sender),
    Receiver(Receiver),
}

/// The counts of transfer frames in both directions.
struct Session {
    channel: Channel,
    next_incoming_id: u32,
    next_outgoing_id: u32,
    /// The first id that the broker's window has no room for.
    outgoing_limit: u32,
}

impl Session {
    /// Writes the fields that a flow begins with.
    fn write_counts(&self, fields: &mut Writer<'_>) {
        let counts = [self.next_incoming_id, WINDOW, self.next_outgoing_id, WINDOW];
        counts.into_iter().for_each(|count| fields.value(Value::UInt(count)));
    }
}

pub struct Client {
    options: ClientOptions,
    phase: Phase,
    session: Session,
    link: Link,
    broker_idle_timeout_ms: u32,
    /// What is to be sent. Its owner takes it.
    pub out: Vec<u8>,
}

impl Client {
    pub const HEARTBEAT: &[u8] = crate::wire::frame::HEARTBEAT;

    pub fn new(options: ClientOptions) -> Self {
        let channel = Channel { number: 0, frame_max: MIN_FRAME_MAX };
        let session = Session { channel, next_incoming_id: 0, next_outgoing_id: 0, outgoing_limit: 0 };
        let (phase, out) = (Phase::SaslHeader, SASL_HEADER.into());
        Self { options, phase, session, link: Link::None, broker_idle_timeout_ms: 0, out }
    }

    /// With credit it receives, and holds at most so many deliveries. Without, it sends. `offset` is for a stream.
    pub fn attach(&mut self, name: &str, address: &[u8], credit: Option<u32>, offset: Option<Value<'_>>) {
        const UNSETTLED: u8 = 0;
        self.link =
            credit.map_or(Link::Sender(Sender::default()), |credit| Link::Receiver(Receiver::new(credit)));
        self.session.channel.write(&mut self.out, Composite::Attach, |fields| {
            fields.string(name.as_bytes());
            let values =
                [Value::UInt(0), Value::Bool(credit.is_some()), Value::UByte(UNSETTLED), Value::Null];
            values.into_iter().for_each(|value| fields.value(value));
            for (end, is_remote) in
                [(Composite::Source, credit.is_some()), (Composite::Target, credit.is_none())]
            {
                end.write(fields, |terminus| {
                    terminus.value(if is_remote { Value::String(address) } else { Value::Null });
                    if let Some(offset) = offset.filter(|_| is_remote) {
                        write_nulls(terminus, 6);
                        terminus.map(|filters| {
                            filters.symbol(OFFSET_FILTER);
                            filters.describe(Descriptor::Name(OFFSET_FILTER)).value(offset);
                        });
                    }
                });
            }
            write_nulls(fields, 2);
            fields.value(if credit.is_none() { Value::UInt(0) } else { Value::Null });
        });
    }

    /// It waits here until the broker has given credit.
    pub fn send(&mut self, payload: Vec<u8>) {
        if let Link::Sender(sender) = &mut self.link {
            sender.send(payload, &mut self.session, &mut self.out);
        }
    }

    pub fn accept(&mut self, range: TagRange) {
        if let Link::Receiver(receiver) = &mut self.link {
            receiver.accept(range, &self.session, &mut self.out);
        }
    }

    /// What it still holds is released, which does not count towards a delivery limit.
    pub fn close(&mut self) {
        if let Link::Receiver(receiver) = &mut self.link {
            receiver.release_all(&self.session, &mut self.out);
        }
        self.session.channel.write(&mut self.out, Composite::Close, |_| {});
    }

    /// Takes all whole frames from `input`. An error, which names its cause, ends the connection.
    pub fn receive(&mut self, input: &mut &[u8], events: &mut Vec<ClientEvent>) -> Result<(), String> {
        while input.len() >= HEADER_BYTES {
            let kind = match self.phase {
                Phase::SaslHeader | Phase::AmqpHeader => {
                    self.on_header(input.split_off(..HEADER_BYTES).unwrap_or_default())?;
                    continue;
                }
                Phase::Sasl => FrameType::Sasl,
                Phase::Running => FrameType::Amqp,
            };
            match Frame::take(input, kind, FRAME_MAX as usize).map_err(|fault| fault.description.clone())? {
                Some(frame) if frame.body.is_empty() => {}
                Some(frame) => {
                    self.on_frame(frame.body, events).map_err(|fault| fault.description.clone())?
                }
                None => break,
            }
        }
        Ok(())
    }

    fn on_header(&mut self, header: &[u8]) -> Result<(), String> {
        let (expected, next) = if self.phase == Phase::SaslHeader {
            (SASL_HEADER, Phase::Sasl)
        } else {
            (AMQP_HEADER, Phase::Running)
        };
        self.phase = next;
        (header == expected)
            .then_some(())
            .ok_or_else(|| "the other side does not speak AMQP 1.0 with SASL".into())
    }

    fn on_frame(&mut self, body: &[u8], events: &mut Vec<ClientEvent>) -> Result<(), Fault> {
        let ended = |cause: String| Err(Fault::new(DECODE_ERROR, cause));
        let value = Value::read(&mut &*body)?;
        let Some((kind, list)) = Composite::of(value) else {
            return ended("a frame has no performative".into());
        };
        Value::List(list).check()?;
        let [first, _, third, _, fifth] = list.fields();
        match kind {
            Composite::SaslMechanisms => {
                self.session.channel.write(&mut self.out, Composite::SaslInit, |fields| {
                    fields.symbol(self.options.mechanism.as_bytes());
                    fields.binary(&self.options.response);
                })
            }
            Composite::SaslOutcome if first == Value::UByte(0) => self.open(),
            Composite::SaslOutcome => {
                return ended(format!("the login by {} was refused", self.options.mechanism));
            }
            Composite::Close | Composite::End => return ended(cause_in(first)),
            Composite::Detach => return ended(cause_in(third)),
            Composite::Disposition if let Some(cause) = lasting_rejection(fifth) => {
                return ended(format!("a message was rejected: {cause}"));
            }
            _ => self.on_performative(Performative::parse(body)?, events)?,
        }
        Ok(())
    }

    fn open(&mut self) {
        let (options, channel, out) = (&self.options, self.session.channel, &mut self.out);
        self.phase = Phase::AmqpHeader;
        out.extend_from_slice(AMQP_HEADER);
        channel.write(out, Composite::Open, |fields| {
            fields.string(options.container_id.as_bytes());
            fields.string(options.hostname.as_bytes());
            let idle_timeout =
                Some(options.idle_timeout_ms).filter(|&ms| ms > 0).map_or(Value::Null, Value::UInt);
            [Value::UInt(FRAME_MAX), Value::UShort(0), idle_timeout]
                .into_iter()
                .for_each(|value| fields.value(value));
        });
        channel.write(out, Composite::Begin, |fields| {
            [Value::Null, Value::UInt(0), Value::UInt(WINDOW), Value::UInt(WINDOW)]
                .into_iter()
                .for_each(|it| fields.value(it))
        });
    }

    fn on_performative(
        &mut self,
        performative: Performative<'_>,
        events: &mut Vec<ClientEvent>,
    ) -> Result<(), Fault> {
        let Self { session, out, .. } = self;
        match (performative, &mut self.link) {
            (Performative::Open(open), _) => {
                session.channel.frame_max = open.frame_max.clamp(MIN_FRAME_MAX, FRAME_MAX);
                self.broker_idle_timeout_ms = open.idle_timeout_ms;
            }
            (Performative::Begin(begin), _) => {
                (session.next_incoming_id, session.outgoing_limit) =
                    (begin.next_outgoing_id, begin.incoming_window.min(WINDOW));
                events.push(ClientEvent::Opened { idle_timeout_ms: self.broker_idle_timeout_ms });
            }
            // Without its terminus it is a refusal, and the detach that follows has the cause.
            (Performative::Attach(attach), Link::Receiver(receiver)) if attach.source != Value::Null => {
                receiver.begin(attach.initial_delivery_count, session, out);
                events.push(ClientEvent::Attached);
            }
            (Performative::Attach(attach), Link::Sender(_)) if attach.target != Value::Null => {
                events.push(ClientEvent::Attached);
            }
            (Performative::Flow(flow), link) => {
                session.outgoing_limit = flow.next_incoming_id.wrapping_add(flow.incoming_window.min(WINDOW));
                if let Link::Sender(sender) = link {
                    sender.on_flow(flow, session, out);
                }
            }
            (Performative::Transfer(transfer), Link::Receiver(receiver)) => {
                session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
                events.extend(receiver.on_transfer(&transfer)?);
            }
            (Performative::Disposition(disposition), Link::Sender(sender)) if disposition.is_receiver => {
                events.extend(sender.on_disposition(&disposition));
            }
            _ => {}
        }
        Ok(())
    }
}

/// The condition and the description.
fn error_in(field: Value<'_>) -> Option<[&[u8]; 2]> {
    Composite::of(field).map(|(_, list)| list.fields().map(|text| text.as_text().unwrap_or_default()))
}

fn cause_in(field: Value<'_>) -> String {
    let describe =
        |[condition, description]: [&[u8]; 2]| format!("{} ({})", text(description), text(condition));
    error_in(field).map_or_else(|| "the broker has ended the link".into(), describe)
}

/// The cause of a rejection that is not for want of room, and that another attempt would meet too.
fn lasting_rejection(state: Value<'_>) -> Option<String> {
    let (_, list): (_, List<'_>) = Composite::of(state).filter(|(kind, _)| *kind == Composite::Rejected)?;
    let [error] = list.fields();
    error_in(error)
        .filter(|[condition, _]| *condition != RESOURCE_LIMIT_EXCEEDED.as_bytes())
        .map(|_| cause_in(error))
}

/// Counts wrap around.
fn has_room(count: u32, limit: u32) -> bool {
    limit.wrapping_sub(count).cast_signed() > 0
}

//! Sends on a link to each queue, and reads outcomes as confirms. A delivery's id is its message's number.

use std::ops::Range;

use anyhow::Result;
use leveret_convert::amqp10::{Section, Value, Writer};

use super::connection::{Attach, Role};
use super::frames::{Frame, TransferHead, room};
use super::{Connection, address};
use crate::checker::Confirmations;
use crate::client::Transport;
use crate::message::{Envelope, Messages, Stamp};
use crate::plan::{Confirms, Plan};
use crate::protocols::{Publisher, unwrap_number};
use crate::session::Session;

/// A message's header, and the start of its data section.
pub fn envelope(plan: &Plan) -> Envelope {
    let mut header = Vec::new();
    Writer::new(&mut header)
        .describe(Section::Header.descriptor())
        .fields(|out| out.value(Value::Bool(plan.persistent)));
    Envelope::new([header, data_section_prefix(plan.size)].concat())
}

/// What precedes the bytes of a data section of this size.
pub fn data_section_prefix(size: usize) -> Vec<u8> {
    let mut section = Vec::new();
    Writer::new(&mut section).describe(Section::Data.descriptor()).binary(&vec![0; size]);
    section[..section.len() - size].to_vec()
}

struct Link {
    /// The broker's handle. The generator's is the queue's index.
    remote_handle: u32,
    delivery_count: u32,
    limit: u32,
}

pub struct Amqp10Publisher {
    connection: Connection,
    producer: u32,
    /// By queue.
    links: Vec<Link>,
    is_settled: bool,
    /// Counts transfer frames.
    next_outgoing_id: u32,
    sent: u64,
    /// A message that takes several frames, before it is cut.
    large_message: Vec<u8>,
}

impl Amqp10Publisher {
    pub fn connect(session: &Session, plan: &Plan, producer: u32) -> Result<Self> {
        let (mut connection, is_settled) = (Connection::open(session)?, plan.confirms == Confirms::Off);
        let mut links: Vec<Link> = Vec::new();
        for queue in 0..plan.queues {
            let (address, handle, role) = (&address(session, queue), queue as u32, Role::Sender);
            connection.attach(Attach { name: address, handle, role, address, is_settled, is_paired: false });
            let (remote_handle, _) = connection.await_attach()?;
            let limit = connection.wait_until(|frame| match frame {
                Frame::Flow(link) => Ok(link.filter(|link| link.0 == remote_handle).map(|link| link.1)),
                other => Err(other.unexpected()),
            })?;
            links.push(Link { remote_handle, delivery_count: 0, limit });
        }
        Ok(Self {
            connection,
            producer,
            links,
            is_settled,
            next_outgoing_id: 0,
            sent: 0,
            large_message: Vec::new(),
        })
    }
}

impl Publisher for Amqp10Publisher {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64> {
        let (session, out) = (&self.connection.decoder, &mut self.connection.transport.out);
        let payload_max = session.frame_max as usize - TransferHead::SIZE;
        let message_size = messages.envelope(0).len() + messages.bodies.size;
        let frames = message_size.div_ceil(payload_max) as u32;
        let fitting = room(self.next_outgoing_id, session.outgoing_limit) / frames;
        for stamp in numbers.take(fitting as usize).map(|number| Stamp { producer: self.producer, number }) {
            let queue = messages.routes.index(stamp);
            let link = &mut self.links[queue];
            if room(link.delivery_count, link.limit) == 0 {
                break;
            }
            let head = TransferHead::new(queue as u32, stamp.number as u32, self.is_settled);
            if frames == 1 {
                head.write(out, message_size, false);
                messages.write_envelope(out, stamp);
                messages.bodies.write(out, stamp);
            } else {
                self.large_message.clear();
                messages.write_envelope(&mut self.large_message, stamp);
                messages.bodies.write(&mut self.large_message, stamp);
                for (frame, part) in (1..).zip(self.large_message.chunks(payload_max)) {
                    head.write(out, part.len(), frame < frames);
                    out.extend_from_slice(part);
                }
            }
            link.delivery_count = link.delivery_count.wrapping_add(1);
            self.next_outgoing_id = self.next_outgoing_id.wrapping_add(frames);
            self.sent += 1;
        }
        Ok(self.sent)
    }

    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()> {
        while let Some(frame) = self.connection.next_event()? {
            match frame {
                Frame::Accepted { first, last } => {
                    let number = unwrap_number(first.into(), 1 << 32, self.sent);
                    (number..=number + u64::from(last.wrapping_sub(first)))
                        .try_for_each(|number| confirmations.confirm(number))?;
                }
                Frame::Flow(Some((handle, limit))) => {
                    let links = self.links.iter_mut().filter(|link| link.remote_handle == handle);
                    links.for_each(|link| link.limit = limit);
                }
                Frame::Flow(None) => {}
                other => return Err(other.unexpected()),
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

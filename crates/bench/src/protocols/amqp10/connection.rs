//! A connection and its session from login to close, and the frames about their links.

use anyhow::{Result, ensure};
use leveret_convert::amqp10::{Descriptor, List, Value};

use super::frames::{AMQP_HEADER, Frame, SASL_HEADER, code, uint, write_frame};
use super::{Connection, FRAME_MAX};
use crate::session::Session;

/// Credit alone limits what is on its way.
const SESSION_WINDOW: u32 = i32::MAX as u32;

/// The generator's end of a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Sender,
    Receiver,
}

pub struct Attach<'a> {
    pub name: &'a str,
    pub handle: u32,
    pub role: Role,
    pub address: &'a str,
    /// Whether messages are sent settled, and so get no outcome.
    pub is_settled: bool,
    /// It is one half of a link pair, whose ends have the same address.
    pub is_paired: bool,
}

/// A receiving link's grant.
pub struct Credit {
    pub handle: u32,
    pub delivery_count: u32,
    pub credit: u32,
}

impl Connection {
    pub fn open(session: &Session) -> Result<Self> {
        let mut connection = Self::connect(session)?;
        connection.log_in(session, |connection| connection.handshake(session))?;
        Ok(connection)
    }

    fn handshake(&mut self, session: &Session) -> Result<()> {
        let address = &session.address;
        self.transport.out.extend_from_slice(SASL_HEADER);
        self.expect(code::SASL_MECHANISMS, |_| ())?;
        write_frame(&mut self.transport.out, code::SASL_INIT, |out| {
            out.symbol(b"PLAIN");
            out.binary(&[&[][..], &address.user, &address.password].join(&0));
        });
        let is_accepted = self.expect(code::SASL_OUTCOME, |outcome| outcome.fields() == [Value::UByte(0)])?;
        ensure!(is_accepted, "the broker refused the user or the password");
        self.transport.out.extend_from_slice(AMQP_HEADER);
        let container = format!("{}.{:08x}", session.exchange(), getrandom::u32()?);
        let host = address.other_virtual_host().map(|name| [b"vhost:", name].concat());
        write_frame(&mut self.transport.out, code::OPEN, |out| {
            out.string(container.as_bytes());
            out.value(host.as_deref().map_or(Value::Null, Value::String));
            out.value(Value::UInt(FRAME_MAX));
        });
        self.expect(code::OPEN, |_| ())?;
        write_frame(&mut self.transport.out, code::BEGIN, |out| {
            out.value(Value::Null);
            [0, SESSION_WINDOW, SESSION_WINDOW].into_iter().for_each(|number| out.value(Value::UInt(number)));
        });
        self.expect(code::BEGIN, |_| ())
    }

    /// Fails if anything more arrives first, such as a duplicate of the last message.
    pub fn close(mut self) -> Result<()> {
        self.transport.start_blocking()?;
        for performative in [code::END, code::CLOSE] {
            write_frame(&mut self.transport.out, performative, |_| {});
            self.expect(performative, |_| ())?;
        }
        self.transport.reset();
        Ok(())
    }

    /// Waits for this performative. Only flows may precede it.
    pub fn expect<T>(&mut self, wanted: u64, read: impl Fn(List<'_>) -> T) -> Result<T> {
        self.wait_until(|frame| match frame {
            Frame::Other(performative, fields) if performative == wanted => Ok(Some(read(fields))),
            Frame::Flow(_) => Ok(None),
            other => Err(other.unexpected()),
        })
    }

    /// Does not wait for the broker's attach.
    pub fn attach(&mut self, Attach { name, handle, role, address, is_settled, is_paired }: Attach<'_>) {
        write_frame(&mut self.transport.out, code::ATTACH, |out| {
            out.string(name.as_bytes());
            out.value(Value::UInt(handle));
            out.value(Value::Bool(role == Role::Receiver));
            out.value(Value::UByte(is_settled.into()));
            out.value(Value::UByte(0));
            for (terminus, at_broker_for) in [(code::SOURCE, Role::Receiver), (code::TARGET, Role::Sender)] {
                out.describe(Descriptor::Code(terminus)).fields(|out| {
                    if role == at_broker_for || is_paired {
                        out.string(address.as_bytes());
                    }
                });
            }
            let initial_delivery_count = if role == Role::Sender { Value::UInt(0) } else { Value::Null };
            [Value::Null, Value::Null, initial_delivery_count].into_iter().for_each(|value| out.value(value));
            if is_paired {
                (0..3).for_each(|_| out.value(Value::Null));
                out.map(|properties| {
                    properties.symbol(b"paired");
                    properties.value(Value::Bool(true));
                });
            }
        });
    }

    /// Returns the broker's handle of the link, and its first delivery count if it is the sender.
    pub fn await_attach(&mut self) -> Result<(u32, u32)> {
        let (handle, count, is_refused) = self.expect(code::ATTACH, |attach| {
            let [_, handle, role, _, _, source, target, _, _, count] = attach.fields();
            let terminus = if role == Value::Bool(true) { target } else { source };
            let [handle, count] = [handle, count].map(|value| uint(value).unwrap_or(0));
            (handle, count, terminus == Value::Null)
        })?;
        if is_refused {
            // The detach that follows says why, as an error.
            self.expect(code::DETACH, |_| ())?;
        }
        Ok((handle, count))
    }

    /// `next_outgoing_id` counts the transfer frames that the session has sent.
    pub fn grant(&mut self, next_outgoing_id: u32, Credit { handle, delivery_count, credit }: Credit) {
        let session = [self.decoder.next_incoming_id, SESSION_WINDOW, next_outgoing_id, SESSION_WINDOW];
        write_frame(&mut self.transport.out, code::FLOW, |out| {
            session
                .into_iter()
                .chain([handle, delivery_count, credit])
                .for_each(|number| out.value(Value::UInt(number)))
        });
    }
}

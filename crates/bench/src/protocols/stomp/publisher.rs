//! Sends, and reads receipts as confirms. A receipt's id is its message's packed stamp.

use std::ops::Range;

use anyhow::Result;

use super::frames::{Frame, write_head};
use super::{Connection, destination};
use crate::checker::Confirmations;
use crate::client::Transport;
use crate::message::{Envelope, ID_PLACEHOLDER, Messages, Stamp};
use crate::plan::{Confirms, Plan};
use crate::protocols::{Publisher, parse_number};
use crate::session::Session;

pub fn envelope(session: &Session, plan: &Plan, queue: usize) -> Envelope {
    let (destination, size, id) =
        (destination(session, queue), plan.size.to_string(), String::from_utf8_lossy(ID_PLACEHOLDER));
    let mut headers = vec![("destination", &destination[..]), ("content-length", &size)];
    headers.extend(plan.persistent.then_some(("persistent", "true")));
    headers.extend((plan.confirms != Confirms::Off).then_some(("receipt", &id[..])));
    let mut head = Vec::new();
    write_head(&mut head, "SEND", &headers);
    Envelope::new(head)
}

pub struct StompPublisher {
    connection: Connection,
    producer: u32,
}

impl StompPublisher {
    pub fn connect(session: &Session, producer: u32) -> Result<Self> {
        Ok(Self { connection: Connection::open(session)?, producer })
    }
}

impl Publisher for StompPublisher {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn write(&mut self, messages: &Messages, numbers: Range<u64>) -> Result<u64> {
        let out = &mut self.connection.transport.out;
        for stamp in numbers.clone().map(|number| Stamp { producer: self.producer, number }) {
            messages.write_envelope(out, stamp);
            messages.bodies.write(out, stamp);
            out.push(0);
        }
        Ok(numbers.end)
    }

    fn read(&mut self, confirmations: &mut Confirmations<'_>) -> Result<()> {
        let first_id = Stamp { producer: self.producer, number: 0 }.packed();
        while let Some(frame) = self.connection.next_event()? {
            let id = if let Frame::Receipt(id) = frame { parse_number(id, 16) } else { None };
            confirmations.confirm(id.ok_or_else(|| frame.unexpected())?.wrapping_sub(first_id))?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

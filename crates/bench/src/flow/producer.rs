//! One publishing connection.

use std::time::Instant;

use anyhow::Result;
use leveret_amqp091::Method;

use super::latency::Latency;
use super::unconfirmed::Unconfirmed;
use crate::client::{Connection, Event};
use crate::message::{Messages, Stamp};
use crate::plan::Confirms;
use crate::session::Session;

const WRITE_BATCH_BYTES: usize = 256 << 10;

pub struct Producer {
    pub connection: Connection,
    pub unconfirmed: Unconfirmed,
    pub sent: u64,
    index: u32,
    confirms: Confirms,
}

impl Producer {
    pub fn connect(session: &Session, index: usize, confirms: Confirms) -> Result<Self> {
        let mut connection = Connection::open(session)?;
        if confirms != Confirms::Off {
            connection.select_confirms()?;
        }
        connection.stop_blocking()?;
        Ok(Self { connection, unconfirmed: Unconfirmed::default(), sent: 0, index: index as u32, confirms })
    }

    /// Sends one batch, up to a total of `limit`. Says whether another could follow at once.
    pub fn send(&mut self, messages: &Messages, limit: u64) -> Result<bool> {
        let first = self.sent;
        let limit = match (self.confirms, self.unconfirmed.count()) {
            (Confirms::Off, _) => limit,
            (Confirms::Window(size), waiting) => limit.min(first + size - waiting),
            (Confirms::Batch(size), 0) => limit.min(first + size),
            (Confirms::Batch(_), _) => 0,
        };
        while self.sent < limit && self.connection.out.len() < WRITE_BATCH_BYTES {
            messages.publish(&mut self.connection, Stamp { producer: self.index, number: self.sent });
            self.sent += 1;
        }
        if self.confirms != Confirms::Off {
            self.unconfirmed.add(self.sent - first);
        }
        self.connection.flush()?;
        Ok(self.sent < limit && self.connection.out.is_empty())
    }

    pub fn read_confirms(&mut self, latency: &mut Latency, start: Instant) -> Result<()> {
        self.connection.fill()?;
        let now = start.elapsed();
        while let Some(event) = self.connection.inbox.next_event()? {
            let Event::Method(Method::BasicAck(ack)) = event else { return Err(event.unexpected()) };
            self.unconfirmed.confirm(ack, |number| latency.record(number, now))?;
        }
        Ok(())
    }
}

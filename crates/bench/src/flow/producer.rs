//! One publishing connection.

use std::time::Instant;

use anyhow::Result;
use leveret_amqp091::Method;
use leveret_amqp091::method::BasicAck;

use super::latency::Latency;
use super::unconfirmed::Unconfirmed;
use crate::address::Protocol;
use crate::client::{Connection, Event, StreamEvent};
use crate::message::{Messages, Stamp};
use crate::plan::{Confirms, Plan};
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
    pub fn connect(session: &Session, plan: &Plan, index: usize) -> Result<Self> {
        let (mut connection, confirms) = (Connection::open(session)?, plan.confirms);
        if plan.protocol == Protocol::Stream {
            (0..plan.queues)
                .try_for_each(|stream| connection.declare_publisher(stream as u8, &session.queue(stream)))?;
        } else if confirms != Confirms::Off {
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
        if self.connection.protocol == Protocol::Stream {
            let room =
                WRITE_BATCH_BYTES.saturating_sub(self.connection.out.len()).div_ceil(messages.entry_bytes());
            self.sent = limit.clamp(first, first + room as u64);
            messages.publish_to_streams(&mut self.connection, self.index, first..self.sent)?;
        } else {
            while self.sent < limit && self.connection.out.len() < WRITE_BATCH_BYTES {
                messages.publish(&mut self.connection, Stamp { producer: self.index, number: self.sent });
                self.sent += 1;
            }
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
        if self.connection.protocol == Protocol::Stream {
            while let Some(event) = self.connection.inbox.next_stream_event()? {
                let StreamEvent::Confirms(ids) = event else { return Err(event.unexpected()) };
                for &id in ids {
                    let ack = BasicAck { delivery_tag: u64::from_be_bytes(id), multiple: false };
                    self.unconfirmed.confirm(ack, |number| latency.record(number, now))?;
                }
            }
            return Ok(());
        }
        while let Some(event) = self.connection.inbox.next_event()? {
            let Event::Method(Method::BasicAck(ack)) = event else { return Err(event.unexpected()) };
            self.unconfirmed.confirm(ack, |number| latency.record(number, now))?;
        }
        Ok(())
    }
}

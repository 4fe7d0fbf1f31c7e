//! One publishing connection: how much it may send, and what awaits a confirm.

use std::time::Instant;

use anyhow::Result;

use crate::checker::{Confirmations, Unconfirmed};
use crate::latency::Latency;
use crate::message::Messages;
use crate::plan::{Confirms, Plan};
use crate::protocols::Publisher;
use crate::session::Session;

const WRITE_BATCH_BYTES: usize = 256 << 10;

pub struct Producer {
    pub publisher: Box<dyn Publisher>,
    pub unconfirmed: Unconfirmed,
    pub sent: u64,
    /// The socket has not taken all that was sent.
    pub is_writing: bool,
    confirms: Confirms,
}

impl Producer {
    pub fn connect(session: &Session, plan: &Plan, index: usize) -> Result<Self> {
        let mut publisher = plan.protocol.driver().publisher(session, plan, index as u32)?;
        publisher.transport().stop_blocking()?;
        let unconfirmed = Unconfirmed::default();
        Ok(Self { publisher, unconfirmed, sent: 0, is_writing: false, confirms: plan.confirms })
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
        let room = WRITE_BATCH_BYTES.saturating_sub(self.publisher.transport().out.len());
        let end = limit.clamp(first, first + room.div_ceil(messages.wire_bytes()) as u64);
        self.sent = self.publisher.write(messages, first..end)?;
        if self.confirms != Confirms::Off {
            self.unconfirmed.add(self.sent - first);
        }
        let transport = self.publisher.transport();
        transport.flush()?;
        self.is_writing = !transport.out.is_empty();
        let has_credit = self.sent == end;
        Ok(has_credit && self.sent < limit && !self.is_writing)
    }

    /// Reads once. Says whether anything came.
    pub fn read_confirms(&mut self, latency: &mut Latency, start: Instant) -> Result<bool> {
        let has_read = self.publisher.transport().fill()?;
        let (unconfirmed, now) = (&mut self.unconfirmed, start.elapsed());
        self.publisher.read(&mut Confirmations { unconfirmed, latency, now }).map(|()| has_read)
    }
}

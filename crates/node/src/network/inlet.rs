//! The reading half of a connection: from its socket to commands.
//!
//! All connections of a thread read into one buffer, so an idle one has none. A connection keeps only
//! the start of an unfinished frame, and the commands that the core has made wait.

use std::io::{self, Read};

use leveret_amqp091::{Commands, Limits, Splitter, frame};
use leveret_engine::ConnectionId;

use crate::shard::Shard;

pub(super) const READ_BYTES: usize = 256 << 10;
pub(super) const SMALLEST_READ_BYTES: usize = 4 << 10;
/// What old py-amqp opens with.
const PROTOCOL_HEADER_0_9: &[u8; 8] = b"AMQP\x01\x01\x00\x09";

/// Bytes, and the commands that point into them.
#[derive(Debug, Default)]
pub(super) struct Intake {
    bytes: Vec<u8>,
    pub commands: Commands,
    used: usize,
}

impl Intake {
    pub fn held_bytes(&self) -> usize {
        self.bytes.len() + self.commands.held_bytes()
    }

    /// Gives the commands to the core. Returns a copy of those that have to wait, if any do.
    pub fn offer(&mut self, node: &Shard, id: ConnectionId, greets: bool) -> Option<Box<Self>> {
        let mut shared = node.lock();
        if greets {
            shared.broker.greet(id);
        }
        let handled = shared.broker.handle(id, self.commands.iter(&self.bytes));
        drop(shared);
        (handled < self.commands.len()).then(|| {
            let bytes = self.bytes[..self.used].to_vec();
            Box::new(Self { bytes, commands: self.commands.split_off(handled), used: self.used })
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Received {
    /// Zero at the end of the stream.
    pub bytes: usize,
    /// Whether the socket may hold more.
    pub more: bool,
    /// Set by the read that completes the protocol header: whether Leveret speaks that protocol.
    pub greeting: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Inlet {
    pub splitter: Splitter,
    unfinished: Vec<u8>,
    greeted: bool,
}

impl Inlet {
    pub fn new(limits: Limits) -> Self {
        Self { splitter: Splitter::new(limits), unfinished: Vec::new(), greeted: false }
    }

    pub fn held_bytes(&self) -> usize {
        self.unfinished.capacity() + self.splitter.held_bytes()
    }

    /// Drops what it holds. Later reads give no commands.
    pub fn abandon(&mut self) {
        self.unfinished = Vec::new();
        self.splitter.abandon();
    }

    /// Reads once, and leaves the commands in `intake`.
    pub fn read(
        &mut self,
        socket: &mut impl Read,
        intake: &mut Intake,
        max_bytes: usize,
    ) -> io::Result<Received> {
        let (kept, max_bytes) = (self.unfinished.len(), max_bytes.min(READ_BYTES));
        if intake.bytes.len() < kept + READ_BYTES {
            intake.bytes = vec![0; kept + 2 * READ_BYTES];
        }
        intake.commands.clear();
        let count = socket.read(&mut intake.bytes[kept..kept + max_bytes])?;
        let mut received = Received { bytes: count, more: count == max_bytes, greeting: None };
        let end = kept + count;

        // A large frame that trickles in is not copied to and fro for each piece.
        if self.greeted && frame::announced_size(&self.unfinished).is_some_and(|size| end < size) {
            self.unfinished.extend_from_slice(&intake.bytes[kept..end]);
            return Ok(received);
        }
        intake.bytes[..kept].copy_from_slice(&self.unfinished);
        let mut bytes = &mut intake.bytes[..end];
        if !self.greeted
            && let Some(header) = bytes.first_chunk()
        {
            self.greeted = true;
            received.greeting = Some(header == frame::PROTOCOL_HEADER || header == PROTOCOL_HEADER_0_9);
            let header_bytes = header.len();
            bytes.copy_within(header_bytes.., 0);
            bytes = &mut bytes[..end - header_bytes];
        }
        intake.used = if self.greeted { self.splitter.split(bytes, &mut intake.commands) } else { 0 };
        self.unfinished = bytes[intake.used..].to_vec();
        Ok(received)
    }
}

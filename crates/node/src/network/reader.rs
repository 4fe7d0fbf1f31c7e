//! The reading half of a connection: from its socket to commands.
//!
//! All connections of a thread read into one buffer, so an idle one has none. A connection keeps only the start
//! of an unfinished frame.

use std::io::{self, Read};

use leveret_amqp091::{Commands, Limits, Splitter, frame};

pub(super) const READ_BYTES: usize = 256 << 10;
pub(super) const SMALLEST_READ_BYTES: usize = 4 << 10;

/// Bytes, and the commands that point into them.
#[derive(Debug, Default)]
pub(super) struct ReadBuffer {
    bytes: Vec<u8>,
    commands: Commands,
}

impl ReadBuffer {
    pub fn commands(&self) -> &Commands {
        &self.commands
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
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
pub(super) struct Reader {
    pub splitter: Splitter,
    unfinished: Vec<u8>,
    greeted: bool,
}

impl Reader {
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

    /// Reads once, and leaves the commands in `buffer`.
    pub fn read(
        &mut self,
        socket: &mut impl Read,
        buffer: &mut ReadBuffer,
        max_bytes: usize,
    ) -> io::Result<Received> {
        let (kept, max_bytes) = (self.unfinished.len(), max_bytes.min(READ_BYTES));
        if buffer.bytes.len() < kept + READ_BYTES {
            buffer.bytes = vec![0; kept + 2 * READ_BYTES];
        }
        buffer.commands.clear();
        let count = socket.read(&mut buffer.bytes[kept..kept + max_bytes])?;
        let mut received = Received { bytes: count, more: count == max_bytes, greeting: None };
        let end = kept + count;

        // A large frame that trickles in is not copied to and fro for each piece.
        if self.greeted && frame::announced_size(&self.unfinished).is_some_and(|size| end < size) {
            self.unfinished.extend_from_slice(&buffer.bytes[kept..end]);
            return Ok(received);
        }
        buffer.bytes[..kept].copy_from_slice(&self.unfinished);
        let mut bytes = &mut buffer.bytes[..end];
        if !self.greeted
            && let Some(header) = bytes.first_chunk()
        {
            self.greeted = true;
            received.greeting =
                Some(header == frame::PROTOCOL_HEADER || header == frame::PROTOCOL_HEADER_0_9);
            let header_bytes = header.len();
            bytes.copy_within(header_bytes.., 0);
            bytes = &mut bytes[..end - header_bytes];
        }
        let used = if self.greeted { self.splitter.split(bytes, &mut buffer.commands) } else { 0 };
        self.unfinished = bytes[used..].to_vec();
        Ok(received)
    }
}

//! The reading half of a connection: from its socket to the bytes that its protocol decodes.
//!
//! All connections of a thread read into one buffer, so an idle one has none. A connection keeps only the start
//! of an unfinished frame.

use std::io::{self, Read};

pub(super) const READ_BYTES: usize = 256 << 10;
pub(super) const SMALLEST_READ_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub(super) struct ReadBuffer {
    /// It has room for a read behind the start of a frame, if that start is no longer than a read.
    bytes: Vec<u8>,
    filled: usize,
    /// A larger frame, in the buffer in which its connection has gathered it.
    gathered: Vec<u8>,
}

impl Default for ReadBuffer {
    fn default() -> Self {
        Self { bytes: vec![0; 2 * READ_BYTES], filled: 0, gathered: Vec::new() }
    }
}

impl ReadBuffer {
    /// What there is to decode after a read. It may be nothing.
    pub fn input(&self) -> &[u8] {
        if self.gathered.is_empty() { &self.bytes[..self.filled] } else { &self.gathered }
    }

    pub fn clear(&mut self) {
        (self.filled, self.gathered) = (0, Vec::new());
    }
}

#[derive(Debug, Default)]
pub(super) struct Received {
    /// Zero at the end of the stream.
    pub bytes: usize,
    /// Whether the socket may hold more.
    pub more: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reader {
    unfinished: Vec<u8>,
    is_abandoned: bool,
}

impl Reader {
    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    pub fn held_bytes(&self) -> usize {
        self.unfinished.capacity()
    }

    /// Drops what it holds. Later reads give no input.
    pub fn abandon(&mut self) {
        *self = Self { unfinished: Vec::new(), is_abandoned: true };
    }

    /// Reads once into the empty `buffer`. Call [`Self::keep`] after decoding that.
    /// `awaited_bytes` is the size of the unfinished frame.
    pub fn read(
        &mut self,
        socket: &mut impl Read,
        buffer: &mut ReadBuffer,
        max_bytes: usize,
        awaited_bytes: Option<usize>,
    ) -> io::Result<Received> {
        let (kept, max_bytes) = (self.unfinished.len(), max_bytes.min(READ_BYTES));
        let start = if kept <= READ_BYTES { kept } else { 0 };
        let count = socket.read(&mut buffer.bytes[start..start + max_bytes])?;
        // A frame that trickles in is not copied to and fro for each piece.
        let is_unfinished = awaited_bytes.is_some_and(|size| kept + count < size);
        let max_copied_bytes = if awaited_bytes.is_some() { READ_BYTES } else { SMALLEST_READ_BYTES };
        if count == 0 || self.is_abandoned {
            // There is nothing to decode.
        } else if is_unfinished || kept > max_copied_bytes {
            self.unfinished.extend_from_slice(&buffer.bytes[start..start + count]);
            if !is_unfinished {
                buffer.gathered = std::mem::take(&mut self.unfinished);
            }
        } else {
            buffer.bytes[..kept].copy_from_slice(&self.unfinished);
            buffer.filled = kept + count;
        }
        Ok(Received { bytes: count, more: count == max_bytes })
    }

    /// Keeps what the protocol has not used of the buffer's input, if it has any.
    pub fn keep(&mut self, buffer: &mut ReadBuffer, used_bytes: usize) {
        if used_bytes == 0 && !buffer.gathered.is_empty() {
            self.unfinished = std::mem::take(&mut buffer.gathered);
        } else if !buffer.input().is_empty() {
            self.unfinished = buffer.input()[used_bytes..].to_vec();
        }
    }
}

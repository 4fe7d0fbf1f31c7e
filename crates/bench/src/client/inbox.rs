//! The bytes that have come from a broker. Events borrow from them, so a body is not copied.

use std::io::{self, Read};
use std::ops::Range;

/// Unless one frame is larger.
const LARGEST_BUFFER: usize = 512 << 10;

pub struct Inbox {
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl Inbox {
    /// Starts small, since there may be thousands of idle ones.
    pub fn new() -> Self {
        Self { buffer: vec![0; 4096], unread: 0..0 }
    }

    pub fn read_from(&mut self, mut source: impl Read) -> io::Result<usize> {
        let may_grow = self.buffer.len() < LARGEST_BUFFER || self.unread.start == 0;
        if self.unread.end == self.buffer.len() && may_grow {
            self.buffer.resize(self.buffer.len() * 2, 0);
        }
        self.move_unread_to_front();
        let count = source.read(&mut self.buffer[self.unread.end..])?;
        self.unread.end += count;
        Ok(count)
    }

    /// Whether what has come is a TLS alert, which a port for TLS answers plain text with.
    pub fn has_tls_alert(&self) -> bool {
        self.buffer[self.unread.clone()].starts_with(&[21, 3])
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.buffer.len() - self.unread.end < bytes.len() {
            self.move_unread_to_front();
            self.buffer.resize(self.buffer.len().max(self.unread.end + bytes.len()), 0);
        }
        self.buffer[self.unread.end..][..bytes.len()].copy_from_slice(bytes);
        self.unread.end += bytes.len();
    }

    fn move_unread_to_front(&mut self) {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
    }

    #[inline(always)]
    pub fn unread(&mut self) -> Unread<'_> {
        Unread { filled: &self.buffer[..self.unread.end], start: &mut self.unread.start }
    }
}

/// A decoder's view of an inbox. What it takes stays valid until the next read.
pub struct Unread<'a> {
    filled: &'a [u8],
    start: &'a mut usize,
}

impl<'a> Unread<'a> {
    #[inline(always)]
    pub fn bytes(&self) -> &'a [u8] {
        &self.filled[*self.start..]
    }

    #[inline(always)]
    pub fn advance(&mut self, count: usize) {
        *self.start += count;
    }
}

//! The writing half of a connection: frames, until the socket takes them.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};

use bytes::{Buf, Bytes};
use leveret_model::Outbound;

const SLICES_PER_WRITE: usize = 128;
/// Buffers within these sizes are used again. Smaller ones are quick to allocate.
const REUSED_BYTES: std::ops::Range<usize> = 16 << 10..1 << 20;
const MAX_SPARES: usize = 16;

/// The frames for one group of events.
#[derive(Debug)]
pub(super) struct Encoded {
    pub frames: Outbound,
    /// What the events count for in the engine's output window.
    pub event_bytes: usize,
    /// What the frames take beyond that, if the protocol wants it counted.
    pub uncounted_bytes: usize,
}

/// A thread's spare buffers.
#[derive(Debug, Default)]
pub(super) struct BufferPool(Vec<Outbound>);

impl BufferPool {
    /// A small group never gets a large buffer, which a full socket could keep for long.
    pub fn take(&mut self, bytes: usize) -> Outbound {
        if bytes < REUSED_BYTES.start {
            Outbound::with_capacity(bytes)
        } else {
            self.0.pop().unwrap_or_default()
        }
    }

    pub fn put(&mut self, mut buffer: Outbound) {
        if self.0.len() < MAX_SPARES && REUSED_BYTES.contains(&buffer.capacity()) {
            buffer.clear();
            self.0.push(buffer);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    /// Bytes that the engine does not know of, such as a heartbeat. They go first.
    own: Bytes,
    groups: VecDeque<Encoded>,
    /// How much of the first group has been written.
    offset: usize,
    uncounted_bytes: usize,
}

impl Writer {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.groups.is_empty()
    }

    pub fn uncounted_bytes(&self) -> usize {
        self.uncounted_bytes
    }

    pub fn push(&mut self, group: Encoded) {
        self.uncounted_bytes += group.uncounted_bytes;
        self.groups.push_back(group);
    }

    pub fn push_own(&mut self, bytes: Bytes) {
        assert!(self.is_empty(), "these bytes would split a frame");
        self.own = bytes;
    }

    /// Writes until nothing is left or the socket fails or is full. Gives `sent` each group that is written.
    pub fn flush(&mut self, socket: &mut impl Write, mut sent: impl FnMut(Encoded)) -> io::Result<()> {
        loop {
            while let Some(group) = self.groups.pop_front_if(|group| group.frames.len() <= self.offset) {
                self.offset -= group.frames.len();
                self.uncounted_bytes -= group.uncounted_bytes;
                sent(group);
            }
            if self.is_empty() {
                // An idle connection holds no memory.
                *self = Self::default();
                return Ok(());
            }
            let mut slices = [IoSlice::new(&self.own); SLICES_PER_WRITE];
            let skips = std::iter::once(self.offset).chain(std::iter::repeat(0));
            let pending = self.groups.iter().zip(skips).flat_map(|(group, skip)| group.frames.slices(skip));
            let count = slices[1..].iter_mut().zip(pending).map(|(slot, slice)| *slot = slice).count();
            let written = match socket.write_vectored(&slices[usize::from(self.own.is_empty())..=count]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                written => written?,
            };
            let own_written = written.min(self.own.len());
            self.own.advance(own_written);
            self.offset += written - own_written;
        }
    }
}

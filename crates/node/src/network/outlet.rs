//! The writing half of a connection: what has passed the gate, until the socket takes it.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};

use leveret_amqp091::Outbound;

const SLICES_PER_WRITE: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Outlet {
    /// Bytes that the core does not know of, such as a heartbeat. They go first.
    own: &'static [u8],
    parcels: VecDeque<Outbound>,
    /// How much of the first parcel has been written.
    offset: usize,
}

impl Outlet {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.parcels.is_empty()
    }

    pub fn push(&mut self, parcel: Outbound) {
        self.parcels.push_back(parcel);
    }

    pub fn push_own(&mut self, bytes: &'static [u8]) {
        assert!(self.is_empty(), "these bytes would split a frame");
        self.own = bytes;
    }

    /// Writes until nothing is left or the socket fails or is full. Gives `sent` each parcel that is through.
    pub fn flush(&mut self, socket: &mut impl Write, mut sent: impl FnMut(Outbound)) -> io::Result<()> {
        while !self.is_empty() {
            let mut slices = [IoSlice::new(self.own); SLICES_PER_WRITE];
            let skips = std::iter::once(self.offset).chain(std::iter::repeat(0));
            let pending = self.parcels.iter().zip(skips).flat_map(|(parcel, skip)| parcel.slices(skip));
            let count = slices[1..].iter_mut().zip(pending).map(|(slot, slice)| *slot = slice).count();
            let written = match socket.write_vectored(&slices[usize::from(self.own.is_empty())..=count]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                written => written?,
            };
            let own_written = written.min(self.own.len());
            self.own = &self.own[own_written..];
            self.offset += written - own_written;
            while let Some(parcel) = self.parcels.pop_front_if(|parcel| parcel.len() <= self.offset) {
                self.offset -= parcel.len();
                sent(parcel);
            }
        }
        Ok(())
    }
}

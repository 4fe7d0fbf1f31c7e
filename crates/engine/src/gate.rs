//! The gate: all output to clients waits here until the batch that it is stamped with is durable.
//!
//! A connection's output leaves in order, so nothing overtakes a reply that is waiting for a sync.

use std::collections::VecDeque;

use leveret_amqp091::Outbound;

use crate::ids::{BatchNumber, ConnectionId};

/// Deliveries to a connection pause while it has this much output that its socket has not taken.
const WINDOW_BYTES: usize = 2 << 20;
/// While all connections together have this much, each gets only the small window.
const CROWDED_BYTES: usize = 16 << 20;
const SMALL_WINDOW_BYTES: usize = 16 << 10;
const PARCEL_BYTES: usize = 240 << 10;
const SPARE_PARCELS: usize = 16;

/// What the owner of a connection's socket is to do.
#[derive(Debug)]
pub enum Output {
    /// Write these bytes, and report them with `Broker::sent`.
    Send(Outbound),
    Tuned {
        frame_max: u32,
        heartbeat_seconds: u16,
    },
    /// Offer the commands that `Broker::handle` left over again.
    Resume,
    /// Throw away its input, and close the socket as soon as it is full. `Close` follows.
    Shed,
    /// The client has asked to close, and should be the first to close its socket. `Close` follows.
    ClientCloses,
    /// Close the socket after what was sent, and call `Broker::disconnect`.
    Close,
}

/// One connection's side of the gate.
#[derive(Debug)]
pub(crate) struct Outbox {
    connection: ConnectionId,
    /// With rising stamps.
    parcels: VecDeque<(BatchNumber, Outbound)>,
    unsent_bytes: usize,
    closes: bool,
    listed: bool,
}

impl Outbox {
    pub fn new(connection: ConnectionId) -> Self {
        Self { connection, parcels: VecDeque::new(), unsent_bytes: 0, closes: false, listed: false }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }
}

#[derive(Debug, Default)]
pub(crate) struct Gate {
    /// The connections that have something in their outbox.
    waiting: Vec<ConnectionId>,
    spares: Vec<Outbound>,
    unsent_bytes: usize,
}

impl Gate {
    #[inline]
    pub fn write(&mut self, outbox: &mut Outbox, stamp: BatchNumber, write: impl FnOnce(&mut Outbound)) {
        let newest = outbox.parcels.back().map(|(stamp, parcel)| (*stamp, parcel.len()));
        if newest.is_none_or(|(newest, bytes)| newest < stamp || bytes >= PARCEL_BYTES) {
            let stamp = newest.map_or(stamp, |(newest, _)| newest.max(stamp));
            outbox.parcels.push_back((stamp, self.spares.pop().unwrap_or_default()));
            self.list(outbox);
        }
        let (_, parcel) = outbox.parcels.back_mut().expect("there is a parcel by now");
        let before = parcel.len();
        write(parcel);
        let added = parcel.len() - before;
        outbox.unsent_bytes += added;
        self.unsent_bytes += added;
    }

    /// Has the socket closed once all that is in the outbox has left.
    pub fn close(&mut self, outbox: &mut Outbox) {
        outbox.closes = true;
        self.list(outbox);
    }

    fn list(&mut self, outbox: &mut Outbox) {
        if !std::mem::replace(&mut outbox.listed, true) {
            self.waiting.push(outbox.connection);
        }
    }

    #[inline]
    pub fn has_room(&self, outbox: &Outbox) -> bool {
        outbox.unsent_bytes
            < if self.unsent_bytes < CROWDED_BYTES { WINDOW_BYTES } else { SMALL_WINDOW_BYTES }
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub fn holds_output(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Keeps the connections for which `release` says that something is left.
    pub fn retain_waiting(&mut self, release: impl FnMut(&ConnectionId) -> bool) {
        self.waiting.retain(release);
    }

    /// Lets out what is durable. Returns whether anything is left.
    pub fn release(outbox: &mut Outbox, durable: BatchNumber, mut emit: impl FnMut(Output)) -> bool {
        while let Some((_, parcel)) = outbox.parcels.pop_front_if(|(stamp, _)| *stamp <= durable) {
            emit(Output::Send(parcel));
        }
        outbox.listed = !outbox.parcels.is_empty();
        if !outbox.listed && std::mem::take(&mut outbox.closes) {
            emit(Output::Close);
        }
        outbox.listed
    }

    pub fn sent(&mut self, outbox: &mut Outbox, mut parcel: Outbound) {
        outbox.unsent_bytes -= parcel.len();
        self.unsent_bytes -= parcel.len();
        if self.spares.len() < SPARE_PARCELS && parcel.capacity() <= 2 * PARCEL_BYTES {
            parcel.clear();
            self.spares.push(parcel);
        }
    }

    pub fn forget(&mut self, outbox: Outbox) {
        self.unsent_bytes -= outbox.unsent_bytes;
    }
}

//! One client's socket, and what its thread knows about it.

use std::io::{self, Write};

use leveret_amqp091::{Limits, Outbound, frame};
use leveret_engine::Time;

use super::inlet::{Inlet, Intake, Received};
use super::outlet::Outlet;
use super::transport::Transport;

/// A client is dead after this many heartbeat intervals of silence.
const MISSED_HEARTBEATS: u64 = 2;

#[derive(Debug)]
pub(super) struct Link {
    pub transport: Transport,
    pub inlet: Inlet,
    pub outlet: Outlet,
    /// Commands that the core has made wait. Nothing more is read until they are done.
    pub parked: Option<Box<Intake>>,
    /// Readiness is reported only when it changes, so it is remembered until a call finds it gone.
    pub readable: bool,
    pub writable: bool,
    /// The client has closed its side, perhaps with commands still unread.
    pub hung_up: bool,
    /// It is in its thread's queue of links to read.
    pub queued: bool,
    /// What it sends is thrown away, so that closing the socket does not reset it and destroy the
    /// last frames before the client has read them.
    pub closing: bool,
    /// The client has asked to close, so the writing half stays open for now. Go's client reports an
    /// error if the end of the stream arrives before it has handled `close-ok`.
    pub awaits_hang_up: bool,
    /// It is closing because it opened with another protocol, which the core does not know.
    pub is_foreign: bool,
    /// It is closing for the memory that it holds, so nothing waits for it to read.
    pub is_shed: bool,
    pub timer: Option<Time>,
    pub heartbeat_ms: u64,
    last_heard: Time,
    wrote_since_beat: bool,
    /// The input that the core was last told of.
    reported_bytes: usize,
    /// For how many sweeps in a row the socket has been full.
    pub sweeps_full: u32,
}

impl Link {
    pub fn new(transport: Transport, limits: Limits, now: Time) -> Self {
        Self {
            transport,
            inlet: Inlet::new(limits),
            outlet: Outlet::default(),
            parked: None,
            readable: false,
            writable: true,
            hung_up: false,
            queued: false,
            closing: false,
            awaits_hang_up: false,
            is_foreign: false,
            is_shed: false,
            timer: None,
            heartbeat_ms: 0,
            last_heard: now,
            wrote_since_beat: false,
            reported_bytes: 0,
            sweeps_full: 0,
        }
    }

    pub fn drop_input(&mut self) {
        self.parked = None;
        self.inlet.abandon();
    }

    /// The input that it holds, unless that is none and the core knows so.
    pub fn input_to_report(&mut self) -> Option<usize> {
        let parked_bytes = self.parked.as_ref().map_or(0, |parked| parked.held_bytes());
        let bytes = self.transport.held_bytes() + self.inlet.held_bytes() + parked_bytes;
        (std::mem::replace(&mut self.reported_bytes, bytes) > 0 || bytes > 0).then_some(bytes)
    }

    /// Returns `None` if there was nothing to read.
    pub fn read(&mut self, intake: &mut Intake, max_bytes: usize, now: Time) -> io::Result<Option<Received>> {
        let max_bytes = max_bytes + self.transport.gap_bytes();
        let received = self.inlet.read(&mut self.transport, intake, max_bytes);
        // TLS may have an answer of its own.
        if self.writable && self.transport.has_unsent() {
            let sent = self.transport.flush();
            self.note_write(sent)?;
        }
        match received {
            Ok(received) => {
                self.last_heard = now;
                self.readable = received.more || self.hung_up || self.transport.has_more();
                Ok(Some(received))
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.readable = false;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn flush(&mut self, sent: impl FnMut(Outbound)) -> io::Result<()> {
        if self.writable && (!self.outlet.is_empty() || self.transport.has_unsent()) {
            self.wrote_since_beat = true;
            let flushed = self.outlet.flush(&mut self.transport, sent).and_then(|()| self.transport.flush());
            self.note_write(flushed)?;
        }
        if self.closing && !self.awaits_hang_up && self.outlet.is_empty() {
            let finished = self.transport.finish();
            self.note_write(finished)?;
        }
        Ok(())
    }

    fn note_write(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable = false,
            other => other?,
        }
        Ok(())
    }

    /// Called twice in each heartbeat interval. Fails if the client has been silent too long.
    pub fn beat(&mut self, now: Time) -> io::Result<()> {
        // It cannot be heard while it is not being read.
        if self.parked.is_some() || self.readable {
            self.last_heard = now;
        }
        if now > self.last_heard.plus_ms(MISSED_HEARTBEATS * self.heartbeat_ms) {
            let seconds = self.heartbeat_ms / 1000;
            return Err(io::Error::other(format!("missed heartbeats from the client, timeout: {seconds}s")));
        }
        if !self.wrote_since_beat && self.outlet.is_empty() {
            self.outlet.push_own(frame::HEARTBEAT);
            self.flush(drop)?;
        }
        self.wrote_since_beat = false;
        Ok(())
    }
}

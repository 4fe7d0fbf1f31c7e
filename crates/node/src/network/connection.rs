//! One client's socket, and what its thread knows about it.

use std::io::{self, Write};

use leveret_model::{Events, Flow, Time};

use super::protocol::{ClientProtocol, Decoded, Scratch};
use super::reader::{ReadBuffer, Reader, Received};
use super::transport::Transport;
use super::writer::{BufferPool, Encoded, Writer};

/// A client is dead after this many heartbeat intervals of silence.
const MISSED_HEARTBEATS: u64 = 2;

#[derive(Debug)]
pub(super) struct Connection {
    pub transport: Transport,
    pub protocol: Box<dyn ClientProtocol>,
    /// The protocol has been given some input.
    has_spoken: bool,
    reader: Reader,
    pub writer: Writer,
    /// It is read only while this is `Open`.
    pub flow: Flow,
    /// Readiness is reported only when it changes, so it is remembered until a call finds it gone.
    pub readable: bool,
    pub writable: bool,
    /// The client has closed its side, perhaps with commands still unread.
    pub hung_up: bool,
    /// It is in its thread's queue of connections to read.
    pub queued: bool,
    /// What it sends is thrown away, so that closing the socket does not reset it and destroy the
    /// last frames before the client has read them.
    pub closing: bool,
    /// The client has asked to close, so the writing half stays open for now. Go's client reports an
    /// error if the end of the stream arrives before it has handled `close-ok`.
    pub awaits_hang_up: bool,
    /// Set if it is closing because it opened with another protocol, which the engine does not know.
    pub foreign_cause: Option<&'static str>,
    /// It is closing for the memory that it holds, so nothing waits for it to read.
    pub is_shed: bool,
    pub timer: Option<Time>,
    last_heard: Time,
    wrote_since_beat: bool,
    /// The input that the engine was last told of.
    reported_bytes: usize,
    /// What has been read since requests last went to the engine.
    pub unsubmitted_bytes: usize,
    /// For how many sweeps in a row the socket has been full.
    pub sweeps_full: u32,
}

impl Connection {
    pub fn new(transport: Transport, protocol: Box<dyn ClientProtocol>, now: Time) -> Self {
        Self {
            transport,
            protocol,
            has_spoken: false,
            reader: Reader::default(),
            writer: Writer::default(),
            flow: Flow::Open,
            readable: false,
            writable: true,
            hung_up: false,
            queued: false,
            closing: false,
            awaits_hang_up: false,
            foreign_cause: None,
            is_shed: false,
            timer: None,
            unsubmitted_bytes: 0,
            last_heard: now,
            wrote_since_beat: false,
            reported_bytes: 0,
            sweeps_full: 0,
        }
    }

    pub fn heartbeat_ms(&self) -> u64 {
        u64::from(self.protocol.heartbeat_seconds()) * 1000
    }

    /// `input` is what a read has left in the buffer. `now` is the engine's time.
    pub fn decode<'a>(&mut self, input: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        if input.is_empty() {
            return Decoded::Inputs { used_bytes: 0, inputs: Vec::new() };
        }
        if !std::mem::replace(&mut self.has_spoken, true)
            && let Some(details) = self.transport.tls_details()
        {
            self.protocol.set_tls(details, self.transport.server_name());
        }
        let decoded = self.protocol.decode(input, scratch, now);
        if let Decoded::Inputs { used_bytes, .. } = decoded {
            self.reader.keep(&input[used_bytes..]);
        }
        decoded
    }

    /// Encodes the events for the socket, and empties their list.
    pub fn encode(&mut self, group: &mut Events, pool: &mut BufferPool) {
        let mut frames = pool.take(group.bytes);
        let uncounted_bytes = self.protocol.encode(&group.events, group.bytes, &mut frames);
        group.events.clear();
        self.writer.push(Encoded { frames, event_bytes: group.bytes, uncounted_bytes });
    }

    pub fn drop_input(&mut self) {
        self.flow = Flow::Open;
        self.reader.abandon();
        self.protocol.abandon_input();
    }

    /// Its input, and the output that the engine does not count itself.
    fn held_bytes(&self) -> usize {
        let input_bytes = self.transport.held_bytes() + self.reader.held_bytes() + self.protocol.held_bytes();
        input_bytes + self.writer.uncounted_bytes()
    }

    /// What it holds, unless that is nothing and the engine knows so.
    pub fn input_to_report(&mut self) -> Option<usize> {
        let bytes = self.held_bytes();
        (std::mem::replace(&mut self.reported_bytes, bytes) > 0 || bytes > 0).then_some(bytes)
    }

    /// What it holds, if that has changed. A report also counts as a sign of life, so output must not always cause one.
    pub fn change_to_report(&mut self) -> Option<usize> {
        let bytes = self.held_bytes();
        (std::mem::replace(&mut self.reported_bytes, bytes) != bytes).then_some(bytes)
    }

    /// Returns `None` if there was nothing to read.
    pub fn read(
        &mut self,
        buffer: &mut ReadBuffer,
        max_bytes: usize,
        now: Time,
    ) -> io::Result<Option<Received>> {
        let max_bytes = max_bytes + self.transport.gap_bytes();
        let awaited_bytes = self.protocol.awaited_bytes(self.reader.unfinished());
        let received = self.reader.read(&mut self.transport, buffer, max_bytes, awaited_bytes);
        // TLS may have an answer of its own.
        if self.writable && self.transport.has_unsent() {
            let sent = self.transport.flush();
            self.note_write(sent)?;
        }
        match received {
            Ok(received) => {
                self.last_heard = now;
                self.unsubmitted_bytes += received.bytes;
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

    pub fn flush(&mut self, sent: impl FnMut(Encoded)) -> io::Result<()> {
        if self.writable && (!self.writer.is_empty() || self.transport.has_unsent()) {
            self.wrote_since_beat = true;
            let flushed = self.writer.flush(&mut self.transport, sent).and_then(|()| self.transport.flush());
            self.note_write(flushed)?;
        }
        if self.closing && !self.awaits_hang_up && self.writer.is_empty() {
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
        if self.flow != Flow::Open || self.readable {
            self.last_heard = now;
        }
        if now > self.last_heard.plus_ms(MISSED_HEARTBEATS * self.heartbeat_ms()) {
            let seconds = self.heartbeat_ms() / 1000;
            return Err(io::Error::other(format!("missed heartbeats from the client, timeout: {seconds}s")));
        }
        if !self.wrote_since_beat && self.writer.is_empty() {
            self.writer.push_own(self.protocol.heartbeat_frame());
            self.flush(drop)?;
        }
        self.wrote_since_beat = false;
        Ok(())
    }
}

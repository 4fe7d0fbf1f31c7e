//! One client's socket, and what its thread knows about it.

use std::io::{self, Write};

use std::sync::Arc;

use leveret_amqp091::{self as amqp091, frame};
use leveret_engine::prefetch;
use leveret_model::{Event, Events, Flow, Input, Time};

use super::reader::{ReadBuffer, Reader, Received};
use super::transport::Transport;
use super::writer::{BufferPool, Encoded, Writer};

/// A client is dead after this many heartbeat intervals of silence.
const MISSED_HEARTBEATS: u64 = 2;

#[derive(Debug)]
pub(super) struct Connection {
    pub transport: Transport,
    protocol: amqp091::Connection,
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
    /// It is closing because it opened with another protocol, which the engine does not know.
    pub is_foreign: bool,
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
    pub fn new(transport: Transport, settings: &Arc<amqp091::Settings>, now: Time) -> Self {
        Self {
            transport,
            protocol: amqp091::Connection::new(Arc::clone(settings)),
            reader: Reader::new(settings.limits()),
            writer: Writer::default(),
            flow: Flow::Open,
            readable: false,
            writable: true,
            hung_up: false,
            queued: false,
            closing: false,
            awaits_hang_up: false,
            is_foreign: false,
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
        u64::from(self.protocol.negotiated().heartbeat_seconds) * 1000
    }

    /// The engine's inputs for what has just been read into `buffer`. `now` is the engine's time.
    pub fn inputs<'a>(&mut self, buffer: &'a ReadBuffer, has_greeted: bool, now: Time) -> Vec<Input<'a>> {
        let greeting = has_greeted.then(|| self.protocol.greet(self.transport.tls_details()));
        let mut inputs = self.protocol.inputs(buffer.commands(), buffer.bytes(), now);
        if let Some(greeting) = greeting {
            inputs.insert(0, greeting.into());
        }
        self.reader.splitter.limits.frame_max = self.protocol.negotiated().frame_max;
        inputs
    }

    /// Encodes the events for the socket, and empties their list.
    pub fn encode(&mut self, group: &mut Events, pool: &mut BufferPool) {
        let mut frames = pool.take(group.bytes);
        // With thousands of consumers their tags have left the processor's cache, and are fetched together.
        for event in &group.events {
            if let Event::Deliver { consumer_tag: Some(tag), .. } = event {
                prefetch(&**tag);
            }
        }
        self.protocol.encode(&group.events, &mut frames);
        group.events.clear();
        self.writer.push(Encoded { frames, event_bytes: group.bytes });
    }

    pub fn is_closed_by_client(&self) -> bool {
        self.protocol.is_closed_by_client()
    }

    pub fn drop_input(&mut self) {
        self.flow = Flow::Open;
        self.reader.abandon();
    }

    /// The input that it holds, unless that is none and the engine knows so.
    pub fn input_to_report(&mut self) -> Option<usize> {
        let bytes = self.transport.held_bytes() + self.reader.held_bytes();
        (std::mem::replace(&mut self.reported_bytes, bytes) > 0 || bytes > 0).then_some(bytes)
    }

    /// Returns `None` if there was nothing to read.
    pub fn read(
        &mut self,
        buffer: &mut ReadBuffer,
        max_bytes: usize,
        now: Time,
    ) -> io::Result<Option<Received>> {
        let max_bytes = max_bytes + self.transport.gap_bytes();
        let received = self.reader.read(&mut self.transport, buffer, max_bytes);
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
            self.writer.push_own(frame::HEARTBEAT);
            self.flush(drop)?;
        }
        self.wrote_since_beat = false;
        Ok(())
    }
}

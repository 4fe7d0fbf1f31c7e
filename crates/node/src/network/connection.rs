//! One client's socket, and what its thread knows about it.

use std::io::{self, Write};

use leveret_model::{Events, Flow, Heartbeats, Time};

use super::protocol::{ClientProtocol, Decoded, Recognized, Scratch};
use super::reader::{ReadBuffer, Reader, Received};
use super::transport::Transport;
use super::writer::{BufferPool, Encoded, Writer};

/// However often a client asks for heartbeats, its timer does not fire more often than this.
const SHORTEST_BEAT_MS: u64 = 25;

#[derive(Debug)]
pub(super) struct Connection {
    pub transport: Transport,
    pub protocol: Box<dyn ClientProtocol>,
    /// The protocol has been given some input.
    pub has_spoken: bool,
    pub reader: Reader,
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
    /// Whether its timer is set for sending heartbeats, and whether for awaiting them.
    beats: [bool; 2],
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
            beats: [false; 2],
            last_heard: now,
            wrote_since_beat: false,
            reported_bytes: 0,
            sweeps_full: 0,
        }
    }

    /// `input` is what a read has left in the buffer. `now` is the engine's time.
    pub fn decode<'a>(&mut self, input: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        if input.is_empty() {
            return Decoded::NOTHING;
        }
        if !self.has_spoken {
            match self.protocol.recognize(input) {
                Recognized::NotYet => return Decoded::NOTHING,
                Recognized::This => {}
                Recognized::Other(protocol) => self.protocol = protocol,
            }
            self.has_spoken = true;
            if let Some(details) = self.transport.tls_details() {
                self.protocol.set_tls(details, self.transport.server_name());
            }
        }
        self.protocol.decode(input, scratch, now)
    }

    pub fn has_follow_ups(&self) -> bool {
        !self.closing && !self.is_shed && self.protocol.has_follow_ups()
    }

    pub fn wants_input(&self) -> bool {
        self.closing || self.is_shed || self.protocol.wants_input()
    }

    /// Whether it has something for the engine, or may have.
    pub fn wants_turn(&self) -> bool {
        (self.readable && self.wants_input()) || self.has_follow_ups()
    }

    /// Encodes the events for the socket, and empties their list.
    pub fn encode(&mut self, group: &mut Events, now: Time, pool: &mut BufferPool) {
        let mut frames = pool.take(group.bytes);
        let uncounted_bytes = self.protocol.encode(&group.events, group.bytes, now, &mut frames);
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
        self.wrote_since_beat |= !self.writer.is_empty();
        self.write(sent)?;
        // A WebSocket's pong does not count as a heartbeat of the protocol within.
        if self.writer.is_empty() && self.protocol.has_own_output() {
            self.writer.push_own(self.protocol.take_own_output());
            self.write(drop)?;
        }
        if self.closing && !self.awaits_hang_up && self.writer.is_empty() {
            let finished = self.transport.finish();
            self.note_write(finished)?;
        }
        Ok(())
    }

    fn write(&mut self, sent: impl FnMut(Encoded)) -> io::Result<()> {
        if self.writable && (!self.writer.is_empty() || self.transport.has_unsent()) {
            let flushed = self.writer.flush(&mut self.transport, sent).and_then(|()| self.transport.flush());
            self.note_write(flushed)?;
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

    /// Returns the time until the first `beat`, if heartbeats have just been agreed or have changed.
    pub fn begin_heartbeats(&mut self, now: Time) -> Option<u64> {
        let Heartbeats { send_ms, timeout_ms, .. } = self.protocol.heartbeats();
        let beats = [send_ms > 0, timeout_ms > 0];
        if self.closing || std::mem::replace(&mut self.beats, beats) == beats {
            return None;
        }
        self.next_beat_ms(now)
    }

    /// It comes twice in each interval for sending, and when the client would have been silent too long.
    pub fn next_beat_ms(&self, now: Time) -> Option<u64> {
        let Heartbeats { send_ms, timeout_ms, .. } = self.protocol.heartbeats();
        let to_send = (send_ms > 0).then_some(send_ms / 2);
        let to_time_out =
            (timeout_ms > 0).then(|| timeout_ms.saturating_sub(now.0.saturating_sub(self.last_heard.0)) + 1);
        to_send.into_iter().chain(to_time_out).min().map(|delay_ms| delay_ms.max(SHORTEST_BEAT_MS))
    }

    pub fn is_silent_too_long(&mut self, now: Time) -> bool {
        // It cannot be heard while it is not being read.
        if self.flow != Flow::Open || self.readable || !self.wants_input() {
            self.last_heard = now;
        }
        let timeout_ms = self.protocol.heartbeats().timeout_ms;
        timeout_ms > 0 && now > self.last_heard.plus_ms(timeout_ms)
    }

    /// Sends a heartbeat, unless other output since the last call can stand for it.
    pub fn beat(&mut self) -> io::Result<()> {
        let Heartbeats { send_ms, is_frame_awaited, .. } = self.protocol.heartbeats();
        let is_due = !std::mem::take(&mut self.wrote_since_beat) || is_frame_awaited;
        if is_due && send_ms > 0 && self.writer.is_empty() {
            self.writer.push_own(self.protocol.heartbeat_frame());
            self.write(drop)?;
        }
        Ok(())
    }
}

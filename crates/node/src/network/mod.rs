//! A network thread: an event loop over its share of the connections.
//!
//! One turn reads each ready socket once and gives its requests to the backend, lets that work, and
//! then encodes and writes all that has passed the gate, one vectored write for each socket.

mod acceptor;
mod backend;
mod connection;
mod protocol;
mod proxy;
mod reader;
mod transport;
mod writer;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::num::NonZero;
use std::thread;
use std::time::Duration;

use foldhash::HashMap;
use leveret_config::Config;
use leveret_model::{ConnectionId, Flow, Output, Time};
use mio::{Events, Interest, Poll, Token, Waker};

use self::acceptor::Acceptor;
pub(crate) use self::acceptor::{Arrival, Ports};
pub(crate) use self::backend::{Backend, BackendState, Instructions, Mail, Mailboxes, News, Sleepers};
use self::connection::Connection;
pub(crate) use self::protocol::{Advertised, Service, WebService};
use self::protocol::{ClientProtocol, Decoded, Scratch};
use self::reader::{READ_BYTES, ReadBuffer, SMALLEST_READ_BYTES};
use self::transport::Transport;
use self::writer::{BufferPool, Encoded};
use crate::Error;
use crate::spin::AdaptiveSpin;

/// Beyond this the backend's lock is the limit, and more threads only wait for it.
const USUAL_MAX_THREADS: usize = 4;
const MAX_THREADS: usize = u64::BITS as usize;
const WAKER: Token = Token(usize::MAX);
const EVENTS_PER_TURN: usize = 1024;
/// After reading this much, a turn goes on to the engine's work, so that the journal can begin.
const BYTES_PER_TURN: usize = 256 << 10;
/// How long a closed connection has to read its last frames: as a rule, and when the broker stops.
const LINGER_MS: u64 = 10_000;
const STOP_LINGER_MS: u64 = 250;
/// How long a client that has asked to close has to close its socket before the broker does.
const HANG_UP_MS: u64 = 1000;
/// A socket that takes nothing for this many seconds is closed, if deliveries have waited as long for memory.
const SECONDS_FULL: u32 = 5;
const SWEEP_MS: u64 = 1000;

/// An event loop for each thread, and what wakes it.
pub(crate) fn polls_and_wakers(config: &Config) -> Result<(Vec<Poll>, Vec<Waker>), Error> {
    // Half of the processors, which leaves the rest to the disk's threads and the kernel.
    let usual = (thread::available_parallelism().map_or(1, NonZero::get) / 2).min(USUAL_MAX_THREADS);
    let pair = |_| Poll::new().and_then(|poll| Waker::new(poll.registry(), WAKER).map(|waker| (poll, waker)));
    let pairs = (0..config.network_threads.unwrap_or(usual).clamp(1, MAX_THREADS)).map(pair);
    pairs.collect::<io::Result<_>>().map_err(Error::system("create an event loop"))
}

pub(crate) struct Network<'a> {
    backend: &'a dyn Backend,
    poll: Poll,
    acceptor: Acceptor,
    state: BackendState,
    awaits_sync: bool,
    spin: AdaptiveSpin,
    now: Time,
    /// Boxed, since up to half of the table is empty.
    connections: HashMap<ConnectionId, Box<Connection>>,
    timers: BTreeSet<(Time, ConnectionId)>,
    /// When to look for clients that do not read. Set while some socket may be full.
    next_sweep: Option<Time>,
    buffer: ReadBuffer,
    scratch: Scratch,
    pool: BufferPool,
    read_bytes: usize,
    to_read: VecDeque<ConnectionId>,
    to_flush: Vec<ConnectionId>,
    mail: Vec<Mail>,
    news: News,
}

impl<'a> Network<'a> {
    pub fn new(backend: &'a dyn Backend, thread: usize, poll: Poll) -> Self {
        Self {
            backend,
            acceptor: Acceptor::default(),
            poll,
            pool: BufferPool::default(),
            state: BackendState::Running,
            awaits_sync: false,
            spin: AdaptiveSpin::default(),
            now: backend.clock().now(),
            connections: HashMap::default(),
            timers: BTreeSet::new(),
            next_sweep: None,
            buffer: ReadBuffer::default(),
            scratch: Scratch::default(),
            read_bytes: READ_BYTES,
            to_read: VecDeque::new(),
            to_flush: Vec::new(),
            mail: Vec::new(),
            news: News { thread, ..News::default() },
        }
    }

    pub fn run(mut self) -> Result<(), Error> {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        loop {
            self.read_ready();
            let mut wake_at = self.exchange();
            if !(self.mail.is_empty() && self.to_flush.is_empty()) {
                self.take_mail()?;
                self.flush();
                // Sockets have made room, which the engine may fill at once.
                wake_at = self.exchange();
            }
            if self.state == BackendState::Failed || (self.state == BackendState::Stopping && self.is_idle())
            {
                return Ok(());
            }
            let timeout =
                wake_at.map(|at| Duration::from_millis(at.0.saturating_sub(self.backend.clock().now().0)));
            match self.wait(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled.map_err(Error::system("wait for sockets"))?,
            }
            self.now = self.backend.clock().now();
            self.note(&events);
            self.fire_timers();
            if self.next_sweep.take_if(|at| *at <= self.now).is_some() {
                self.sweep();
            }
        }
    }

    fn wait(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let has_news = || self.poll.poll(events, Some(Duration::ZERO)).is_ok() && !events.is_empty();
        if self.awaits_sync && timeout != Some(Duration::ZERO) && self.spin.spin_until(has_news) {
            return Ok(());
        }
        self.poll.poll(events, timeout)
    }

    fn is_idle(&self) -> bool {
        self.connections.is_empty() && self.mail.is_empty()
    }

    /// Reports to the backend, lets it work, and collects this thread's mail. Returns when to go on if no
    /// socket has news.
    fn exchange(&mut self) -> Option<Time> {
        self.news.is_busy = !(self.to_read.is_empty() && self.to_flush.is_empty());
        let Instructions { state, read_bytes, awaits_sync, work_at } =
            self.backend.exchange(&mut self.news, &mut self.mail);
        (self.read_bytes, self.awaits_sync) =
            (read_bytes.clamp(SMALLEST_READ_BYTES, READ_BYTES), awaits_sync);
        let at_once = (self.news.is_busy || !self.mail.is_empty()).then_some(self.now);
        let deadlines = [
            at_once,
            self.timers.first().map(|(at, _)| *at),
            work_at,
            self.next_sweep,
            self.acceptor.wake_at(),
        ];
        let wake_at = deadlines.into_iter().flatten().min();
        if std::mem::replace(&mut self.state, state) == BackendState::Running
            && state != BackendState::Running
        {
            self.acceptor = Acceptor::default();
            let closing: Vec<_> = self
                .connections
                .iter()
                .filter(|(_, connection)| connection.closing)
                .map(|(id, _)| *id)
                .collect();
            closing.into_iter().for_each(|id| self.set_timer(id, STOP_LINGER_MS));
            return Some(self.now);
        }
        wake_at
    }

    fn note(&mut self, events: &Events) {
        for event in events {
            self.acceptor.note(event.token(), self.now);
            let id = ConnectionId(event.token().0 as u64);
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            connection.hung_up |= event.is_read_closed() || event.is_error();
            connection.readable |= event.is_readable() || connection.hung_up;
            if event.is_writable() && !std::mem::replace(&mut connection.writable, true) {
                connection.sweeps_full = 0;
                self.to_flush.push(id);
            }
            self.enqueue(id);
        }
        if self.acceptor.wake_at().is_some_and(|at| at <= self.now) {
            self.backend.admit(self.acceptor.accept(self.poll.registry(), self.now));
        }
    }

    /// Gives the connection a turn at reading, if it has something to read or follow-ups, and may.
    fn enqueue(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if connection.flow == Flow::Open {
            if !connection.queued && connection.wants_turn() {
                connection.queued = true;
                self.to_read.push_back(id);
            }
        } else if connection.hung_up && connection.flow == Flow::Blocked {
            // An alarm can last for hours. Any other wait is short, and its publishes are still taken.
            self.remove(id, Some("the client went away while it was blocked".into()));
        }
    }

    fn read_ready(&mut self) {
        let mut bytes = 0;
        for _ in 0..self.to_read.len() {
            let Some(id) = self.to_read.pop_front_if(|_| bytes < BYTES_PER_TURN) else { break };
            bytes += self.read(id);
            self.buffer.clear();
            self.scratch.clear();
            self.enqueue(id);
        }
    }

    /// Returns the number of bytes read.
    fn read(&mut self, id: ConnectionId) -> usize {
        let Some(connection) = self.connections.get_mut(&id) else { return 0 };
        connection.queued = false;
        if connection.flow != Flow::Open || !connection.wants_turn() {
            return 0;
        }
        let now = self.backend.clock().to_engine_time(self.backend.clock().now());
        // They take a turn of their own, and so come before any further input, and before its end.
        if connection.has_follow_ups() {
            let inputs = connection.protocol.take_follow_ups(&mut self.scratch, now);
            if !inputs.is_empty() {
                connection.flow = self.backend.submit(id, inputs, 0);
            }
            self.news.held.extend(connection.change_to_report().map(|bytes| (id, bytes)));
            return 0;
        }
        let received = match connection.read(&mut self.buffer, self.read_bytes, self.now) {
            Ok(None) => {
                self.news.held.extend(connection.input_to_report().map(|bytes| (id, bytes)));
                return 0;
            }
            Ok(Some(received)) if received.bytes > 0 => received,
            ended => {
                // Requests that wait are still carried out. The end of the stream is read again after them.
                if !connection.closing {
                    connection.flow = self.backend.end_input(id);
                }
                if connection.flow != Flow::Paused {
                    // HAProxy ends its health checks with a reset, which is no loss of a connection.
                    let is_fault = |error: &io::Error| {
                        connection.has_spoken || error.kind() != io::ErrorKind::ConnectionReset
                    };
                    let cause = ended.err().filter(is_fault).map(|error| error.to_string());
                    self.remove(id, cause);
                }
                return 0;
            }
        };
        let used_bytes = match connection.decode(self.buffer.input(), &mut self.scratch, now) {
            Decoded::Foreign { reply, cause } => {
                connection.writer.push_own(reply.into());
                connection.foreign_cause = Some(cause);
                self.close(id);
                return received.bytes;
            }
            Decoded::Inputs { used_bytes, inputs } => {
                if !inputs.is_empty() {
                    let wire_bytes = std::mem::take(&mut connection.unsubmitted_bytes);
                    connection.flow = self.backend.submit(id, inputs, wire_bytes);
                }
                used_bytes
            }
        };
        connection.reader.keep(&mut self.buffer, used_bytes);
        self.news.held.extend(connection.input_to_report().map(|bytes| (id, bytes)));
        self.to_flush.extend(connection.protocol.has_own_output().then_some(id));
        if let Some(delay_ms) = connection.begin_heartbeats(self.now) {
            self.set_timer(id, delay_ms);
        }
        received.bytes
    }

    fn take_mail(&mut self) -> Result<(), Error> {
        let mut mail = std::mem::take(&mut self.mail);
        for item in mail.drain(..) {
            match item {
                Mail::Listen(_) if self.state != BackendState::Running => {}
                Mail::Listen(ports) => {
                    self.acceptor
                        .replace(ports, self.poll.registry())
                        .map_err(Error::system("watch a listener"))?;
                }
                Mail::Adopt(id, transport, protocol) => self.adopt(id, transport, protocol),
                Mail::Output(id, output) => self.on_output(id, output),
            }
        }
        self.mail = mail;
        Ok(())
    }

    fn on_output(&mut self, id: ConnectionId, output: Output) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        match output {
            Output::Events(mut group) => {
                if connection.writer.is_empty() {
                    self.to_flush.push(id);
                }
                connection.encode(&mut group, self.backend.clock().to_engine_time(self.now), &mut self.pool);
                self.news.emptied.push(group.events);
                if connection.protocol.wants_close() && !connection.closing {
                    return self.close(id);
                }
                let wants_turn = !connection.queued && connection.wants_turn();
                if let Some(delay_ms) = connection.begin_heartbeats(self.now) {
                    self.set_timer(id, delay_ms);
                }
                if wants_turn {
                    self.enqueue(id);
                }
            }
            // Its input is being thrown away.
            Output::Flow(_) if connection.closing || connection.is_shed => {}
            Output::Flow(flow) => {
                connection.flow = flow;
                self.enqueue(id);
            }
            Output::Shed => {
                connection.is_shed = true;
                self.drop_input(id);
            }
            Output::Close => {
                connection.awaits_hang_up = connection.protocol.is_closed_by_client();
                self.close(id);
            }
        }
    }

    fn adopt(&mut self, id: ConnectionId, mut transport: Transport, protocol: Box<dyn ClientProtocol>) {
        let interests = Interest::READABLE | Interest::WRITABLE;
        match self.poll.registry().register(&mut transport.socket, Token(id.0 as usize), interests) {
            Ok(()) => {
                let timeout_ms = transport.handshake_timeout_ms();
                self.connections.insert(id, Box::new(Connection::new(transport, protocol, self.now)));
                timeout_ms.into_iter().for_each(|timeout_ms| self.set_timer(id, timeout_ms));
            }
            Err(error) => self.news.gone.push((id, Some(format!("cannot watch the socket: {error}")))),
        }
    }

    fn flush(&mut self) {
        let mut ids = std::mem::take(&mut self.to_flush);
        for id in ids.drain(..) {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            let sent = |Encoded { frames, event_bytes, .. }| {
                self.news.sent.push((id, event_bytes, frames.len()));
                self.pool.put(frames);
            };
            let flushed = connection.flush(sent);
            self.news.held.extend(connection.change_to_report().map(|bytes| (id, bytes)));
            if let Err(error) = flushed {
                self.remove(id, Some(error.to_string()));
            } else if connection.is_shed && (!connection.writable || connection.transport.held_bytes() > 0) {
                self.remove(id, None);
            } else if !connection.writable {
                self.next_sweep.get_or_insert(self.now.plus_ms(SWEEP_MS));
            }
        }
        self.to_flush = ids;
    }

    /// Closes the sockets that have long been full, if their output keeps others from getting theirs.
    fn sweep(&mut self) {
        let mut stuck = Vec::new();
        for (&id, connection) in self.connections.iter_mut().filter(|(_, connection)| !connection.writable) {
            self.next_sweep = Some(self.now.plus_ms(SWEEP_MS));
            connection.sweeps_full += 1;
            stuck.extend((connection.sweeps_full > SECONDS_FULL).then_some(id));
        }
        if !stuck.is_empty() && self.backend.output_wait_ms() >= u64::from(SECONDS_FULL) * SWEEP_MS {
            let cause = format!("the client has not read for {SECONDS_FULL} s, and client_memory is short");
            stuck.into_iter().for_each(|id| self.remove(id, Some(cause.clone())));
        }
    }

    fn drop_input(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.drop_input();
        self.news.held.extend(connection.input_to_report().map(|bytes| (id, bytes)));
        self.to_flush.push(id);
        self.enqueue(id);
    }

    fn close(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if !std::mem::replace(&mut connection.closing, true) {
            connection.protocol.close();
        }
        let delay_ms = match self.state {
            BackendState::Running if connection.awaits_hang_up => HANG_UP_MS,
            BackendState::Running => LINGER_MS,
            _ => STOP_LINGER_MS,
        };
        self.drop_input(id);
        self.set_timer(id, delay_ms);
    }

    fn remove(&mut self, id: ConnectionId, cause: Option<String>) {
        let Some(connection) = self.connections.remove(&id) else { return };
        if let Some(at) = connection.timer {
            self.timers.remove(&(at, id));
        }
        self.news.gone.push((id, connection.foreign_cause.map(String::from).or(cause)));
    }

    fn set_timer(&mut self, id: ConnectionId, delay_ms: u64) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let at = self.now.plus_ms(delay_ms);
        if let Some(earlier) = connection.timer.replace(at) {
            self.timers.remove(&(earlier, id));
        }
        self.timers.insert((at, id));
    }

    fn fire_timers(&mut self) {
        while let Some(&(at, id)) = self.timers.first().filter(|(at, _)| *at <= self.now) {
            let connection = self.connections.get_mut(&id).expect("a connection's timer goes with it");
            connection.timer = None;
            self.timers.remove(&(at, id));
            if connection.closing && connection.awaits_hang_up && self.state == BackendState::Running {
                connection.awaits_hang_up = false;
                self.close(id);
            } else if connection.closing {
                self.remove(id, None);
            } else if connection.transport.handshake_timeout_ms().is_some() {
                self.remove(id, Some("the TLS handshake timed out".into()));
            } else if connection.is_silent_too_long(self.now) {
                self.time_out(id);
            } else if let Err(error) = connection.beat() {
                self.remove(id, Some(error.to_string()));
            } else if let Some(delay_ms) = connection.next_beat_ms(self.now) {
                self.set_timer(id, delay_ms);
            }
        }
    }

    fn time_out(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if let Some(request) = connection.protocol.time_out() {
            connection.flow = self.backend.submit(id, vec![request.into()], 0);
        } else {
            let seconds = connection.protocol.heartbeats().send_ms / 1000;
            self.remove(id, Some(format!("missed heartbeats from the client, timeout: {seconds}s")));
        }
    }
}

//! A network thread: an event loop over its share of the connections.
//!
//! One turn reads each ready socket once and gives the commands to the core, lets the core work, and
//! then writes all that has passed the gate, one vectored write for each socket.

mod acceptor;
mod inlet;
mod link;
mod outlet;
mod transport;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::time::Duration;

use foldhash::HashMap;
use leveret_amqp091::{Limits, Outbound, frame};
use leveret_engine::{ConnectionId, Output, Time};
use mio::{Events, Interest, Poll, Token, Waker};

use self::acceptor::Acceptor;
pub(crate) use self::acceptor::{Arrival, Ports, admit, lack_of_descriptors};
use self::inlet::{Intake, READ_BYTES, SMALLEST_READ_BYTES};
use self::link::Link;
pub(crate) use self::transport::{Security, Transport};
use crate::Error;
use crate::shard::{FIRST_THREAD, Mail, Shard, Stage};
use crate::spin::AdaptiveSpin;

const WAKER: Token = Token(usize::MAX);
const EVENTS_PER_TURN: usize = 1024;
/// After reading this much, a turn goes on to the core's work, so that the journal can begin.
const BYTES_PER_TURN: usize = 256 << 10;
/// How long a closed connection has to read its last frames: as a rule, and when the broker stops.
const LINGER_MS: u64 = 10_000;
const STOP_LINGER_MS: u64 = 250;
/// How long a client that has asked to close has to close its socket before the broker does.
const HANG_UP_MS: u64 = 1000;
/// A socket that takes nothing for this many seconds is closed, if deliveries have waited as long for memory.
const SECONDS_FULL: u32 = 5;
const SWEEP_MS: u64 = 1000;

pub(crate) fn poll_and_waker() -> Result<(Poll, Waker), Error> {
    let pair = Poll::new().and_then(|poll| Waker::new(poll.registry(), WAKER).map(|waker| (poll, waker)));
    pair.map_err(Error::system("create an event loop"))
}

pub(crate) struct Network<'a> {
    node: &'a Shard,
    index: usize,
    poll: Poll,
    acceptor: Acceptor,
    limits: Limits,
    stage: Stage,
    awaits_sync: bool,
    spin: AdaptiveSpin,
    now: Time,
    links: HashMap<ConnectionId, Link>,
    timers: BTreeSet<(Time, ConnectionId)>,
    /// When to look for clients that do not read. Set while some socket may be full.
    next_sweep: Option<Time>,
    intake: Intake,
    read_bytes: usize,
    to_read: VecDeque<ConnectionId>,
    to_flush: Vec<ConnectionId>,
    mail: Vec<(ConnectionId, Mail)>,
    /// What the core is told at the next exchange: input that is held, parcels that are through, and
    /// sockets that are gone.
    held: Vec<(ConnectionId, usize)>,
    sent: Vec<(ConnectionId, Outbound)>,
    gone: Vec<(ConnectionId, Option<String>)>,
}

impl<'a> Network<'a> {
    pub fn new(node: &'a Shard, index: usize, poll: Poll, ports: Ports) -> Result<Self, Error> {
        let shared = node.lock();
        let settings = shared.broker.settings();
        let limits = Limits { frame_max: settings.frame_max, max_message_size: settings.max_message_size };
        drop(shared);
        Ok(Self {
            node,
            index,
            acceptor: Acceptor::new(ports, poll.registry()).map_err(Error::system("watch a listener"))?,
            poll,
            limits,
            stage: Stage::Running,
            awaits_sync: false,
            spin: AdaptiveSpin::default(),
            now: node.clock.now(),
            links: HashMap::default(),
            timers: BTreeSet::new(),
            next_sweep: None,
            intake: Intake::default(),
            read_bytes: READ_BYTES,
            to_read: VecDeque::new(),
            to_flush: Vec::new(),
            mail: Vec::new(),
            held: Vec::new(),
            sent: Vec::new(),
            gone: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<(), Error> {
        let mut events = Events::with_capacity(EVENTS_PER_TURN);
        loop {
            self.read_ready();
            let mut wake_at = self.exchange();
            if !(self.mail.is_empty() && self.to_flush.is_empty()) {
                self.open_mail();
                if self.node.lease.as_ref().is_some_and(|lease| !lease.wait_blocking()) {
                    // Another node may lead by now. The sockets close, and what was held is never sent.
                    return Ok(());
                }
                self.flush();
                // Sockets have made room, which the core may fill at once.
                wake_at = self.exchange();
            }
            if self.stage == Stage::Failed || (self.stage > Stage::Running && self.is_deserted()) {
                return Ok(());
            }
            let timeout =
                wake_at.map(|at| Duration::from_millis(at.0.saturating_sub(self.node.clock.now().0)));
            match self.wait(&mut events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled.map_err(Error::system("wait for sockets"))?,
            }
            self.now = self.node.clock.now();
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

    fn is_deserted(&self) -> bool {
        self.links.is_empty() && self.mail.is_empty()
    }

    /// Reports to the core, lets it work, and collects this thread's mail. Returns when to go on if no
    /// socket has news.
    fn exchange(&mut self) -> Option<Time> {
        let mut shared = self.node.lock();
        self.held.drain(..).for_each(|(id, bytes)| shared.broker.hold_input(id, bytes));
        self.sent.drain(..).for_each(|(id, parcel)| shared.broker.sent(id, parcel));
        for (id, cause) in self.gone.drain(..) {
            shared.owners.remove(&id);
            shared.proxied_via.remove(&id);
            shared.broker.disconnect(id, cause);
        }
        shared.broker.work();
        self.read_bytes = shared.broker.read_allowance_bytes().clamp(SMALLEST_READ_BYTES, READ_BYTES);
        let node = self.node;
        let (stage, wake_at) = node.flush_outputs_and(shared, |shared| {
            let mailbox = &mut shared.mailboxes[self.index];
            self.mail.append(&mut mailbox.mail);
            mailbox.awake = !(self.mail.is_empty() && self.to_read.is_empty() && self.to_flush.is_empty());
            let (at_once, timer) =
                (mailbox.awake.then_some(self.now), self.timers.first().map(|(at, _)| *at));
            self.awaits_sync = shared.broker.awaits_sync();
            let mut work = None;
            if self.index == FIRST_THREAD {
                shared.planned_work = shared.broker.next_deadline();
                work = shared.planned_work.map(|at| node.clock.to_monotonic(at));
            }
            let deadlines = [at_once, timer, work, self.next_sweep, self.acceptor.due];
            (shared.stage, deadlines.into_iter().flatten().min())
        });
        if std::mem::replace(&mut self.stage, stage) == Stage::Running && stage > Stage::Running {
            self.acceptor = Acceptor::default();
            let closing: Vec<_> =
                self.links.iter().filter(|(_, link)| link.closing).map(|(id, _)| *id).collect();
            closing.into_iter().for_each(|id| self.set_timer(id, STOP_LINGER_MS));
            return Some(self.now);
        }
        wake_at
    }

    fn note(&mut self, events: &Events) {
        for event in events {
            if event.token() == acceptor::TOKEN {
                self.acceptor.due = Some(self.now);
            }
            let id = ConnectionId(event.token().0 as u64);
            let Some(link) = self.links.get_mut(&id) else { continue };
            link.hung_up |= event.is_read_closed() || event.is_error();
            link.readable |= event.is_readable() || link.hung_up;
            if event.is_writable() && !std::mem::replace(&mut link.writable, true) {
                link.sweeps_full = 0;
                self.to_flush.push(id);
            }
            self.enqueue(id);
        }
        if self.acceptor.due.is_some_and(|due| due <= self.now) {
            self.acceptor.accept(self.node, self.now);
        }
    }

    /// Gives the link a turn at reading, if it has something to read and may.
    fn enqueue(&mut self, id: ConnectionId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        if link.parked.is_none() {
            if link.readable && !std::mem::replace(&mut link.queued, true) {
                self.to_read.push_back(id);
            }
        } else if link.hung_up && self.node.lock().broker.is_blocked(id) {
            // An alarm can last for hours. Any other wait is short, and its publishes are still taken.
            self.remove(id, Some("the client went away while it was blocked".into()));
        }
    }

    fn read_ready(&mut self) {
        let mut bytes = 0;
        for _ in 0..self.to_read.len() {
            let Some(id) = self.to_read.pop_front_if(|_| bytes < BYTES_PER_TURN) else { break };
            bytes += self.read(id);
            self.enqueue(id);
        }
    }

    /// Returns the number of bytes read.
    fn read(&mut self, id: ConnectionId) -> usize {
        let Some(link) = self.links.get_mut(&id) else { return 0 };
        link.queued = false;
        if link.parked.is_some() {
            return 0;
        }
        let received = match link.read(&mut self.intake, self.read_bytes, self.now) {
            Ok(None) => {
                self.held.extend(link.input_to_report().map(|bytes| (id, bytes)));
                return 0;
            }
            Ok(Some(received)) if received.bytes > 0 => received,
            ended => {
                self.remove(id, ended.err().map(|error| error.to_string()));
                return 0;
            }
        };
        if received.greeting == Some(false) {
            link.outlet.push_own(frame::PROTOCOL_HEADER);
            link.is_foreign = true;
            self.close(id);
            return received.bytes;
        }
        if !link.closing && (received.greeting.is_some() || !self.intake.commands.is_empty()) {
            if let Some(details) = received.greeting.and_then(|_| link.transport.tls_details()) {
                self.node.lock().broker.secure(id, details);
            }
            link.parked = self.intake.offer(self.node, id, received.greeting.is_some());
        }
        self.held.extend(link.input_to_report().map(|bytes| (id, bytes)));
        received.bytes
    }

    fn open_mail(&mut self) {
        let mut mail = std::mem::take(&mut self.mail);
        for (id, letter) in mail.drain(..) {
            match (letter, self.links.get_mut(&id)) {
                (Mail::Adopt(transport), _) => self.adopt(id, transport),
                (Mail::Output(_), None) => {}
                (Mail::Output(Output::Send(parcel)), Some(link)) => {
                    if link.outlet.is_empty() {
                        self.to_flush.push(id);
                    }
                    link.outlet.push(parcel);
                }
                (Mail::Output(Output::Tuned { frame_max, heartbeat_seconds }), Some(link)) => {
                    link.inlet.splitter.limits.frame_max = frame_max;
                    link.heartbeat_ms = u64::from(heartbeat_seconds) * 1000;
                    if let half_interval @ 1.. = link.heartbeat_ms / 2 {
                        self.set_timer(id, half_interval);
                    }
                }
                (Mail::Output(Output::Resume), Some(link)) => {
                    link.parked =
                        link.parked.take().and_then(|mut waiting| waiting.offer(self.node, id, false));
                    self.held.extend(link.input_to_report().map(|bytes| (id, bytes)));
                    self.enqueue(id);
                }
                (Mail::Output(Output::Shed), Some(link)) => {
                    link.is_shed = true;
                    self.drop_input(id);
                }
                (Mail::Output(Output::ClientCloses), Some(link)) => link.awaits_hang_up = true,
                (Mail::Output(Output::Close), Some(_)) => self.close(id),
            }
        }
        self.mail = mail;
    }

    fn adopt(&mut self, id: ConnectionId, mut transport: Transport) {
        let interests = Interest::READABLE | Interest::WRITABLE;
        match self.poll.registry().register(&mut transport.socket, Token(id.0 as usize), interests) {
            Ok(()) => {
                let timeout_ms = transport.handshake_timeout_ms();
                self.links.insert(id, Link::new(transport, self.limits, self.now));
                timeout_ms.into_iter().for_each(|timeout_ms| self.set_timer(id, timeout_ms));
            }
            Err(error) => self.gone.push((id, Some(format!("cannot watch the socket: {error}")))),
        }
    }

    fn flush(&mut self) {
        let mut ids = std::mem::take(&mut self.to_flush);
        for id in ids.drain(..) {
            let Some(link) = self.links.get_mut(&id) else { continue };
            if let Err(error) = link.flush(|parcel| self.sent.push((id, parcel))) {
                self.remove(id, Some(error.to_string()));
            } else if link.is_shed && (!link.writable || link.transport.held_bytes() > 0) {
                self.remove(id, None);
            } else if !link.writable {
                self.next_sweep.get_or_insert(self.now.plus_ms(SWEEP_MS));
            }
        }
        self.to_flush = ids;
    }

    /// Closes the sockets that have long been full, if their output keeps others from getting theirs.
    fn sweep(&mut self) {
        let mut stuck = Vec::new();
        for (&id, link) in self.links.iter_mut().filter(|(_, link)| !link.writable) {
            self.next_sweep = Some(self.now.plus_ms(SWEEP_MS));
            link.sweeps_full += 1;
            stuck.extend((link.sweeps_full > SECONDS_FULL).then_some(id));
        }
        if !stuck.is_empty() && self.node.lock().broker.crowded_out_ms() >= u64::from(SECONDS_FULL) * SWEEP_MS
        {
            let cause = format!("the client has not read for {SECONDS_FULL} s, and client_memory is short");
            stuck.into_iter().for_each(|id| self.remove(id, Some(cause.clone())));
        }
    }

    fn drop_input(&mut self, id: ConnectionId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.drop_input();
        self.held.extend(link.input_to_report().map(|bytes| (id, bytes)));
        self.to_flush.push(id);
        self.enqueue(id);
    }

    fn close(&mut self, id: ConnectionId) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.closing = true;
        let delay_ms = match self.stage {
            Stage::Running if link.awaits_hang_up => HANG_UP_MS,
            Stage::Running => LINGER_MS,
            _ => STOP_LINGER_MS,
        };
        self.drop_input(id);
        self.set_timer(id, delay_ms);
    }

    fn remove(&mut self, id: ConnectionId, cause: Option<String>) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some(at) = link.timer {
            self.timers.remove(&(at, id));
        }
        let fault = link.is_foreign.then(|| "the client does not speak AMQP 0-9-1".into());
        self.gone.push((id, fault.or(cause)));
    }

    fn set_timer(&mut self, id: ConnectionId, delay_ms: u64) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let at = self.now.plus_ms(delay_ms);
        if let Some(earlier) = link.timer.replace(at) {
            self.timers.remove(&(earlier, id));
        }
        self.timers.insert((at, id));
    }

    fn fire_timers(&mut self) {
        while let Some(&(at, id)) = self.timers.first().filter(|(at, _)| *at <= self.now) {
            let link = self.links.get_mut(&id).expect("a link's timer goes with it");
            let heartbeat_ms = link.heartbeat_ms;
            if link.closing && link.awaits_hang_up && self.stage == Stage::Running {
                link.awaits_hang_up = false;
                self.close(id);
            } else if link.closing {
                self.remove(id, None);
            } else if link.transport.handshake_timeout_ms().is_some() {
                self.remove(id, Some("the TLS handshake timed out".into()));
            } else if heartbeat_ms == 0 {
                link.timer = None;
                self.timers.remove(&(at, id));
            } else if let Err(error) = link.beat(self.now) {
                self.remove(id, Some(error.to_string()));
            } else {
                self.set_timer(id, heartbeat_ms / 2);
            }
        }
    }
}

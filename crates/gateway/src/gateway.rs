//! All connections of one node, and what is on its way between them and the leader.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;

use leveret_model::{
    ConnectionId, ConnectionRequest, ErrorKind, Flow, Input, Operation, Output, Request, RequestHeader, Time,
};

use crate::connection::{Connection, Stage};
use crate::messages::{FromLeader, Message, ToLeader};

/// A connection is not read while it has this much of requests that are not done. With many such connections it
/// is less, so that all together have this share of the memory.
const WINDOW_BYTES: usize = 4 << 20;
const WINDOW_SHARE: usize = 8;
/// A report waits this long for a request to travel with, unless it would free this much of the output window.
const REPORT_DELAY_MS: u64 = 2;
const URGENT_REPORT_BYTES: usize = 8 << 10;
/// The leader takes one list under its engine's lock, so a list ends once it has about this size.
const LIST_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// After this long without a leader, all connections are closed, and new ones refused.
    pub failover_timeout_ms: u64,
    pub handshake_timeout_ms: u64,
    /// For the requests that it keeps, and the input that sockets' owners hold.
    pub memory_bytes: usize,
}

/// To the sockets' owners it is as an engine: they [`Self::accept`], [`Self::submit`], report what is
/// [`Self::sent`], and after [`Self::work`] they [`Self::take_outputs`].
///
/// Whoever reaches a leader calls [`Self::attach`], then moves [`Self::take_for_leader`] there and what comes
/// back to [`Self::receive`], and at the end calls [`Self::detach`]. Each step begins with [`Self::set_time`].
#[derive(Debug)]
pub struct Gateway {
    settings: Settings,
    now: Time,
    connections: BTreeMap<ConnectionId, Connection>,
    last_id: ConnectionId,
    outputs: Vec<(ConnectionId, Output)>,
    /// `None` while there is no leader.
    for_leader: Option<VecDeque<ToLeader>>,
    /// Until `AllAttached` has left, a report could overtake its connection's `Attach`.
    is_attaching: bool,
    unreported: BTreeSet<ConnectionId>,
    report_at: Option<Time>,
    last_heartbeat: Time,
    /// Why there is no leader, in words for clients.
    leaderless_cause: String,
    has_timed_out: bool,
    /// When those that are being refused have had their time to speak.
    handshake_ends: VecDeque<(Time, ConnectionId)>,
    held_bytes: usize,
    /// The connections that have requests which are not done.
    busy_count: usize,
    output_wait_ms: u64,
    closures: Vec<(usize, String)>,
}

impl Gateway {
    /// Its times are those of any clock that is never set.
    pub fn new(settings: Settings, now: Time) -> Self {
        Self {
            settings,
            now,
            connections: BTreeMap::new(),
            last_id: ConnectionId::default(),
            outputs: Vec::new(),
            for_leader: None,
            is_attaching: false,
            unreported: BTreeSet::new(),
            report_at: None,
            last_heartbeat: now,
            leaderless_cause: "this node is starting".into(),
            has_timed_out: false,
            handshake_ends: VecDeque::new(),
            held_bytes: 0,
            busy_count: 0,
            output_wait_ms: 0,
            closures: Vec::new(),
        }
    }

    /// The leader may have given the connections up by now, so they end before anything more is passed on.
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
        if !self.has_timed_out && self.now >= self.last_heartbeat.plus_ms(self.settings.failover_timeout_ms) {
            self.has_timed_out = true;
            self.close_all(&self.leaderless_cause.clone());
        }
    }

    /// Changes a connection, and brings the totals and its flow up to date.
    fn change<T>(
        &mut self,
        id: ConnectionId,
        change: impl FnOnce(&mut Connection, &mut Self) -> T,
    ) -> Option<T> {
        let mut connection = self.connections.remove(&id)?;
        let counts = |it: &Connection| (it.held_bytes(), usize::from(it.requests.undone_bytes() > 0));
        let before = counts(&connection);
        let result = change(&mut connection, self);
        let after = counts(&connection);
        (self.held_bytes, self.busy_count) =
            (self.held_bytes + after.0 - before.0, self.busy_count + after.1 - before.1);
        // Only an answer to the socket's owner begins a pause, so that it cannot cross an output.
        let flow = connection.flow_within(self.window_bytes());
        if connection.flow != Flow::Open && std::mem::replace(&mut connection.flow, flow) != flow {
            self.outputs.push((id, Output::Flow(flow)));
        }
        self.connections.insert(id, connection);
        Some(result)
    }

    fn answer_flow(&mut self, id: ConnectionId) -> Flow {
        let window_bytes = self.window_bytes();
        let Some(connection) = self.connections.get_mut(&id) else { return Flow::Open };
        connection.flow = connection.flow_within(window_bytes);
        connection.flow
    }

    fn send(&mut self, message: ToLeader) {
        if let Some(queue) = &mut self.for_leader {
            queue.push_back(message);
        }
    }

    /// A socket has been accepted. With a `refusal`, the client is told that when it opens a virtual host.
    pub fn accept(&mut self, peer: SocketAddr, local: SocketAddr, refusal: Option<&str>) -> ConnectionId {
        self.last_id.0 += 1;
        let (id, mut connection) =
            (self.last_id, Connection::new(self.last_id, peer, local, refusal.map(Into::into), self.now));
        if self.has_timed_out {
            self.refuse(id, &mut connection, self.leaderless_cause.clone());
        } else {
            self.send(connection.attach());
        }
        self.connections.insert(id, connection);
        id
    }

    /// Unless the answer is `Flow::Open`, the connection is not to be read until an `Output::Flow` says so.
    pub fn submit(&mut self, id: ConnectionId, inputs: Vec<Input<'_>>, wire_bytes: usize) -> Flow {
        self.change(id, |connection, gateway| {
            connection.last_heard = gateway.now;
            match connection.stage {
                Stage::Forwarded => connection
                    .requests
                    .add(inputs, wire_bytes, |requests| gateway.send(ToLeader::Requests(id, requests))),
                Stage::Refusing(_) => {
                    connection.requests.add(inputs, wire_bytes, drop);
                    gateway
                        .outputs
                        .extend(connection.refusal_outputs().into_iter().map(|output| (id, output)));
                }
                Stage::Closed => {}
            }
        });
        self.answer_flow(id)
    }

    /// The socket's owner holds this much of the connection's input.
    pub fn hold_input(&mut self, id: ConnectionId, bytes: usize) {
        self.change(id, |connection, gateway| {
            (connection.input_bytes, connection.last_heard) = (bytes, gateway.now)
        });
    }

    /// The client sends no more. While the flow is `Paused` its requests are not done, and it is not to be
    /// disconnected.
    pub fn end_input(&mut self, id: ConnectionId) -> Flow {
        self.change(id, |connection, _| connection.has_ended_input = true);
        self.answer_flow(id)
    }

    pub fn sent(&mut self, id: ConnectionId, bytes: usize, wire_bytes: usize) {
        if let Some(connection) = self.connections.get_mut(&id).filter(|it| it.is_forwarded()) {
            connection.sent(bytes, wire_bytes);
            let bytes = connection.unreported_bytes();
            self.plan_report(id, bytes);
        }
    }

    fn plan_report(&mut self, id: ConnectionId, unreported_bytes: usize) {
        let at = self.now.plus_ms(if unreported_bytes < URGENT_REPORT_BYTES { REPORT_DELAY_MS } else { 0 });
        if self.for_leader.is_some() {
            self.unreported.insert(id);
            self.report_at = Some(self.report_at.map_or(at, |planned| planned.min(at)));
        }
    }

    pub fn disconnect(&mut self, id: ConnectionId, cause: Option<String>) {
        self.change(id, |connection, _| {
            connection.input_bytes = 0;
            connection.close()
        });
        self.connections.remove(&id);
        self.send(ToLeader::Disconnect(id, cause));
    }

    fn refuse(&mut self, id: ConnectionId, connection: &mut Connection, reason: String) {
        connection.stage = Stage::Refusing(reason);
        self.outputs.extend(connection.refusal_outputs().into_iter().map(|output| (id, output)));
        if matches!(connection.stage, Stage::Refusing(_)) {
            self.handshake_ends.push_back((self.now.plus_ms(self.settings.handshake_timeout_ms), id));
        }
    }

    /// Closes the connection with code 320, whatever the leader is doing. Returns whether it was being forwarded.
    fn close(&mut self, id: ConnectionId, reason: &str) -> bool {
        let is_forwarded = self.connections.get(&id).is_some_and(Connection::is_forwarded);
        if is_forwarded {
            self.change(id, |connection, gateway| gateway.refuse(id, connection, reason.into()));
            self.send(ToLeader::Disconnect(id, Some(reason.into())));
        }
        is_forwarded
    }

    /// Closes all connections at once. What their clients have sent may or may not count.
    pub fn close_all(&mut self, reason: &str) {
        let ids: Vec<_> = self.connections.keys().copied().collect();
        let count = ids.into_iter().filter(|&id| self.close(id, reason)).count();
        self.note_closures(count, reason);
    }

    fn note_closures(&mut self, count: usize, reason: &str) {
        self.closures.extend((count > 0).then(|| (count, reason.into())));
    }

    /// For the log: how many connections it has closed by itself, and why.
    pub fn take_closures(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.closures)
    }

    /// Has the leader close each connection after what it has sent. [`Self::close_all`] must follow, once
    /// [`Self::awaits_leader`] is false or enough time has passed.
    pub fn begin_closing_all(&mut self, reason: &str) {
        for id in self.connections.keys().copied().collect::<Vec<_>>() {
            self.change(id, |connection, gateway| {
                if connection.can_be_closed_by_leader() {
                    let operation =
                        Operation::Connection(ConnectionRequest::Abort(ErrorKind::Forced.because(reason)));
                    let request = Request { header: RequestHeader::default(), operation };
                    connection
                        .requests
                        .add(vec![request.into()], 0, |it| gateway.send(ToLeader::Requests(id, it)));
                }
            });
        }
    }

    pub fn awaits_leader(&self) -> bool {
        self.connections.values().any(Connection::can_be_closed_by_leader)
    }

    /// Does what is due.
    pub fn work(&mut self) {
        self.end_refusals(self.now);
        if self.held_bytes > self.settings.memory_bytes {
            self.shed();
        }
    }

    /// Closes the sockets of clients that are being refused, and that were to speak by then.
    pub fn end_refusals(&mut self, until: Time) {
        while let Some((_, id)) = self.handshake_ends.pop_front_if(|(at, _)| *at <= until) {
            self.change(id, |connection, gateway| {
                if matches!(connection.stage, Stage::Refusing(_)) {
                    gateway.outputs.push((id, connection.close()));
                }
            });
        }
    }

    /// Closes connections until an eighth of the memory is free, so that one search serves for many.
    fn shed(&mut self) {
        let (budget, mut total) = (self.settings.memory_bytes, self.held_bytes);
        let all = self
            .connections
            .iter()
            .map(|(&id, it)| (Reverse((it.is_shed, it.rank(self.now))), id, it.held_bytes()));
        let mut ranked: Vec<_> = all.filter(|&(.., bytes)| bytes > 0).collect();
        ranked.sort_unstable();
        for (Reverse((was_shed, _)), id, bytes) in ranked {
            if total <= budget - budget / 8 {
                break;
            }
            total -= bytes;
            if !was_shed {
                let reason = format!(
                    "this node's connections hold more than client_memory ({budget} bytes) in half-sent messages, \
                     open transactions and unanswered requests; this one holds {bytes}"
                );
                self.outputs.push((id, Output::Shed));
                self.close(id, &reason);
                self.change(id, |connection, gateway| {
                    connection.is_shed = true;
                    gateway.outputs.push((id, connection.close()));
                });
                self.note_closures(1, &reason);
            }
        }
    }

    /// When [`Self::work`] is next due.
    pub fn next_deadline(&self) -> Option<Time> {
        let timeout =
            (!self.has_timed_out).then(|| self.last_heartbeat.plus_ms(self.settings.failover_timeout_ms));
        timeout.into_iter().chain(self.handshake_ends.front().map(|&(at, _)| at)).min()
    }

    pub fn take_outputs(&mut self, mut emit: impl FnMut(ConnectionId, Output)) {
        self.outputs.drain(..).for_each(|(id, output)| emit(id, output));
    }

    /// It is also the most that one read of a socket should take.
    pub fn window_bytes(&self) -> usize {
        (self.settings.memory_bytes / WINDOW_SHARE / (self.busy_count + 1)).clamp(1, WINDOW_BYTES)
    }

    /// For how long the leader's deliveries have had to wait for sockets to take their output.
    pub fn output_wait_ms(&self) -> u64 {
        self.output_wait_ms
    }

    /// A leader has been reached. Each connection is attached to it, and sends all that it keeps.
    pub fn attach(&mut self) {
        self.detach();
        let mut queue = VecDeque::new();
        let forwarded = self.connections.values_mut().filter(|it| it.is_forwarded());
        queue.extend(forwarded.map(Connection::attach).chain([ToLeader::AllAttached]));
        let ids: Vec<_> =
            self.connections.iter().filter(|(_, it)| it.is_forwarded()).map(|(&id, _)| id).collect();
        for id in ids {
            self.change(id, |connection, _| {
                queue.extend(connection.requests.all().map(|it| ToLeader::Requests(id, it)))
            });
        }
        (self.for_leader, self.is_attaching) = (Some(queue), true);
    }

    /// The leader is out of reach. Nothing more may be given to [`Self::receive`] that it has sent.
    pub fn detach(&mut self) {
        (self.for_leader, self.report_at, self.output_wait_ms) = (None, None, 0);
        self.unreported.clear();
        // Some of their input is gone, and the next leader may not know that they are to be closed.
        let shed: Vec<_> = self.connections.iter().filter(|(_, it)| it.is_shed).map(|(&id, _)| id).collect();
        shed.into_iter().for_each(|id| _ = self.close(id, "connections hold more than client_memory"));
    }

    /// What clients are told if no leader is reached in time.
    pub fn set_leaderless_cause(&mut self, cause: String) {
        self.leaderless_cause = cause;
    }

    /// When there is next something for the leader. It does not change while that is overdue.
    pub fn due_for_leader(&self) -> Option<Time> {
        if self.for_leader.as_ref()?.is_empty() { self.report_at } else { Some(Time::default()) }
    }

    pub fn ms_until_due_for_leader(&self) -> Option<u64> {
        self.due_for_leader().map(|at| at.0.saturating_sub(self.now.0))
    }

    /// One list for the leader, which is empty if nothing is due.
    pub fn take_for_leader(&mut self) -> Vec<ToLeader> {
        let is_due = self.ms_until_due_for_leader() == Some(0);
        let Some(queue) = self.for_leader.as_mut().filter(|_| is_due) else { return Vec::new() };
        // Reports go first, so that a request finds those deliveries settled that its client has had.
        let (mut list, mut bytes) = (Vec::new(), 0);
        if !self.is_attaching {
            let reporting = std::mem::take(&mut self.unreported).into_iter();
            list.extend(reporting.filter_map(|id| self.connections.get_mut(&id).map(Connection::report)));
            self.report_at = None;
        }
        while let Some(message) = queue.pop_front_if(|_| bytes < LIST_BYTES) {
            bytes += message.bytes();
            self.is_attaching &= !matches!(message, ToLeader::AllAttached);
            list.push(message);
        }
        list
    }

    pub fn receive(&mut self, message: FromLeader) {
        match message {
            FromLeader::Heartbeat { output_wait_ms } => {
                (self.last_heartbeat, self.has_timed_out, self.output_wait_ms) =
                    (self.now, false, output_wait_ms);
            }
            FromLeader::Refused(id, reason) => {
                let count = usize::from(self.close(id, &reason));
                self.note_closures(count, &reason);
            }
            FromLeader::Output(id, output) => {
                self.change(id, |connection, gateway| {
                    let output =
                        connection.is_forwarded().then(|| gateway.filter(id, connection, output)).flatten();
                    gateway.outputs.extend(output.map(|output| (id, output)));
                });
            }
        }
    }

    /// Returns what the socket's owner is to get of the leader's output.
    fn filter(&mut self, id: ConnectionId, connection: &mut Connection, output: Output) -> Option<Output> {
        match output {
            Output::Events(mut group) => {
                let has_events = connection.receive(&mut group);
                self.plan_report(id, connection.unreported_bytes());
                has_events.then_some(Output::Events(group))
            }
            Output::Flow(flow) => {
                connection.leader_flow = flow;
                None
            }
            Output::Shed => {
                connection.is_shed = true;
                Some(Output::Shed)
            }
            Output::Close => Some(connection.close()),
        }
    }
}

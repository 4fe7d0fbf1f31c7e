//! One client's connection, as its gateway knows it.

use std::net::SocketAddr;

use leveret_model::{Attachment, ConnectionId, ErrorKind, Event, Events, Flow, Output, Reply, Time, Token};

use crate::messages::ToLeader;
use crate::requests::KeptRequests;

/// A byte of input counts once more for each such time that its client has been silent.
const SILENCE_MS: u64 = 1000;

#[derive(Debug)]
pub(crate) enum Stage {
    Forwarded,
    /// It is to be closed for this reason, as soon as its handshake has got far enough for a client to hear it.
    Refusing(String),
    /// Its socket's owner has been told to close it.
    Closed,
}

#[derive(Debug)]
pub(crate) struct Connection {
    id: ConnectionId,
    peer: SocketAddr,
    local: SocketAddr,
    refusal: Option<String>,
    pub stage: Stage,
    pub requests: KeptRequests,
    /// The weight of all events that it has been given.
    received: u64,
    /// What the leader counts for its output: that which the socket has not taken, and that which it has since
    /// the last report.
    unsent_bytes: usize,
    sent_bytes: usize,
    sent_wire_bytes: usize,
    pub leader_flow: Flow,
    /// What its socket's owner was last told.
    pub flow: Flow,
    pub has_ended_input: bool,
    /// The leader is closing it, and its input is being thrown away.
    pub is_shed: bool,
    /// What its socket's owner holds of its input.
    pub input_bytes: usize,
    pub last_heard: Time,
}

impl Connection {
    pub fn new(
        id: ConnectionId,
        peer: SocketAddr,
        local: SocketAddr,
        refusal: Option<String>,
        now: Time,
    ) -> Self {
        Self {
            id,
            peer,
            local,
            refusal,
            stage: Stage::Forwarded,
            requests: KeptRequests::default(),
            received: 0,
            unsent_bytes: 0,
            sent_bytes: 0,
            sent_wire_bytes: 0,
            leader_flow: Flow::Open,
            flow: Flow::Open,
            has_ended_input: false,
            is_shed: false,
            input_bytes: 0,
            last_heard: now,
        }
    }

    pub fn is_forwarded(&self) -> bool {
        matches!(self.stage, Stage::Forwarded)
    }

    /// A blocked one would wait for its alarm.
    pub fn can_be_closed_by_leader(&self) -> bool {
        self.is_forwarded() && self.requests.is_past_handshake() && self.leader_flow != Flow::Blocked
    }

    /// For a leader that has just been reached, which starts its own counts from this.
    pub fn attach(&mut self) -> ToLeader {
        (self.sent_bytes, self.leader_flow) = (0, Flow::Open);
        ToLeader::Attach(Attachment {
            connection: self.id,
            peer: self.peer,
            local: self.local,
            refusal: self.refusal.clone(),
            received: self.received,
            unsent_bytes: self.unsent_bytes,
            is_restartable: !self.requests.is_past_handshake(),
        })
    }

    /// Counts the events, and takes out those that are for the gateway. Returns false if none is left.
    pub fn receive(&mut self, group: &mut Events) -> bool {
        group.events.retain(|event| {
            self.received = self.received.saturating_add(event.weight());
            if let &Event::Progress { session, requests } = event {
                self.requests.note_progress(session, requests);
            }
            !matches!(event, Event::Progress { .. } | Event::Skipped)
        });
        self.unsent_bytes = self.unsent_bytes.saturating_add(group.bytes);
        if group.events.is_empty() {
            self.sent(group.bytes, 0);
        }
        !group.events.is_empty()
    }

    pub fn sent(&mut self, bytes: usize, wire_bytes: usize) {
        self.unsent_bytes = self.unsent_bytes.saturating_sub(bytes);
        self.sent_bytes = self.sent_bytes.saturating_add(bytes);
        self.sent_wire_bytes += wire_bytes;
    }

    pub fn unreported_bytes(&self) -> usize {
        self.sent_bytes
    }

    pub fn report(&mut self) -> ToLeader {
        let (sent_bytes, wire_bytes) =
            (std::mem::take(&mut self.sent_bytes), std::mem::take(&mut self.sent_wire_bytes));
        ToLeader::Report { connection: self.id, received: self.received, sent_bytes, wire_bytes }
    }

    /// Whether it is to be read, if it may have so many bytes of requests that are not done.
    pub fn flow_within(&self, window_bytes: usize) -> Flow {
        let undone_bytes = self.requests.undone_bytes();
        let is_waiting = self.has_ended_input && undone_bytes > 0 && self.requests.is_past_handshake();
        match self.leader_flow {
            _ if !self.is_forwarded() => Flow::Open,
            Flow::Open if is_waiting || undone_bytes >= window_bytes => Flow::Paused,
            flow => flow,
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.input_bytes + self.requests.bytes()
    }

    /// The higher, the sooner it is closed when memory is short. Strangers go first.
    pub fn rank(&self, now: Time) -> (bool, u64) {
        let silent_ms = if self.flow == Flow::Open { now.0.saturating_sub(self.last_heard.0) } else { 0 };
        let weight = (self.input_bytes as u64).saturating_mul(silent_ms);
        (!self.requests.is_past_handshake(), weight.saturating_add(self.held_bytes() as u64 * SILENCE_MS))
    }

    pub fn close(&mut self) -> Output {
        (self.stage, self.requests) = (Stage::Closed, KeptRequests::default());
        Output::Close
    }

    /// What a connection that is being refused can be told by now. Clients accept a close only after they have
    /// answered the greeting.
    pub fn refusal_outputs(&mut self) -> Vec<Output> {
        let (Stage::Refusing(reason), request_count) = (&self.stage, self.requests.count()) else {
            return Vec::new();
        };
        let mut events = Vec::new();
        if request_count > 0 && self.received == 0 {
            self.received = 1;
            let reply = Reply::Greeting { cluster_name: String::new() };
            events.push(Event::Reply { session: 0, token: Token::default(), reply });
        }
        if request_count > 1 {
            events.push(Event::ConnectionClosed {
                token: Token::default(),
                error: ErrorKind::Forced.because(reason),
            });
        }
        let group = (!events.is_empty()).then_some(Output::Events(Events { events, bytes: 0 }));
        group.into_iter().chain((request_count > 1).then(|| self.close())).collect()
    }
}

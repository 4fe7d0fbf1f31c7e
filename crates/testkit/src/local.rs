//! A session within the process, such as the HTTP API and webhooks have.

use std::collections::VecDeque;

use leveret_engine::Engine;
use leveret_model::{
    Actor, ConnectionId, Error, Event, LocalClient, LocalKind, Operation, Output, Request, RequestHeader,
    SessionRequest,
};

/// Give `take` the engine's outputs for `id`, and call `flush` after each step.
pub struct LocalSession {
    pub id: ConnectionId,
    /// Those that have passed the gate.
    pub events: VecDeque<Event>,
    unreported_bytes: usize,
}

impl LocalSession {
    pub fn open(engine: &mut Engine, kind: LocalKind, actor: Actor, vhost: &str) -> Result<Self, Error> {
        let id = engine.open_local(&LocalClient { kind, actor, vhost: vhost.into() })?;
        let session = Self::of(id);
        session.send(engine, Operation::Session(SessionRequest::Open));
        Ok(session)
    }

    /// For any connection whose events are wanted as they are.
    pub fn of(id: ConnectionId) -> Self {
        Self { id, events: VecDeque::new(), unreported_bytes: 0 }
    }

    /// Asks for no reply.
    pub fn send(&self, engine: &mut Engine, operation: Operation<'_>) {
        engine.submit(self.id, &mut [Request { header: RequestHeader::default(), operation }.into()], 0);
    }

    pub fn ask(&self, engine: &mut Engine, request: SessionRequest) {
        let header = RequestHeader { wants_reply: true, ..RequestHeader::default() };
        engine.submit(self.id, &mut [Request { header, operation: Operation::Session(request) }.into()], 0);
    }

    pub fn take(&mut self, output: Output) {
        if let Output::Events(group) = output {
            self.unreported_bytes += group.bytes;
            self.events.extend(group.events);
        }
    }

    pub fn flush(&mut self, engine: &mut Engine) {
        if self.unreported_bytes > 0 {
            engine.sent(self.id, std::mem::take(&mut self.unreported_bytes), 0);
        }
    }
}

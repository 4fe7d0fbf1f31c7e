//! Both ends of one connection of a `ProtocolConnection`: it does what a network thread does.

use std::net::SocketAddr;

use leveret_engine::Engine;
use leveret_model::{ConnectionId, Events, Flow, InputList, Outbound, Output, ProtocolConnection};

pub struct ProtocolSocket<C> {
    /// `None` once it is closed.
    pub id: Option<ConnectionId>,
    /// What the client has sent, and the broker has not used.
    pub input: Vec<u8>,
    /// What the broker has sent.
    pub output: Vec<u8>,
    protocol: C,
    flow: Flow,
    unsent: Vec<Events>,
    closes: bool,
}

impl<C: ProtocolConnection> ProtocolSocket<C> {
    pub fn connect(engine: &mut Engine, peer: SocketAddr, protocol: C) -> Self {
        let id = Some(engine.accept(peer, ([127, 0, 0, 1], 1883).into(), None));
        let (input, output, unsent) = Default::default();
        Self { id, input, output, protocol, flow: Flow::Open, unsent, closes: false }
    }

    /// Gives the engine the protocol's follow-ups, and then the requests of one read.
    pub fn submit(&mut self, engine: &mut Engine) {
        let Some(id) = self.id.filter(|_| !self.closes) else { return };
        let mut inputs = InputList::default();
        self.protocol.take_follow_ups(engine.now(), &mut inputs);
        let is_read = self.flow == Flow::Open && self.protocol.wants_input();
        let used = if is_read { self.protocol.decode(&self.input, engine.now(), &mut inputs) } else { 0 };
        self.input.drain(..used);
        let mut inputs = inputs.take();
        if !inputs.is_empty() {
            self.flow = engine.submit(id, &mut inputs, used);
        }
    }

    pub fn take(&mut self, output: Output) {
        match output {
            Output::Events(events) => self.unsent.push(events),
            Output::Flow(flow) => self.flow = flow,
            Output::Shed => self.protocol.abandon_input(),
            Output::Close => self.closes = true,
        }
    }

    /// Writes what it has taken to `output`. Returns whether there was anything.
    pub fn flush(&mut self, engine: &mut Engine) -> bool {
        let Some(id) = self.id else { return false };
        let has_news = self.closes || !self.unsent.is_empty();
        for Events { events, bytes } in self.unsent.drain(..) {
            let mut out = Outbound::default();
            self.protocol.encode(&events, engine.now(), &mut out);
            out.slices(0).for_each(|slice| self.output.extend_from_slice(&slice));
            engine.sent(id, bytes, out.len());
        }
        if self.closes {
            self.close(engine);
        }
        has_news
    }

    pub fn close(&mut self, engine: &mut Engine) {
        if let Some(id) = self.id.take() {
            engine.disconnect(id, None);
        }
    }
}

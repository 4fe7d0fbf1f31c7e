//! An engine with one connection of any protocol. It does what a network thread and the journal's thread do.

use std::net::Ipv4Addr;

use leveret_engine::{DurableState, Engine, Settings};
use leveret_model::{ConnectionId, Flow, InputList, Outbound, Output, ProtocolConnection, Time};

/// Dead letters in a circle could keep the engine busy for ever.
const MAX_STEPS: usize = 10_000;

pub struct OneConnection<P> {
    pub engine: Engine,
    pub protocol: P,
    /// `None` once it is closed.
    pub id: Option<ConnectionId>,
    /// What the client has got.
    pub output: Vec<u8>,
    /// How many times the protocol has gone back to the engine by itself.
    pub follow_ups: usize,
    input: Vec<u8>,
    has_new_input: bool,
    flow: Flow,
    /// What a restart would find.
    recovered: DurableState,
}

impl<P: ProtocolConnection> OneConnection<P> {
    pub fn start(protocol: P, settings: Settings) -> Self {
        let mut engine = Engine::start(DurableState::default(), settings, Time(1_800_000_000_000), [0; 32]);
        let id =
            Some(engine.accept((Ipv4Addr::LOCALHOST, 50_000).into(), (Ipv4Addr::LOCALHOST, 1).into(), None));
        let (output, input, flow, recovered) = Default::default();
        Self { engine, protocol, id, output, follow_ups: 0, input, has_new_input: false, flow, recovered }
    }

    /// The client sends the bytes, and the broker does all that it can. Unless `syncs`, the disk does nothing.
    pub fn send(&mut self, bytes: &[u8], syncs: bool) {
        self.input.extend_from_slice(bytes);
        self.has_new_input = true;
        _ = (0..MAX_STEPS).all(|_| self.step(syncs));
    }

    pub fn advance(&mut self, ms: u64) {
        self.engine.set_time(self.engine.now().plus_ms(ms));
        self.send(&[], true);
    }

    pub fn close(&mut self) {
        if let Some(id) = self.id.take() {
            self.engine.disconnect(id, None);
        }
    }

    /// Returns whether another step may have something to do.
    fn step(&mut self, syncs: bool) -> bool {
        let (has_submitted, engine) = (self.submit(), &mut self.engine);
        let mut batches = Vec::new();
        if syncs {
            engine.disk().take_batches(&mut batches);
            batches.iter().for_each(|batch| self.recovered.replay(&batch.records).unwrap());
            engine.disk().synced(&mut batches);
            // Without a checkpoint, the index on disk is empty.
            engine.disk().take_lookup().into_iter().for_each(|lookup| engine.disk().looked_up(lookup));
        }
        engine.work();
        engine.check_invariants();
        let mut outputs = Vec::new();
        engine.take_outputs(|_, output| outputs.push(output));
        let is_busy =
            engine.next_deadline() == Some(engine.now()) || (syncs && engine.status().awaits_sync());
        let has_output = !outputs.is_empty();
        outputs.into_iter().for_each(|output| self.take(output));
        has_submitted || has_output || is_busy
    }

    fn submit(&mut self) -> bool {
        let (mut inputs, now) = (InputList::default(), self.engine.now());
        let Some(id) = self.id else { return false };
        if self.protocol.has_follow_ups() {
            self.follow_ups += 1;
            self.protocol.take_follow_ups(now, &mut inputs);
        } else if self.flow == Flow::Open
            && self.protocol.wants_input()
            && std::mem::take(&mut self.has_new_input)
        {
            let used = self.protocol.decode(&self.input, now, &mut inputs);
            self.input.drain(..used);
        } else {
            return false;
        }
        self.flow = self.engine.submit(id, &mut inputs.take(), 0);
        self.engine.hold_input(id, self.protocol.held_bytes());
        true
    }

    fn take(&mut self, output: Output) {
        let Some(id) = self.id else { return };
        match output {
            Output::Events(group) => {
                let mut frames = Outbound::default();
                self.protocol.encode(&group.events, self.engine.now(), &mut frames);
                frames.slices(0).for_each(|slice| self.output.extend_from_slice(&slice));
                self.engine.sent(id, group.bytes, frames.len());
            }
            Output::Flow(flow) => self.flow = flow,
            Output::Shed => self.protocol.abandon_input(),
            Output::Close => self.close(),
        }
    }
}

//! AMQP 0-9-1 on the event loop.

use std::sync::Arc;

use leveret_amqp091::{Connection, Settings, Splitter, frame};
use leveret_engine::prefetch;
use leveret_model::{Event, Outbound, Time, TlsDetails};

use super::{ClientProtocol, Decoded, Scratch};

#[derive(Debug)]
pub(super) struct Amqp091 {
    connection: Connection,
    splitter: Splitter,
    /// Kept until the greeting.
    tls: Option<Box<TlsDetails>>,
    has_greeted: bool,
}

impl Amqp091 {
    pub fn new(settings: &Arc<Settings>) -> Self {
        let (connection, splitter) =
            (Connection::new(Arc::clone(settings)), Splitter::new(settings.limits()));
        Self { connection, splitter, tls: None, has_greeted: false }
    }
}

impl ClientProtocol for Amqp091 {
    fn set_tls(&mut self, details: TlsDetails, _: Option<&str>) {
        self.tls = Some(details.into());
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        let (mut frames, mut greeting) = (bytes, None);
        if !self.has_greeted {
            let Some((header, rest)) = bytes.split_first_chunk() else {
                return Decoded::Inputs { used_bytes: 0, inputs: Vec::new() };
            };
            if header != frame::PROTOCOL_HEADER && header != frame::PROTOCOL_HEADER_0_9 {
                let cause = "the client does not speak AMQP 0-9-1";
                return Decoded::Foreign { reply: frame::PROTOCOL_HEADER, cause };
            }
            greeting = Some(self.connection.greet(self.tls.take().map(|tls| *tls)));
            (self.has_greeted, frames) = (true, rest);
        }
        let used_bytes = bytes.len() - frames.len() + self.splitter.split(frames, &mut scratch.amqp091);
        let mut inputs = self.connection.inputs(&scratch.amqp091, frames, now);
        if let Some(greeting) = greeting {
            inputs.insert(0, greeting.into());
        }
        self.splitter.limits.frame_max = self.connection.negotiated().frame_max;
        Decoded::Inputs { used_bytes, inputs }
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        frame::announced_size(unused).filter(|_| self.has_greeted)
    }

    fn encode(&mut self, events: &[Event], _: usize, out: &mut Outbound) -> usize {
        // With thousands of consumers their tags have left the processor's cache, and are fetched together.
        for event in events {
            if let Event::Deliver { consumer_tag: Some(tag), .. } = event {
                prefetch(&**tag);
            }
        }
        self.connection.encode(events, out);
        0
    }

    fn heartbeat_seconds(&self) -> u16 {
        self.connection.negotiated().heartbeat_seconds
    }

    fn heartbeat_frame(&self) -> &'static [u8] {
        frame::HEARTBEAT
    }

    fn held_bytes(&self) -> usize {
        self.splitter.held_bytes()
    }

    fn abandon_input(&mut self) {
        self.splitter.abandon();
    }

    fn is_closed_by_client(&self) -> bool {
        self.connection.is_closed_by_client()
    }
}

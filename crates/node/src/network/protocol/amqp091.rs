//! AMQP 0-9-1 on the event loop.

use std::sync::Arc;

use bytes::Bytes;
use leveret_amqp091::{Connection, Settings, Splitter, frame};
use leveret_engine::prefetch;
use leveret_model::{Event, Heartbeats, Outbound, Time, TlsDetails};

use super::{Adapter, ClientProtocol, Decoded, Recognized, Scratch, symmetric_heartbeats};

#[derive(Debug)]
pub(super) struct Amqp091 {
    connection: Connection,
    splitter: Splitter,
    /// Kept until the greeting.
    tls: Option<Box<TlsDetails>>,
    has_greeted: bool,
    /// For a client that opens with that protocol's header.
    amqp10: Arc<leveret_amqp10::Settings>,
}

impl Amqp091 {
    pub fn new(settings: &Arc<Settings>, amqp10: Arc<leveret_amqp10::Settings>) -> Self {
        let (connection, splitter) =
            (Connection::new(Arc::clone(settings)), Splitter::new(settings.limits()));
        Self { connection, splitter, tls: None, has_greeted: false, amqp10 }
    }
}

impl ClientProtocol for Amqp091 {
    fn recognize(&self, opening: &[u8]) -> Recognized {
        match opening.first_chunk().map(leveret_amqp10::is_header) {
            None => Recognized::NotYet,
            Some(false) => Recognized::This,
            Some(true) => Recognized::Other(Box::new(Adapter(leveret_amqp10::Connection::new(
                Arc::clone(&self.amqp10),
                false,
            )))),
        }
    }

    fn set_tls(&mut self, details: TlsDetails, _: Option<&str>) {
        self.tls = Some(details.into());
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        let (mut frames, mut greeting) = (bytes, None);
        if !self.has_greeted {
            let Some((header, rest)) = bytes.split_first_chunk() else {
                return Decoded::NOTHING;
            };
            if header != frame::PROTOCOL_HEADER && header != frame::PROTOCOL_HEADER_0_9 {
                let cause = "the client does not speak AMQP 0-9-1 or 1.0";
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

    fn encode(&mut self, events: &[Event], _: usize, _: Time, out: &mut Outbound) -> usize {
        // With thousands of consumers their tags have left the processor's cache, and are fetched together.
        for event in events {
            if let Event::Deliver { consumer_tag: Some(tag), .. } = event {
                prefetch(&**tag);
            }
        }
        self.connection.encode(events, out);
        0
    }

    fn heartbeats(&self) -> Heartbeats {
        symmetric_heartbeats(self.connection.negotiated().heartbeat_seconds)
    }

    fn heartbeat_frame(&self) -> Bytes {
        Bytes::from_static(frame::HEARTBEAT)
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

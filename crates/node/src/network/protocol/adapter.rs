//! AMQP 1.0, MQTT and STOMP on the event loop.

use bytes::Bytes;
use leveret_model::{Event, Heartbeats, Input, Outbound, ProtocolConnection, Request, Time, TlsDetails};

use super::{ClientProtocol, Decoded, Scratch};

#[derive(Debug)]
pub(super) struct Adapter<C>(pub C);

impl<C: ProtocolConnection> ClientProtocol for Adapter<C> {
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>) {
        self.0.set_tls(details, server_name);
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        let used_bytes = self.0.decode(bytes, now, &mut scratch.inputs);
        Decoded::Inputs { used_bytes, inputs: scratch.inputs.take() }
    }

    fn wants_input(&self) -> bool {
        self.0.wants_input()
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        self.0.awaited_bytes(unused)
    }

    /// One confirm of the engine's can stand for many packets, and a message can grow as it is converted.
    fn encode(&mut self, events: &[Event], event_bytes: usize, now: Time, out: &mut Outbound) -> usize {
        self.0.encode(events, now, out);
        out.len().saturating_sub(event_bytes)
    }

    fn has_follow_ups(&self) -> bool {
        self.0.has_follow_ups()
    }

    fn take_follow_ups<'a>(&mut self, scratch: &'a mut Scratch, now: Time) -> Vec<Input<'a>> {
        self.0.take_follow_ups(now, &mut scratch.inputs);
        scratch.inputs.take()
    }

    fn heartbeats(&self) -> Heartbeats {
        self.0.heartbeats()
    }

    fn heartbeat_frame(&self) -> Bytes {
        self.0.heartbeat_frame().into()
    }

    fn time_out(&mut self) -> Option<Request<'static>> {
        Some(self.0.time_out())
    }

    fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    fn abandon_input(&mut self) {
        self.0.abandon_input();
    }

    fn is_closed_by_client(&self) -> bool {
        self.0.is_closed_by_client()
    }
}

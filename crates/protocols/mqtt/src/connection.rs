//! The state machine of one connection.

use std::sync::Arc;

use leveret_model::{
    ConnectionRequest, Event, Heartbeats, InputList, Operation, Outbound, ProtocolConnection, Request,
    RequestHeader, Time, TlsDetails,
};

use crate::settings::Settings;

#[derive(Debug)]
pub struct Connection;

impl Connection {
    pub fn new(_settings: Arc<Settings>, _is_websocket: bool) -> Self {
        Self
    }
}

impl ProtocolConnection for Connection {
    fn set_tls(&mut self, _: TlsDetails, _: Option<&str>) {}

    fn decode(&mut self, bytes: &[u8], _: Time, inputs: &mut InputList) -> usize {
        inputs.push(self.time_out());
        bytes.len()
    }

    fn awaited_bytes(&self, _: &[u8]) -> Option<usize> {
        None
    }

    fn encode(&mut self, _: &[Event], _: Time, _: &mut Outbound) {}

    fn has_follow_ups(&self) -> bool {
        false
    }

    fn take_follow_ups(&mut self, _: Time, _: &mut InputList) {}

    fn heartbeats(&self) -> Heartbeats {
        Heartbeats::default()
    }

    fn heartbeat_frame(&self) -> &'static [u8] {
        &[]
    }

    fn time_out(&mut self) -> Request<'static> {
        let request = ConnectionRequest::HangUp("MQTT is not implemented".into());
        Request { header: RequestHeader::default(), operation: Operation::Connection(request) }
    }

    fn held_bytes(&self) -> usize {
        0
    }

    fn abandon_input(&mut self) {}

    fn is_closed_by_client(&self) -> bool {
        false
    }
}

//! A protocol within a WebSocket.

use std::sync::Arc;

use bytes::Bytes;
use leveret_model::{
    ConnectionRequest, Event, Heartbeats, Input, InputList, Operation, Outbound, ProtocolConnection, Request,
    RequestHeader, Time, TlsDetails,
};
use leveret_websocket::{Ending, FrameReader, Refusal, Settings, read_handshake, write_messages};

use super::{ClientProtocol, Decoded, Scratch};
use crate::origins::{Origins, Trust};

/// No protocol gives this number to a session.
const NO_SESSION: u16 = u16::MAX;

/// What a listener for WebSockets has beside its protocol's settings.
#[derive(Debug)]
pub(crate) struct WebService {
    pub settings: Settings,
    pub origins: Origins,
}

#[derive(Debug)]
pub(super) struct WebSocket {
    inner: Box<dyn ProtocolConnection>,
    service: Arc<WebService>,
    /// `None` until the handshake is done.
    frames: Option<FrameReader>,
    /// The start of a packet, which the protocol has left unused.
    unfinished: Vec<u8>,
    is_foreign_page: bool,
    is_proxied: bool,
    has_hung_up: bool,
    /// The closing frame has been written.
    is_closed: bool,
}

impl WebSocket {
    pub fn around(inner: impl ProtocolConnection + 'static, service: Arc<WebService>) -> Box<Self> {
        let (inner, unfinished) = (Box::new(inner), Vec::new());
        Box::new(Self {
            inner,
            service,
            frames: None,
            unfinished,
            is_foreign_page: false,
            is_proxied: false,
            has_hung_up: false,
            is_closed: false,
        })
    }

    /// Returns how many bytes it has used.
    fn upgrade(&mut self, bytes: &[u8]) -> Result<usize, Refusal> {
        let Some(upgrade) = read_handshake(bytes, &self.service.settings)? else { return Ok(0) };
        self.is_foreign_page = match self.service.origins.trust(upgrade.origin, upgrade.host) {
            Trust::Full => false,
            Trust::AsRemote => true,
            Trust::None => return Err(Refusal::ORIGIN),
        };
        self.is_proxied = upgrade.is_proxied;
        self.frames = Some(FrameReader::new(upgrade.response));
        Ok(bytes.len())
    }

    fn decode_payload(&mut self, payload: &[u8], now: Time, inputs: &mut InputList) {
        if self.unfinished.is_empty() {
            self.unfinished = payload[self.inner.decode(payload, now, inputs)..].to_vec();
            return;
        }
        let awaited_bytes = self.inner.awaited_bytes(&self.unfinished);
        self.unfinished.extend_from_slice(payload);
        if awaited_bytes.is_none_or(|bytes| bytes <= self.unfinished.len())
            && let used_bytes @ 1.. = self.inner.decode(&self.unfinished, now, inputs)
        {
            self.unfinished = self.unfinished[used_bytes..].to_vec();
        }
    }

    /// Why the connection is to end, once the protocol has taken up all that came before the last frame.
    fn cause_to_hang_up(&self) -> Option<&'static str> {
        let ending = self.frames.as_ref()?.ending()?;
        let is_due = !self.has_hung_up && self.inner.wants_input() && !self.inner.is_closed_by_client();
        is_due.then_some(match ending {
            Ending::ClosedByClient => "the client has closed the WebSocket",
            Ending::Fault(cause) => cause,
        })
    }

    fn take_inputs<'a>(&self, list: &'a mut InputList) -> Vec<Input<'a>> {
        let mut inputs = list.take();
        for input in inputs.iter_mut().filter(|_| self.is_foreign_page || self.is_proxied) {
            if let Input::Request(Request { operation: Operation::Connection(request), .. }) = input
                && let ConnectionRequest::LogIn(login) = request
            {
                login.counts_as_remote = true;
                if self.is_foreign_page
                    && let Err(error) = self.service.origins.check_foreign_login(login)
                {
                    *request = ConnectionRequest::Abort(error);
                }
            }
        }
        inputs
    }
}

impl ClientProtocol for WebSocket {
    fn set_tls(&mut self, details: TlsDetails, server_name: Option<&str>) {
        self.inner.set_tls(details, server_name);
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], scratch: &'a mut Scratch, now: Time) -> Decoded<'a> {
        let Some(frames) = &mut self.frames else {
            return match self.upgrade(bytes) {
                Ok(used_bytes) => Decoded::Inputs { used_bytes, inputs: Vec::new() },
                Err(Refusal { response, cause }) => Decoded::Foreign { reply: response, cause },
            };
        };
        let Scratch { payload, inputs, .. } = scratch;
        payload.clear();
        let used_bytes = frames.read(bytes, &self.service.settings, payload);
        if !payload.is_empty() {
            self.decode_payload(payload, now, inputs);
        }
        Decoded::Inputs { used_bytes, inputs: self.take_inputs(inputs) }
    }

    fn wants_input(&self) -> bool {
        self.inner.wants_input()
    }

    fn awaited_bytes(&self, _: &[u8]) -> Option<usize> {
        None
    }

    fn encode(&mut self, events: &[Event], event_bytes: usize, now: Time, out: &mut Outbound) -> usize {
        let Some(frames) = self.frames.as_mut().filter(|_| !self.is_closed) else { return 0 };
        out.frames().extend(frames.take_replies());
        let framing = self.service.settings.framing;
        write_messages(framing, event_bytes, out, |encoded| self.inner.encode(events, now, encoded));
        out.len().saturating_sub(event_bytes)
    }

    fn has_follow_ups(&self) -> bool {
        self.inner.has_follow_ups() || self.cause_to_hang_up().is_some()
    }

    fn take_follow_ups<'a>(&mut self, scratch: &'a mut Scratch, now: Time) -> Vec<Input<'a>> {
        if self.inner.has_follow_ups() {
            self.inner.take_follow_ups(now, &mut scratch.inputs);
        } else if let Some(cause) = self.cause_to_hang_up() {
            self.has_hung_up = true;
            let header = RequestHeader { session: NO_SESSION, ..RequestHeader::default() };
            scratch.inputs.push_to_connection(header, ConnectionRequest::HangUp(cause.into()));
        }
        self.take_inputs(&mut scratch.inputs)
    }

    fn has_own_output(&self) -> bool {
        self.frames.as_ref().is_some_and(FrameReader::has_replies)
    }

    fn take_own_output(&mut self) -> Bytes {
        self.frames.as_mut().map(FrameReader::take_replies).unwrap_or_default().into()
    }

    fn heartbeats(&self) -> Heartbeats {
        self.inner.heartbeats()
    }

    fn heartbeat_frame(&self) -> Bytes {
        let (frame, mut out) = (self.inner.heartbeat_frame(), Outbound::default());
        write_messages(self.service.settings.framing, frame.len(), &mut out, |it| it.frames().extend(frame));
        std::mem::take(out.frames()).into()
    }

    fn time_out(&mut self) -> Option<Request<'static>> {
        Some(self.inner.time_out())
    }

    fn held_bytes(&self) -> usize {
        self.unfinished.capacity() + self.inner.held_bytes()
    }

    fn abandon_input(&mut self) {
        self.unfinished = Vec::new();
        self.inner.abandon_input();
    }

    fn close(&mut self) {
        self.is_closed = true;
        self.frames.iter_mut().for_each(FrameReader::close);
    }

    /// After the closing frames, it is the server that is to close its socket first.
    fn is_closed_by_client(&self) -> bool {
        false
    }
}

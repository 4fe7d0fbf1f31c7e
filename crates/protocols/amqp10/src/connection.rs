//! The state machine of one connection: its handshake, its frames, and its close.

use std::sync::Arc;

use leveret_model::{
    ConnectionRequest, Error, ErrorKind, Event, Heartbeats, InputList, Negotiated, Operation, Outbound,
    Protocol, ProtocolConnection, Reply, Request, RequestHeader, Time, TlsDetails, Token,
};

use crate::context::Context;
use crate::fault::{Fault, ILLEGAL_STATE, NOT_ALLOWED, RESOURCE_LIMIT_EXCEEDED, UNAUTHORIZED_ACCESS};
use crate::handshake::{self, SaslCode, Terms};
use crate::requests::{Awaited, CONNECTION, OWN_FAULT, PUBLISH};
use crate::session::{Publisher, Response};
use crate::sessions::Sessions;
use crate::settings::Settings;
use crate::wire::composite::Composite;
use crate::wire::frame::{self, AMQP_HEADER, Channel, Frame, FrameType, HEADER_BYTES, SASL_HEADER};
use crate::wire::performative::{Open, Performative};

/// The largest frame before the engine has opened a virtual host for the client.
const HANDSHAKE_FRAME_BYTES: usize = 16 << 10;
/// Filters may read so much for one list of events. They go on in a later turn, so that other clients are served.
const FILTER_BYTES_PER_TURN: usize = 2 << 20;

/// What the client may send next. It moves on with each request, without waiting for the engine, which ignores what
/// follows a request that it has refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expected {
    SaslHeader,
    SaslInit,
    AmqpHeader,
    Open,
    /// Frames that the client has sent behind its `open` are kept until that is answered. In a cluster, a handshake
    /// outlasts a change of leader only while it has no session.
    EarlyFrames,
    Anything,
    /// The broker closes the connection, and waits for the client's `close`.
    Close,
    Nothing,
}

/// How far the broker's own frames have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Written {
    Nothing,
    SaslHeader,
    SaslOutcome,
    AmqpHeader,
    Open,
    /// Nothing may follow.
    Last,
}

/// The broker's end of one connection of AMQP 1.0, from its first byte.
#[derive(Debug)]
pub struct Connection {
    cx: Context,
    sessions: Sessions,
    expected: Expected,
    written: Written,
    early_frames: Vec<u8>,
    heartbeats: Heartbeats,
    tls: Option<Box<TlsDetails>>,
    is_websocket: bool,
    cluster_name: String,
    /// The client has begun with another header than SASL's.
    skips_sasl: bool,
    /// The error for which the engine has been asked to close the connection.
    fault: Option<Fault>,
    is_closed_by_client: bool,
}

impl Connection {
    pub fn new(settings: Arc<Settings>, is_websocket: bool) -> Self {
        Self {
            cx: Context::new(settings),
            sessions: Sessions::default(),
            expected: Expected::SaslHeader,
            written: Written::Nothing,
            early_frames: Vec::new(),
            heartbeats: Heartbeats::default(),
            tls: None,
            is_websocket,
            cluster_name: String::new(),
            skips_sasl: false,
            fault: None,
            is_closed_by_client: false,
        }
    }

    fn max_frame_bytes(&self) -> usize {
        let agreed = self.cx.settings.frame_max as usize;
        if self.written == Written::Open { agreed } else { HANDSHAKE_FRAME_BYTES }
    }

    /// Takes a header or a frame. Returns false if there is no whole one.
    #[inline]
    fn take(&mut self, bytes: &mut &[u8], publisher: &mut Publisher<'_>) -> bool {
        let kind = match self.expected {
            Expected::Nothing => {
                *bytes = &[];
                return false;
            }
            Expected::SaslHeader | Expected::AmqpHeader => {
                return bytes.split_off(..HEADER_BYTES).map(|header| self.on_header(header)).is_some();
            }
            Expected::SaslInit => FrameType::Sasl,
            _ => FrameType::Amqp,
        };
        let start = *bytes;
        match Frame::take(bytes, kind, self.max_frame_bytes()) {
            Ok(None) => return false,
            Ok(Some(_)) if self.expected == Expected::EarlyFrames => {
                self.early_frames.extend_from_slice(&start[..start.len() - bytes.len()]);
            }
            Ok(Some(Frame { body: [], .. })) => {}
            Ok(Some(frame)) => {
                if let Err(fault) = self.on_frame(frame, publisher) {
                    self.fail(fault, Expected::Close);
                }
            }
            // No later frame can be found, so the broker does not wait for the client's `close`.
            Err(fault) => self.fail(fault, Expected::Nothing),
        }
        true
    }

    fn on_header(&mut self, header: &[u8]) {
        if self.expected == Expected::AmqpHeader {
            self.cx.requests.ask_connection(ConnectionRequest::Echo, Some(Awaited::AmqpHeader));
            self.expected = Expected::Open;
            if header != AMQP_HEADER {
                self.hang_up("it has not sent the header of AMQP 1.0 after its login".into());
            }
            return;
        }
        let greet = ConnectionRequest::Greet(self.tls.take(), Protocol::Amqp10);
        self.cx.requests.ask_connection(greet, Some(Awaited::Greeting));
        (self.expected, self.skips_sasl) = (Expected::SaslInit, header != SASL_HEADER);
        if self.skips_sasl {
            self.hang_up("it has not begun with SASL, which AMQP 1.0 requires here".into());
        }
    }

    #[inline]
    fn on_frame(&mut self, frame: Frame<'_>, publisher: &mut Publisher<'_>) -> Result<(), Fault> {
        match (self.expected, Performative::parse(frame.body)?) {
            (Expected::Close, Performative::Close) => self.hang_up(String::new()),
            (Expected::Close, _) => {}
            (Expected::SaslInit, Performative::SaslInit { mechanism, response }) => {
                self.log_in(mechanism, response)
            }
            (Expected::Open, Performative::Open(open)) => self.open(&open)?,
            (Expected::Anything, Performative::Close) => {
                self.sessions.abandon(&mut self.cx);
                self.cx.requests.ask_connection(ConnectionRequest::Close, Some(Awaited::Close));
                (self.expected, self.is_closed_by_client) = (Expected::Nothing, true);
            }
            (Expected::SaslInit | Expected::Open, _)
            | (_, Performative::Open(_) | Performative::SaslInit { .. }) => {
                return Err(Fault::new(ILLEGAL_STATE, "the frame is out of order"));
            }
            (_, performative) => {
                self.sessions.on_frame(&mut self.cx, frame.channel, performative, publisher)?
            }
        }
        Ok(())
    }

    fn log_in(&mut self, mechanism: &[u8], response: &[u8]) {
        match self.cx.identity.log_in(&self.cx.settings, mechanism, response) {
            Ok(login) => {
                self.cx
                    .requests
                    .ask_connection(ConnectionRequest::LogIn(login.into()), Some(Awaited::SaslOutcome));
                self.expected = Expected::AmqpHeader;
            }
            Err(cause) => {
                self.cx.requests.ask_connection(ConnectionRequest::Echo, Some(Awaited::SaslRefusal));
                self.hang_up(cause);
            }
        }
    }

    fn open(&mut self, open: &Open<'_>) -> Result<(), Fault> {
        let Context { settings, terms, requests, .. } = &mut self.cx;
        *terms = Terms::agree(settings, open)?;
        let negotiated = Negotiated {
            heartbeat_seconds: settings.heartbeat_seconds,
            frame_max: settings.frame_max,
            session_max: terms.channel_max + 1,
            minor_version: 0,
            is_websocket: self.is_websocket,
        };
        requests.ask_connection(handshake::identify(open), None);
        requests.ask_connection(
            ConnectionRequest::Open { vhost: terms.vhost.clone(), negotiated },
            Some(Awaited::Open),
        );
        self.expected = Expected::EarlyFrames;
        Ok(())
    }

    /// `cause` is for the log.
    fn hang_up(&mut self, cause: String) {
        self.cx.requests.ask_connection(ConnectionRequest::HangUp(cause), None);
        self.expected = Expected::Nothing;
    }

    /// `then` is `Close` if the client's answer can still be read.
    fn fail(&mut self, fault: Fault, then: Expected) {
        match self.expected {
            Expected::Close if then == Expected::Close => {}
            Expected::Close | Expected::SaslInit => self.hang_up(fault.description.clone()),
            _ => {
                self.sessions.abandon(&mut self.cx);
                let request = self.closing_request(fault, then);
                self.cx.requests.push_request(request);
            }
        }
    }

    fn closing_request(&mut self, fault: Fault, then: Expected) -> Request<'static> {
        let error = ErrorKind::Malformed.because(fault.description.as_str());
        self.fault.get_or_insert(fault);
        self.expected = then;
        let request =
            if then == Expected::Close { ConnectionRequest::Fail } else { ConnectionRequest::Abort };
        let header = RequestHeader { session: CONNECTION, token: OWN_FAULT, ..RequestHeader::default() };
        Request { header, operation: Operation::Connection(request(error)) }
    }

    #[inline]
    fn on_event(&mut self, event: &Event, out: &mut Outbound) {
        match *event {
            Event::Reply { reply: Reply::Greeting { ref cluster_name }, token, .. } => {
                self.cx.requests.take_awaited(token);
                self.greet(cluster_name, out);
            }
            Event::Reply { reply: Reply::LoginRefused, .. } if self.written == Written::SaslHeader => {
                self.refuse_login(SaslCode::Refused, out.frames());
            }
            Event::Reply { reply: Reply::LoginRefused, .. } => {
                self.write_close(
                    Some(&Fault::new(UNAUTHORIZED_ACCESS, "credential update refused")),
                    out.frames(),
                );
            }
            Event::Reply { token, ref reply, .. } => self.on_response(token, Ok(reply), out),
            Event::Refused { token, ref error, .. } if token != PUBLISH => {
                self.on_response(token, Err(error), out)
            }
            Event::ConnectionClosed { token, ref error } => self.on_closed(token, error, out.frames()),
            _ => self.sessions.on_event(&mut self.cx, event, out),
        }
    }

    /// A node that has no leader greets unasked, and then closes the connection.
    fn greet(&mut self, cluster_name: &str, out: &mut Outbound) {
        if self.written == Written::Nothing {
            (self.written, self.cluster_name) = (Written::SaslHeader, cluster_name.into());
            write_header(SASL_HEADER, out);
            if !self.skips_sasl {
                self.cx.identity.write_mechanisms(&self.cx.settings, out.frames());
            }
        }
    }

    fn on_response(&mut self, token: Token, response: Response<'_>, out: &mut Outbound) {
        match self.cx.requests.take_awaited(token) {
            None | Some(Awaited::Greeting) => {}
            Some(Awaited::SaslOutcome) => {
                handshake::write_sasl_outcome(out.frames(), SaslCode::Ok);
                self.written = Written::SaslOutcome;
            }
            Some(Awaited::SaslRefusal) => self.refuse_login(SaslCode::Refused, out.frames()),
            Some(Awaited::AmqpHeader) => {
                write_header(AMQP_HEADER, out);
                self.written = Written::AmqpHeader;
            }
            Some(Awaited::Open) => {
                self.cx.terms.write_open(
                    &self.cx.settings,
                    &std::mem::take(&mut self.cluster_name),
                    out.frames(),
                );
                (self.written, self.heartbeats) = (Written::Open, self.cx.terms.heartbeats);
                if self.expected == Expected::EarlyFrames {
                    self.expected = Expected::Anything;
                }
            }
            Some(Awaited::Close) => self.write_close(None, out.frames()),
            Some(Awaited::Step(number, step)) => {
                self.sessions.on_step(&mut self.cx, number, step, response, out)
            }
            Some(Awaited::ReplySessionClosed(number)) => self.cx.numbers.free(number),
        }
    }

    fn refuse_login(&mut self, code: SaslCode, out: &mut Vec<u8>) {
        handshake::write_sasl_outcome(out, code);
        self.written = Written::Last;
    }

    fn on_closed(&mut self, token: Token, error: &Error, out: &mut Vec<u8>) {
        let mut fault = self.fault.take().filter(|_| token == OWN_FAULT).unwrap_or_else(|| error.into());
        // The virtual host is missing, or the user may not use it.
        if matches!(self.cx.requests.take_awaited(token), Some(Awaited::Open))
            && fault.condition == NOT_ALLOWED
        {
            fault = Fault::new(UNAUTHORIZED_ACCESS, error.reason.as_str());
        }
        if self.written == Written::SaslHeader && self.expected != Expected::SaslInit {
            let is_refused = error.kind == ErrorKind::AccessRefused;
            self.refuse_login(if is_refused { SaslCode::Refused } else { SaslCode::TryLater }, out);
        }
        self.write_close(Some(&fault), out);
        match self.expected {
            Expected::Nothing | Expected::Close => {}
            Expected::Open | Expected::EarlyFrames | Expected::Anything => self.expected = Expected::Close,
            _ => self.hang_up(String::new()),
        }
    }

    /// SASL has no frame for an error.
    fn write_close(&mut self, fault: Option<&Fault>, out: &mut Vec<u8>) {
        self.sessions.abandon(&mut self.cx);
        if self.written == Written::AmqpHeader {
            handshake::write_failed_open(&self.cluster_name, out);
        }
        if matches!(std::mem::replace(&mut self.written, Written::Last), Written::AmqpHeader | Written::Open)
        {
            let channel = Channel { number: 0, frame_max: self.cx.terms.frame_max };
            channel.write(out, Composite::Close, |fields| channel.write_error(fields, fault));
        }
    }
}

/// Over a WebSocket, a header is a message of its own.
fn write_header(header: &[u8], out: &mut Outbound) {
    if !out.is_empty() {
        out.end_frame();
    }
    out.frames().extend_from_slice(header);
    out.end_frame();
}

impl ProtocolConnection for Connection {
    fn set_tls(&mut self, details: TlsDetails, _server_name: Option<&str>) {
        self.cx.identity.certified_user.clone_from(&details.login_name);
        self.tls = Some(details.into());
    }

    fn decode(&mut self, bytes: &[u8], now: Time, inputs: &mut InputList) -> usize {
        self.cx.now = now;
        let (mut rest, mut publisher) = (bytes, Publisher { decoder: Default::default(), inputs });
        while self.take(&mut rest, &mut publisher) {}
        self.sessions.flush(&mut self.cx);
        self.cx.requests.move_to(inputs);
        bytes.len() - rest.len()
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        frame::announced_size(unused).filter(|&size| size <= self.max_frame_bytes())
    }

    fn encode(&mut self, events: &[Event], now: Time, out: &mut Outbound) {
        (self.cx.now, self.cx.filter_bytes_left) = (now, FILTER_BYTES_PER_TURN);
        for event in events {
            if self.written != Written::Last {
                self.on_event(event, out);
            }
        }
        self.sessions.flush(&mut self.cx);
        self.sessions.release_buffers();
    }

    fn has_follow_ups(&self) -> bool {
        !self.cx.requests.is_empty()
            || (self.expected != Expected::EarlyFrames && !self.early_frames.is_empty())
    }

    fn wants_input(&self) -> bool {
        self.early_frames.is_empty()
    }

    fn take_follow_ups(&mut self, now: Time, inputs: &mut InputList) {
        if self.expected != Expected::EarlyFrames && !self.early_frames.is_empty() {
            let frames = std::mem::take(&mut self.early_frames);
            self.decode(&frames, now, inputs);
        }
        self.cx.requests.move_to(inputs);
    }

    fn heartbeats(&self) -> Heartbeats {
        self.heartbeats
    }

    fn heartbeat_frame(&self) -> &'static [u8] {
        frame::HEARTBEAT
    }

    fn time_out(&mut self) -> Request<'static> {
        let fault = Fault::new(
            RESOURCE_LIMIT_EXCEEDED,
            "no frame received from client within idle timeout threshold",
        );
        self.closing_request(fault, Expected::Nothing)
    }

    fn held_bytes(&self) -> usize {
        self.early_frames.len()
            + self.sessions.held_bytes()
            + self.cx.requests.held_bytes()
            + self.cx.transactions.held_bytes()
    }

    fn abandon_input(&mut self) {
        self.sessions.abandon(&mut self.cx);
        self.expected = Expected::Nothing;
    }

    fn is_closed_by_client(&self) -> bool {
        self.is_closed_by_client
    }
}

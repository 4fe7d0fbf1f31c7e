//! One connection: its phases, the input that has to wait, and the ways in which it ends.

use std::sync::Arc;

use leveret_model::{
    Conditions, ConnectionRequest, Error, ErrorKind, Event, Heartbeats, InputList, Name, Operation, Outbound,
    Protocol, ProtocolConnection, QueueRef, Reply, Request, RequestHeader, SessionRequest, Time, TlsDetails,
    Token,
};

use crate::answers::{ReceiptId, write_receipt};
use crate::error::ErrorFrame;
use crate::frame::{Escapes, Frame, HeadBuffer};
use crate::handshake::{Handshake, Transport, may_be_connect, open_session};
use crate::names;
use crate::properties::PropertiesBuffer;
use crate::requests::{DISCONNECT, OPEN_VHOST, OWN_ERROR, REPLY_QUEUE, Requests, SESSION, header};
use crate::session::{Handled, Session};
use crate::settings::Settings;
use crate::splitter::{Rules, Splitter, padding_bytes};
use crate::version::Version;

/// The largest frame before a login. It has room for a token as the passcode.
const MAX_CONNECT_BYTES: usize = 16 << 10;
/// Up to this size, the start of a frame of unknown length is left to the caller, who copies it for each read.
const MAX_UNUSED_BYTES: usize = 1 << 10;

#[derive(Debug)]
enum Phase {
    /// Nothing has gone to the engine yet.
    New(Option<Box<TlsDetails>>),
    Greeted,
    LoggingIn(Box<Handshake>),
    /// The session is still to be opened.
    LoggedIn,
    Open,
    /// For the name of the queue of the subscription with this consumer tag.
    AwaitingTempQueue(Name),
    /// That name has come, and the kept input is next.
    Resuming,
    /// The client has sent DISCONNECT, perhaps with a receipt.
    Disconnecting(Option<Box<ReceiptId>>),
    /// The error is written when the engine has answered all that came before it.
    Aborting(ErrorFrame),
    /// The error has been written, and the engine is still to be told.
    Failed {
        cause: String,
        queue_to_delete: Option<Name>,
    },
    /// No receipt and no error may follow.
    Closed,
}

#[derive(Debug)]
pub struct Connection {
    settings: Arc<Settings>,
    transport: Transport,
    phase: Phase,
    version: Version,
    heartbeats: Heartbeats,
    splitter: Splitter,
    /// Input that has been taken from the caller and not yet handled.
    kept: Vec<u8>,
    /// From CONNECT on.
    session: Option<Box<Session>>,
    is_closed_by_client: bool,
}

/// What is used again for each frame of a read.
#[derive(Default)]
struct Buffers {
    head: HeadBuffer,
    properties: PropertiesBuffer,
}

impl Connection {
    pub fn new(settings: Arc<Settings>, is_websocket: bool) -> Self {
        Self {
            settings,
            transport: Transport { is_websocket, certified_user: None },
            phase: Phase::New(None),
            version: Version::default(),
            heartbeats: Heartbeats::default(),
            splitter: Splitter::default(),
            kept: Vec::new(),
            session: None,
            is_closed_by_client: false,
        }
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Disconnecting(_) | Phase::Aborting(_)) || self.has_ended()
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Failed { .. } | Phase::Closed)
    }

    /// Whether it takes the bytes that are left after the last whole frame.
    fn keeps(&self, unused_bytes: usize) -> bool {
        !self.wants_input() || (self.splitter.frame_bytes().is_none() && unused_bytes > MAX_UNUSED_BYTES)
    }

    fn rules(&self) -> Rules {
        let (escapes, max_frame_bytes) = match self.phase {
            Phase::Open if self.version == Version::V1_0 => (Escapes::None, self.settings.max_frame_size),
            Phase::Open => (Escapes::Required, self.settings.max_frame_size),
            _ => (Escapes::IfValid, self.settings.max_frame_size.min(MAX_CONNECT_BYTES)),
        };
        // Escapes can double a header.
        let max_head_bytes = MAX_CONNECT_BYTES + 2 * self.settings.max_properties_bytes;
        Rules { escapes, max_head_bytes, max_frame_bytes }
    }

    /// Handles frames for as long as it can. Returns how many bytes it is done with.
    fn read(&mut self, bytes: &[u8], now: Time, inputs: &mut InputList) -> usize {
        let (mut requests, mut rest) = (Requests::new(inputs, now), bytes);
        self.session.iter_mut().for_each(|session| session.begin_read());
        if let Err(error) = self.read_frames(&mut rest, &mut requests) {
            let abort = self.abort(error);
            requests.push_to_connection(OWN_ERROR, false, abort);
        }
        let is_ending = self.is_ending();
        if let Some(session) = self.session.as_mut().filter(|_| !is_ending) {
            session.release(&mut requests);
        }
        requests.finish();
        bytes.len() - if is_ending { 0 } else { rest.len() }
    }

    fn read_frames(&mut self, rest: &mut &[u8], requests: &mut Requests<'_>) -> Result<(), ErrorFrame> {
        let mut buffers = Buffers::default();
        loop {
            *rest = &rest[padding_bytes(rest)..];
            match &mut self.phase {
                _ if rest.is_empty() => return Ok(()),
                Phase::Open => {}
                Phase::New(tls) => {
                    let greet = ConnectionRequest::Greet(tls.take(), Protocol::Stomp);
                    requests.push_to_connection(Token::default(), false, greet);
                    self.phase = Phase::Greeted;
                    continue;
                }
                Phase::Greeted if self.settings.implicit_connect && !may_be_connect(rest) => {
                    self.splitter = Splitter::default();
                    return self.connect(None, requests);
                }
                Phase::Greeted => {}
                _ => return Ok(()),
            }
            let rules = self.rules();
            let Some((frame, size)) = self.splitter.next(rest, rules, &mut buffers.head)? else {
                return Ok(());
            };
            match (&mut self.session, frame.command) {
                (Some(_), b"DISCONNECT") => self.disconnect(&frame, requests),
                (Some(session), _) => {
                    if let Handled::NeedsTempQueue(tag) =
                        session.handle(&frame, &mut buffers.properties, requests)?
                    {
                        self.phase = Phase::AwaitingTempQueue(tag);
                        return Ok(());
                    }
                }
                (None, b"CONNECT" | b"STOMP") => self.connect(Some(&frame), requests)?,
                (None, _) => {
                    return Err(ErrorFrame::new("Illegal command", "You must log in using CONNECT first"));
                }
            }
            *rest = &rest[size..];
        }
    }

    fn read_kept(&mut self, now: Time, inputs: &mut InputList) {
        let mut kept = std::mem::take(&mut self.kept);
        match self.read(&kept, now, inputs) {
            0 => self.kept = kept,
            used => self.kept = kept.split_off(used),
        }
    }

    fn connect(&mut self, frame: Option<&Frame<'_>>, requests: &mut Requests<'_>) -> Result<(), ErrorFrame> {
        let name = names::new_session()?;
        let handshake = Handshake::begin(frame, &self.transport, &self.settings, requests)?;
        self.version = handshake.version;
        self.session = Some(Box::new(Session::new(Arc::clone(&self.settings), self.version, name)));
        self.phase = Phase::LoggingIn(Box::new(handshake));
        Ok(())
    }

    fn disconnect(&mut self, frame: &Frame<'_>, requests: &mut Requests<'_>) {
        requests.push_to_connection(DISCONNECT, true, ConnectionRequest::Close);
        self.phase = Phase::Disconnecting(frame.header("receipt").map(|id| ReceiptId::from_slice(id).into()));
        self.is_closed_by_client = true;
    }

    fn abort(&mut self, error: ErrorFrame) -> ConnectionRequest {
        let request = ConnectionRequest::Abort(ErrorKind::InvalidCommand.because(error.cause()));
        if !self.is_ending() {
            self.phase = Phase::Aborting(error);
        }
        request
    }

    /// Writes the connection's last ERROR.
    fn fail(&mut self, error: &ErrorFrame, queue_to_delete: Option<Name>, out: &mut Outbound) {
        error.write(self.version, out);
        self.phase = Phase::Failed { cause: error.cause(), queue_to_delete };
        self.abandon_input();
    }

    fn on_event(&mut self, event: &Event, out: &mut Outbound) {
        let has_ended = self.has_ended();
        match (event, &mut self.session) {
            (Event::StreamDelivery { delivery, .. }, Some(session)) => {
                session.deliver_slice(delivery, has_ended, out)
            }
            _ if has_ended => {}
            (Event::Confirm { last, outcome, .. }, Some(session)) => {
                if let Err(error) = session.on_confirm(*last, *outcome, out) {
                    self.fail(&error, None, out);
                }
            }
            (Event::Cancelled { consumer_tag, .. }, Some(session)) => session.on_cancelled(consumer_tag, out),
            (Event::Reply { token, reply, .. }, _) => self.on_reply(*token, reply, out),
            (Event::SessionClosed { token, error, .. } | Event::ConnectionClosed { token, error }, _) => {
                self.on_closed(*token, error, out);
            }
            _ => {}
        }
    }

    fn on_reply(&mut self, token: Token, reply: &Reply, out: &mut Outbound) {
        let Some(session) = &mut self.session else { return };
        match (&self.phase, token, reply) {
            (Phase::LoggingIn(handshake), _, Reply::LoginRefused) => {
                handshake.login_refused().write(self.version, out);
                self.phase = Phase::Closed;
            }
            (Phase::LoggingIn(handshake), OPEN_VHOST, _) => {
                handshake.write_connected(session.name(), &self.settings, out);
                (self.heartbeats, self.phase) = (handshake.heartbeats(), Phase::LoggedIn);
            }
            (Phase::AwaitingTempQueue(consumer_tag), REPLY_QUEUE, Reply::Queue { name, .. }) => {
                session.name_temp_queue(consumer_tag, name.clone());
                self.phase = Phase::Resuming;
            }
            (Phase::Disconnecting(receipt), DISCONNECT, _) => {
                receipt.iter().for_each(|id| write_receipt(id, self.version, out));
                self.phase = Phase::Closed;
            }
            _ => session.on_reply(token, reply, out),
        }
    }

    fn on_closed(&mut self, token: Token, error: &Error, out: &mut Outbound) {
        match (&self.phase, token) {
            (Phase::Aborting(own), OWN_ERROR) => {
                own.write(self.version, out);
                self.phase = Phase::Closed;
            }
            (Phase::LoggingIn(handshake), OPEN_VHOST) => self.fail(&handshake.vhost_refused(), None, out),
            _ => {
                let session = self.session.as_deref();
                let error = ErrorFrame::of_engine(error)
                    .instead_of(session.and_then(|it| it.receipt_at_fault(token)));
                self.fail(&error, session.and_then(|it| it.queue_left_by(token)), out);
            }
        }
    }
}

/// Deletes the queue of a SUBSCRIBE that has failed. The session that made it has been closed, so this takes another.
fn delete_unused_queue(queue: Name, requests: &mut Requests<'_>) {
    let header = RequestHeader { fails_alone: true, ..header(SESSION + 1, Token::default(), false) };
    requests.push_with(RequestHeader { session: SESSION, ..header }, SessionRequest::Close);
    requests.push_with(header, SessionRequest::Open);
    let conditions = Conditions { if_unused: true, ..Conditions::default() };
    requests.push_with(header, SessionRequest::DeleteQueue(QueueRef::Named(queue), conditions));
}

impl ProtocolConnection for Connection {
    fn set_tls(&mut self, details: TlsDetails, _server_name: Option<&str>) {
        self.transport.certified_user = details.login_name.as_deref().map(Name::from);
        self.phase = Phase::New(Some(Box::new(details)));
    }

    fn decode(&mut self, bytes: &[u8], now: Time, inputs: &mut InputList) -> usize {
        if self.kept.is_empty() {
            let used = self.read(bytes, now, inputs);
            if !self.keeps(bytes.len() - used) {
                return used;
            }
            self.kept = bytes[used..].to_vec();
        } else {
            self.kept.extend_from_slice(bytes);
            self.read_kept(now, inputs);
            // Once the rest lies within this read, the next can be decoded in place again.
            if self.kept.len() <= bytes.len() && !self.keeps(self.kept.len()) {
                return bytes.len() - std::mem::take(&mut self.kept).len();
            }
        }
        bytes.len()
    }

    fn wants_input(&self) -> bool {
        !matches!(
            self.phase,
            Phase::LoggingIn(_) | Phase::LoggedIn | Phase::AwaitingTempQueue(_) | Phase::Resuming
        )
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        self.splitter.frame_bytes().filter(|_| !unused.is_empty() && !self.is_ending())
    }

    fn encode(&mut self, events: &[Event], _now: Time, out: &mut Outbound) {
        for run in events.chunk_by(|_, next| matches!(next, Event::Deliver { consumer_tag: None, .. })) {
            let has_ended = self.has_ended();
            if let (Event::Deliver { consumer_tag: Some(tag), .. }, Some(session)) =
                (&run[0], &mut self.session)
            {
                let deliveries = run.iter().filter_map(|event| match event {
                    Event::Deliver { delivery, .. } => Some(delivery),
                    _ => None,
                });
                session.deliver(tag, deliveries, has_ended, out);
            } else {
                self.on_event(&run[0], out);
            }
        }
        self.session.iter_mut().for_each(|session| session.end_events());
    }

    fn has_follow_ups(&self) -> bool {
        matches!(self.phase, Phase::LoggedIn | Phase::Resuming | Phase::Failed { .. })
            || (!self.is_ending() && self.session.as_ref().is_some_and(|session| session.has_releases()))
    }

    fn take_follow_ups(&mut self, now: Time, inputs: &mut InputList) {
        let mut requests = Requests::new(inputs, now);
        if let Phase::Failed { cause, queue_to_delete } = &mut self.phase {
            queue_to_delete.take().into_iter().for_each(|queue| delete_unused_queue(queue, &mut requests));
            requests.push_to_connection(
                Token::default(),
                false,
                ConnectionRequest::HangUp(std::mem::take(cause)),
            );
            self.phase = Phase::Closed;
        } else if !self.is_ending() {
            self.session.iter_mut().for_each(|session| session.release(&mut requests));
            requests.finish();
            if matches!(self.phase, Phase::LoggedIn) {
                open_session(&mut requests);
            }
            if matches!(self.phase, Phase::LoggedIn | Phase::Resuming) {
                self.phase = Phase::Open;
                self.read_kept(now, inputs);
            }
        }
    }

    fn heartbeats(&self) -> Heartbeats {
        self.heartbeats
    }

    fn heartbeat_frame(&self) -> &'static [u8] {
        b"\n"
    }

    fn time_out(&mut self) -> Request<'static> {
        let detail = format!("Nothing has come from the client for {} ms", self.heartbeats.timeout_ms);
        let abort = self.abort(ErrorFrame::new("Missed heartbeats", detail));
        Request { header: header(0, OWN_ERROR, false), operation: Operation::Connection(abort) }
    }

    fn held_bytes(&self) -> usize {
        self.kept.capacity() + self.session.as_ref().map_or(0, |session| session.held_bytes())
    }

    fn abandon_input(&mut self) {
        (self.kept, self.splitter) = Default::default();
        self.session.iter_mut().for_each(|session| session.abandon_input());
    }

    fn is_closed_by_client(&self) -> bool {
        self.is_closed_by_client
    }
}

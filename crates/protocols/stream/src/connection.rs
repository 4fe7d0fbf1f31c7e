//! The state machine of one connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use leveret_model::{
    ConnectionRequest, Error, ErrorKind, Event, Input, Negotiated, OffsetSpec, Protocol, Reply,
    StreamRecipient, StreamRequest, Time, TlsDetails, Token,
};

use crate::command::{self, Call, Command, Fault};
use crate::confirms::{self, Unconfirmed};
use crate::deliver::{Deliveries, FrameSink};
use crate::frame::{self, Code, FrameWriter, Key, SIZE_BYTES};
use crate::handshake::{self, Identity};
use crate::publish::{Published, Publishers};
use crate::requests::{Answer, CallId, Requests};
use crate::responses::{self, Responder};
use crate::settings::{Endpoint, HANDSHAKE_FRAME_BYTES, Settings};

/// What the client may send next. It moves on with each request, without waiting for the engine, which ignores
/// what follows a request that it has refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Starting,
    Greeted,
    Authenticating,
    Tuning,
    Opening,
    Running,
    /// The broker closes the connection, and waits for the response to its `Close`.
    Closing,
    ClosedByClient,
    /// No more input is looked at.
    Ended,
}

/// The broker's end of one connection of the stream protocol, without I/O.
///
/// Pass what the client sends to [`Self::decode`], and give the engine the results in order. Pass each list of the
/// engine's events to [`Self::encode`], in order too, and send the frames. Then close the socket if
/// [`Self::wants_close`].
///
/// Even an error that is found here goes to the engine as a request, so that it keeps its place among the replies.
#[derive(Debug)]
pub struct Connection {
    settings: Arc<Settings>,
    endpoint: Endpoint,
    tls: Option<Box<TlsDetails>>,
    phase: Phase,
    identity: Identity,
    negotiated: Negotiated,
    /// The engine has opened the virtual host, so the client is no stranger, and may send large frames.
    is_admitted: bool,
    knows_deliver_version_2: bool,
    requests: Requests,
    publishers: Publishers,
    unconfirmed: Unconfirmed,
    deliveries: Deliveries,
    /// The correlation id of each subscription's unanswered `ConsumerUpdate`.
    consumer_updates: BTreeMap<u8, u32>,
    last_correlation_id: u32,
    /// The code of the fault for which the engine has been asked to close.
    fault_code: Option<Code>,
    wants_close: bool,
}

impl Connection {
    pub fn new(settings: Arc<Settings>, endpoint: Endpoint) -> Self {
        Self {
            negotiated: Negotiated { frame_max: settings.frame_max, ..Negotiated::default() },
            identity: Identity::default(),
            settings,
            endpoint,
            tls: None,
            phase: Phase::Starting,
            is_admitted: false,
            knows_deliver_version_2: false,
            requests: Requests::default(),
            publishers: Publishers::default(),
            unconfirmed: Unconfirmed::default(),
            deliveries: Deliveries::default(),
            consumer_updates: BTreeMap::new(),
            last_correlation_id: 0,
            fault_code: None,
            wants_close: false,
        }
    }

    /// For a connection with TLS, before its first bytes. The handshake can show a better `endpoint`.
    pub fn set_tls(&mut self, tls: TlsDetails, endpoint: Endpoint) {
        self.identity.certified_user.clone_from(&tls.login_name);
        (self.tls, self.endpoint) = (Some(tls.into()), endpoint);
    }

    /// Until the client has answered `Tune`, it has the broker's `frame_max`, and no heartbeat.
    pub fn negotiated(&self) -> Negotiated {
        self.negotiated
    }

    pub fn is_closed_by_client(&self) -> bool {
        self.phase == Phase::ClosedByClient
    }

    /// The socket is to be closed after the frames so far, without waiting for the engine to say so.
    pub fn wants_close(&self) -> bool {
        self.wants_close
    }

    /// The memory that it keeps for requests which have no answer yet.
    pub fn held_bytes(&self) -> usize {
        self.requests.held_bytes() + self.unconfirmed.held_bytes()
    }

    /// Returns how many bytes it has used, and what the engine is to be given. The rest is the start of a frame of
    /// an allowed size, and must be given again with what follows it. `now` is the engine's time.
    pub fn decode(&mut self, bytes: &[u8], now: Time) -> (usize, Vec<Input<'static>>) {
        let mut rest = bytes;
        while let Some(size) = frame::announced_size(rest) {
            if matches!(self.phase, Phase::ClosedByClient | Phase::Ended) {
                rest = &[];
            } else if size > self.max_frame_bytes() {
                self.flush_publishes(now);
                self.refuse_size(size);
            } else if let Some(frame) = rest.split_off(..size) {
                if let Err(fault) = self.on_frame(&frame[SIZE_BYTES..], size + rest.len(), now) {
                    self.flush_publishes(now);
                    self.fail(fault);
                }
            } else {
                break;
            }
        }
        self.flush_publishes(now);
        (bytes.len() - rest.len(), self.requests.take())
    }

    fn max_frame_bytes(&self) -> usize {
        if self.is_admitted { self.settings.max_publish_frame_bytes() } else { HANDSHAKE_FRAME_BYTES }
    }

    /// The frame is not read, so no later one can be found, and the broker does not wait for a response.
    fn refuse_size(&mut self, size: usize) {
        let reason = format!("a frame of {size} bytes is over the limit of {}", self.max_frame_bytes());
        if matches!(self.phase, Phase::Starting | Phase::Closing) {
            return self.fail_silently(reason);
        }
        (self.phase, self.fault_code) = (Phase::Ended, Some(Code::FrameTooLarge));
        self.requests
            .send_to_connection(ConnectionRequest::Abort(ErrorKind::Malformed.because(reason)), None);
    }

    fn fail(&mut self, Fault { code, reason }: Fault) {
        match self.phase {
            Phase::Starting => self.fail_silently(reason),
            Phase::Closing => {}
            _ => {
                (self.phase, self.fault_code) = (Phase::Closing, Some(code));
                let error = ErrorKind::Malformed.because(reason);
                self.requests.send_to_connection(ConnectionRequest::Fail(error), None);
            }
        }
    }

    fn fail_silently(&mut self, reason: String) {
        let is_foreign = self.phase == Phase::Starting;
        self.hang_up(if is_foreign {
            format!("the client does not speak the stream protocol: {reason}")
        } else {
            reason
        });
    }

    /// `cause` is for the log.
    fn hang_up(&mut self, cause: String) {
        self.phase = Phase::Ended;
        self.requests.send_to_connection(ConnectionRequest::HangUp(cause), None);
    }

    /// `bytes_ahead` is what the read has from this frame on.
    fn on_frame(&mut self, frame: &[u8], bytes_ahead: usize, now: Time) -> Result<(), Fault> {
        let max_bytes = HANDSHAKE_FRAME_BYTES.max(self.settings.frame_max as usize);
        if frame.len() > max_bytes && !frame.starts_with(&(Key::Publish as u16).to_be_bytes()) {
            return Err(Fault::too_large(format!("only a publish may have more than {max_bytes} bytes")));
        }
        let (key, command) = command::parse(frame)?;
        match (self.phase, command) {
            (_, Command::Heartbeat) => {}
            (Phase::Running, Command::Publish(frame)) => {
                let emit = |published| submit(published, &mut self.requests, &mut self.unconfirmed);
                self.publishers.add(&frame, self.settings.max_message_size, bytes_ahead, now, emit);
            }
            // These two do not depend on earlier publishes, and so do not end their chunks.
            (Phase::Running, Command::Credit { subscription, credit }) => {
                let answer = Answer::CreditRefusal { subscription };
                self.requests.send_to_stream(StreamRequest::Credit { subscription, credit }, Some(answer));
            }
            (Phase::Running, Command::StoreOffset(request)) => self.requests.send_to_stream(request, None),
            (Phase::Tuning, Command::Tune { frame_max, heartbeat_seconds }) => {
                self.negotiated = handshake::negotiate(&self.settings, frame_max, heartbeat_seconds);
                self.phase = Phase::Opening;
            }
            (Phase::Running, Command::ConsumerUpdated { correlation_id, start }) => {
                self.flush_publishes(now);
                self.on_consumer_updated(correlation_id, start);
            }
            (Phase::Closing, Command::Closed) => self.hang_up(String::new()),
            (_, Command::Call { correlation_id, call }) => {
                self.flush_publishes(now);
                self.on_call(CallId { key, correlation_id }, call)?;
            }
            _ => return Err(self.out_of_order(key)),
        }
        Ok(())
    }

    fn out_of_order(&self, key: Key) -> Fault {
        Fault::unknown_frame(format!("unexpected {key:?} in connection state {:?}", self.phase))
    }

    fn flush_publishes(&mut self, now: Time) {
        self.publishers.flush(now, |published| submit(published, &mut self.requests, &mut self.unconfirmed));
    }

    /// An answer to an update that a later one has replaced is passed over.
    fn on_consumer_updated(&mut self, correlation_id: u32, start: Option<OffsetSpec>) {
        if let Some((subscription, _)) =
            self.consumer_updates.extract_if(.., |_, id| *id == correlation_id).next()
        {
            self.requests.send_to_stream(StreamRequest::ConsumerUpdated { subscription, start }, None);
        }
    }

    fn on_call(&mut self, id: CallId, call: Call<'_>) -> Result<(), Fault> {
        let (phase, request) = match (self.phase, call) {
            (Phase::Starting, Call::PeerProperties(properties)) => {
                self.identity.properties = properties;
                (Phase::Greeted, ConnectionRequest::Greet(self.tls.take(), Protocol::Stream))
            }
            (Phase::Starting, _) => return Err(self.out_of_order(id.key)),
            (_, Call::Close) => (Phase::ClosedByClient, ConnectionRequest::Close),
            (Phase::Greeted, Call::SaslHandshake) => (Phase::Authenticating, ConnectionRequest::Echo),
            (Phase::Authenticating, Call::SaslAuthenticate { mechanism, response }) => {
                match self.identity.log_in(&self.settings, mechanism, response) {
                    Ok(login) => (Phase::Tuning, ConnectionRequest::LogIn(login.into())),
                    Err(code) => {
                        self.refuse_login(id, code);
                        return Ok(());
                    }
                }
            }
            (Phase::Opening, Call::Open { vhost }) => {
                (Phase::Running, ConnectionRequest::Open { vhost, negotiated: self.negotiated })
            }
            (Phase::Running, Call::SaslAuthenticate { mechanism, response }) => {
                match self.identity.log_in_again(mechanism, response) {
                    Ok(login) => (Phase::Running, ConnectionRequest::LogIn(login.into())),
                    Err(code) => {
                        self.refuse_login(id, code);
                        return Ok(());
                    }
                }
            }
            (Phase::Running, Call::ExchangeCommandVersions { max_deliver_version }) => {
                self.knows_deliver_version_2 = max_deliver_version >= 2;
                (Phase::Running, ConnectionRequest::Echo)
            }
            (Phase::Running, Call::Stream(request)) => {
                self.on_stream_request(id, request);
                return Ok(());
            }
            _ => return Err(self.out_of_order(id.key)),
        };
        self.phase = phase;
        self.requests.send_to_connection(request, Some(Answer::Response(id)));
        Ok(())
    }

    fn refuse_login(&mut self, id: CallId, code: Code) {
        self.requests.send_to_connection(ConnectionRequest::Echo, Some(Answer::Refusal(id, code)));
        self.hang_up(format!("its login was refused with {code:?}"));
    }

    fn on_stream_request(&mut self, id: CallId, request: Result<StreamRequest, Code>) {
        if let Ok(StreamRequest::DeclarePublisher { publisher, reference, stream }) = &request {
            self.publishers.declare(*publisher, stream, reference.is_some());
        }
        match request {
            Ok(request) => self.requests.send_to_stream(request, Some(Answer::Response(id))),
            Err(code) => self.requests.echo(Answer::Refusal(id, code)),
        }
    }

    /// Appends the frames that tell the client of the events.
    pub fn encode(&mut self, events: &[Event], out: &mut impl FrameSink) {
        for event in events {
            match *event {
                _ if self.wants_close => {}
                Event::StreamDelivery { ref delivery, .. } => {
                    if let StreamRecipient::Subscription { number, last_chunk, continues } =
                        delivery.recipient
                    {
                        let last_chunk = self.knows_deliver_version_2.then_some(last_chunk);
                        self.deliveries.write((number, last_chunk), &delivery.slice, continues, out);
                    }
                }
                Event::Confirm { count, outcome, .. } => {
                    self.unconfirmed.settle(count, outcome, self.negotiated.frame_max, out.frames());
                }
                Event::Reply { token, ref reply, .. } => self.encode_reply(token, reply, out.frames()),
                Event::StreamGone { ref stream, .. } => {
                    FrameWriter::command(out.frames(), Key::MetadataUpdate, 1)
                        .code(Code::StreamNotAvailable)
                        .string(&**stream);
                }
                Event::ConsumerUpdate { subscription, is_active, .. } => {
                    let correlation_id = self.next_correlation_id();
                    self.consumer_updates.insert(subscription, correlation_id);
                    FrameWriter::command(out.frames(), Key::ConsumerUpdate, 1)
                        .u32(correlation_id)
                        .u8(subscription)
                        .u8(is_active.into());
                }
                Event::ConnectionClosed { token, ref error } => self.encode_close(token, error, out.frames()),
                Event::SessionClosed { token, ref error, .. } => {
                    self.encode_close(token, error, out.frames());
                    self.end();
                }
                // The protocol has no word for an alarm, and the rest is for other protocols.
                Event::Blocked(_) | Event::Unblocked | Event::Progress { .. } | Event::Skipped => {}
                Event::Deliver { .. } | Event::Returned { .. } | Event::Cancelled { .. } => {}
                Event::Refused { .. } | Event::Credit { .. } => {}
            }
        }
    }

    /// Java's client reads it as a signed number.
    fn next_correlation_id(&mut self) -> u32 {
        self.last_correlation_id = self.last_correlation_id % i32::MAX as u32 + 1;
        self.last_correlation_id
    }

    fn responder(&self) -> Responder<'_> {
        Responder { settings: &self.settings, endpoint: &self.endpoint }
    }

    fn encode_reply(&mut self, token: Token, reply: &Reply, out: &mut Vec<u8>) {
        let code = responses::code_of(reply);
        let answer = match reply {
            Reply::Greeting { .. } => self.requests.answer_to_greeting(),
            _ => self.requests.answer_to(token),
        };
        match answer {
            Some(Answer::Response(call)) => {
                self.responder().write(out, call, code, reply);
                if call.key == Key::SaslAuthenticate && code == Code::Ok && !self.is_admitted {
                    let Settings { frame_max, heartbeat_seconds, .. } = *self.settings;
                    FrameWriter::command(out, Key::Tune, 1).u32(frame_max).u32(heartbeat_seconds.into());
                }
                self.is_admitted |= call.key == Key::Open;
            }
            Some(Answer::Refusal(call, code)) => self.responder().write(out, call, code, reply),
            Some(Answer::CreditRefusal { subscription }) if code != Code::Ok => {
                FrameWriter::response(out, Key::Credit).code(code).u8(subscription);
            }
            Some(Answer::PublishErrors { publisher, errors }) => {
                confirms::write_errors(out, publisher, &errors, self.negotiated.frame_max);
            }
            Some(Answer::CreditRefusal { .. }) | None => {}
        }
    }

    fn encode_close(&mut self, token: Token, error: &Error, out: &mut Vec<u8>) {
        if let Some(Answer::Response(call @ CallId { key: Key::Open, .. })) = self.requests.answer_to(token) {
            self.responder().write(out, call, Code::VirtualHostAccessFailure, &Reply::Done);
            return self.end();
        }
        let code = match error.kind {
            // Java's client takes a `Close` as final, and reconnects only if its socket ends without one.
            ErrorKind::Forced | ErrorKind::ResourceExhausted => return self.end(),
            ErrorKind::Malformed => self.fault_code.unwrap_or(Code::UnknownFrame),
            ErrorKind::AccessRefused => Code::AccessRefused,
            _ => Code::PreconditionFailed,
        };
        let correlation_id = self.next_correlation_id();
        FrameWriter::command(out, Key::Close, 1).u32(correlation_id).code(code).string(&error.reason);
        if !matches!(self.phase, Phase::ClosedByClient | Phase::Ended) {
            self.phase = Phase::Closing;
        }
    }

    fn end(&mut self) {
        (self.phase, self.wants_close) = (Phase::Ended, true);
    }
}

fn submit(published: Published, requests: &mut Requests, unconfirmed: &mut Unconfirmed) {
    match published {
        Published::Chunk { publisher, chunk, publishing_ids, has_reference } => {
            let sequences = if has_reference { publishing_ids.clone() } else { Vec::new() };
            requests.send_to_stream(StreamRequest::Append { publisher, chunk, sequences }, None);
            unconfirmed.push(publisher, publishing_ids);
        }
        Published::Refused { publisher, errors } => {
            requests.echo(Answer::PublishErrors { publisher, errors })
        }
    }
}

//! The state machine of one connection.

use std::sync::Arc;

use leveret_convert::OpenBatches;
use leveret_model::{
    ConnectionRequest, Credentials, Error, ErrorKind, Event, Input, Login, Name, Negotiated, Operation,
    Outbound, Protocol, PublishRun, Reply, Request, RequestHeader, SessionRequest, SourceId, Time,
    TlsDetails,
};

use crate::channel_methods;
use crate::channels::{ChannelState, Channels};
use crate::events::ChannelWriter;
use crate::handshake::{self, Capabilities};
use crate::inbound::{Command, Commands};
use crate::method::{
    BasicCancel, BasicPublish, ChannelClose, ConnectionBlocked, ConnectionClose, ConnectionStartOk,
    ConnectionTune, ConnectionUnblocked, LinkOutcome, LinkSourceId, Method, MethodId, WriteMethod,
};
use crate::settings::Settings;
use crate::stream_deliveries::deliver_slice;

/// What the client may send next. It moves on with each request, without waiting for the engine, which ignores
/// what follows a request that it has refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Starting,
    Tuning,
    Opening,
    Running,
    /// The broker closes the connection, and waits for `connection.close-ok`.
    Closing,
    ClosedByClient,
}

/// The broker's end of one AMQP 0-9-1 connection, without I/O.
///
/// Once the client has sent its protocol header, give the engine the request from [`Self::greet`]. Then pass
/// the commands that a [`Splitter`](crate::Splitter) finds to [`Self::inputs`], and give the engine the results
/// in order. Pass each list of the engine's events to [`Self::encode`], in order too, and send the frames.
///
/// Even an error that is found here goes to the engine as a request, so that it keeps its place among the replies.
#[derive(Debug)]
pub struct Connection {
    settings: Arc<Settings>,
    phase: Phase,
    /// The user that the client's certificate names.
    certified_user: Option<String>,
    /// As the client gave it. A new secret is checked beside it.
    user: Name,
    mechanism: String,
    client: Capabilities,
    negotiated: Negotiated,
    channels: Channels,
    has_sent_close: bool,
    open_batches: OpenBatches,
    /// What `link.source` has said of the next publish.
    source_id: Option<SourceId>,
}

fn request(session: u16, method: MethodId, wants_reply: bool, operation: Operation<'_>) -> Request<'_> {
    Request {
        header: RequestHeader { session, token: method.into(), wants_reply, fails_alone: false },
        operation,
    }
}

fn to_connection(method: MethodId, wanted: ConnectionRequest) -> Request<'static> {
    request(0, method, true, Operation::Connection(wanted))
}

fn unexpected_in(state: &str) -> Error {
    ErrorKind::InvalidSession.because(format!("unexpected method in connection state {state}"))
}

fn not_open(channel: u16) -> Error {
    if channel == 0 {
        unexpected_in("running")
    } else {
        ErrorKind::InvalidSession.because("expected 'channel.open'")
    }
}

impl Connection {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            negotiated: Negotiated { frame_max: settings.frame_max, ..Negotiated::default() },
            settings,
            phase: Phase::Starting,
            certified_user: None,
            user: Name::default(),
            mechanism: String::new(),
            client: Capabilities::default(),
            channels: Channels::default(),
            has_sent_close: false,
            open_batches: OpenBatches::default(),
            source_id: None,
        }
    }

    /// Until the client has answered `connection.tune`, it has the broker's `frame_max`, and no heartbeat.
    pub fn negotiated(&self) -> Negotiated {
        self.negotiated
    }

    pub fn is_closed_by_client(&self) -> bool {
        self.phase == Phase::ClosedByClient
    }

    pub fn greet(&mut self, tls: Option<TlsDetails>) -> Request<'static> {
        self.certified_user = tls.as_ref().and_then(|tls| tls.login_name.clone());
        to_connection(MethodId::default(), ConnectionRequest::Greet(tls.map(Box::new), Protocol::Amqp091))
    }

    /// What the engine is to be given for the commands in `bytes`. `now` is the engine's time.
    pub fn inputs<'a>(&mut self, commands: &'a Commands, bytes: &'a [u8], now: Time) -> Vec<Input<'a>> {
        let mut inputs = Vec::with_capacity(commands.len());
        for mut series in commands.series(bytes) {
            while let Some(command) = series.first() {
                let request = self.request(command);
                if series.len() >= PublishRun::MIN_WORTHWHILE
                    && let Some(Request { header, operation: Operation::Publish(like) }) = &request
                    && let Some(run) = PublishRun::gather(*header, like, series.contents(), now)
                {
                    series.skip(run.messages().len());
                    inputs.push(Input::Run(run));
                } else {
                    series.skip(1);
                    inputs.extend(request.map(Input::Request));
                }
            }
        }
        inputs
    }

    /// `None` if the engine need not know of the command.
    #[inline(always)]
    fn request<'a>(&mut self, command: Command<'a>) -> Option<Request<'a>> {
        match command {
            Command::Publish { channel, publish, content } => match self.channels.state(channel) {
                Some(ChannelState::Open) => {
                    let mut operation = channel_methods::publish(publish, content);
                    if let Some(id) = self.source_id.take() {
                        operation = channel_methods::forward(operation, id);
                    }
                    Some(request(channel, BasicPublish::ID, false, operation))
                }
                Some(ChannelState::Closing) => None,
                None => self.fail(BasicPublish::ID, not_open(channel)),
            },
            Command::Method { channel, payload } => {
                let outcome = Method::parse(payload)
                    .map_err(|cause| ErrorKind::Malformed.because(format!("cannot decode a method: {cause}")))
                    .and_then(|method| self.on_method(channel, method));
                outcome.unwrap_or_else(|error| self.fail(MethodId::of(payload), error))
            }
            Command::Fault { channel, exception } => {
                let (cause, error) = (exception.blames, Error::from(exception.clone()));
                match self.channels.state(channel) {
                    _ if error.kind.ends_connection() => {
                        Some(to_connection(cause, ConnectionRequest::Abort(error)))
                    }
                    Some(_) => {
                        Some(request(channel, cause, false, Operation::Session(SessionRequest::Fail(error))))
                    }
                    None => self.fail(BasicPublish::ID, not_open(channel)),
                }
            }
        }
    }

    #[cold]
    fn fail(&mut self, cause: MethodId, error: Error) -> Option<Request<'static>> {
        self.begin_closing().then(|| to_connection(cause, ConnectionRequest::Fail(error)))
    }

    /// Returns false if it was closing already.
    fn begin_closing(&mut self) -> bool {
        let was_open = !matches!(self.phase, Phase::Closing | Phase::ClosedByClient);
        if was_open {
            (self.phase, self.channels) = (Phase::Closing, Channels::default());
        }
        was_open
    }

    /// An error closes the connection.
    #[inline(never)]
    fn on_method(&mut self, channel: u16, method: Method<'_>) -> Result<Option<Request<'static>>, Error> {
        if channel == 0 || self.phase != Phase::Running {
            return Ok(self
                .on_connection_method(channel, method)?
                .map(|wanted| to_connection(method.id(), wanted)));
        }
        let (wanted, no_wait) = match (self.channels.state(channel), method) {
            (_, Method::ChannelClose(_)) => {
                self.channels.close_by_client(channel);
                (SessionRequest::Close, false)
            }
            (Some(ChannelState::Open), Method::LinkSourceId(id)) if self.client.is_link => {
                self.source_id = Some(id.into());
                return Ok(None);
            }
            (Some(ChannelState::Open), _) => channel_methods::request(method, self.client)
                .unwrap_or_else(|error| (SessionRequest::Fail(error), true)),
            (None, Method::ChannelOpen(_)) => {
                self.channels.open(channel, self.negotiated.session_max)?;
                (SessionRequest::Open, false)
            }
            (Some(ChannelState::Closing), Method::ChannelCloseOk(_)) => {
                self.channels.forget(channel);
                (SessionRequest::Close, true)
            }
            (Some(ChannelState::Closing), _) | (None, Method::ChannelCloseOk(_)) => return Ok(None),
            (None, _) => return Err(not_open(channel)),
        };
        Ok(Some(request(channel, method.id(), !no_wait, Operation::Session(wanted))))
    }

    fn on_connection_method(
        &mut self,
        channel: u16,
        method: Method<'_>,
    ) -> Result<Option<ConnectionRequest>, Error> {
        Ok(Some(match (self.phase, channel, method) {
            (Phase::ClosedByClient, ..) => return Ok(None),
            (_, 0, Method::ConnectionClose(_)) => {
                (self.phase, self.channels) = (Phase::ClosedByClient, Channels::default());
                ConnectionRequest::Close
            }
            (Phase::Closing, 0, Method::ConnectionCloseOk(_)) => ConnectionRequest::HangUp(String::new()),
            (Phase::Closing, ..) => return Ok(None),
            (Phase::Starting, 0, Method::ConnectionStartOk(start_ok)) => {
                (self.phase, self.client) = (Phase::Tuning, Capabilities::of(start_ok.client_properties));
                handshake::login(&self.settings, start_ok, self.certified_user.as_deref()).map_or_else(
                    ConnectionRequest::HangUp,
                    |login| {
                        (self.user, self.mechanism) = (login.user.clone(), login.mechanism.clone());
                        ConnectionRequest::LogIn(login.into())
                    },
                )
            }
            (Phase::Tuning, 0, Method::ConnectionTuneOk(tune_ok)) => {
                (self.negotiated, self.phase) =
                    (handshake::negotiate(&self.settings, tune_ok)?, Phase::Opening);
                return Ok(None);
            }
            (Phase::Opening, 0, Method::ConnectionOpen(open)) => {
                self.phase = Phase::Running;
                ConnectionRequest::Open { vhost: open.virtual_host.into(), negotiated: self.negotiated }
            }
            (Phase::Running, 0, Method::ConnectionUpdateSecret(update)) => {
                let secret = Credentials::Password(update.new_secret.0.into());
                ConnectionRequest::LogIn(Login::new(self.user.clone(), secret, &self.mechanism).into())
            }
            (Phase::Starting, ..) => return Err(unexpected_in("starting")),
            (Phase::Tuning, ..) => return Err(unexpected_in("tuning")),
            (Phase::Opening, ..) => return Err(unexpected_in("opening")),
            (Phase::Running, ..) => return Err(unexpected_in("running")),
        }))
    }

    /// Appends the frames that tell the client of the event, if it is to be told.
    #[inline]
    pub fn encode(&mut self, events: &[Event], out: &mut Outbound) {
        let mut tag: &[u8] = &[];
        for event in events {
            if let Event::Deliver { session, consumer_tag, delivery } = event {
                tag = consumer_tag.as_deref().unwrap_or(tag);
                let mut writer =
                    ChannelWriter { out, channel: *session, frame_max: self.negotiated.frame_max };
                if self.client.is_link {
                    writer.method(LinkSourceId::from(SourceId::of(&delivery.message, delivery.message_id.0)));
                }
                writer.deliver(tag, delivery);
            } else {
                self.encode_other(event, out);
            }
        }
    }

    fn encode_other(&mut self, event: &Event, out: &mut Outbound) {
        let writer = ChannelWriter { out, channel: 0, frame_max: self.negotiated.frame_max };
        let on = |channel| writer.on(channel);
        match *event {
            Event::Confirm { session, last, count, outcome } if self.client.is_link => {
                on(session).method(LinkOutcome::new(last, count, outcome))
            }
            Event::Returned { .. } if self.client.is_link => {}
            Event::Confirm { session, last, count, outcome } => on(session).confirm(last, count, outcome),
            Event::Returned { session, ref message } => on(session).returned(message),
            Event::Reply { session, token, ref reply } => self.encode_reply(on(session), token.into(), reply),
            Event::StreamDelivery { session, ref delivery } => {
                deliver_slice(on(session), delivery, &mut self.open_batches, self.client.is_link)
            }
            Event::SessionClosed { session, token, ref error } => {
                self.open_batches.forget_session(session);
                if self.phase == Phase::Running {
                    self.channels.close_by_broker(session);
                }
                on(session).close(error, token.into());
            }
            Event::ConnectionClosed { token, ref error } => {
                self.begin_closing();
                self.has_sent_close = true;
                on(0).close(error, token.into());
            }
            Event::Cancelled { session, ref consumer_tag } => {
                self.open_batches.forget_consumer(session, consumer_tag);
                if self.client.cancel_notify {
                    on(session).method(BasicCancel { consumer_tag, no_wait: true });
                }
            }
            Event::Blocked(ref reason) if self.client.blocked_notify => {
                on(0).method(ConnectionBlocked { reason: reason.as_bytes() })
            }
            Event::Unblocked if self.client.blocked_notify => on(0).method(ConnectionUnblocked {}),
            Event::Deliver { .. } | Event::Blocked(_) | Event::Unblocked => {}
            Event::Progress { .. } | Event::Skipped => {}
            // Only the stream protocol has these. A consumer whose stream is gone gets `Cancelled`.
            Event::StreamGone { .. } | Event::ConsumerUpdate { .. } => {}
            // No request of this protocol asks for these.
            Event::Refused { .. } | Event::Credit { .. } => {}
        }
    }

    fn encode_reply(&mut self, mut writer: ChannelWriter<'_>, to: MethodId, reply: &Reply) {
        let Settings { channel_max, frame_max, heartbeat_seconds: heartbeat, .. } = *self.settings;
        if to == ChannelClose::ID {
            self.channels.close_answered(writer.channel);
            self.open_batches.forget_session(writer.channel);
        } else if let Reply::Cancelled(tag) = reply {
            self.open_batches.forget_consumer(writer.channel, tag);
        }
        match reply {
            _ if self.has_sent_close && to != ConnectionClose::ID => {}
            Reply::Greeting { cluster_name } => {
                handshake::write_start(writer.out.frames(), &self.settings, cluster_name)
            }
            Reply::LoginRefused if self.client.login_failure_close => {
                writer.close(&handshake::login_refused(&self.mechanism), MethodId::default())
            }
            Reply::LoginRefused => {}
            _ if to == ConnectionStartOk::ID => {
                writer.method(ConnectionTune { channel_max, frame_max, heartbeat })
            }
            _ => writer.reply(to, reply),
        }
    }
}

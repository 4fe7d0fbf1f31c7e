//! One connection: where its packets begin and end, and how it opens and closes.

use std::sync::Arc;

use leveret_convert::mqtt::Converter;
use leveret_convert::mqtt::wire::Reader;
use leveret_model::{
    ConnectionRequest, Error, Event, Heartbeats, InputList, MqttConnect, Outbound, ProtocolConnection, Reply,
    Request, Time, TlsDetails,
};

use crate::deliveries::Output;
use crate::handshake::{self, Handshake};
use crate::packet::{self, ClientPacket, Connect, Fault, FixedHeader, Peer, Reason, Version, Writer, kind};
use crate::publishes::Read;
use crate::requests::{self, Purpose};
use crate::session::Session;
use crate::settings::Settings;
use crate::subscriptions::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    AwaitsConnect,
    /// Packets wait until the engine has said what the session has from earlier connections.
    Connecting,
    Running,
    ClosedByClient,
    /// The broker closes the connection.
    Closing,
}

/// The broker's end of one MQTT connection.
#[derive(Debug)]
pub struct Connection {
    settings: Arc<Settings>,
    is_websocket: bool,
    /// Until the CONNECT.
    tls: Option<Box<TlsDetails>>,
    phase: Phase,
    /// The request that follows the opening of the virtual host.
    connect: Option<Box<MqttConnect>>,
    has_sent_connack: bool,
    /// The client has been told that the connection ends, and gets nothing more.
    has_ended_output: bool,
    /// An alarm holds up one of its publishes, and so all its packets behind that.
    is_blocked: bool,
    peer: Peer,
    /// The whole packets that have come in one read with the CONNECT.
    deferred: Vec<u8>,
    session: Session,
}

impl Connection {
    pub fn new(settings: Arc<Settings>, is_websocket: bool) -> Self {
        Self {
            settings,
            is_websocket,
            tls: None,
            phase: Phase::AwaitsConnect,
            connect: None,
            has_sent_connack: false,
            has_ended_output: false,
            is_blocked: false,
            peer: Peer::default(),
            deferred: Vec::new(),
            session: Session::default(),
        }
    }

    fn takes_input(&self) -> bool {
        matches!(self.phase, Phase::AwaitsConnect | Phase::Connecting | Phase::Running)
    }

    /// Leaves the start of a packet in `rest`.
    #[inline]
    fn read_packets(&mut self, rest: &mut &[u8], read: &mut Read<'_>) -> Result<(), Fault> {
        if self.phase == Phase::AwaitsConnect && rest.first().is_some_and(|&byte| byte != kind::CONNECT << 4)
        {
            return Err(Fault::protocol("its first packet is not CONNECT"));
        }
        while matches!(self.phase, Phase::AwaitsConnect | Phase::Running)
            && let Some(header) = FixedHeader::read(rest)?
        {
            let (size, limit) = (header.packet_bytes, self.max_packet_bytes());
            if size > limit {
                let text = format!("a packet of {size} bytes is over the limit of {limit}");
                return Err(Fault::new(Reason::PACKET_TOO_LARGE, text));
            }
            let Some(whole) = rest.split_off(..size) else { break };
            let body = &whole[header.header_bytes..];
            if self.phase == Phase::AwaitsConnect {
                self.on_connect(body, read.now)?;
                break;
            }
            let packet = packet::read(header.first_byte, body, self.peer.version)?;
            let is_last = matches!(packet, ClientPacket::Disconnect { .. });
            self.session.on_packet(packet, &self.settings, read)?;
            if is_last {
                self.phase = Phase::ClosedByClient;
            }
        }
        if self.phase == Phase::Connecting {
            self.defer(rest);
        }
        Ok(())
    }

    #[inline]
    fn max_packet_bytes(&self) -> usize {
        match self.phase {
            Phase::AwaitsConnect => self.settings.max_packet_size_unauthenticated,
            _ => self.settings.max_packet_size_authenticated,
        }
    }

    /// A client need not wait for its CONNACK. A header at fault is kept too, and is refused in its turn.
    fn defer(&mut self, rest: &mut &[u8]) {
        while let Some(header) = FixedHeader::read(rest).transpose() {
            let size = header.ok().map(|it| it.packet_bytes).filter(|&size| size <= self.max_packet_bytes());
            let Some(packet) = rest.split_off(..size.unwrap_or(rest.len())) else { break };
            self.deferred.extend_from_slice(packet);
        }
    }

    fn on_connect(&mut self, body: &[u8], now: Time) -> Result<(), Fault> {
        let mut reader = Reader(body);
        let version =
            packet::version_of(&mut reader).ok_or_else(|| Fault::protocol("it names another protocol"))?;
        // A client of an unknown version is refused in the form that all versions can read.
        self.peer.version = version.as_ref().map_or(Version::V311, |version| *version);
        let (tls, requests) = (self.tls.take(), &mut self.session.requests);
        requests.send_to_connection(Purpose::None, handshake::greet(self.peer.version, tls.clone()));
        self.phase = Phase::Connecting;
        let version = version?;
        let connect = Connect::read(reader, version)?;
        self.peer = handshake::peer_of(&connect, version);
        let (tls, is_websocket, settings) = (tls.as_deref(), self.is_websocket, &*self.settings);
        let (terms, connect) =
            Handshake { connect, version, tls, is_websocket, settings }.log_in(now, requests)?;
        (self.session.terms, self.connect) = (terms, Some(connect.into()));
        Ok(())
    }

    /// The client is told when the engine has answered all that came before the fault.
    fn fail(&mut self, fault: Fault) {
        match self.phase {
            Phase::AwaitsConnect => self.hang_up(format!("the client does not speak MQTT: {}", fault.text)),
            Phase::Connecting | Phase::Running => self.session.requests.push(requests::abort(fault)),
            Phase::ClosedByClient | Phase::Closing => return,
        }
        self.abandon_input();
    }

    /// `cause` is for the log, unless the engine has closed the connection itself.
    fn hang_up(&mut self, cause: String) {
        self.session.requests.send_to_connection(Purpose::None, ConnectionRequest::HangUp(cause));
    }

    #[inline]
    fn on_event(&mut self, event: &Event, source: &mut Source, output: &mut Output<'_>) -> Result<(), Fault> {
        match event {
            // What the connection leaves unsettled goes back to its queue.
            Event::Deliver { .. } if self.phase != Phase::Running => {}
            Event::Deliver { consumer_tag, delivery, .. } => {
                if let Some(tag) = consumer_tag {
                    *source = self.session.source_of(tag);
                }
                self.session.on_delivery(delivery, *source, output);
            }
            &Event::Confirm { last, outcome, .. } => {
                self.session.on_confirm(last, outcome, &mut output.writer)?
            }
            Event::Reply { reply: Reply::LoginRefused, .. } => {
                self.end_output(Reason::BAD_USER_OR_PASSWORD, "", &mut output.writer);
            }
            Event::Reply { token, .. } if Purpose::from(*token) == Purpose::Open => {
                if let Some(connect) = self.connect.take() {
                    handshake::open_session(*connect, &self.session.terms, &mut self.session.requests);
                }
            }
            Event::Reply { token, reply: Reply::Mqtt(reply), .. }
                if Purpose::from(*token) == Purpose::Connect =>
            {
                self.session.on_connected(reply, &self.settings, &mut output.writer)?;
                self.has_sent_connack = true;
                if self.phase == Phase::Connecting {
                    self.phase = Phase::Running;
                }
            }
            Event::Reply { token, reply, .. } => {
                self.session.on_reply((*token).into(), Ok(reply), &self.settings, output)?;
            }
            Event::Refused { token, error, .. } => {
                self.session.on_reply((*token).into(), Err(error), &self.settings, output)?;
            }
            Event::SessionClosed { token, error, .. } | Event::ConnectionClosed { token, error } => {
                self.end_output(self.reason_for((*token).into(), error), &error.reason, &mut output.writer);
                self.hang_up(error.reason.clone());
            }
            Event::Blocked(_) => self.is_blocked = true,
            Event::Unblocked => self.is_blocked = false,
            Event::Cancelled { .. } => {
                let text = "the queue of a subscription, or the permission to read it, is gone";
                return Err(Fault::new(Reason::ADMINISTRATIVE_ACTION, text));
            }
            _ => {}
        }
        Ok(())
    }

    fn reason_for(&self, purpose: Purpose, error: &Error) -> Reason {
        match purpose {
            Purpose::Close(Reason::KEEP_ALIVE_TIMEOUT) if !self.has_sent_connack => {
                Reason::SERVER_UNAVAILABLE
            }
            Purpose::Close(reason) => reason,
            _ if self.has_sent_connack => Reason::of_close(error),
            _ => Reason::of_failed_connect(error),
        }
    }

    fn end_output(&mut self, reason: Reason, text: &str, writer: &mut Writer<'_>) {
        if !self.has_sent_connack {
            writer.refuse_connect(reason, text);
        } else if self.phase != Phase::ClosedByClient {
            writer.disconnect(reason, text);
        }
        self.has_ended_output = true;
        self.abandon_input();
    }
}

impl ProtocolConnection for Connection {
    fn set_tls(&mut self, details: TlsDetails, _: Option<&str>) {
        self.tls = Some(details.into());
    }

    fn decode(&mut self, bytes: &[u8], now: Time, inputs: &mut InputList) -> usize {
        let (mut rest, mut read) = (bytes, Read { inputs, now, converter: Converter::default() });
        match self.read_packets(&mut rest, &mut read) {
            Ok(()) if self.phase == Phase::Running => self.session.end_read(),
            Ok(()) => {}
            Err(fault) => self.fail(fault),
        }
        self.session.requests.flush(inputs);
        if self.takes_input() { bytes.len() - rest.len() } else { bytes.len() }
    }

    fn wants_input(&self) -> bool {
        self.phase != Phase::Connecting && self.deferred.is_empty()
    }

    fn awaited_bytes(&self, unused: &[u8]) -> Option<usize> {
        // No room is to be reserved on a stranger's word.
        let header = FixedHeader::read(unused).ok()?.filter(|_| self.phase == Phase::Running)?;
        Some(header.packet_bytes).filter(|&size| size <= self.max_packet_bytes())
    }

    fn encode(&mut self, events: &[Event], now: Time, out: &mut Outbound) {
        let mut output = Output { writer: Writer { out, peer: self.peer }, now, properties: Vec::new() };
        let mut source = Source::Qos0;
        for event in events {
            if self.has_ended_output {
                break;
            }
            // Nothing may follow a fault that is found here: an ack would seem to cover a publish that was refused.
            if let Err(fault) = self.on_event(event, &mut source, &mut output) {
                let (reason, text) = (fault.reason, fault.text.clone());
                self.fail(fault);
                self.end_output(reason, &text, &mut output.writer);
            }
        }
    }

    fn has_follow_ups(&self) -> bool {
        !self.session.requests.is_empty() || (self.phase == Phase::Running && !self.deferred.is_empty())
    }

    fn take_follow_ups(&mut self, now: Time, inputs: &mut InputList) {
        if self.phase == Phase::Running && !self.deferred.is_empty() {
            let deferred = std::mem::take(&mut self.deferred);
            self.decode(&deferred, now, inputs);
        }
        self.session.requests.flush(inputs);
    }

    /// A blocked client's pings are not read. It gets their answers all the same, or it would give up its connection.
    fn heartbeats(&self) -> Heartbeats {
        let keep_alive_ms = u64::from(self.session.terms.keep_alive_seconds) * 1000;
        let send_ms = if self.is_blocked && !self.has_ended_output { keep_alive_ms } else { 0 };
        Heartbeats { send_ms, timeout_ms: keep_alive_ms * 3 / 2, is_frame_awaited: true }
    }

    fn heartbeat_frame(&self) -> &'static [u8] {
        &[kind::PINGRESP << 4, 0]
    }

    fn time_out(&mut self) -> Request<'static> {
        self.abandon_input();
        let seconds = self.session.terms.keep_alive_seconds;
        requests::abort(Fault::new(
            Reason::KEEP_ALIVE_TIMEOUT,
            format!("the client has missed its keep alive of {seconds} s"),
        ))
    }

    fn held_bytes(&self) -> usize {
        self.deferred.capacity() + self.session.held_bytes()
    }

    fn abandon_input(&mut self) {
        (self.deferred, self.connect) = Default::default();
        if self.takes_input() {
            self.phase = Phase::Closing;
        }
    }

    fn is_closed_by_client(&self) -> bool {
        self.phase == Phase::ClosedByClient
    }
}

//! The requests on their way to the engine, and the tokens that say what each reply is the answer to.

use leveret_model::{
    ConnectionRequest, DeliveryTag, Disposition, ErrorKind, InputList, MqttRequest, Operation, Packet,
    Request, RequestHeader, SessionRequest, TagRange, Token,
};

use crate::packet::{Fault, Reason};

/// A connection's only session.
const SESSION: u16 = 1;

/// What a request was made for. All of it fits in the request's token, so nothing is kept for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It has no reply, or one that needs no answer.
    None,
    /// Its reply matters only if it is a refusal.
    LogIn,
    Open,
    Connect,
    Close(Reason),
    Ping,
    Publish,
    /// One filter of a SUBSCRIBE or an UNSUBSCRIBE.
    Filter,
    SendRetained,
    /// The client has sent this QoS 2 PUBLISH before.
    Duplicate(u16),
    PubRel(u16, Reason),
    PubComp(u16, Reason),
    /// The first PUBLISH that waits for its packet id to be durable may go.
    Sent,
    /// The packet id may be used again.
    Completed(u16),
    /// The client's acks have made room for deliveries that wait.
    Resume,
}

impl From<Purpose> for Token {
    #[inline]
    fn from(purpose: Purpose) -> Self {
        let (number, id, Reason(reason)) = match purpose {
            Purpose::None => (0, 0, Reason::SUCCESS),
            Purpose::Open => (1, 0, Reason::SUCCESS),
            Purpose::Connect => (2, 0, Reason::SUCCESS),
            Purpose::Close(reason) => (3, 0, reason),
            Purpose::Ping => (4, 0, Reason::SUCCESS),
            Purpose::Publish => (5, 0, Reason::SUCCESS),
            Purpose::Filter => (6, 0, Reason::SUCCESS),
            Purpose::SendRetained => (7, 0, Reason::SUCCESS),
            Purpose::Duplicate(id) => (8, id, Reason::SUCCESS),
            Purpose::PubRel(id, reason) => (9, id, reason),
            Purpose::PubComp(id, reason) => (10, id, reason),
            Purpose::Sent => (11, 0, Reason::SUCCESS),
            Purpose::Completed(id) => (12, id, Reason::SUCCESS),
            Purpose::Resume => (13, 0, Reason::SUCCESS),
            Purpose::LogIn => (14, 0, Reason::SUCCESS),
        };
        let [high, low] = u16::to_be_bytes(id);
        Self(u32::from_be_bytes([reason, high, low, number]))
    }
}

impl From<Token> for Purpose {
    fn from(token: Token) -> Self {
        let [reason, high, low, number] = token.0.to_be_bytes();
        let (id, reason) = (u16::from_be_bytes([high, low]), Reason(reason));
        match number {
            1 => Self::Open,
            2 => Self::Connect,
            3 => Self::Close(reason),
            4 => Self::Ping,
            5 => Self::Publish,
            6 => Self::Filter,
            7 => Self::SendRetained,
            8 => Self::Duplicate(id),
            9 => Self::PubRel(id, reason),
            10 => Self::PubComp(id, reason),
            11 => Self::Sent,
            12 => Self::Completed(id),
            13 => Self::Resume,
            14 => Self::LogIn,
            _ => Self::None,
        }
    }
}

impl Purpose {
    /// For a request to the session.
    #[inline]
    pub fn header(self) -> RequestHeader {
        RequestHeader {
            session: SESSION,
            token: self.into(),
            wants_reply: !matches!(self, Self::None | Self::Publish | Self::Close(_)),
            fails_alone: matches!(self, Self::Filter | Self::SendRetained),
        }
    }

    fn on_connection(self, request: ConnectionRequest) -> Request<'static> {
        Request {
            header: RequestHeader { session: 0, ..self.header() },
            operation: Operation::Connection(request),
        }
    }
}

/// The request that tells the client of the fault, and closes its connection.
pub(crate) fn abort(Fault { reason, text }: Fault) -> Request<'static> {
    let kind = match reason {
        Reason::MALFORMED_PACKET => ErrorKind::Malformed,
        Reason::BAD_USER_OR_PASSWORD | Reason::NOT_AUTHORIZED => ErrorKind::AccessRefused,
        Reason::PROTOCOL_ERROR => ErrorKind::UnexpectedInput,
        _ => ErrorKind::NotAllowed,
    };
    Purpose::Close(reason).on_connection(ConnectionRequest::Abort(kind.because(text)))
}

/// All requests but publishes pass through here, whether a packet or an event has caused them, and so keep their order.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    list: Vec<Request<'static>>,
    /// The last of the acks in a row, which comes after the list.
    accepted_through: Option<DeliveryTag>,
}

impl Requests {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.accepted_through.is_none()
    }

    pub fn push(&mut self, request: Request<'static>) {
        self.list.extend(self.accepted_through.take().map(accept_through));
        self.list.push(request);
    }

    pub fn send_to_connection(&mut self, purpose: Purpose, request: ConnectionRequest) {
        self.push(purpose.on_connection(request));
    }

    pub fn send(&mut self, purpose: Purpose, request: SessionRequest) {
        self.push(Request { header: purpose.header(), operation: Operation::Session(request) });
    }

    pub fn send_mqtt(&mut self, purpose: Purpose, request: MqttRequest) {
        self.send(purpose, SessionRequest::Mqtt(request.into()));
    }

    /// Asks only for a reply, so that an answer keeps its place among the engine's.
    pub fn echo(&mut self, purpose: Purpose) {
        self.send(purpose, SessionRequest::Echo);
    }

    pub fn set_packet(
        &mut self,
        purpose: Purpose,
        packet_id: u16,
        packet: Packet,
        settled: Option<DeliveryTag>,
    ) {
        self.send_mqtt(purpose, MqttRequest::SetPacket { packet_id, packet, settled });
    }

    #[inline]
    pub fn accept_through(&mut self, tag: DeliveryTag) {
        self.accepted_through = Some(tag);
    }

    #[inline]
    pub fn flush(&mut self, inputs: &mut InputList) {
        if !self.is_empty() {
            let Self { list, accepted_through } = std::mem::take(self);
            list.into_iter().chain(accepted_through.map(accept_through)).for_each(|it| inputs.push(it));
        }
    }
}

fn accept_through(tag: DeliveryTag) -> Request<'static> {
    let request = SessionRequest::Settle(TagRange::Through(tag), Disposition::Accepted);
    Request { header: Purpose::None.header(), operation: Operation::Session(request) }
}
